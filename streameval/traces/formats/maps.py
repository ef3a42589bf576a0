"""Decoded maps as tables: one of frames, and one of the other records, for each group."""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from streameval.errors import RecordError, shown
from streameval.traces.formats.decoders import Decoded
from streameval.traces.formats.json_shapes import rows_inside, steps_of, value_at
from streameval.traces.reading import Reading
from streameval.traces.table import (
    ABSENT,
    Chunk,
    Coded,
    Column,
    Instants,
    Table,
    column_of,
    constant,
)
from streameval.traces.vendors import Map

_BATCH_KEYS = ("t", "score", "received", "emitted")
_DEPTH = 3  # of maps inside maps
_LONG_BATCH = 256  # a shorter one is cheaper as single rows than as a table of its own


def tables(groups: Iterator[Decoded], reading: Reading) -> Iterator[Table]:
    for values, line, place in groups:
        if (table := _uniform_rows(values, line, place)) is not None:
            yield table
        else:
            yield from _Sorter(reading, line, place).tables(values)


def _uniform_rows(values: list[Any], line: Callable[[int], int], place: str) -> Table | None:
    """The usual case, in which no row needs a look of its own."""
    if set(map(type, values)) != {dict} or len(set(map(len, values))) != 1:
        return None
    if any(isinstance(value, list | dict | bytes) for value in values[0].values()):
        return None
    try:
        cells = {key: list(map(itemgetter(key), values)) for key in values[0]}
    except KeyError:
        return None
    if cells.get("type", ["frame"] * len(values)).count("frame") < len(values):
        return None
    columns = {key: column_of(column) for key, column in cells.items()}
    t = columns.get("t")
    has_batch = isinstance(t, Coded) and {list, bytes} & set(map(type, t.values))
    return None if has_batch else _table(columns, len(values), line, place)


class _Sorter:
    def __init__(self, reading: Reading, line: Callable[[int], int], place: str) -> None:
        self._reading, self._line, self._place = reading, line, place
        self._rows: dict[str | None, tuple[list[Map], list[int]]] = {}
        self._frames: list[Table] = []

    def tables(self, values: list[Any]) -> Iterator[Table]:
        """Frames come last, since a `retire` record should be known before the frames after it."""
        frames, numbers = self._rows["frame"] = ([], [])
        for number, value in enumerate(values):
            if (
                type(value) is dict
                and value.get("type") == "frame"
                and type(value.get("t")) in (float, int, str)
            ):
                frames.append(value)
                numbers.append(number)
            else:
                for item in value if isinstance(value, list) else [value]:
                    self._add(item, number)
        self._close_frames()
        typed = self._frames or self._rows.keys() - {None, "frame"}
        if None in self._rows and typed and self._reading.source.kind == "frame":
            for number in self._rows.pop(None)[1]:
                self._bad(number, "missing_key", "the record has no `type`")
        yield from (self._table(*rows) for rows in self._rows.values() if rows[0])
        yield from self._frames

    def _add(self, item: Any, number: int) -> None:
        if not isinstance(item, dict):
            self._bad(number, "not_a_record", f"a record is a map, not {shown(item)}")
        elif isinstance(item.get("t"), list | bytes):
            self._add_batch(item, number)
        elif (inner := rows_inside(item, self._reading)) is not None:
            for row in inner:
                self._add_row(row, number)
        else:
            self._add_row(item, number)

    def _add_row(self, row: Map, number: int) -> None:
        kind = row.get("type")
        if kind is not None and kind != "frame":
            # Rows with our keys share a table. Others may have other keys for each type.
            kind = (
                "other" if "t" in row or "retracted" in row or not isinstance(kind, str) else kind
            )
        rows, numbers = self._rows.setdefault(kind, ([], []))
        rows.append(row)
        numbers.append(number)

    def _add_batch(self, batch: Map, number: int) -> None:
        lists = {key: value for key, value in batch.items() if isinstance(value, list | bytes)}
        if "type" in batch:
            lists = {key: value for key, value in lists.items() if key in _BATCH_KEYS}
        sizes = {key: len(v) / (8 if isinstance(v, bytes) else 1) for key, v in lists.items()}
        single = [k for k in _BATCH_KEYS if k not in lists and batch.get(k) not in (None, "")]
        size = int(sizes["t"])
        if (
            set(sizes.values()) != {size}
            or single
            or ("score" not in lists and batch.get("type") == "frame")
        ):
            counts = [f"{key} has {count:g}" for key, count in sizes.items()]
            why = ", ".join(counts + [f"{key} is no array" for key in single])
            self._bad(number, "bad_batch", f"a batch needs t and score of one length, but {why}")
        elif size >= _LONG_BATCH or any(isinstance(value, bytes) for value in lists.values()):
            self._close_frames()
            columns = {key: constant(value, size) for key, value in batch.items()}
            arrays = {key: _batch_column(key, value) for key, value in lists.items()}
            table = _table(columns | arrays, size, lambda _: self._line(number), self._place)
            self._frames += [table] if size else []
        else:
            for cells in zip(*lists.values(), strict=True):
                self._add_row(batch | dict(zip(lists, cells, strict=True)), number)

    def _close_frames(self) -> None:
        rows, numbers = self._rows["frame"]
        if rows:
            self._frames.append(self._table(rows[:], numbers[:]))
            del rows[:], numbers[:]

    def _table(self, rows: list[Map], numbers: list[int]) -> Table:
        return table_of_rows(rows, lambda row: self._line(numbers[row]), self._place, self._reading)

    def _bad(self, number: int, reason: str, why: str) -> None:
        self._reading.bad_row(reason, lambda: f"{self._place} {self._line(number)}: {why}")


