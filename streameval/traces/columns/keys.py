"""The keys of a chunk's rows, as checked columns. Frames and all other records share this."""

import functools
import os
import re
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, tzinfo
from typing import Any

import numpy as np

from streameval.batch import Ids
from streameval.frame_parsing import time_column
from streameval.records import EVERY_ASSET, MAX_NAME, Ints, StreamKey
from streameval.times import DAY, HOUR, MAX_TIME, NO_TIME, SECOND
from streameval.traces.columns import cells
from streameval.traces.columns.file_state import FileState
from streameval.traces.columns.time_columns import PLACEHOLDER, TimeColumn, units_of
from streameval.traces.columns.zones import readings
from streameval.traces.options import FORMS, NAME_KEYS, name_pattern
from streameval.traces.plan import Plan, time_numbers
from streameval.traces.reading import BadRows, Fail
from streameval.traces.recordings import FILE, Origin
from streameval.traces.table import (
    Chunk,
    Coded,
    Column,
    Mask,
    Table,
    as_coded,
    cell_text,
    combinations,
    constant,
)

_NULLS = cells.NOTHING - {"none", "na"}  # which a plant may use as names
# Day zero of Excel, SQL Server and Unix, in days since 1970. Databases write them for "no date".
_DAYS_ZERO = (-25569, -25568, -25567, 0)

# Lines of visible ASCII that `cells.name` leaves as they are. Each has a digit, so none is a null.
_PLAIN_IDS = re.compile(rf"(?:(?=[^\n\d]*\d)[!-<>-~]{{1,{MAX_NAME}}}\n)*+")


def _are_plain_ids(values: Sequence[Any]) -> bool:
    """Each row has an id of its own, so they are checked all at once."""
    if set(map(type, values)) != {str}:
        return False
    lines = "\n".join([*values, ""])
    return lines.count("\n") == len(values) and _PLAIN_IDS.fullmatch(lines) is not None


