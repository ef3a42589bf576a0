"""What was understood of each file, and how the files fit together."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from msgspec import structs

from streameval.core.engine import Engine
from streameval.core.frames.past import Past
from streameval.errors import StreamevalError
from streameval.records import Amendable, FrameBatch, Record, StreamKey, asset_of, type_of
from streameval.replay.feeding import feed
from streameval.replay.trace import Trace
from streameval.settings import Settings
from streameval.traces.columns.frame_rows import holds_labels_alone
from streameval.traces.columns.layout import NoScoreColumn
from streameval.traces.effects import Effects
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.source import Source


@dataclass
class FileContents:
    source: Source
    facts: dict[str, str] = field(default_factory=dict)  # format, columns, zone ...
    records: Counter[str] = field(default_factory=Counter)
    assets: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    first: int | None = None
    last: int | None = None
    error: str | None = None

    def add(self, record: Record | Past) -> None:
        if isinstance(record, Past):
            streams, times = [record.stream], [record.first]
        elif isinstance(record, FrameBatch):
            self.records["frame"] += 0 if holds_labels_alone(record) else len(record.t)
            if record.label is not None:
                self.records["true label"] += int(record.label.sum())
            streams = list(record.streams)
            times = [int(record.t.min()), int(record.t.max())] if len(record.t) else []
        else:
            is_retraction = isinstance(record, Amendable) and record.retracted
            self.records["retraction" if is_retraction else type_of(record).name] += 1
            streams = [record.stream] if hasattr(record, "stream") else []
            self.assets.add(asset_of(record))
            times = [t for t in (record.t, getattr(record, "end", None)) if t is not None]
        self.assets.update(stream.asset for stream in streams)
        self.models.update(stream.model for stream in streams if stream.model)
        if times:
            known = [t for t in (self.first, self.last) if t is not None]
            self.first, self.last = min(times + known), max(times + known)


@dataclass(frozen=True)
class StreamContents:
    stream: StreamKey
    first: int
    until: int  # the end of its coverage
    period: int | None  # None: it has alarms alone
    gaps: int
    covered: int


@dataclass
class Overlap:
    """Where the faults lie, merged as the rules merge them."""

    during: int = 0  # while a stream of the asset gives coverage
    outside: int = 0  # before, after or between its streams' coverage
    elsewhere: int = 0  # on assets that have no stream
    assets_without_streams: list[str] = field(default_factory=list)
    assets_without_faults: list[str] = field(default_factory=list)


@dataclass
class Inspection:
    files: list[FileContents]
    streams: list[StreamContents]
    duplicates: int
    overlap: Overlap
    notes: list[str]


def inspect(inputs: Inputs, settings: Settings, *, progress: bool = False) -> Inspection:
    """A file that cannot be read gets its `error`, and the others are inspected all the same."""
    notes = ReadNotes()
    files = [_look_at(source, settings, notes) for source in find_sources(inputs, settings)]
    for file in files:
        file.facts = notes.facts.get(file.source.name, file.facts)
    if any(file.error for file in files):  # an unread file may hold what a filter or alias names
        notes.effects = Effects()
    trace = Trace([file.source for file in files if not file.error], settings, progress=progress)
    engine = feed(trace.records, settings, progress=progress)
    streams, overlap = _streams_and_faults(engine, settings)
    notes.survey = trace.notes.survey
    return Inspection(files, streams, engine.input_counts().duplicates, overlap, notes.lines())


def _look_at(source: Source, settings: Settings, notes: ReadNotes) -> FileContents:
    file, error = _read(source, settings, notes)
    if isinstance(error, NoScoreColumn):
        as_faults, error = _read(structs.replace(source, kind="fault"), settings, notes)
        if error is None:
            remark = "it has no scores, so it is shown as faults; other commands need --faults"
            notes.say(source.name, f"{remark}, --alarms or --exclusions for it")
            return as_faults
        file.error = f"{file.error}\nAs faults: {error}"
    return file


def _read(
    source: Source, settings: Settings, notes: ReadNotes
) -> tuple[FileContents, StreamevalError | None]:
    file, trace = FileContents(source), Trace([source], settings)
    try:
        for record in trace.records():
            file.add(record)
    except StreamevalError as error:
        file.error, file.facts = str(error), trace.notes.facts.get(source.name, {})
        return file, error
    notes.merge(trace.notes)
    if source.is_state:
        file.facts = {"format": "a sidecar's state folder"}
    return file, None


def _streams_and_faults(engine: Engine, settings: Settings) -> tuple[list[StreamContents], Overlap]:
    streams, overlap = [], Overlap()
    for name in sorted(engine.assets()):
        asset, status = engine.asset(name), engine.asset_status(name)
        gaps = {(s.model, s.cls): s.gaps for s in status.streams} if status else {}
        own = [
            view
            for view in asset.streams
            if view.model not in settings.shadows and (not view.assumed or len(view.alarms))
        ]
        watched = np.zeros(len(asset.faults), np.bool_)
        starts = np.array([fault.window_start for fault in asset.faults], np.int64)
        ends = np.array([fault.window_end for fault in asset.faults], np.int64)
        for view in sorted(own, key=lambda view: (view.model, view.cls)):
            begun, ended = view.covered[:, 0], view.covered[:, 1]
            watched |= np.searchsorted(begun, ends) > np.searchsorted(ended, starts, "right")
            streams.append(
                StreamContents(
                    StreamKey(name, view.model, view.cls),
                    first=view.start,
                    until=int(ended.max(initial=view.start)),
                    period=view.period,
                    gaps=gaps.get((view.model, view.cls), 0),
                    covered=int((ended - begun).sum()),
                )
            )
        if own:
            overlap.during += int(watched.sum())
            overlap.outside += int((~watched).sum())
            overlap.assets_without_faults += [] if asset.faults else [name]
        elif asset.faults:
            overlap.elsewhere += len(asset.faults)
            overlap.assets_without_streams.append(name)
    return streams, overlap
