"""A file's records, whatever its format and the names of its columns."""

import functools
from collections.abc import Iterator

import numpy as np
from msgspec import structs

from streameval.errors import suggest
from streameval.records import TYPE_NAMES, Record
from streameval.traces.columns import cells
from streameval.traces.columns.event_rows import EventRows
from streameval.traces.columns.frame_rows import FrameRows
from streameval.traces.columns.journal import Journal
from streameval.traces.columns.keys import FileState, Keys
from streameval.traces.columns.layout import find_layout
from streameval.traces.context import BadRows, Context
from streameval.traces.formats.detect import detect, open_tables
from streameval.traces.notes import ReadNotes
from streameval.traces.options import TIME_KEYS
from streameval.traces.parts import split
from streameval.traces.source import Source
from streameval.traces.table import Chunk, Coded, Column, Mask, Table, as_coded, cell_text

__all__ = ["ReadNotes", "format_of", "header_of", "read", "split"]


def read(source: Source, notes: ReadNotes) -> Iterator[Record]:
    """Stream the records of a source that is no state folder.

    Frames come as batches, in the order of the file. So do the other records, but they may
    come before frames that stand a little above them.
    """
    context = Context(source, notes)
    for remark in source.remarks:
        context.say(remark)
    if source.options.transitions is None:
        yield from _read_file(context, None)
    elif not source.is_continuation:
        journal = Journal(context)
        for file in (context, *(Context(other, notes) for other in source.continued_in)):
            yield from _read_file(file, journal)
        yield from journal.spans()


def format_of(source: Source) -> str:
    """One of parquet, xlsx, msgpack, json, jsonl, csv and state."""
    return "state" if source.is_state else detect(Context(source, ReadNotes()))


def header_of(source: Source) -> list[str]:
    """The names of the columns; in JSON and msgpack, the keys near the start."""
    context = _aside(source)
    names: list[str] = []
    for table in open_tables(context):
        names += table.header
        if not table.is_maps or context.notes.bytes_read > 1 << 22:
            break
    return list(dict.fromkeys(names))


def _aside(source: Source) -> Context:
    """For a look at the whole file that leaves no notes and minds no bad rows."""
    options = structs.replace(source.options, skip_bad_rows=True)
    return Context(structs.replace(source, part=None, options=options), ReadNotes())


def _time_cells(source: Source) -> Iterator[Column]:
    context = _aside(source)
    for table in open_tables(context):
        keys = find_layout(table, context).keys
        positions = [keys[key][0] for key in TIME_KEYS if key in keys]
        for chunk in table.chunks(dict.fromkeys(positions, "text")):
            yield from (chunk.columns[position] for position in positions)


def _read_file(context: Context, journal: Journal | None) -> Iterator[Record]:
    file = FileState(context, functools.partial(_time_cells, context.source))
    readers: dict[tuple[str, ...], _TableReader] = {}
    rows = 0
    if context.source.block is not None:
        context.say(f"read as [sources.{context.source.block}] says")
    for table in open_tables(context):
        # JSON comes as many tables, and what the first has settled holds for those like it.
        if not table.is_maps or (reader := readers.get(tuple(table.header))) is None:
            reader = readers[tuple(table.header)] = _TableReader(table, file, journal)
        for chunk in table.chunks(reader.wanted):
            rows += chunk.size + len(chunk.broken)
            yield from reader.records(chunk)
    if not rows and context.source.part is None:
        context.say("the file has no rows")
    context.reached(context.source.size)


