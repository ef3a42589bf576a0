"""Cells as numbers, as true or false, and as names."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.errors import RecordError
from streameval.parsing import parse_name
from streameval.records import MAX_NAME, Floats
from streameval.times import NO_TIME
from streameval.traces.reading import Fail, Reading
from streameval.traces.table import ABSENT, Coded, Column, Mask, as_coded, cell_text
from streameval.traces.vendors import is_no_reading

T = TypeVar("T")

# How programs and people write that there is no value.
NOTHING = frozenset(
    {"", "-", "--", "–", "—", "nan", "nat", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"}
)
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "wahr", "ja", "是", "真"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "falsch", "nein", "否", "假"), False),
    **dict.fromkeys(("anomaly", "anomalous", "abnormal", "fault", "faulty", "异常", "故障"), True),
    **dict.fromkeys(("normal", "healthy", "ok", "正常"), False),
}
_POINT = re.compile(r"[-+]?(\d+|\d{1,3}(,\d{3})+|\d\d?(,\d\d)+,\d{3})?(\.\d*)?(e[-+]?\d+)?", re.I)
_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}(\.\d{3})+)?(,\d*)?(e[-+]?\d+)?", re.I)
# Whole columns, a cell on each line: of integers, of decimal fractions, and of both.
_INTEGERS, _FRACTIONS, _DECIMALS = (
    re.compile(rf"(?:{number}\n)++")
    for number in (r"-?+[0-9]{1,18}+", r"-?+[0-9]++\.[0-9]++", r"-?+[0-9]++(?:\.[0-9]++)?+")
)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_NEGATIVE = re.compile(r"([\d.,]+)-|\(([\d.,]+)\)")  # as SAP and accountants write it
_EXCEL_TEXT = re.compile(r'="(.*)"')
SHEET_ERROR = re.compile(r"#(N/A|NV|NAME\?|DIV/0!|[A-Z]+!)")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these numbers show, if they show one and no other."""
    marked = [text for text in cells if "," in text or "." in text]
    if _lines_of(_FRACTIONS, marked):
        return next(filter(None, map(_mark_of, marked)), None)
    marks = set(map(_mark_of, marked)) - {None}
    return marks.pop() if len(marks) == 1 else None


def _lines_of(pattern: re.Pattern[str], values: Sequence[Any]) -> str | None:
    """The values, one on each line, if all fit. A match for each would take ten times as long."""
    try:
        if not values or not pattern.fullmatch(values[0] + "\n"):
            return None
        lines = "\n".join(values) + "\n"
    except TypeError:  # not text
        return None
    return lines if lines.count("\n") == len(values) and pattern.fullmatch(lines) else None


def are_decimals(values: Sequence[Any]) -> bool:
    """Whether all are texts of plain numbers, so that none is empty, a word or a date."""
    return _lines_of(_DECIMALS, values) is not None


def _mark_of(text: str) -> str | None:
    text = _GROUPING.sub("", text.strip().removesuffix("%").strip())
    if _EITHER.fullmatch(text) or not any(map(str.isdigit, text)):
        return None
    if _POINT.fullmatch(text) and not re.match(r"[-+]?0\d*,", text):
        return "."
    return "," if _COMMA.fullmatch(text) else None


