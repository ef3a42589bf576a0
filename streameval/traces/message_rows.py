"""Decoded messages as tables for the mapper.

Which messages arrive together is chance, and must not change how one is read. So only those of one
shape share a table.
"""

import functools
import itertools
import logging
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Ints
from streameval.errors import RecordError, StreamevalError
from streameval.records import RECORD_TYPES
from streameval.traces.formats import maps
from streameval.traces.formats.decoders import Decoded
from streameval.traces.formats.json_shapes import rows_inside
from streameval.traces.mapped import Mapped
from streameval.traces.message_mapper import MessageMapper
from streameval.traces.reading import Reading
from streameval.traces.table import Chunk, Table
from streameval.traces.vendors import Map

MOST_KEYS, MOST_CELLS = 2000, 5_000_000  # of one table, with the keys of maps inside maps
_SPLITS = 32  # of one call, in search of the messages that make a whole table unreadable
_SHAPES = 32  # a message with more is one table, since each table costs a millisecond
_DEPTH = 8  # of the maps that make a shape
# Either may be a record's key or a vendor's own, so their values are part of a shape.
_WORDS = ("type", "unit")
_PLACE = re.compile(r"row (\d+)[,:] ")

log = logging.getLogger("streameval")


class Arrivals(NamedTuple):
    """Messages as columns. Without `topics`, they are the parts of one body."""

    values: list[Any]  # a RecordError for one that could not be decoded
    times: Sequence[int]  # NO_TIME where it is not known when a message was sent
    names: Sequence[Mapping[str, str]]  # the keys that its topic fills
    topics: Sequence[str] = ()


def map_messages(mapper: MessageMapper, arrivals: Arrivals) -> Mapped:
    return _Call(mapper, arrivals).mapped()


