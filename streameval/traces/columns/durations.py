"""A column of durations as nanoseconds: their spellings, and the unit of a bare number."""

import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import numpy as np

from streameval.frame_parsing import time_column
from streameval.records import Ints
from streameval.times import MAX_TIME, NO_TIME, parse_duration
from streameval.traces import headers
from streameval.traces.columns import cells
from streameval.traces.columns.keys import KeyReader
from streameval.traces.columns.time_numbers import SIZES
from streameval.traces.reading import Fail
from streameval.traces.table import Chunk, Instants, as_coded, cell_text, texts

_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_SHORT_CLOCK = re.compile(r"(\d+):([0-5]\d(?:\.\d+)?)")
_ISO = re.compile(
    r"P(?=.*\d)(?:{0}W)?(?:{0}D)?(?:T(?:{0}H)?(?:{0}M)?(?:{0}S)?)?".format(r"([\d.]+)")
)
_WORD = re.compile(r"[^\W\d]+")
_CLOCK_UNITS = {"hh:mm": "h", "h:mm": "h", "mm:ss": "min", "m:ss": "min"}


class Durations:
    def __init__(self, keys: KeyReader, key: str = "duration") -> None:
        self._keys, self._reading, self._key = keys, keys.reading, key
        self._name = keys.table.header[keys.layout.keys[key][0]]
        self._stated = headers.duration_unit(self._name)
        self._unit = self._stated if self._stated in SIZES else self._reading.options.duration_unit
        self._clock_unit = _CLOCK_UNITS.get((self._stated or "").casefold(), self._unit)

    def read(self, chunk: Chunk, fail: Fail) -> Ints:
        """Negative where there is none. The chunk's `t` must have been read."""
        column = self._keys.column(chunk, self._key)
        if isinstance(column, Instants):  # Parquet's own type for durations
            lengths = time_column(column.times)
            fail((lengths != NO_TIME) & ((lengths < 0) | (lengths > MAX_TIME)), "is not a duration")
            return lengths
        column = as_coded(column)
        if self._unit is None:
            self._allow_seconds(chunk, texts(column))
        return np.array(cells.convert(column, self._length, -1, fail), np.int64)[column.codes]

    def _allow_seconds(self, chunk: Chunk, written: list[str]) -> None:
        """A bare number is seconds, unless something in the file speaks for another unit."""
        clock = next(filter(_SHORT_CLOCK.fullmatch, written), None)
        if clock and self._clock_unit is None:
            raise self._reading.error(
                f"column {self._name!r}: {clock!r} may be hours and minutes, or minutes and "
                "seconds; say --duration-unit h or --duration-unit min"
            )
        numbers = []
        for text in written:
            with suppress(ValueError):
                numbers.append(self._keys.numbers.parse(text))
        if not (numbers := [number for number in numbers if 0 < number <= MAX_TIME]):
            return
        if doubt := self._doubt(chunk, numbers):
            raise self._reading.error(
                f"column {self._name!r}: {doubt}, or name the unit in the header, "
                "as 'Duration (min)' does"
            )
        # Beside times in seconds from a run's start, they can hardly be anything else.
        (self._reading.warn if self._keys.qualifiers.is_dated else self._reading.say)(
            f"numbers in {self._name!r} are read as seconds, since the header names no unit "
            "(--duration-unit)"
        )

    def _doubt(self, chunk: Chunk, numbers: list[float]) -> str | None:
        keys = self._keys
        if self._stated is not None:
            units = ", ".join(SIZES)
            return f"{self._stated!r} is no known unit; say --duration-unit with one of {units}"
        of_rows = texts(keys.column(chunk, "unit")) if "unit" in keys.layout.keys else []
        for unit in (keys.unit_counted("t"), *map(str.lower, of_rows)):
            if unit == "samples":
                return (
                    f"{numbers[0]} may be samples or seconds; give an end, or say --duration-unit s"
                )
            if unit in SIZES and unit != "s":
                return (
                    f"{numbers[0]} may be in {unit}, as the times are, or in seconds; "
                    f"say --duration-unit {unit} or --duration-unit s"
                )
        # A spreadsheet keeps a duration as a number of days.
        days = [number for number in numbers if _is_share_of_a_day(number)]
        if (keys.table.grid and not keys.table.separator) or keys.unit_counted("t") == "excel":
            longest = max(numbers)
            days += [n for n in numbers if longest <= (366 if n % 1 else 31)]
        if days:
            return (
                f"{days[0]} may be days, as a spreadsheet counts, or hours or seconds; "
                "say --duration-unit d, h or s"
            )
        return None

    def _length(self, value: object) -> int:
        """-1 if there is none."""
        text = cell_text(value)
        if text.casefold() in cells.NOTHING:
            return -1
        try:
            if isinstance(value, timedelta):
                return parse_duration(value)
            if (match := _SHORT_CLOCK.fullmatch(text)) and self._clock_unit in ("h", "min"):
                text = f"{text}:00" if self._clock_unit == "h" else f"{match[1]}m{match[2]}s"
            if _CLOCK.fullmatch(text) or text[-1].isalpha():
                return parse_duration(_with_units(text))
            number = self._keys.numbers.of(value)
            if 0 <= number <= MAX_TIME / (size := SIZES[self._unit or "s"]):
                return round(Decimal(str(number)) * size)
        except ValueError:
            pass
        raise ValueError("is not a duration; write 01:25:00, 85m or a number")


def _with_units(text: str) -> str:
    """`01:25:00`, `PT1H25M` and `85 minutes` as `parse_duration` takes them."""
    for pattern, units in ((_CLOCK, "dhms"), (_ISO, "wdhms")):
        if match := pattern.fullmatch(text):
            return "".join(map("{}{}".format, match.groups("0"), units))
    return _WORD.sub(lambda word: headers.unit_of_length(word[0]) or "?", text)


def _is_share_of_a_day(number: float) -> bool:
    """Such as 0.00694444: endless as it stands, but whole seconds if it counts days."""
    seconds = number * 86_400
    is_endless = abs(number - round(number, 6)) > 1e-9
    return is_endless and seconds > 0.5 and abs(seconds - round(seconds)) < 0.001
