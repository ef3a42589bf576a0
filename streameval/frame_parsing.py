"""The values of a `frame` record become a frame or a batch. Frames are validated here alone."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import STAMPS, Floats, Frame, FrameBatch, Ints, StreamKey
from streameval.errors import RecordError, shown
from streameval.float32 import DECIMALS, one_as_written
from streameval.times import MAX_TIME, NO_TIME, SECOND, UNITS, parse_time

OnBadRow = Callable[[RecordError], None]

_COLUMN = (list, tuple, bytes, np.ndarray)


def given(raw: Mapping[Any, Any], key: str) -> Any:
    """Empty text is as absent as null."""
    value = raw.get(key)
    return None if value is None or (isinstance(value, str) and not value) else value


def later_time(value: object, t: int | None, unit: int, key: str) -> int | None:
    if value is None:
        return None
    later = parse_time(value, unit, key)
    if t is not None and later < t:
        raise RecordError("before_t", f"{key} = {shown(value)} is before t")
    return later


def _score(value: object) -> float:
    if type(value) is float:
        return value
    if value is None or (isinstance(value, str) and not value):
        return math.nan
    if isinstance(value, np.float32):
        return one_as_written(float(value))
    too_large = isinstance(value, int) and abs(value) > 2**1023
    if isinstance(value, Real | np.bool_) and not too_large:
        return float(value)
    raise RecordError("bad_score", f"score = {shown(value)} is not a number, a boolean or null")


def _one_frame(stream: StreamKey, unit: int, t: Any, score: Any, *stamps: Any) -> Frame:
    time = parse_time(t, unit)
    received = later_time(stamps[0], time, unit, "received")
    return Frame(
        stream, time, _score(score), received, later_time(stamps[1], time, unit, "emitted")
    )


def parse_frames(
    raw: Mapping[Any, Any], stream: StreamKey, unit: int, on_bad_row: OnBadRow | None
) -> Frame | FrameBatch:
    t = given(raw, "t")
    if t is None:
        raise RecordError("missing_key", "the record has no `t`")
    if "score" not in raw:
        raise RecordError("missing_key", "the frame has no `score`; send null for no reading")
    values = {"t": t, "score": raw["score"]} | {key: given(raw, key) for key in STAMPS}
    if not isinstance(t, _COLUMN):
        return _one_frame(stream, unit, *values.values())
    columns, errors = {}, dict[int, RecordError]()
    for key, value in values.items():
        if value is not None or key == "score":
            columns[key] = _column(value, key, unit, errors)
            if len(columns[key]) != len(columns["t"]):
                sizes = f"t has {len(columns['t'])} values and {key} has {len(columns[key])}"
                raise RecordError("bad_batch", sizes)
    batch = FrameBatch((stream,), **columns)
    if not (errors := bad_rows(batch) | errors):
        return batch
    for row, error in sorted(errors.items()):
        placed = RecordError(error.reason, f"item {row} of the batch: {error}")
        if on_bad_row is None:
            raise placed
        on_bad_row(placed)
    return batch.take(np.delete(np.arange(len(batch.t)), list(errors)))


def _column(value: object, key: str, unit: int, errors: dict[int, RecordError]) -> NDArray[Any]:
    """One column of a batch. Rows that cannot be read go into `errors`."""
    dtype = np.float64 if key == "score" else np.int64
    if isinstance(value, bytes):
        if len(value) % 8:
            raise RecordError("bad_batch", f"{key} has {len(value)} bytes, not a multiple of 8")
        return np.frombuffer(value, np.dtype(dtype).newbyteorder("<")).astype(dtype, copy=False)
    if not isinstance(value, _COLUMN) or getattr(value, "ndim", 1) != 1:
        raise RecordError("bad_batch", f"t is a batch, so {key} must be a flat array too")
    if not isinstance(value, np.ndarray) and _plain_numbers(value, key):
        value = np.array(value)
    if isinstance(value, np.ndarray):
        if key == "score" and value.dtype.kind in "biuf":
            return score_column(value)
        if key != "score" and value.dtype.kind in "iufM":
            return time_column(value, unit)
    column = np.zeros(len(value), dtype)
    for row, item in enumerate(value):
        try:
            if key == "score":
                column[row] = _score(item)
            else:
                column[row] = NO_TIME if item is None else parse_time(item, unit, key)
        except RecordError as error:
            errors.setdefault(row, error)
    return column


def score_column(values: NDArray[Any]) -> Floats:
    """Of numbers or booleans."""
    is_float32 = values.dtype.type is np.float32
    return as_written(values) if is_float32 else values.astype(np.float64, copy=False)


def as_written(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """The rule of `streameval.float32`, for an array."""
    exact = values.astype(np.float64)
    short = exact.round(DECIMALS)
    return np.where(short.astype(np.float32) == values, short, exact)


def _plain_numbers(values: Sequence[object], key: str) -> bool:
    # A list that mixes ints and floats would lose the ints' last digits in numpy.
    kinds = set(map(type, values))
    return kinds <= {int, float, bool} if key == "score" else kinds in ({int}, {float})


def time_column(values: NDArray[Any], unit: int = SECOND) -> Ints:
    """Numbers of `unit`s, or datetime64 in UTC, as nanoseconds, rounded as `parse_time` does.

    NaN and NaT become NO_TIME, and a time out of range stays beyond MAX_TIME.
    """
    if values.dtype.kind == "M":
        name, _ = np.datetime_data(values.dtype)
        name = name if name in UNITS else "ns" if name in ("ps", "fs", "as") else "s"
        counts = values.astype(f"datetime64[{name}]", copy=False).view(np.int64)
        if name == "ns" or _in_range(counts, UNITS[name]):
            return counts if name == "ns" else counts * UNITS[name]
        return np.where(np.isnat(values), NO_TIME, time_column(counts, UNITS[name]))
    if values.dtype == np.int64 and (unit == 1 or _in_range(values, unit)):
        return values if unit == 1 else values * unit
    limit = MAX_TIME // unit + MAX_TIME // unit // 100
    if values.dtype.kind != "f":
        if values.dtype == np.uint64:
            values = np.minimum(values, np.uint64(limit))
        return np.clip(values.astype(np.int64, copy=False), -limit, limit) * unit
    step = min(unit, 1000)
    steps = np.clip(values.astype(np.float64, copy=False), -float(limit), float(limit))
    steps *= unit // step
    absent = np.isnan(steps)
    steps[absent] = 0
    column: Ints = np.rint(steps, out=steps).astype(np.int64)
    column *= step
    column[absent] = NO_TIME
    return column


def _in_range(counts: Ints, unit: int) -> bool:
    return bool(
        -(MAX_TIME // unit) <= counts.min(initial=0) <= counts.max(initial=0) <= MAX_TIME // unit
    )


def bad_rows(batch: FrameBatch) -> dict[int, RecordError]:
    """The rows that cannot stand, each with its reason. The engine trusts all others."""
    t, errors = batch.t, dict[int, RecordError]()
    if not _in_range(t, 1):
        error = RecordError("bad_time", "t is absent or outside 1837 to 2102; check `unit`")
        errors = dict.fromkeys(np.flatnonzero((t < -MAX_TIME) | (t > MAX_TIME)).tolist(), error)
    for key in STAMPS:
        if (later := getattr(batch, key)) is not None:
            for row in np.flatnonzero(later > MAX_TIME).tolist():
                errors.setdefault(row, RecordError("bad_time", f"{key} is after 2102"))
            for row in np.flatnonzero((later < t) & (later != NO_TIME)).tolist():
                errors.setdefault(row, RecordError("before_t", f"{key} is before t"))
    return errors