class KeyReader:
    """Reads the keys of one table."""

    def __init__(self, table: Table, plan: Plan, file: FileState) -> None:
        self.table, self.layout, self.file, self.reading = table, plan.layout, file, file.reading
        self.numbers = cells.Numbers(self.reading, plan.decimal, table.separator)
        self._zones, self._names = plan.zones, dict[str, dict[str, str]]()
        self.qualifiers = plan.qualifiers
        self.numbers.may_be_absent = table.is_maps and not plan.layout.is_records
        self._last: tuple[object, list[StreamKey]] = (None, [])
        self._counts = time_numbers(table, plan.layout, self.reading)
        self._times: dict[str, TimeColumn] = {}
        for key, counts in self._counts.items():
            counts.unit = plan.time_units[key]
            name, order = table.header[plan.layout.keys[key][0]], file.date_order
            self._times[key] = TimeColumn(
                self.reading, key, name, self.numbers, counts, order, self._shares_date(key)
            )
        self._check_name_pattern()

    def _check_name_pattern(self) -> None:
        template = self.reading.options.from_name
        needed = set(name_pattern(template).groupindex) - {"folder"} if template else set()
        needed -= {"model"} if self.reading.source.kind not in ("frame", "alarm") else set()
        if needed - self.layout.keys.keys() - self.file.given_names.keys() - {"class"}:
            raise self.reading.error(f"the file's name does not fit the pattern {template!r}")

    def unit_counted(self, key: str) -> str | None:
        """What the numbers in a time column have counted so far; None if it holds dates."""
        return self._counts[key].counted if key in self._times else None

    def column(self, chunk: Chunk, key: str, position: int | None = None) -> Column:
        """A key's cells, after the value map."""
        column = chunk.columns[self.layout.keys[key][0] if position is None else position]
        return cells.meant(column, self.reading.options.values.get(key))

    def fail(self, bad: BadRows, key: str, reason: str) -> Fail:
        return bad.of(self.layout.keys.get(key, ()), reason)

    def names(self, chunk: Chunk, key: str, bad: BadRows) -> Coded:
        """Text for every row; for an asset, model or class, never empty."""
        if key not in self.layout.keys:
            name = self.file.name(key, "") if key in NAME_KEYS else ""
            return constant(name, chunk.size)
        column = as_coded(self.column(chunk, key))
        if len(self.layout.keys[key]) == 2:
            column = _joined(column, as_coded(self.column(chunk, key, self.layout.keys[key][1])))
        if key == "id" and _are_plain_ids(column.values):
            return column
        known = self._names.setdefault(key, {}) if key in NAME_KEYS else {}
        try:
            return Coded(list(map(known.__getitem__, column.values)), column.codes)
        except (KeyError, TypeError):
            one = functools.partial(self._name, key, known)
            return Coded(
                cells.convert(column, one, "?", self.fail(bad, key, "bad_name")), column.codes
            )

    def _name(self, key: str, known: dict[str, str], value: object) -> str:
        name = cells.name(value, self.table.is_typed_in, is_free_text=FORMS[key] == "text")
        if key not in NAME_KEYS:
            is_no_id = key == "id" and self.table.is_typed_in and name.casefold() in cells.NOTHING
            return "" if is_no_id else name
        if self.table.is_typed_in and cells.SHEET_ERROR.fullmatch(name):
            raise ValueError("is a spreadsheet's error, not a name")
        if key == "class" and self.table.is_typed_in and name and name.casefold() in _NULLS:
            self.reading.say(f"the class {name!r} is read as an empty cell")
            name = ""
        if key == "asset" and isinstance(value, str):
            if name and value.rstrip() != value and self.table.is_typed_in:
                self.reading.say("spaces around asset names are removed")
            if self.table.is_typed_in and "\n" in name:
                raise ValueError("spans several lines; a quotation mark may be missing")
        name = self.file.name(key, name)
        if isinstance(value, str):
            known[value] = name
        return name

    def flags(self, chunk: Chunk, key: str, bad: BadRows) -> Mask:
        if key not in self.layout.keys:
            return np.zeros(chunk.size, np.bool_)
        return cells.flags(self.column(chunk, key), self.fail(bad, key, "bad_value"))

    def times(
        self,
        chunk: Chunk,
        key: str,
        bad: BadRows,
        *,
        after: Ints | None = None,
        stream: Callable[[int], Hashable] | None = None,
    ) -> Ints:
        """A time column in UTC; NO_TIME where it is empty. `after` is the row's `t`."""
        ns = self._written_times(chunk, key, bad, after, stream)
        if key == "t" and self.reading.arrived and (ns == NO_TIME).any():
            return np.where(ns == NO_TIME, self.reading.arrived(chunk), ns)
        return ns

    def _written_times(
        self,
        chunk: Chunk,
        key: str,
        bad: BadRows,
        after: Ints | None,
        stream: Callable[[int], Hashable] | None,
    ) -> Ints:
        if key not in self._times:
            return np.full(chunk.size, NO_TIME)
        fail, units = self.fail(bad, key, "bad_time"), None
        if "unit" in self.layout.keys:
            units = units_of(self.column(chunk, "unit"), self.fail(bad, "unit", "bad_value"))
        columns = [self.column(chunk, key, position) for position in self.layout.keys[key]]
        ns, naive = self._times[key].read(columns, units, fail)
        if after is not None and self._shares_date(key):
            ns = self._on_date_of_t(ns, chunk, columns[1])
        if after is not None and key == "end" and not self.layout.is_records:
            is_zero = (ns % DAY == 0) & np.isin(ns // DAY, _DAYS_ZERO) & (after > 3650 * DAY)
            ns = np.where(is_zero, PLACEHOLDER, ns)
        if naive is not False and np.any(naive):
            zone, remark, is_doubted = self._zones[key]
            self.reading.fact("zone", str(zone))
            if remark is not None:
                (self.reading.warn if is_doubted else self.reading.say)(remark)
            naive = naive & (ns >= -MAX_TIME) & (ns <= MAX_TIME) if zone is not UTC else False
            if isinstance(naive, np.ndarray) and naive.any():
                ns = self._to_utc(zone, ns, naive, after, stream, fail)
        if after is not None and key == "end":
            self.fail(bad, key, "before_t")((ns < after) & (ns != NO_TIME), "is before the row's t")
        return ns

    def _shares_date(self, key: str) -> bool:
        own, of_t = self.layout.keys[key], self.layout.keys.get("t", ())
        return key != "t" and len(own) == len(of_t) == 2 and own[0] == of_t[0]

    def _on_date_of_t(self, wall: Ints, chunk: Chunk, clocks: Column) -> Ints:
        """A shift log has one date for a row, and an end that is empty, or past midnight."""
        columns = [self.column(chunk, "t", position) for position in self.layout.keys["t"]]
        start = self._times["t"].read(columns, None, lambda rows, why: None).ns
        wall = np.where(as_coded(clocks).where(cells.is_nothing), NO_TIME, wall)
        # An end less than an hour before its start is a typing slip, or summer time ending.
        next_day = (wall != NO_TIME) & (start != NO_TIME) & (wall < start - HOUR)
        remark = "times of day before the row's start, read as of the next day"
        self.reading.count(remark, next_day.sum())
        return np.where(next_day, wall + DAY, wall)

    def _to_utc(
        self,
        zone: tzinfo,
        ns: Ints,
        naive: Mask,
        after: Ints | None,
        stream: Callable[[int], Hashable] | None,
        fail: Fail,
    ) -> Ints:
        are_all = naive.all()
        first, second = readings(ns if are_all else np.where(naive, ns, ns[naive.argmax()]), zone)
        fail(naive & (second < first), f"does not exist in {zone}: summer time began then")
        told = self.reading.options.repeated_hour
        if stream is not None and told is None:
            chosen = self.file.repeated_hours.choose(first, second, naive, stream, fail)
        else:
            chosen = second if told == "second" else first
            if after is not None:
                chosen = np.where(chosen < after, second, chosen)
            if told is None and (after is None or stream is None):
                self.reading.warn(
                    "times in the hour that repeats as summer time ends, read as its first pass "
                    "where that is possible (--repeated-hour)",
                    (naive & (second > first)).sum(),
                )
        return chosen if are_all else np.where(naive, chosen, ns)

    def streams(self, chunk: Chunk, bad: BadRows) -> tuple[list[StreamKey], Ids]:
        """The distinct streams that have rows, and each row's."""
        assets, models, classes = names = [self.names(chunk, k, bad) for k in NAME_KEYS]
        if EVERY_ASSET in assets.values:
            fail = self.fail(bad, "asset", "bad_name")
            fail(assets.where(EVERY_ASSET.__eq__), "is for exclude and labelled, not frames")
        numbers, index = combinations(names)
        signature = (assets.values, models.values, classes.values, numbers.tobytes())
        if signature != self._last[0]:
            sizes = [len(column.values) for column in names]
            picks = (codes.tolist() for codes in np.unravel_index(numbers, sizes))
            parts = ([c.values[i] for i in pick] for c, pick in zip(names, picks, strict=True))
            self._last = signature, list(map(StreamKey, *parts))
        return _each_once(self._last[1], index)  # aliases, or spaces, may have made two names one

    def frame_times(self, chunk: Chunk, streams: list[StreamKey], index: Ids, bad: BadRows) -> Ints:
        """Of rows that follow one another in each of `streams`, which may be there twice."""
        if not self.layout.counts_rows:
            return self.times(chunk, "t", bad, stream=lambda row: streams[index[row]])
        return self._row_numbers(*_each_once(streams, index))

    def survey_file(self, kind: str, stream: StreamKey, first: int = 0, last: int = 0) -> None:
        """The file has rows of that stream, and may be one recording of several."""
        source, recordings = self.reading.source, self.reading.notes.survey.recordings
        if source.overview is None or self.layout.is_records or "asset" in source.options.fill:
            return
        is_dated, is_named = self.qualifiers.is_dated, "asset" in self.layout.keys
        if not (is_dated and is_named):
            own = stream[1:] if kind == "frame" else ()
            recordings.add(
                Origin(kind, stream.asset, own, FILE, is_dated), source.name, first, last
            )
        if "{asset}" in (source.options.from_name or "") and not is_named:
            folder = os.path.dirname(os.path.normpath(source.name))
            recordings.folders.setdefault((kind, *stream), set()).add(folder)

    def _row_numbers(self, streams: list[StreamKey], index: Ids) -> Ints:
        counted = self.file.rows_counted
        sizes = np.bincount(index, minlength=len(streams))
        earlier = np.array([counted.get(stream, 0) for stream in streams], np.int64)
        counted.update(zip(streams, (earlier + sizes).tolist(), strict=True))
        numbers = np.empty(len(index), np.int64)
        starts = np.cumsum(sizes) - sizes
        numbers[np.argsort(index, kind="stable")] = np.arange(len(index)) + np.repeat(
            earlier - starts, sizes
        )
        if (rate := self.reading.options.sample_rate) is None:
            return numbers * SECOND
        return time_column(numbers * float(SECOND) / rate, 1)

    def selected(self, chunk: Chunk, name: str, values: tuple[str, ...]) -> Mask:
        """The rows whose cell in the column `name` is one of `values`."""
        column = as_coded(chunk.columns[self.layout.tested[name]])
        wanted = {comparable(value) for value in values}
        return column.where(lambda value: comparable(value) in wanted)


def _joined(first: Coded, second: Coded) -> Coded:
    """An id in two parts, such as a code and a time. Without the first, there is none."""
    ones, others = ([cell_text(c.values[i]) for i in c.codes.tolist()] for c in (first, second))
    ids = [one and f"{one}@{other}" for one, other in zip(ones, others, strict=True)]
    return Coded(ids, np.arange(len(ids), dtype=np.int32))


def _each_once(streams: list[StreamKey], index: Ids) -> tuple[list[StreamKey], Ids]:
    if len(set(streams)) == len(streams):
        return streams, index
    ids = {stream: number for number, stream in enumerate(dict.fromkeys(streams))}
    return list(ids), np.array([ids[stream] for stream in streams], np.int32)[index]


def comparable(value: object) -> str:
    text = cell_text(value).casefold()
    return {"true": "1", "false": "0"}.get(text, text.removesuffix(".0"))
