"""Tables that come one call at a time, read as the files of one run would be."""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from msgspec import structs

from streameval.core.label_runs import LabelRuns
from streameval.errors import StreamevalError
from streameval.records import ANY, Fault, FrameBatch, Record, StreamKey
from streameval.replay.frame_sort import FrameSorter
from streameval.replay.overview import read_source, with_overview
from streameval.settings import Settings
from streameval.traces.columns.frame_rows import holds_labels_alone, with_names
from streameval.traces.columns.layout import NoScoreColumn
from streameval.traces.formats.detect import header_of
from streameval.traces.headers import find_columns
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.options import ReadOptions
from streameval.traces.same_start import SameStart
from streameval.traces.source import Source

_ROLES = {"fault": "faults", "alarm": "alarms", "exclude": "exclusions"}


class Increments:
    def __init__(self, settings: Settings) -> None:
        self.notes = ReadNotes()
        self._settings = settings
        self._classes: set[str] = set()
        self._starts: dict[StreamKey, int] = {}  # for a warm-up
        self._runs: LabelRuns | None = None
        self._run_faults: set[Fault] = set()
        # Every row that had a prediction, with a score of 0, for classes that show up later.
        self._predicted: list[FrameBatch] = []

    def read(
        self, table: Any, kind: str, options: ReadOptions, check: Callable[[Record], None]
    ) -> list[Record]:
        """The table's records. If it or `check` raises, nothing of it is remembered."""
        given: dict[str, Any] = {_ROLES.get(kind, "traces"): (table,)}
        (source,) = find_sources(Inputs(**given, options=options), self._settings)
        source = source if kind == "frame" else structs.replace(source, kind=kind)
        notes = ReadNotes()
        try:
            (source,) = with_overview([source], self._settings, tuple(self._classes))
            assert source.overview is not None
            overview = structs.replace(
                source.overview, starts=source.overview.starts | self._starts
            )
            records = list(read_source(structs.replace(source, overview=overview), notes))
        except NoScoreColumn as error:
            raise StreamevalError(f'{error}. In Python, say type="fault" or the like') from None
        notes.survey.healthy |= {
            name: True for name, met in self.notes.survey.healthy.items() if met
        }
        notes.survey.check()
        records += notes.survey.last_records(self._settings)
        frames = [record for record in records if isinstance(record, FrameBatch)]
        records = [record for record in records if not holds_labels_alone(record)]
        for record in records:
            check(record)
        self._starts, notes.survey.spans = overview.starts, SameStart()
        self.notes.merge(notes)
        records += self.for_new_classes(records, overview.classes)
        if _is_predicted(source):
            own = [batch for batch in frames if not holds_labels_alone(batch)]
            first = [batch for batch in own if batch.streams[0].cls == own[0].streams[0].cls]
            self._predicted += [FrameBatch(b.streams, b.t, b.score * 0, b.index) for b in first]
            # With no class yet, they stand under `any`; each class will get them when it comes.
            records = [r for r in records if overview.classes or not isinstance(r, FrameBatch)]
        return [*records, *self._label_faults(frames)]

    def for_new_classes(self, records: list[Record], more: Iterable[str] = ()) -> list[Record]:
        """A class that was never predicted gets the past rows, to be missed and not unwatched."""
        faults = (
            record for record in records if isinstance(record, Fault) and not record.retracted
        )
        new = {*more, *(fault.cls for fault in faults)} - self._classes - {ANY}
        self._classes |= new
        return [with_names(batch, None, cls) for cls in sorted(new) for batch in self._predicted]

    def _label_faults(self, frames: list[FrameBatch]) -> list[Fault]:
        """The runs of labels that are new, or have grown."""
        if not (labelled := [batch for batch in frames if batch.label is not None]):
            return []
        self._runs = self._runs or LabelRuns(self._settings)
        with closing(FrameSorter()) as sorter:
            for batch in labelled:
                sorter.add(batch)
            for batch in sorter.labelled_batches():
                self._runs.add(batch)
        known, faults = self._run_faults, self._runs.faults()
        self._run_faults = set(faults)
        return [fault for fault in faults if fault not in known]


def _is_predicted(source: Source) -> bool:
    header, options = header_of(source), source.options
    if source.kind != "frame" or (
        options.class_scores and find_columns(header, options.class_scores)
    ):
        return False
    return any(find_columns(header, name) for name in options.columns.get("predicted", ()))
