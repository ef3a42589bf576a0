"""The records, as the rest of the code sees them. All times are integer nanoseconds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

DEFAULT = "default"
ANY = "any"
EVERY_ASSET = "*"
MAX_NAME = 256

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class StreamKey(NamedTuple):
    asset: str = DEFAULT
    model: str = DEFAULT
    cls: str = ANY


class Frame(Struct, frozen=True, gc=False):
    stream: StreamKey
    t: int
    score: float  # NaN: no reading
    received: int | None = None
    emitted: int | None = None


class FrameBatch(Struct, frozen=True, eq=False):
    """Frames as columns. Row `i` belongs to `streams[index[i]]`, or with no index to the first."""

    streams: Sequence[StreamKey]
    t: Ints
    score: Floats
    index: NDArray[np.int32] | None = None
    received: Ints | None = None  # NO_TIME where a row has none
    emitted: Ints | None = None
    label: NDArray[np.bool_] | None = None  # a table's label column; see core.label_runs


class Heartbeat(Struct, frozen=True, gc=False):
    stream: StreamKey
    t: int


class Span(Struct, frozen=True, gc=False, kw_only=True):
    """The keys of a record that can be amended. `t` is None only in a retraction by `id`."""

    t: int | None
    end: int | None = None
    open: bool = False
    id: str | None = None
    rev: int = 0
    retracted: bool = False


class Alarm(Span, frozen=True, kw_only=True):
    stream: StreamKey
    emitted: int | None = None


class Fault(Span, frozen=True, kw_only=True):
    asset: str
    cls: str = ANY


class Exclusion(Span, frozen=True, kw_only=True):
    asset: str
    reason: str | None = None


class Labelled(Struct, frozen=True, gc=False):
    asset: str
    t: int


class Regime(Struct, frozen=True, gc=False):
    asset: str
    t: int
    name: str


class Retire(Struct, frozen=True, gc=False):
    asset: str
    t: int
    model: str = DEFAULT


class Clock(Struct, frozen=True, gc=False):
    asset: str
    t: int


Record = (
    Frame | FrameBatch | Heartbeat | Alarm | Fault | Exclusion | Labelled | Regime | Retire | Clock
)

TYPE_NAMES: dict[type, str] = {
    Frame: "frame",
    FrameBatch: "frame",
    Alarm: "alarm",
    Heartbeat: "heartbeat",
    Fault: "fault",
    Exclusion: "exclude",
    Labelled: "labelled",
    Regime: "regime",
    Retire: "retire",
    Clock: "clock",
}


def to_map(record: Record) -> dict[str, Any]:
    """The wire form of a record, which `parse_record` reads back unchanged.

    A batch must be of one stream. Its columns become `bin`.
    """
    raw: dict[str, Any] = {"type": TYPE_NAMES[type(record)], "unit": "ns"}
    if isinstance(record, FrameBatch):
        (stream,) = record.streams
        raw |= {"asset": stream.asset, "model": stream.model, "class": stream.cls}
        for key in ("t", "score", "received", "emitted"):
            if (column := getattr(record, key)) is not None:
                raw[key] = column.astype(column.dtype.newbyteorder("<"), copy=False).tobytes()
        return raw
    for key in record.__struct_fields__:
        value = getattr(record, key)
        if key == "stream":
            raw |= {"asset": value.asset, "model": value.model, "class": value.cls}
        elif value is not None and value is not False and (key != "rev" or value):
            raw["class" if key == "cls" else key] = value
    return raw