def table_of_rows(
    rows: Sequence[Map],
    line: Callable[[int], int],
    place: str,
    reading: Reading,
    most_keys: int | None = None,
) -> Table:
    columns: dict[str, Column] = {}
    for key, cells in itertools.chain(_cells(rows), _named_cells(rows, columns, reading)):
        if len(columns) == most_keys:
            text = f"there are over {most_keys:,} different keys, the limit for so many rows"
            raise RecordError("batch_too_long", text)
        columns[key] = column_of(cells)
    return _table(columns, len(rows), line, place)


def with_absent(table: Table, keys: Sequence[str]) -> Table:
    """A table of maps, with further keys that none of its rows has."""
    columns = dict(zip(table.header, table.sample.columns.values(), strict=True))
    columns |= dict.fromkeys(keys, constant(ABSENT, table.sample.size))
    return _table(columns, table.sample.size, table.sample.line, table.place) if keys else table


def _named_cells(
    rows: Sequence[Map], found: Container[str], reading: Reading
) -> Iterator[tuple[str, list[Any]]]:
    """The items of lists, and keys that lie deep, are columns only where the user names them."""
    for name in (part for whole in reading.expected for part in whole.split("+")):
        path = name.rpartition(".")[0] if "{class}" in name else name
        is_found = path in found and (path == name or path.count(".") < _DEPTH)
        if is_found or len(steps_of(path)) < 2:
            continue
        cells = [value_at(row, path) for row in rows]
        if path != name:
            yield from _cells([c if isinstance(c, dict) else {} for c in cells], f"{path}.")
        elif any(cell is not ABSENT for cell in cells):
            yield name, cells


def _cells(rows: Sequence[Map], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """A column for each key; `a.b` for the keys of a map inside a map."""
    for key in dict.fromkeys(itertools.chain.from_iterable(rows)):
        try:
            cells = list(map(itemgetter(key), rows))
        except KeyError:
            cells = [row.get(key, ABSENT) for row in rows]
        yield f"{prefix}{key}", cells
        if prefix.count(".") < _DEPTH and dict in (kinds := set(map(type, cells))):
            inner = cells if len(kinds) == 1 else [c if isinstance(c, dict) else {} for c in cells]
            yield from _cells(inner, f"{prefix}{key}.")


def _batch_column(key: str, value: list[Any] | bytes) -> Column:
    if isinstance(value, list):
        return column_of(value)
    if key == "score":
        return np.frombuffer(value, "<f8")
    return Instants(np.frombuffer(value, "<M8[ns]"), has_zone=True)


def _table(columns: dict[Any, Any], size: int, line: Callable[[int], int], place: str) -> Table:
    chunk = Chunk(size, dict(enumerate(columns.values())), line)
    return Table(list(map(str, columns)), chunk, lambda _: iter([chunk]), place, is_maps=True)
