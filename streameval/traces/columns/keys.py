"""The keys of a chunk's rows, as checked columns. Frames and all other records share this."""

import functools
from collections.abc import Callable, Hashable, Iterator
from datetime import UTC, tzinfo
from urllib.parse import unquote

import numpy as np

from streameval.records import ANY, DEFAULT, Ints
from streameval.times import DAY, HOUR, MAX_TIME, NO_TIME
from streameval.traces import headers
from streameval.traces.columns import cells
from streameval.traces.columns.layout import Layout
from streameval.traces.columns.time_columns import PLACEHOLDER, DateOrder, TimeColumn, units_of
from streameval.traces.columns.time_numbers import TimeNumbers
from streameval.traces.columns.zones import RepeatedHours, readings, zone_of
from streameval.traces.context import BadRows, Context, Fail
from streameval.traces.files import COMPRESSED_ENDINGS
from streameval.traces.options import NAME_KEYS, TIME_KEYS, name_pattern
from streameval.traces.table import Chunk, Coded, Column, Mask, Table, as_coded, cell_text, texts

_NULLS = cells.NOTHING - {"none", "na"}  # which a plant may use as names
# Day zero of Excel, SQL Server and Unix, in days since 1970. Databases write them for "no date".
_DAYS_ZERO = (-25569, -25568, -25567, 0)


class FileState:
    """What holds for all tables of a file."""

    def __init__(self, context: Context, time_cells: Callable[[], Iterator[Column]]) -> None:
        self.context = context
        self.date_order = DateOrder(context, time_cells)
        self.repeated_hours = RepeatedHours(context)
        self.rows_counted: dict[Hashable, int] = {}  # by stream, where row numbers are the time
        self.given_names = context.options.fill | _names_in_path(context)
        for name in context.options.aliases:
            context.notes.effects.aliases.setdefault(name, False)

    def name(self, key: str, written: str) -> str:
        """The asset, model or class of a row in which `written` stands."""
        name = written or self.given_names.get(key) or (ANY if key == "class" else DEFAULT)
        aliases = self.context.options.aliases if key == "asset" else {}
        for spelled in (name, name.strip()):
            if alias := aliases.get(spelled):
                self.context.notes.effects.aliases[spelled] = True
                return alias
        return name


def _names_in_path(context: Context) -> dict[str, str]:
    path, template = context.source.name.replace("\\", "/"), context.options.from_name
    folders = (folder.partition("=") for folder in path.split("/")[:-1])  # a partitioned dataset
    names = {
        key: unquote(name)
        for column, _, name in folders
        for key in NAME_KEYS
        if name not in ("", "__HIVE_DEFAULT_PARTITION__") and _is_column_of(key, column, context)
    }
    if names:
        context.say(f"folders such as KEY=NAME give the {' and '.join(names)} where rows name none")
    if template is None:
        return names
    unpacked = path.rpartition(".")[0] if path.lower().endswith(COMPRESSED_ENDINGS) else path
    for attempt in (unpacked.rpartition(".")[0], unpacked, path):
        if match := name_pattern(template).search(attempt):
            return names | match.groupdict()
    return names


def _is_column_of(key: str, column: str, context: Context) -> bool:
    if told := context.options.columns.get(key):
        return any(headers.find_column([column], name) for name in told)
    return any(headers.plain(column) in tier for tier in headers.FRAME_NAMES[key])