class _Call:
    """Finds the rows of some messages, and maps those that are alike together."""

    def __init__(self, mapper: MessageMapper, arrivals: Arrivals) -> None:
        self._mapper, self._arrivals, self._mapped = mapper, arrivals, Mapped()
        self._rows: list[Map] = []
        self._numbers: list[int] = []  # of each row's message
        self._splits = _SPLITS

    def mapped(self) -> Mapped:
        if self._are_rows_alike():
            self._rows = self._arrivals.values
            self._numbers = list(range(len(self._rows)))
            groups = [self._numbers]
        else:
            groups = self._groups(self._find_rows())
        self._fill_names()
        for group in groups:
            self._map(group)
        if len(groups) > 1 or not self._arrivals.topics:
            self._mapped.sort_frames()
        return self._mapped

    def _are_rows_alike(self) -> bool:
        """The usual case, in which no message needs a look of its own."""
        values, reading = self._arrivals.values, self._mapper.reading({})
        if not _have_one_shape(values) or len(set(map(tuple, self._arrivals.names))) > 1:
            return False
        if any(len({_word(row[k]) for row in values}) > 1 for k in _WORDS if k in values[0]):
            return False
        doubted = values if list in map(type, values[0].values()) else values[:1]
        return all(rows_inside(row, reading) is None for row in doubted)

    def _fill_names(self) -> None:
        names = map(self._arrivals.names.__getitem__, self._numbers)
        for row, own in zip(self._rows, names, strict=True):
            for key in own:
                if key not in row or row[key] in (None, ""):
                    row[key] = own[key]

    def _find_rows(self) -> list[Hashable]:
        """Collects the rows of all messages, and returns the shape of each row."""
        reading, rows, numbers = self._mapper.reading({}), self._rows, self._numbers
        shapes: list[Hashable] = []
        plain: set[Hashable] = set()  # shapes that are rows as they are
        for number, (value, names) in enumerate(
            zip(self._arrivals.values, self._arrivals.names, strict=True)
        ):
            if isinstance(value, RecordError):
                self._mapped.refuse(
                    value.reason, functools.partial(self._of_message, str(value), number)
                )
                continue
            for item in value if type(value) is list else (value,):
                row = item if type(item) is dict else {"value": item}
                shape, inner = _shape(row), None
                if shape not in plain:
                    inner = rows_inside(row, reading)
                    if inner is None and list not in map(type, row.values()):
                        plain.add(shape)
                for each in (row,) if inner is None else inner:
                    own = shape if each is row else _shape(each)
                    shapes.append((own, *(_word(each.get(key)) for key in _WORDS), *names))
                    rows.append(each)
                    numbers.append(number)
        return shapes

    def _groups(self, shapes: list[Hashable]) -> list[list[int]]:
        """Frames may be sorted by time afterwards. Other records must keep their order."""
        positions: dict[Hashable, list[int]] = {}
        for position, shape in enumerate(shapes):
            positions.setdefault(shape, []).append(position)
        options = self._mapper.reading({}).options
        is_typed = options.names_column("type") or any(
            str(self._rows[own[0]].get("type")).casefold() in RECORD_TYPES.keys() - {"frame"}
            for own in positions.values()
        )
        are_few = len(positions) <= max(_SHAPES, len(self._arrivals.topics))
        if len(positions) < 2 or (self._mapper.kind == "frame" and not is_typed and are_few):
            return list(positions.values())
        if not self._arrivals.topics:  # as the rows of one file
            return [list(range(len(shapes)))]
        runs: list[tuple[set[Hashable], list[int]]] = []
        for _, found in itertools.groupby(range(len(shapes)), self._numbers.__getitem__):
            own = list(found)
            if runs and runs[-1][0] == {shapes[position] for position in own}:
                runs[-1][1].extend(own)
            else:
                runs.append(({shapes[position] for position in own}, own))
        return [own for _, own in runs]

    def _map(self, group: list[int]) -> None:
        reading = self._mapper.reading(self._arrivals.names[self._numbers[group[0]]])
        try:
            self._mapper.run(reading, self._tables(group, reading), self._arrived, self._mapped)
        except StreamevalError as error:
            reason = error.reason if isinstance(error, RecordError) else "bad_message"
            if len(group) > 1 and self._splits and reason != "batch_too_long":
                self._splits -= 1
                self._map(group[: len(group) // 2])
                self._map(group[len(group) // 2 :])
            else:
                text = f"row {group[0]}: {error}"
                self._mapped.refuse(reason, functools.partial(self._placed, text), len(group))
        except Exception as error:  # whatever one sender sends, the others must be heard
            log.exception("a message could not be mapped; please report this")
            describe = functools.partial(self._placed, f"row {group[0]}: {error!r}")
            self._mapped.refuse("internal_error", describe, len(group))
        else:
            for reason, text_of in reading.bad:
                self._mapped.refuse(reason, lambda text_of=text_of: self._placed(text_of()))  # type: ignore[misc]

    def _tables(self, group: list[int], reading: Reading) -> Iterator[Table]:
        rows = list(map(self._rows.__getitem__, group))
        if any(isinstance(row.get("t"), list | bytes) for row in rows if "t" in row):
            tables = maps.tables(iter([Decoded(rows, group.__getitem__, "row")]), reading)
        else:
            most = min(MOST_KEYS, MOST_CELLS // len(rows))
            tables = iter([maps.table_of_rows(rows, group.__getitem__, "row", reading, most)])
        return (self._mapper.completed(table, reading) for table in tables)

    def _arrived(self, chunk: Chunk) -> Ints:
        times, numbers = self._arrivals.times, self._numbers
        return np.array([times[numbers[chunk.line(row)]] for row in range(chunk.size)], np.int64)

    def _placed(self, text: str) -> tuple[str, int]:
        """The mapper has named a row by its position among all of these messages."""
        match = _PLACE.match(text)
        assert match is not None
        position, text = int(match[1]), text[match.end() :]
        text = re.sub(r"^column (.*?): the row has no such value", r"there is no key \1", text)
        text = re.sub(r"^column ", "key ", text)
        number = self._numbers[position]
        first = self._numbers.index(number) if self._arrivals.topics else 0
        if self._numbers.count(number) > 1 or (not self._arrivals.topics and len(self._rows) > 1):
            text = f"row {position - first + 1}, {text}"
        return self._of_message(text, number) if self._arrivals.topics else (text, number)

    def _of_message(self, text: str, number: int) -> tuple[str, int]:
        if topics := self._arrivals.topics:
            return f"{topics[number]}: {text}" if topics[number] else text, number
        return f"message {number + 1}: {text}" if len(self._arrivals.values) > 1 else text, number


def _shape(row: Map, depth: int = 0) -> Hashable:
    """Equal for rows that have the same keys, with maps and lists under the same ones."""
    return tuple(
        [
            (key, _shape(cell, depth + 1) if kind is dict and depth < _DEPTH else None)
            if (kind := type(cell)) is dict or kind is list
            else key
            for key, cell in row.items()
        ]
    )


def _have_one_shape(rows: list[Any], depth: int = 0) -> bool:
    """Found column by column, which is several times quicker than comparing each row's shape."""
    if set(map(type, rows)) != {dict} or len(set(map(len, rows))) > 1:
        return False
    for key in rows[0]:
        try:
            cells = list(map(itemgetter(key), rows))
        except KeyError:
            return False
        kinds = set(map(type, cells))
        if len(kinds) > 1 and not kinds.isdisjoint((dict, list)):
            return False
        if dict in kinds and depth < _DEPTH and not _have_one_shape(cells, depth + 1):
            return False
    return True


def _word(cell: object) -> str | None:
    return cell if type(cell) is str else None
