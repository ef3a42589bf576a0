"""An entry is what the sidecar received at one moment: decoded, but not yet judged.

Live and after a restart the engine is fed the same entries, and an entry carries the wall
clock with it, so both decide the same.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.parsing import parse_record
from streameval.records import (
    Alarm,
    Exclusion,
    Fault,
    Floats,
    Frame,
    FrameBatch,
    Ints,
    Labelled,
    Record,
    Regime,
    Retire,
    StreamKey,
    to_map,
)
from streameval.times import NEVER, SECOND, clamp, format_time

Ids = NDArray[np.int32]
LABELS = (Fault, Exclusion, Labelled, Regime, Retire)


class Frames(Struct, eq=False):
    """Runs of frames: `lengths[i]` of stream `streams[i]`, or without lengths one of each."""

    streams: Ids
    lengths: Ids | None
    t: Ints
    score: Floats
    received: Ints | None = None
    emitted: Ints | None = None

    def stream_column(self) -> Ids:
        return self.streams if self.lengths is None else np.repeat(self.streams, self.lengths)

    def newest(self) -> int:
        times = (self.t, self.received, self.emitted)
        return max(int(column.max(initial=NEVER)) for column in times if column is not None)

    def where(self, keep: NDArray[np.bool_] | slice) -> "Frames":
        stamps = (None if c is None else c[keep] for c in (self.received, self.emitted))
        return Frames(self.stream_column()[keep], None, self.t[keep], self.score[keep], *stamps)


class Refusal(Struct, array_like=True, tag="refusal"):
    """Records that were refused for one reason, with what was wrong with the first."""

    reason: str
    count: int
    text: str
    message: bytes = b""  # the start of it, as it came


Item = Frames | Refusal | Record


class Entry(Struct):
    wall: int
    items: list[Item] = []
    sequences: list[tuple[str, str, int]] = []  # producer, boot and number of what it holds
    fold: bool = False  # history past the horizon was frozen at this point
    thinned: bool = False  # only its labels were kept

    def holds_more_than_frames(self) -> bool:
        return any(isinstance(item, (*LABELS, Alarm)) for item in self.items)


def format_wall(wall: int) -> str:
    return format_time(clamp(wall - wall % SECOND))


class _StoredFrames(Struct, array_like=True, tag="frames"):
    streams: memoryview
    lengths: memoryview | None
    t: memoryview
    score: memoryview
    received: memoryview | None
    emitted: memoryview | None


class _StoredRecord(Struct, array_like=True, tag="record"):
    fields: dict[str, Any]


class _Names(Struct, array_like=True):
    wall: int
    names: dict[int, StreamKey]


class _Stored(_Names):
    items: list[_StoredFrames | _StoredRecord | Refusal]
    sequences: list[tuple[str, str, int]]
    fold: bool
    thinned: bool


_TYPES = ("<i4", "<i4", "<i8", "<f8", "<i8", "<i8")  # of the columns, in order
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Stored).decode
_decode_names = msgspec.msgpack.Decoder(_Names).decode
_ERRORS = (msgspec.DecodeError, RecursionError, TypeError, OverflowError)


def encode_entry(entry: Entry, names: Mapping[int, StreamKey] | None = None) -> bytes:
    """`names` are the streams of its frames that its segment has not named before."""
    items: list[Any] = []
    for item in entry.items:
        if isinstance(item, Frames):
            columns = zip(msgspec.structs.astuple(item), _TYPES, strict=True)
            views: list[Any] = [
                c if c is None else c.astype(k, copy=False).data for c, k in columns
            ]
            items.append(_StoredFrames(*views))
        else:
            items.append(item if isinstance(item, Refusal) else _StoredRecord(to_map(item)))
    flags = entry.fold, entry.thinned
    return _encode(_Stored(entry.wall, dict(names or {}), items, entry.sequences, *flags))


def decode_entry(body: bytes | memoryview) -> tuple[Entry, dict[int, StreamKey]]:
    """Raises ValueError if these bytes are no entry."""
    try:
        stored = _decode(body)
    except _ERRORS as error:
        raise ValueError(str(error)) from None
    items = [_decode_item(item) for item in stored.items]
    return Entry(stored.wall, items, stored.sequences, stored.fold, stored.thinned), stored.names


def decode_names(body: bytes | memoryview) -> dict[int, StreamKey]:
    """Only the streams that an entry names, which is much quicker."""
    try:
        return _decode_names(body).names
    except (*_ERRORS, ValueError):
        return {}


def _decode_item(item: _StoredFrames | _StoredRecord | Refusal) -> Item:
    if isinstance(item, Refusal):
        return item
    if isinstance(item, _StoredRecord):
        record = parse_record(item.fields)
        if isinstance(record, Frame | FrameBatch):
            raise ValueError("frames are stored as columns")
        return record
    views = zip(msgspec.structs.astuple(item), _TYPES, strict=True)
    # Copied, since the bytes are not aligned and the kernels expect them to be.
    columns: list[Any] = [v if v is None else np.frombuffer(v, k).astype(k[1:]) for v, k in views]
    frames = Frames(*columns)
    count = len(frames.streams)
    if frames.lengths is not None:
        if len(frames.lengths) != count or frames.lengths.min(initial=1) < 1:
            raise ValueError("the runs do not match their streams")
        count = int(frames.lengths.sum())
    if any(column is not None and len(column) != count for column in columns[2:]):
        raise ValueError("the columns differ in length")
    return frames