class Keys:
    """Reads the keys of one table."""

    def __init__(self, table: Table, layout: Layout, file: FileState) -> None:
        self.table, self.layout, self.file, self.context = table, layout, file, file.context
        numeric = [p for p, kind in layout.wanted(()).items() if kind != "text"]
        numeric += layout.keys.get("duration", ())
        written = [c for p in numeric if isinstance(c := table.sample.columns[p], Coded)]
        sample = (text for column in written for text in texts(column))
        self.numbers = cells.Numbers(self.context, sample, table.separator)
        self._zones: dict[str, tuple[tzinfo, str | None]] = {}
        self._times: dict[str, TimeColumn] = {}
        self._counts: dict[str | None, TimeNumbers] = {}
        for key in TIME_KEYS:
            if key in layout.keys:
                self._times[key] = self._time_column(key)
                self._zones[key] = zone_of(self.context, table, layout.time_columns(key))
        # Every part of a file must settle alike.
        if "t" in layout.keys and "unit" not in layout.keys and not table.is_maps:
            self._times["t"].settle([self.column(table.sample, "t", p) for p in layout.keys["t"]])
        self._names: dict[str, dict[str, str]] = {}
        self._check_name_pattern()

    def _time_column(self, key: str) -> TimeColumn:
        name, hint = self.table.header[self.layout.keys[key][0]], self.hint(key)
        if hint not in self._counts:  # columns with no unit of their own follow `t`
            is_record = self.layout.is_records and self.table.is_maps
            self._counts[hint] = TimeNumbers(self.context, name, hint, is_record)
        counts, order, shares_date = (
            self._counts[hint],
            self.file.date_order,
            self._shares_date(key),
        )
        return TimeColumn(self.context, key, name, self.numbers, counts, order, shares_date)

    def _check_name_pattern(self) -> None:
        template = self.context.options.from_name
        needed = set(name_pattern(template).groupindex) if template else set()
        needed -= {"model"} if self.context.source.kind not in ("frame", "alarm") else set()
        if needed - self.layout.keys.keys() - self.file.given_names.keys() - {"class"}:
            raise self.context.error(f"the file's name does not fit the pattern {template!r}")

    def hint(self, key: str) -> str | None:
        return headers.split_hint(self.table.header[self.layout.keys[key][-1]])[1]

    def unit_counted(self, key: str) -> str | None:
        """What the numbers in a time column have counted so far; None if it holds dates."""
        return self._counts[self.hint(key)].counted if key in self._times else None

    def column(self, chunk: Chunk, key: str, position: int | None = None) -> Column:
        """A key's cells, after the value map."""
        column = chunk.columns[self.layout.keys[key][0] if position is None else position]
        if not (meanings := self.context.options.values.get(key)):
            return column
        meanings = {text.strip().casefold(): meant for text, meant in meanings.items()} | meanings
        values, codes = as_coded(column)
        found = ((value, cell_text(value)) for value in values)
        return Coded([meanings.get(t, meanings.get(t.casefold(), v)) for v, t in found], codes)

    def fail(self, bad: BadRows, key: str, reason: str) -> Fail:
        return bad.of(self.layout.keys.get(key, ()), reason)

    def names(self, chunk: Chunk, key: str, bad: BadRows) -> Coded:
        """Text for every row; for an asset, model or class, never empty."""
        if key not in self.layout.keys:
            name = self.file.name(key, "") if key in NAME_KEYS else ""
            return Coded([name], np.zeros(chunk.size, np.int32))
        column = as_coded(self.column(chunk, key))
        known = self._names.setdefault(key, {}) if key in NAME_KEYS else {}
        try:
            return Coded(list(map(known.__getitem__, column.values)), column.codes)
        except (KeyError, TypeError):
            one = functools.partial(self._name, key, known)
            return Coded(
                cells.convert(column, one, "?", self.fail(bad, key, "bad_name")), column.codes
            )

    def _name(self, key: str, known: dict[str, str], value: object) -> str:
        name = cells.name(value, self.table.is_typed_in, is_free_text=key == "reason")
        if key not in NAME_KEYS:
            is_no_id = key == "id" and self.table.is_typed_in and name.casefold() in cells.NOTHING
            return "" if is_no_id else name
        if self.table.is_typed_in and cells.SHEET_ERROR.fullmatch(name):
            raise ValueError("is a spreadsheet's error, not a name")
        if key == "class" and self.table.is_typed_in and name and name.casefold() in _NULLS:
            self.context.say(f"the class {name!r} is read as an empty cell")
            name = ""
        if key == "asset" and isinstance(value, str):
            if name and value.rstrip() != value and self.table.is_typed_in:
                self.context.say("spaces around asset names are removed")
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
        """A time column in UTC; NO_TIME where it is empty. It may not lie before `after`."""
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
        if np.any(naive):
            zone, remark = (UTC, None) if self.hint(key) == "utc" else self._zones[key]
            self.context.fact("zone", str(zone))
            if remark is not None:
                self.context.say(remark)
            if zone is not UTC:
                ns = self._to_utc(
                    zone, ns, naive & (ns >= -MAX_TIME) & (ns <= MAX_TIME), after, stream, fail
                )
        if after is not None:
            self.fail(bad, key, "before_t")((ns < after) & (ns != NO_TIME), "is before the row's t")
        return ns

    def _shares_date(self, key: str) -> bool:
        own, of_t = self.layout.keys[key], self.layout.keys.get("t", ())
        return key != "t" and len(own) == len(of_t) == 2 and own[0] == of_t[0]

    def _on_date_of_t(self, wall: Ints, chunk: Chunk, clocks: Column) -> Ints:
        """A shift log has one date for a row, and an end that is empty, or past midnight."""
        columns = [self.column(chunk, "t", position) for position in self.layout.keys["t"]]
        start = self._times["t"].read(columns, None, lambda rows, why: None).ns
        values, codes = as_coded(clocks)
        is_empty = np.array([cell_text(v).casefold() in cells.NOTHING for v in values])[codes]
        wall = np.where(is_empty, NO_TIME, wall)
        # A smaller step back is a slip, or the hour that repeats.
        next_day = (wall != NO_TIME) & (start != NO_TIME) & (wall < start - HOUR)
        remark = "times of day before the row's start, read as of the next day"
        self.context.count(remark, next_day.sum())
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
        if not naive.any():
            return ns
        first, second = readings(np.where(naive, ns, ns[naive.argmax()]), zone)
        fail(naive & (second < first), f"does not exist in {zone}: summer time began then")
        told = self.context.options.repeated_hour
        if stream is not None and told is None:
            chosen = self.file.repeated_hours.choose(first, second, naive, stream, fail)
        else:
            chosen = second if told == "second" else first
            if after is not None:
                chosen = np.where(chosen < after, second, chosen)
            if told is None and (after is None or stream is None):
                self.context.count(
                    "times in the hour that repeats as summer time ends, read as its first pass "
                    "where that is possible (--repeated-hour)",
                    (naive & (second > first)).sum(),
                )
        return np.where(naive, chosen, ns)

    def selected(self, chunk: Chunk, name: str, values: tuple[str, ...]) -> Mask:
        """The rows whose cell in the column `name` is one of `values`."""
        column = as_coded(chunk.columns[self.layout.tested[name]])
        wanted = {_comparable(value) for value in values}
        return np.array([_comparable(v) in wanted for v in column.values], np.bool_)[column.codes]


def _comparable(value: object) -> str:
    text = cell_text(value).casefold()
    return {"true": "1", "false": "0"}.get(text, text.removesuffix(".0"))
