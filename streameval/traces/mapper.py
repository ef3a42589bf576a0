"""Tables with a user's columns or keys become records, for files and live messages alike."""

import functools
from collections.abc import Iterator

import numpy as np

from streameval.errors import suggest
from streameval.records import RECORD_TYPES, Record
from streameval.traces.columns import cells
from streameval.traces.columns.classes import HEALTHY
from streameval.traces.columns.event_rows import EventRows
from streameval.traces.columns.file_state import FileState
from streameval.traces.columns.frame_rows import FrameRows
from streameval.traces.columns.keys import KeyReader
from streameval.traces.columns.label_rows import LabelRows
from streameval.traces.columns.layout import Layout
from streameval.traces.columns.pairing import Pairing
from streameval.traces.columns.span_sifter import SpanSifter
from streameval.traces.formats.detect import header_of
from streameval.traces.formats.maps import with_absent
from streameval.traces.headers import FRAME_NAMES, find_column, stem_of
from streameval.traces.plan import make_plan
from streameval.traces.reading import BadRows, Reading
from streameval.traces.table import (
    Chunk,
    Coded,
    Mask,
    Table,
    as_coded,
    cell_text,
    constant,
    texts,
)
from streameval.traces.wording import quoted


class Mapper:
    """Maps the tables of one source. What the first of a shape has settled holds for the next."""

    def __init__(self, reading: Reading, pairing: Pairing | None = None) -> None:
        self.rows = self.left_out = 0
        self.file, self._pairing = FileState(reading), pairing
        self._label_rows, self._score_key = LabelRows(reading), ""
        self._readers: dict[tuple[str, ...], _TableReader] = {}

    def records(self, table: Table) -> Iterator[Record]:
        table = self._with_score_key(table) if table.is_maps else table
        if not table.is_maps or (reader := self._readers.get(tuple(table.header))) is None:
            reader = _TableReader(table, self.file, self._pairing, self._label_rows)
            self._check_score_key(table, reader.layout)
            self._readers[tuple(table.header)] = reader
        for chunk in table.chunks(reader.wanted):
            self.rows += chunk.size + len(chunk.broken)
            yield from reader.records(chunk)
            self.left_out, reader.left_out = self.left_out + reader.left_out, 0

    def last_records(self) -> Iterator[Record]:
        """At the end of a file."""
        yield from self._label_rows.spans()
        reading = self.file.reading
        if (overview := reading.source.overview) and overview.kinds.get(reading.source.kind, 0) > 1:
            reading.notes.survey.spans.merge(self.file.spans)

    def _with_score_key(self, table: Table) -> Table:
        """JSON rows that lack the key of the score, which others have, are without a reading."""
        reading = self.file.reading
        if reading.source.kind != "frame" or {"type", self._score_key} & set(table.header):
            return table
        if reading.source.path and not self._readers and not _score_keys(table.header, reading):
            everywhere = header_of(reading.source, whole=True)
            self._score_key = next(iter(_score_keys(everywhere, reading)), "")
        likeliest = _score_keys([*table.header, self._score_key], reading)[:1]
        is_lacking = self._score_key and likeliest == [self._score_key]
        return with_absent(table, [self._score_key]) if is_lacking else table

    def _check_score_key(self, table: Table, layout: Layout) -> None:
        if table.is_maps and "score" in layout.keys and not layout.is_records:
            key = table.header[layout.keys["score"][0]]
            if self._score_key in table.header and key != self._score_key:
                raise self.file.reading.error(
                    f"the first rows have only {self._score_key!r} for a score, and later ones "
                    f"{key!r} too; choose with --column score=NAME"
                )
            self._score_key = key


def _score_keys(header: list[str], reading: Reading) -> list[str]:
    """The keys that could hold the score, the likeliest first."""
    options = reading.options
    if options.scores or options.class_scores or options.names_column("predicted"):
        return [""]
    if told := options.columns.get("score"):
        return [header[p] for name in told for p in find_column(header, name)]
    return [name for tier in FRAME_NAMES["score"] for name in header if stem_of(name) in tier]