class _TableReader:
    """Leaves out the rows that are not wanted, and hands on frames and the others."""

    def __init__(self, table: Table, file: FileState, journal: Journal | None) -> None:
        self._table, self._context = table, file.context
        layout = find_layout(table, file.context)
        self.wanted = layout.wanted(list(file.context.options.values))
        self._keys = Keys(table, layout, file)
        self._frames, self._events = FrameRows(self._keys), EventRows(self._keys, journal)
        if table.preamble and not (file.context.source.part or (0,))[0]:
            file.context.count("rows above the header left out", len(table.preamble))

    def records(self, chunk: Chunk) -> Iterator[Record]:
        for line, why in chunk.broken:
            self._context.bad_row(
                "bad_row", functools.partial("{} {}: {}".format, self._table.place, line, why)
            )
        chunk = self._filtered(chunk)
        if not chunk.size:
            return
        if "type" not in self._keys.layout.keys and self._context.source.kind == "frame":
            yield from self._frames.batches(chunk)
            return
        kinds = self._kinds(chunk)
        is_frame = np.array([kind == "frame" for kind in kinds.values])[kinds.codes]
        is_other = np.array([kind not in ("frame", "") for kind in kinds.values])[kinds.codes]
        if is_other.any():
            others = chunk.take(is_other)
            own = Coded(kinds.values, kinds.codes[is_other])
            yield from self._events.records(others, own, self._cancelled(others))
        if is_frame.any():
            yield from self._frames.batches(chunk.take(is_frame))

    def _filtered(self, chunk: Chunk) -> Chunk:
        options, keys = self._context.options, self._keys
        tests = [(name, values, True, "is not") for name, values in options.where.items()]
        tests += [(name, values, False, "is") for name, values in options.where_not.items()]
        met = self._context.notes.effects.values
        for name, values, *_ in tests:  # before any filter takes rows that another names
            for value in values if name in keys.layout.tested and chunk.size else ():
                if not met.get((name, value)):
                    met[name, value] = bool(keys.selected(chunk, name, (value,)).any())
        if (rule := options.transitions) is not None and rule.ignore:
            tests.append((rule.column, rule.ignore, False, "is"))
        for name, values, wanted, verb in tests:
            if name in keys.layout.tested:
                keep = keys.selected(chunk, name, values) == wanted
                listed = " or ".join(map(repr, values))
                self._context.count(f"rows left out because {name} {verb} {listed}", (~keep).sum())
                chunk = chunk.take(keep)
        if options.cancelled and chunk.size:
            cancelled = self._cancelled(chunk)
            self._context.count("cancelled rows", cancelled.sum())
            # With an id, the row withdraws what an earlier row or export said under that id.
            ids = keys.names(chunk, "id", BadRows(self._table, chunk))
            has_id = np.array([bool(name) for name in ids.values])[ids.codes]
            chunk = chunk.take(~cancelled | has_id)
        return chunk

    def _cancelled(self, chunk: Chunk) -> Mask:
        rows = np.zeros(chunk.size, np.bool_)
        for name, values in self._context.options.cancelled.items():
            rows |= self._keys.selected(chunk, name, values)
        return rows

    def _kinds(self, chunk: Chunk) -> Coded:
        """Each row's type; empty where it is unknown."""
        usual = self._context.source.kind
        if "type" not in self._keys.layout.keys:
            return Coded([usual], np.zeros(chunk.size, np.int32))

        layout, options = self._keys.layout, self._context.options
        position = layout.keys["type"][0]
        name = self._table.header[position]
        is_wire = name == "type" and ("t" in self._table.header or "t" not in layout.keys)
        is_export = usual != "frame" and not any(options.columns.get("type", ()))
        is_export &= "type" not in options.values
        is_selected = any(layout.tested.get(column) == position for column in options.where)
        doubted: list[str] = []

        def kind_of(value: object) -> str:
            text = cell_text(value)
            kind = text.casefold() or usual
            # A plant's `Alarm` is a grade of event, and no output of the model that is judged.
            is_record = is_wire and text in TYPE_NAMES.values()
            if is_export and not is_record and kind not in (usual, "exclude", "labelled"):
                if is_selected:
                    return usual
                if kind in TYPE_NAMES.values():
                    doubted.append(text)
            if kind not in TYPE_NAMES.values():
                hint = suggest(kind[:30], set(TYPE_NAMES.values()))
                raise ValueError(f"is no type of record (--column type= ignores it); {hint}")
            if usual not in ("frame", kind):
                self._context.say(f"rows of type {kind} are read as such, and not as type {usual}")
            return kind

        bad, column = BadRows(self._table, chunk), as_coded(self._keys.column(chunk, "type"))
        kinds = cells.convert(column, kind_of, "", self._keys.fail(bad, "type", "unknown_type"))
        if doubted:
            given = "exclusions" if usual == "exclude" else f"{usual}s"
            raise self._context.error(
                f"the file is given as {given}, but column {name!r} "
                f"says {doubted[0]!r} of some rows. Leave those out with --where "
                f"'{name}!={doubted[0]}', count every row as given with --column type=, or read "
                f"each as the record that it names with --column type={name}"
            )
        bad.report(self._context)
        return Coded(kinds, column.codes)
