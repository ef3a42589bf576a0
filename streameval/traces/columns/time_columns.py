"""A table's time columns as nanoseconds: the unit of numbers, the order of dates, the zone."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.frame_parsing import time_column
from streameval.records import Ints
from streameval.times import DAY, FOREVER, MAX_TIME, NO_TIME, SECOND, UNITS, format_time
from streameval.traces.columns.cells import NOTHING, Numbers
from streameval.traces.columns.spellings import Spelled, take_apart
from streameval.traces.columns.time_numbers import TimeNumbers
from streameval.traces.reading import Fail, Reading
from streameval.traces.table import (
    Coded,
    Column,
    Instants,
    Mask,
    as_coded,
    cell_text,
    cell_texts,
    texts,
)

PLACEHOLDER = FOREVER  # an `end` that stands for "not yet"
_FIRST_PLACEHOLDER = 4_070_908_800 * SECOND  # the year 2099
_NO_DATE = re.compile(r"0+[-./]0+[-./]0+( 00:00(:00)?)?")  # as SAP and MySQL write it
_LEAST_DATES = ("0001-01-01", "1753-01-01")  # of .NET and SQL Server
_NOT_YET = {"open", "ongoing", "active", "infinity", "offen", "未结束", "进行中"}
_ELAPSED = re.compile(r"(\d{1,4}) days? (\d\d):(\d\d):(\d\d(?:\.\d+)?)")  # pandas' timedelta
_CLOCK_ONLY = re.compile(r"([上下]午 ?)?\d\d?[:时]\d\d.*")


class Times(NamedTuple):
    """NO_TIME where a cell is empty or bad. Where `naive`, a time is still on the wall clock."""

    ns: Ints
    naive: Mask | bool


def is_clock_only(column: Column) -> bool:
    """Whether the cells are times of day, which need a date from another column."""
    first = cell_texts(column.values[:100]) if isinstance(column, Coded) else []
    if not any(map("".join(first).__contains__, ":时")):
        return False
    clocks = len(list(filter(_CLOCK_ONLY.fullmatch, first)))
    return clocks > 0 and 2 * clocks > sum(text.casefold() not in NOTHING for text in first)


def is_dates(column: Column) -> bool:
    cells = texts(column)
    return bool(cells) and bool(take_apart(cells).known.all())


class DateOrder:
    """Whether the day or the month comes first in one file."""

    def __init__(self, reading: Reading, whole_file: Callable[[], Iterator[Column]]) -> None:
        self._reading, self._whole_file = reading, whole_file
        plan = reading.source.plan
        # None until the file has been searched, and "" if no date in it tells.
        self.order: str | None = plan.date_order if plan else reading.options.date_order

    def settle(self, spelled: Spelled) -> None:
        if self.order is None and spelled.loose.any():
            found = (_order_shown(take_apart(texts(column))) for column in self._whole_file())
            self.order = next(filter(None, found), "")
            if self.order:
                first = "day" if self.order == "dmy" else "month"
                self._reading.say(f"the {first} comes first in dates, as some of them show")

    def days(self, spelled: Spelled, cells: list[str], name: str) -> tuple[Ints, Mask]:
        self.settle(spelled)
        days, real = spelled.days(self.order or "dmy")
        if (
            not self.order
            and (in_doubt := spelled.loose & (spelled.day != spelled.month) & real).any()
        ):
            for row in np.flatnonzero(in_doubt & ~spelled.dotted):
                raise self._reading.error(
                    f"column {name!r}: in {cells[row]!r} either the day or the month may come "
                    "first, and no date in the file tells; say --date-order dmy or --date-order mdy"
                )
            self._reading.say("in dates with dots the day is read first (--date-order)")
        if self.order != "ymd" and (short := spelled.loose & spelled.short_year).any():
            is_open = self._reading.options.date_order is None and not spelled.dotted.any()
            may_be_first = is_open and spelled.days("ymd")[1][short].all()
            tell = self._reading.warn if may_be_first else self._reading.say
            tell("in dates like 14/03/26 the year is read last (--date-order)")
        return days, real

    def why_not(self) -> str:
        first = {"dmy": "day", "mdy": "month", "ymd": "year"}.get(self.order or "")
        return "is no real date" + (f" with the {first} first, as in the rest" if first else "")


def _order_shown(spelled: Spelled) -> str | None:
    day_first, month_first = spelled.days("dmy")[1], spelled.days("mdy")[1]
    # A placeholder such as 31/12/9999 may come from another program than the real dates.
    telling = np.flatnonzero((day_first != month_first) & (spelled.year < 2099))
    if not len(telling):
        return None
    for_day = int(day_first[telling].sum())
    if 2 * for_day == len(telling):
        return "dmy" if day_first[telling[0]] else "mdy"
    return "dmy" if 2 * for_day > len(telling) else "mdy"


@dataclass
class TimeColumn:
    """Reads one time column, or a date column with its time of day."""

    _reading: Reading
    _key: str
    _name: str
    _numbers: Numbers
    _counts: TimeNumbers
    _order: DateOrder
    _shares_date: bool  # its date column is that of `t`, so a date alone is no time

    def read(self, columns: list[Column], units: Ints | None, fail: Fail) -> Times:
        """`units` holds each row's own unit, or 0."""
        ns, naive = self._one(columns[0], units, len(columns) == 2, fail)
        if len(columns) == 2:
            ns, naive = self._add_clock(ns, as_coded(columns[1]), fail)
        if len(ns) and (ns.max() >= _FIRST_PLACEHOLDER or ns.min() < -MAX_TIME):
            beyond = (ns != NO_TIME) & (np.abs(ns) > MAX_TIME)
            if self._key == "end":
                beyond &= ns < 0
                ns = np.where(ns >= _FIRST_PLACEHOLDER, PLACEHOLDER, ns)
            fail(beyond, "is outside the years 1837 to 2102")
            ns = np.where(beyond, NO_TIME, ns)
        return Times(ns, naive)

    def _one(self, column: Column, units: Ints | None, has_clock: bool, fail: Fail) -> Times:
        if isinstance(column, Instants):
            self._reading.fact("times", "dates and times")
            return Times(time_column(column.times), not column.has_zone)
        if isinstance(column, Coded):
            numbers = self._numbers.plain(column.values, exact=True)
            column = column if numbers is None else numbers[column.codes]
        if isinstance(column, np.ndarray) and column.dtype.kind != "b":
            return Times(*self._counts.read(column, units, self._key, has_clock, fail))
        return self._cells(as_coded(column), units, has_clock, fail)

    def _cells(self, column: Coded, units: Ints | None, has_clock: bool, fail: Fail) -> Times:
        cells = cell_texts(column.values, _text)
        if self._key == "end":
            cells = ["9999-12-31" if is_not_yet(text) else text for text in cells]
        spelled = take_apart(cells)
        days, real = self._order.days(spelled, cells, self._name)
        days = np.clip(days, -FOREVER // DAY, FOREVER // DAY)
        ns = np.where(real, days * DAY + spelled.clock, NO_TIME).take(column.codes)
        naive = (real & ~spelled.has_zone).take(column.codes)
        if real.any():
            self._reading.fact("times", "dates and times")
        if not has_clock and (real & ~spelled.has_clock & (spelled.year < 2099)).any():
            self._say_date_alone()
        for values in self._other_cells(column, cells, spelled, real, fail):
            counted, on_wall = self._counts.read(values, units, self._key, has_clock, fail)
            ns = np.where(counted == NO_TIME, ns, counted)
            naive |= (counted != NO_TIME) & on_wall
        return Times(ns, naive)

    def _other_cells(
        self, column: Coded, cells: list[str], spelled: Spelled, real: Mask, fail: Fail
    ) -> Iterator[NDArray[Any]]:
        """Of the cells that are no dates: the integers, then the fractions. The rest fail."""
        whole = np.full(len(cells), NO_TIME)
        fractions = np.full(len(cells), np.nan)
        refused: dict[str, list[int]] = {}
        for index in np.flatnonzero(~real).tolist():
            text = cells[index]
            if text.casefold() in NOTHING or _NO_DATE.fullmatch(text):
                continue
            try:
                value = column.values[index]
                number = value if type(value) is float else self._number(text)
                is_whole = isinstance(number, int) and abs(number) < 2**63
                (whole if is_whole else fractions)[index] = number
            except ValueError as error:
                why = self._order.why_not() if spelled.known[index] else _why_no_time(text, error)
                refused.setdefault(why, []).append(index)
        for why, indices in refused.items():
            fail(np.isin(column.codes, indices), why)
        if (whole != NO_TIME).any():
            yield whole[column.codes]
        if not np.isnan(fractions).all():
            yield fractions[column.codes]

    def _say_date_alone(self) -> None:
        """Frames may be daily, but a fault hardly begins at midnight."""
        tell = self._reading.say if self._reading.source.kind == "frame" else self._reading.warn
        tell("a date without a time of day is read as the start of that day")

    def _number(self, text: str) -> int | float:
        if self._counts.are_seconds and (match := _ELAPSED.fullmatch(text)):
            days, hours, minutes = map(int, match.groups()[:3])
            return ((days * 24 + hours) * 60 + minutes) * 60 + float(match[4])
        return self._numbers.parse(text)

    def _add_clock(self, dates: Ints, column: Coded, fail: Fail) -> Times:
        cells = [_clock_text(value) for value in column.values]
        spelled = take_apart([f"1970-01-01 {text}".strip() for text in cells])
        dated = dates != NO_TIME
        empty = ~Coded(cells, column.codes).where(bool)
        known = spelled.known[column.codes]
        fail(dated & ~known, "has no time of day that can be read")
        fail(~dated & ~empty & (spelled.clock[column.codes] != 0), "has no date")
        if (dated & empty & (dates < _FIRST_PLACEHOLDER)).any() and not self._shares_date:
            self._say_date_alone()
        ns = np.where(dated & known, dates // DAY * DAY + spelled.clock[column.codes], NO_TIME)
        return Times(ns, ~spelled.has_zone[column.codes])


def is_not_yet(end: str) -> bool:
    return end.casefold() in _NOT_YET or end.startswith(_LEAST_DATES)


def _text(value: Any) -> str:
    if hasattr(value, "to_unix_nano"):  # a msgpack timestamp
        ns = value.to_unix_nano()
        return format_time(ns) if abs(ns) <= MAX_TIME else "9999-12-31" if ns > 0 else "0001-01-01"
    return str(value.total_seconds()) if isinstance(value, timedelta) else cell_text(value)


def _clock_text(value: object) -> str:
    text = cell_text(value)
    if isinstance(value, timedelta) or re.fullmatch(r"0[.,]\d{3,}|0[.,](25|5|75)", text):
        days = (
            value / timedelta(1) if isinstance(value, timedelta) else float(text.replace(",", "."))
        )
        ns = round(days * DAY / UNITS["ms"]) * UNITS["ms"]  # a spreadsheet's share of a day
        return "24:00" if days == 1 else format_time(ns)[11:-1] if 0 <= days < 1 else text
    if re.fullmatch(r"\d\d?:\d\d[.,]\d+", text):  # a spreadsheet shows minutes and seconds so
        return "?"
    if text.isdigit() and len(text) != 4:  # 80500 has lost its leading zero
        return text.zfill(6) if len(text) > 4 or not int(text) else "?"
    return "" if text.casefold() in NOTHING else re.sub(r"^(1899|1900|1970)-\S{5}[T ]", "", text)


def _why_no_time(text: str, error: ValueError) -> str:
    if _CLOCK_ONLY.fullmatch(text):
        return "has no date; name both columns, as in --column t=Date+Time"
    if "--decimal" in str(error):
        return str(error)
    return "is not a time; write it like 2026-03-14 08:05:00, or as a number"


def units_of(column: Column, fail: Fail) -> Ints:
    """A `unit` column as nanoseconds; 0 where it is empty."""
    coded = as_coded(column)
    cells = [cell_text(value).lower() for value in coded.values]
    units = np.array([UNITS.get(text, -1) if text else 0 for text in cells], np.int64)[coded.codes]
    fail(units < 0, "is no unit of time; use one of: s, ms, us, ns")
    return np.maximum(units, 0)