class _TableReader:
    """Leaves out the rows that are not wanted, and hands on frames and the others."""

    def __init__(
        self, table: Table, file: FileState, pairing: Pairing | None, labels: LabelRows
    ) -> None:
        reading, plan = file.reading, file.reading.source.plan
        if plan is None or plan.header != table.header:
            plan = make_plan(table, reading, file.date_order)
        self._table, self._reading, self._keys = table, reading, KeyReader(table, plan, file)
        self._frames, self._events = FrameRows(self._keys), EventRows(self._keys, pairing)
        self.layout, self._label_rows = plan.layout, labels
        self.left_out = 0  # rows that were not wanted, or are no event
        self.wanted = dict(plan.layout.wanted(list(reading.options.values)))
        self.wanted |= dict.fromkeys(plan.qualifiers.positions(), "text")
        is_export = not (plan.layout.is_records or pairing)
        is_spans = is_export and plan.layout.kind in ("fault", "alarm", "exclude")
        self._sifter = SpanSifter(self._keys) if is_spans else None
        has = plan.layout.keys.keys()
        may_be_runs = is_spans and "label" in has and not has & {"end", "duration", "type"}
        self._is_label_rows = (
            may_be_runs and not reading.source.is_live and self._has_true_or_false_labels()
        )
        for name, is_there in plan.layout.named.items():
            reading.notes.effects.columns[name, reading.source.name] += is_there
        if reading.options.sample_rate is not None:
            is_used = plan.layout.counts_rows or "samples" in plan.time_units.values()
            reading.notes.effects.flags["--sample-rate"] += is_used
        if table.grid and not reading.source.start:
            reading.count("rows above the header left out", len(table.grid.preamble))

    def _has_true_or_false_labels(self) -> bool:
        """--column label= may have been meant for the frames, and here name a description."""
        try:
            labels = texts(self._keys.column(self._table.sample, "label"))
            return self._reading.options.names_classes or bool(list(map(cells.flag, labels)))
        except ValueError:
            return False

    def records(self, chunk: Chunk) -> Iterator[Record]:
        for line, why in chunk.broken:
            self._reading.bad_row(
                "bad_row", functools.partial(str, f"{self._table.place} {line}: {why}")
            )
        size, chunk = chunk.size, self._filtered(chunk)
        self.left_out += size - chunk.size
        chunk = self._with_needed_keys(chunk) if self._reading.needed else chunk
        if not chunk.size:
            return
        if "type" not in self.layout.keys and self.layout.kind == "frame":
            yield from self._frames.batches(chunk)
            return
        if self._is_label_rows:
            self._label_rows.add(self._keys, chunk)
            return
        kinds = self._kinds(chunk)
        is_frame = kinds.where("frame".__eq__)
        is_other = kinds.where(bool) & ~is_frame
        if self._sifter is not None:
            is_own = kinds.where(self._reading.source.kind.__eq__) & ~self._cancelled(chunk)
            if is_own.any():
                is_other[is_own] = self._sifter.events(chunk.take(is_own))
                self.left_out += int((is_own & ~is_other).sum())
        if is_other.any():
            others = chunk.take(is_other)
            own = Coded(kinds.values, kinds.codes[is_other])
            yield from self._events.records(others, own, self._cancelled(others))
        if is_frame.any():
            yield from self._frames.batches(chunk.take(is_frame))

    def _filtered(self, chunk: Chunk) -> Chunk:
        options, keys = self._reading.options, self._keys
        tests, met = options.filters(), self._reading.notes.effects.values
        for name, values, _ in tests:  # before any filter takes rows that another names
            for value in values if name in self.layout.tested and chunk.size else ():
                if not met.get((name, value)):
                    met[name, value] = bool(keys.selected(chunk, name, (value,)).any())
        tests += [(name, values, False) for name, values in self.layout.marks.items()]
        if (rule := options.transitions) is not None and rule.ignore:
            tests.append((rule.column, rule.ignore, False))
        for name, values, keeps in tests:
            if name in self.layout.tested:
                keep = keys.selected(chunk, name, values) == keeps
                verb, listed = "is not" if keeps else "is", " or ".join(map(repr, values))
                self._reading.count(f"rows left out because {name} {verb} {listed}", (~keep).sum())
                chunk = chunk.take(keep)
        if options.cancelled and chunk.size:
            cancelled = self._cancelled(chunk)
            self._reading.count("cancelled rows", cancelled.sum())
            # With an id, the row withdraws what an earlier row or export said under that id.
            ids = keys.names(chunk, "id", BadRows(self._table, chunk))
            chunk = chunk.take(~cancelled | ids.where(bool))
        return chunk

    def _with_needed_keys(self, chunk: Chunk) -> Chunk:
        bad = BadRows(self._table, chunk)
        for position in map(self._table.header.index, self._reading.needed):
            lacks = as_coded(chunk.columns[position]).where(lambda value: not cell_text(value))
            bad.of([position], "missing_key")(lacks, "is empty")
        bad.report(self._reading)
        return chunk.take(bad.good())

    def _cancelled(self, chunk: Chunk) -> Mask:
        rows = np.zeros(chunk.size, np.bool_)
        for name, values in self._reading.options.cancelled.items():
            rows |= self._keys.selected(chunk, name, values)
        return rows

    def _kinds(self, chunk: Chunk) -> Coded:
        """Each row's type; empty where it is unknown."""
        usual = self.layout.kind
        if "type" not in self.layout.keys:
            return constant(usual, chunk.size)

        layout, options = self.layout, self._reading.options
        position = layout.keys["type"][0]
        name = self._table.header[position]
        is_wire = name == "type" and ("t" in self._table.header or "t" not in layout.keys)
        is_export = usual != "frame" and not options.names_column("type")
        is_export &= "type" not in options.values
        is_selected = any(layout.tested.get(column) == position for column in options.where)
        doubted: list[str] = []

        def kind_of(value: object) -> str:
            text = cell_text(value)
            kind = text.casefold() or usual
            # In a plant's export, the type `Alarm` is a severity, and not the model's alarm.
            is_record = is_wire and text in RECORD_TYPES
            if is_export and not is_record and kind not in (usual, "exclude", "labelled"):
                if is_selected:
                    return usual
                if kind in RECORD_TYPES:
                    doubted.append(text)
            if kind not in RECORD_TYPES:
                hint = suggest(kind[:30], RECORD_TYPES)
                if is_export and kind in HEALTHY:
                    hint = f"if such rows are healthy, say --where {quoted(f'{name}!={text}')}"
                raise ValueError(f"is no type of record (--column type= ignores it); {hint}")
            if usual not in ("frame", kind):
                self._reading.say(f"rows of type {kind} are read as such, and not as type {usual}")
            return kind

        bad, column = BadRows(self._table, chunk), as_coded(self._keys.column(chunk, "type"))
        kinds = cells.convert(column, kind_of, "", self._keys.fail(bad, "type", "unknown_type"))
        if doubted:
            given = "exclusions" if usual == "exclude" else f"{usual}s"
            raise self._reading.error(
                f"the file is given as {given}, but column {name!r} "
                f"says {doubted[0]!r} of some rows. Leave those out with --where "
                f"'{name}!={doubted[0]}', count every row as given with --column type=, or read "
                f"each as the record that it names with --column type={name}"
            )
        bad.report(self._reading)
        return Coded(kinds, column.codes)