class Numbers:
    """Reads a table's numbers. Only those like 1,234 need its decimal mark."""

    def __init__(self, reading: Reading, shown: str | None, separator: str | None) -> None:
        """`shown` is the mark that the table's first rows have."""
        self._reading, self._separator = reading, separator
        self._mark = reading.options.decimal or shown
        self.may_be_absent = False  # a row without the key of its score has no reading

    def plain(self, values: Sequence[Any], *, exact: bool) -> NDArray[Any] | None:
        """What `parse` gives for each, if all are plain and it would have nothing to say of any.

        With `exact`, integers are not mixed with fractions, since a float would round them.
        """
        if lines := _lines_of(_INTEGERS, values):
            return np.fromstring(lines, np.int64, sep="\n")
        has_point = self._mark == "." or (self._mark is None and self._separator != ";")
        if has_point and _lines_of(_FRACTIONS if exact else _DECIMALS, values):
            return np.fromiter(map(float, values), np.float64, len(values))
        return None

    def of(self, value: object) -> int | float:
        """As `parse`, but a cell that is a number already has no decimal mark to read."""
        return value if isinstance(value, float) else self.parse(cell_text(value))

    def parse(self, text: str) -> int | float:
        """Raises ValueError."""
        if not text.isascii():
            text = unicodedata.normalize("NFKC", text).replace("−", "-")
        text = _GROUPING.sub("", _unwrapped(text.strip()))
        if negative := _NEGATIVE.fullmatch(text):
            return -self.parse(negative[1] or negative[2])
        if text.endswith("%"):
            self._reading.say("percentages are read as shares: 85% is 0.85")
            return float(f"{self.parse(text.rstrip('% ')):.17f}e-2")
        if "," in text or "." in text:
            mark = self._settle(text) if _EITHER.fullmatch(text) else _mark_of(text)
            if mark is None:
                raise ValueError("is not a number")
            text = text.replace("," if mark == "." else ".", "").replace(",", ".")
        try:
            if "_" not in text:
                return int(text) if text.lstrip("+-").isdigit() and len(text) < 20 else float(text)
        except ValueError:
            pass
        raise ValueError("is not a number")

    def _settle(self, text: str) -> str:
        if self._mark is not None:
            if self._mark not in text and self._reading.options.decimal is None:
                example = "1.234" if "." in text else "1,234"
                self._reading.say(f"numbers like {example} are read as 1234 (--decimal)")
            return self._mark
        if self._separator == ";":
            mark = "," if "," in text else "."
            self._reading.warn(
                f"in numbers like 1{mark}234, '{mark}' is read as the decimal mark (--decimal)"
            )
            return mark
        if "," in text:
            raise ValueError(
                "may have a decimal comma or thousands; say --decimal , or --decimal ."
            )
        return "."

    def score(self, value: object) -> float:
        if value is ABSENT:
            if self.may_be_absent:
                return math.nan
            raise ValueError("is missing")
        if isinstance(value, int | float):
            return float(value) if abs(value) < 2**1023 or isinstance(value, float) else math.inf
        text = cell_text(value)
        if text.casefold() in NOTHING:
            return math.nan
        if text.casefold() in _TRUTH:
            return float(_TRUTH[text.casefold()])
        try:
            return float(self.parse(text))
        except ValueError:
            if not is_no_reading(text):
                raise
        self._reading.say(f"the score {text[:40]!r} is read as no reading")
        return math.nan


def meant(column: Column, meanings: dict[str, str] | None) -> Column:
    """The cells after a value map."""
    if not meanings:
        return column
    meanings = {text.strip().casefold(): meaning for text, meaning in meanings.items()} | meanings
    values, codes = as_coded(column)
    found = ((value, cell_text(value)) for value in values)
    return Coded([meanings.get(t, meanings.get(t.casefold(), v)) for v, t in found], codes)


def is_nothing(value: object) -> bool:
    return cell_text(value).casefold() in NOTHING


def convert(column: Coded, one: Callable[[Any], T], instead: T, fail: Fail) -> list[T]:
    """`one` of each distinct value. Where it raises ValueError, the rows fail."""
    results, refused = [], dict[str, list[int]]()
    for number, value in enumerate(column.values):
        try:
            results.append(one(value))
        except ValueError as error:
            results.append(instead)
            refused.setdefault(str(error), []).append(number)
    for why, numbers in refused.items():
        fail(np.isin(column.codes, numbers), why)
    return results


def scores(column: Column, numbers: Numbers, fail: Fail) -> Floats:
    if isinstance(column, np.ndarray):
        if column.dtype == np.int64:
            return np.where(column == NO_TIME, np.nan, column)
        return column.astype(np.float64, copy=False)
    column = as_coded(column)
    if (found := numbers.plain(column.values, exact=False)) is None:
        found = np.array(convert(column, numbers.score, math.nan, fail))
    values: Floats = found.astype(np.float64, copy=False)
    return values[column.codes]


def flags(column: Column, fail: Fail) -> Mask:
    """An empty cell is false."""
    if isinstance(column, np.ndarray) and ((column == 0) | (column == 1)).all():
        return column.astype(np.bool_, copy=False)
    column = as_coded(column)
    return np.array(convert(column, flag, False, fail), np.bool_)[column.codes]


def flag(value: object) -> bool:
    text = cell_text(value).casefold()
    if re.fullmatch(r"[01]([.,]0*)?", text):
        return text[0] == "1"
    if text in NOTHING or text in _TRUTH or text == "x":
        return _TRUTH.get(text, text == "x")
    raise ValueError(
        "is neither true nor false; map it in a source block's `values`, name the healthy one of "
        "its classes with --healthy-class, or read no such column, as with --column label="
    )


def name(value: object, trim: bool, is_free_text: bool = False) -> str:
    """Empty if there is none."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, bool | list | dict):
        raise ValueError("is neither text nor a number")
    text = value if isinstance(value, str) else cell_text(value)
    if trim:
        text = _unwrapped(text.replace("\xa0", " ").strip().strip("\ufeff\u200b\0"))
    if len(text) > MAX_NAME and not is_free_text:
        raise ValueError(f"is longer than {MAX_NAME} characters")
    try:
        return parse_name(text[:MAX_NAME], "") or ""
    except RecordError:
        raise ValueError("has bytes of another encoding; name it with --encoding") from None


def _unwrapped(text: str) -> str:
    """Exports write ="007" to keep a spreadsheet from making it a number."""
    match = _EXCEL_TEXT.fullmatch(text) if text.startswith("=") else None
    return match[1] if match else text
