"""The two usual shapes of a frame message, decoded without building a dict, many at a time.

Nothing is refused here. What does not fit a shape, or looks wrong, goes to `parse_record`.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray

from streameval.errors import RecordError
from streameval.records import Ints, time_column
from streameval.state.entries import Frames
from streameval.times import FOREVER, MAX_TIME, NO_TIME, UNITS, parse_time

_Shape = TypeVar("_Shape")
_Time = (
    Annotated[int, Meta(ge=-MAX_TIME, le=MAX_TIME)]
    | Annotated[float, Meta(ge=-MAX_TIME, le=MAX_TIME)]  # which keeps NaN out
)
_NO_STREAMS = np.empty(0, np.int32)
_ABSENT = NO_TIME.to_bytes(8, "little", signed=True)


class Row(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    """One frame."""

    type: Literal["frame"]
    t: _Time
    score: float | bool | None
    asset: str | int | None = None
    model: str | int | None = None
    cls: str | int | None = field(default=None, name="class")
    received: _Time | None = None
    emitted: _Time | None = None
    unit: Literal["s", "ms", "us", "ns"] = "s"


class Run(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    """Frames of one stream as `bin` columns. They are views of the message, not copies."""

    type: Literal["frame"]
    t: memoryview
    score: memoryview
    asset: str | int | None = None
    model: str | int | None = None
    cls: str | int | None = field(default=None, name="class")
    received: memoryview | None = None
    emitted: memoryview | None = None
    unit: Literal["s", "ms", "us", "ns"] = "s"  # `bin` times are nanoseconds whatever it says


decode_row = msgspec.msgpack.Decoder(Row).decode
decode_run = msgspec.msgpack.Decoder(Run).decode


def leading(decode: Callable[[Any], _Shape], messages: Iterable[Any]) -> list[_Shape]:
    """Decode messages up to the first that is of another shape, which is used up."""
    found: list[_Shape] = []
    try:  # noqa: SIM105 - `suppress` costs more than a message
        found.extend(map(decode, messages))
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError):
        pass
    return found


def row_columns(rows: Sequence[Row]) -> tuple[Frames, NDArray[np.bool_]]:
    """Their columns, still without streams, and which of them have a time that cannot stand."""
    units = [row.unit for row in rows]
    unit: str | list[Any] = units[0] if units.count(units[0]) == len(units) else units
    t = _times([row.t for row in rows], unit)
    bad = np.abs(t) > MAX_TIME
    stamps: list[Ints | None] = []
    for values in ([row.received for row in rows], [row.emitted for row in rows]):
        later = None if values.count(None) == len(values) else _times(values, unit)
        if later is not None:
            bad |= (later > MAX_TIME) | ((later < t) & (later != NO_TIME))
        stamps.append(later)
    score = np.array([row.score for row in rows], np.float64)
    return Frames(_NO_STREAMS, None, t, score, *stamps), bad


def _times(values: list[Any], unit: str | list[str]) -> Ints:
    if isinstance(unit, str):
        if unit != "ns":  # a float holds every integer in range exactly, but in nanoseconds
            return time_column(np.array(values, np.float64), UNITS[unit])
        if (column := np.array(values)).dtype == np.int64:
            return column
    units = repeat(unit) if isinstance(unit, str) else unit
    return np.array(list(map(_time, values, units)), np.int64)


def _time(value: float | None, unit: str) -> int:
    try:
        return NO_TIME if value is None else parse_time(value, UNITS[unit])
    except RecordError:
        return FOREVER


def run_columns(runs: Sequence[Run]) -> Frames | None:
    """Their columns, still without streams; None if any of them is empty or has a fault."""
    sizes = [len(run.t) for run in runs]
    lengths, rest = np.divmod(np.array(sizes, np.int32), 8)
    if 0 in sizes or rest.any() or sizes != [len(run.score) for run in runs]:
        return None
    t = np.frombuffer(b"".join([run.t for run in runs]), "<i8")
    if t.min() < -MAX_TIME or t.max() > MAX_TIME:
        return None
    stamps: list[Ints | None] = []
    for views in ([run.received for run in runs], [run.emitted for run in runs]):
        later = None
        if any(view is not None for view in views):
            pairs = zip(views, sizes, strict=True)
            parts = [_ABSENT * (size // 8) if view is None else view for view, size in pairs]
            if sizes != list(map(len, parts)):
                return None
            later = np.frombuffer(b"".join(parts), "<i8")
            if later.max() > MAX_TIME or ((later < t) & (later != NO_TIME)).any():
                return None
        stamps.append(later)
    score = np.frombuffer(b"".join([run.score for run in runs]), "<f8")
    return Frames(_NO_STREAMS, lengths, t, score, *stamps)
