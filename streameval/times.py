"""Times and durations as integer nanoseconds. Needs nothing but the standard library."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from numbers import Integral, Real

from streameval.errors import RecordError, StreamevalError, shown

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}

# Records lie within MAX_TIME of the epoch (the years 1837 to 2102). NEVER and FOREVER stand
# for the infinite past and future, and are small enough that their difference fits an int64.
MAX_TIME = 4_200_000_000 * SECOND
FOREVER = 4_500_000_000 * SECOND
NEVER = -FOREVER
NO_TIME = -(2**63)  # an absent `received` or `emitted` in a column; also numpy's NaT

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Hours alone need the T and a fraction: after a space, 08.05 is how some countries write 08:05.
_RFC3339 = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[Tt ]\d\d:\d\d(?::\d\d)?|[Tt]\d\d(?=[.,])))"
    r"(?:[.,](\d+))? ?([Zz]|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_DURATION_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": 60 * SECOND, **UNITS}
_DURATION_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(ns|us|ms|s|min|m|h|d|w)\s*")


def clamp(t: int) -> int:
    """Hold the result of arithmetic on times between NEVER and FOREVER."""
    return NEVER if t < NEVER else FOREVER if t > FOREVER else t


def parse_time(value: object, unit: int = SECOND, key: str = "t") -> int:
    """A number of `unit`s, RFC 3339 text, an aware datetime or a msgpack timestamp."""
    if type(value) is int:
        t = value * unit
    elif type(value) is float:
        t = _float_time(value, unit, key)
    elif isinstance(value, str):
        t = _text_time(value, key)
    elif isinstance(value, datetime):
        if value.tzinfo is None:
            raise RecordError("bad_time", f"{key} = {value} has no time zone")
        t = (value - _EPOCH) // timedelta(microseconds=1) * 1000 + getattr(value, "nanosecond", 0)
    elif hasattr(value, "to_unix_nano"):
        t = value.to_unix_nano()
    elif getattr(getattr(value, "dtype", None), "kind", "") == "M":
        t = _text_time(f"{value.astype('datetime64[ns]')}Z", key)  # type: ignore[attr-defined]
    elif isinstance(value, Integral) and not isinstance(value, bool):
        t = int(value) * unit
    elif isinstance(value, Real) and not isinstance(value, bool):
        t = _float_time(float(value), unit, key)
    else:
        raise RecordError("bad_time", f"{key} = {shown(value)} is not a time")
    if not -MAX_TIME <= t <= MAX_TIME:
        raise _out_of_range(value, key)
    return t


def _out_of_range(value: object, key: str) -> RecordError:
    hint = "" if isinstance(value, str | datetime) else "; if it is not in seconds, set `unit`"
    return RecordError("bad_time", f"{key} = {shown(value)} is outside 1837 to 2102{hint}")


def _float_time(value: float, unit: int, key: str) -> int:
    if not abs(value) <= MAX_TIME:  # NaN too
        raise _out_of_range(value, key)
    return round(value) if unit == 1 else round(value * (unit // 1000)) * 1000


def _text_time(text: str, key: str) -> int:
    match = _RFC3339.fullmatch(text.strip())
    if match is None or match[3] is None:
        what = "is not an RFC 3339 time" if match is None else "has no time zone"
        raise RecordError("bad_time", f"{key} = {shown(text)} {what}; write 2026-03-14T08:05:00Z")
    try:
        whole = datetime.fromisoformat((match[1] + match[3]).upper())
    except ValueError as error:
        raise RecordError("bad_time", f"{key} = {shown(text)}: {error}") from None
    # In ISO 8601 a fraction is of the last part that is written: hours, minutes or seconds.
    digits, last_part = (match[2] or "0")[:18], HOUR // 60 ** match[1].count(":")
    fraction: int = int(digits) * last_part // 10 ** len(digits)
    return (whole - _EPOCH) // timedelta(seconds=1) * SECOND + fraction


def parse_duration(value: object) -> int:
    """Seconds, or text such as `150ms`, `2.5s` and `1h30m`. Raises ValueError."""
    ns = None
    if isinstance(value, timedelta):
        ns = value // timedelta(microseconds=1) * 1000
    elif isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, int) or math.isfinite(value):
            ns = round(Decimal(str(value)) * SECOND)
    elif isinstance(value, str):
        text = value.strip().replace("µ", "u").replace("μ", "u")
        if re.fullmatch(r"\d+(\.\d*)?|\.\d+", text):
            text += "s"
        if text and not _DURATION_PART.sub("", text):
            parts = _DURATION_PART.findall(text)
            ns = round(sum(Decimal(n) * _DURATION_UNITS[u.removesuffix("in")] for n, u in parts))
    if ns is None or ns < 0:
        raise ValueError(f"{shown(value)} is not a duration; write 150ms, 2.5s, 5m, 1h or 30d")
    if ns > MAX_TIME:
        raise ValueError(f"{shown(value)} is longer than the longest duration, 133 years")
    return ns


def flag_duration(value: object, flag: str, *, positive: bool = False) -> int:
    """As `parse_duration`, with errors that name the flag."""
    try:
        length = parse_duration(value)
    except ValueError as error:
        raise StreamevalError(f"{flag}: {error}") from None
    if positive and length == 0:
        raise StreamevalError(f"{flag}: must be longer than zero")
    return length


def format_duration(ns: float) -> str:
    """For people: three or four digits in the largest unit that fits."""
    for name in ("d", "h", "m", "s", "ms", "us"):
        size = _DURATION_UNITS[name]
        if abs(ns) >= size and (size <= SECOND or abs(ns) >= 2 * size or ns == size):
            return f"{round(ns / size, 2):g}{name}"
    return f"{ns:g}ns" if ns else "0s"


def utc_offsets(zone: tzinfo, seconds: int) -> tuple[int, int]:
    """When clocks show that time, first and second. They differ where summer time changes."""
    wall = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    first, second = (zone.utcoffset(wall.replace(fold=fold)) or timedelta() for fold in (0, 1))
    return int(first.total_seconds()) * SECOND, int(second.total_seconds()) * SECOND


def format_time(t: int) -> str:
    """RFC 3339 in UTC, with as many decimals as the time has."""
    seconds, fraction = divmod(int(t), SECOND)
    whole = (_EPOCH + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S")
    return f"{whole}{f'.{fraction:09d}'.rstrip('0').rstrip('.')}Z"
