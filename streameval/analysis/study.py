"""What a report, a tuning and a ranking all start from: a replayed trace and a time range."""

import functools
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streameval import __version__
from streameval.analysis.hashes import json_sha256, reading_flags, source_sha256
from streameval.analysis.outputs import refuse_overwriting, refuse_writing_among
from streameval.core import spans
from streameval.core.confidence.evidence import Evidence, block_edges, cut
from streameval.core.results import watched
from streameval.core.results.notices import Notice
from streameval.core.results.unused_settings import unused_settings
from streameval.core.results.views import AssetView, FaultView, StreamView, Verdict
from streameval.core.results.watched import time_text
from streameval.core.spans import Span
from streameval.core.trials import PointsToTry
from streameval.errors import StreamevalError, shown, suggest
from streameval.live.heap import return_free_pages
from streameval.records import ANY, Floats, FrameBatch, Ints, StreamKey
from streameval.replay.batches import by_stream, enlarged
from streameval.replay.feeding import ReplayEngine
from streameval.replay.loading import frame_batches, load_trace
from streameval.replay.progress import counted
from streameval.replay.trace import HeldTrace
from streameval.setting_keys import parse_moment
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER, format_time
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.options import find_zone

JUDGED = ("detected", "missed")


class Case(NamedTuple):
    """A fault with one stream's verdict on it."""

    row: Verdict
    fault: FaultView


class Casebook(NamedTuple):
    """The part of a model's ledger that the report speaks of."""

    cases: list[Case]
    false_alarms: dict[str, Ints]  # by asset: rows of (start, end, pieces)

    @property
    def judged(self) -> list[Case]:
        return [case for case in self.cases if case.row.verdict in JUDGED]


def notice_texts(notices: list[Notice], model: str | None) -> list[str]:
    return [n.text[0].upper() + n.text[1:] for n in notices if n.model == model]


def _return_free_memory() -> None:
    """Readers allocate in pyarrow's pool and on other threads, where nothing else can reuse it."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    return_free_pages()


class Study:
    def __init__(
        self,
        inputs: Inputs,
        settings: Settings,
        between: Span,
        progress: bool,
        outputs: Sequence[Path],
    ) -> None:
        self.settings, self.between, self.progress = settings, between, progress
        self.sources = find_sources(inputs, settings)
        self._options = inputs.options
        refuse_overwriting(outputs, [source.path for source in self.sources])
        refuse_writing_among(outputs, inputs.paths)
        self._trace = HeldTrace(self.sources, settings, progress=progress)
        replay = load_trace(self._trace, settings, progress=progress)
        engine = self.engine = replay.engine
        self.notes = replay.notes
        _return_free_memory()
        self.views: dict[str, AssetView] = {name: engine.asset(name) for name in engine.assets()}
        self.models = sorted({s.model for view in self.views.values() for s in view.streams})
        if not self.models:
            raise StreamevalError(
                "the input holds no frame, heartbeat or alarm, so there is no model to judge; "
                "`streameval inspect` shows how the files were read"
            )
        self.evaluation = engine.evaluate(between=between)
        self.warnings = self._about_unused_settings()  # beside those of the evaluation
        self.edges = functools.cache(self._edges)
        self.casebook = functools.cache(self._casebook)

    def _about_unused_settings(self) -> list[str]:
        """Names every unused table: a deadline that applies to nothing can turn a verdict."""
        found = self.evaluation
        assert found.findings is not None
        unused = unused_settings(self.settings, found.tallies, found.findings)
        tables = ", ".join(f"[{table}]" for table, near in unused if near is None)
        return [f"The settings under {tables} apply to nothing in this data."] if tables else []

    def named_models(self, wanted: Iterable[str], flag: str = "--model") -> list[str]:
        chosen = list(dict.fromkeys(wanted))
        for name in chosen:
            if name not in self.models:
                raise StreamevalError(
                    f"{flag}: there is no model {shown(name)}; {suggest(name, self.models)}"
                )
        return chosen

    def streams(self, model: str) -> list[tuple[AssetView, StreamView]]:
        views = self.views.values()
        return [(view, s) for view in views for s in view.streams if s.model == model]

    def judges(self, row: Verdict) -> list[StreamView]:
        """The stream that judged a fault, or for one without a class perhaps all of its model's."""
        streams = [s for s in self.views[row.asset].streams if s.model == row.model]
        own = [stream for stream in streams if stream.cls == row.stream_cls]
        return own or (streams if row.stream_cls == ANY else [])

    def provenance(self) -> dict[str, Any]:
        return {
            "sources": [
                {"name": source.name, "bytes": source.size, "sha256": source_sha256(source)}
                for source in counted(self.sources, "Hashing", self.progress)
            ],
            "reading": reading_flags(self._options),
            "settings": self.settings.raw,
            "settings_sha256": json_sha256(self.settings.raw),
            "version": __version__,
        }

    def replayed(self, settings: Settings, points: PointsToTry | None = None) -> ReplayEngine:
        """The same trace under other settings, and perhaps with `trials` of many points."""
        return load_trace(self._trace, settings, progress=self.progress, points=points).engine

    def let_frames_go(self) -> None:
        """Frees the frames that are held. Call it after the last look at them."""
        self._trace.let_go()
        _return_free_memory()

    def frame_batches(self) -> Iterator[FrameBatch]:
        return frame_batches(self._trace)

    def scores(self, before: int = FOREVER) -> Iterator[tuple[StreamKey, Ints, Floats]]:
        """Times and scores, in parts of one stream each, which are in time order within."""
        for batch in enlarged(self.frame_batches()):
            for part in by_stream(batch) if batch.t.min(initial=before) < before else ():
                in_order = (part.t[1:] >= part.t[:-1]).all()
                rows = slice(None) if in_order else np.argsort(part.t)
                yield part.streams[0], part.t[rows], part.score[rows]

    def scored_by(self, asset: str, stream: StreamView) -> StreamKey:
        """The stream whose frames it confirms: its own, or for a shadow its model's."""
        return StreamKey(asset, self.settings.shadows.get(stream.model, stream.model), stream.cls)

    def training_period(self, model: str) -> Span | None:
        """Read again here, since only the files' flags say what zone its times are in."""
        table = self.settings.model_as_written(model)
        zone = find_zone(self._options.timezone or "UTC")
        start, end = (
            parse_moment(table[key], zone) if key in table else None
            for key in ("trained_from", "trained_until")
        )
        if start is None and end is None:
            return None
        return NEVER if start is None else start, FOREVER if end is None else end

    def refuse_leakage(self, model: str) -> None:
        trained = self.training_period(model)
        if trained is None:
            return
        seen = spans.union(
            *(watched.observed(v, [model], self.between) for v in self.views.values())
        )
        overlap = spans.clipped(seen, trained)
        if len(overlap):
            start, end = map(time_text, trained)
            mends = [f"{flag} {t}" for flag, t in (("--from", end), ("--until", start)) if t]
            raise StreamevalError(
                f"leakage: model {shown(model)} would be judged on time that it was trained on, "
                f"{format_time(overlap[0, 0])} to {format_time(overlap[-1, 1])}. "
                f"Leave it out with {' or '.join(mends)}"
            )

    def evidence(self, model: str) -> Evidence:
        cells = cut(self.engine, self.views.values(), [self.between], self.edges(model), model)
        return Evidence(cells, self.settings)

    def _edges(self, model: str) -> list[int]:
        return block_edges(self.views.values(), [model], self.between)

    def _casebook(self, model: str) -> Casebook:
        found = Casebook([], {})
        for asset, view in self.views.items():
            faults = {(fault.cls, fault.onset): fault for fault in view.faults}
            false = array("q")  # a chattering model has millions
            for row in self.engine.ledger(asset=asset, model=model, between=self.between):
                if row.kind == "fault":
                    found.cases.append(Case(row, faults[row.cls, row.t]))
                elif row.false_alarms:
                    false.extend((row.t, row.end, row.false_alarms))
            found.false_alarms[asset] = np.array(false, np.int64).reshape(-1, 3)
        return found
