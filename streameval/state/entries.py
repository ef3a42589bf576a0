"""An entry is what the sidecar received at one moment: decoded, but not yet judged.

Live and after a restart the engine is fed the same entries, and an entry carries the wall
clock with it, so both decide the same.
"""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from streameval.frame_parsing import bad_rows
from streameval.parsing import parse_record
from streameval.records import Frame, FrameBatch, Record, StreamKey, to_map, type_of
from streameval.state.blocks import UNREADABLE
from streameval.times import SECOND, clamp, format_time


class Refusal(Struct, array_like=True, tag="refusal"):
    """Records that were refused for one reason, with what was wrong with the first."""

    reason: str
    count: int
    text: str
    message: bytes = b""  # the start of it, as it came


Item = Refusal | Record


class Entry(Struct):
    wall: int
    items: list[Item] = []
    sequences: list[tuple[str, str, int]] = []  # producer, boot and number of what it holds
    thinned: bool = False  # its frames were given up
    kept: dict[str, bytes | None] = {}  # changes to `Memory.kept`; None deletes
    takes_plans: bool = True  # 0.1.0 refused exclusions past `max_future`, and they stay refused

    def stored_apart(self) -> list[Record]:
        """Its records that do not share the fate of the frames."""
        records = (item for item in self.items if not isinstance(item, Refusal))
        return [record for record in records if type_of(record).stored == "apart"]


def format_wall(wall: int) -> str:
    return format_time(clamp(wall - wall % SECOND))


class _StoredFrames(Struct, array_like=True, tag="frames"):
    index: memoryview
    lengths: memoryview | None
    t: memoryview
    score: memoryview
    received: memoryview | None
    emitted: memoryview | None


class _StoredRecord(Struct, array_like=True, tag="record"):
    fields: dict[str, Any]


class _Names(Struct, array_like=True):
    wall: int
    names: dict[int, StreamKey]  # format 1 only, as is `fold`


class _Stored(_Names):
    items: list[_StoredFrames | _StoredRecord | Refusal]
    sequences: list[tuple[str, str, int]]
    fold: bool
    thinned: bool
    kept: dict[str, bytes | None] = {}
    takes_plans: bool = False


_TYPES = {"index": "<i4", "lengths": "<i4", "t": "<i8", "score": "<f8"}  # in the stored order
_TYPES |= {"received": "<i8", "emitted": "<i8"}
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Stored).decode
_decode_names = msgspec.msgpack.Decoder(_Names).decode


def encode_entry(entry: Entry) -> bytes:
    items: list[Any] = []
    for item in entry.items:
        if isinstance(item, FrameBatch):
            columns = ((getattr(item, name), kind) for name, kind in _TYPES.items())
            views: list[Any] = [
                c if c is None else c.astype(k, copy=False).data for c, k in columns
            ]
            items.append(_StoredFrames(*views))
        else:
            items.append(item if isinstance(item, Refusal) else _StoredRecord(to_map(item)))
    rest = entry.thinned, entry.kept, entry.takes_plans
    return _encode(_Stored(entry.wall, {}, items, entry.sequences, False, *rest))


def decode_entry(body: bytes | memoryview) -> tuple[Entry, dict[int, StreamKey]]:
    """Raises ValueError if these bytes are no entry.

    Its batches have no `streams` yet: their index holds the numbers that the segment names.
    """
    try:
        stored = _decode(body)
    except UNREADABLE as error:
        raise ValueError(str(error)) from None
    items = [_decode_item(item) for item in stored.items]
    rest = stored.thinned, stored.kept, stored.takes_plans
    return Entry(stored.wall, items, stored.sequences, *rest), stored.names


def decode_names(body: bytes | memoryview) -> dict[int, StreamKey]:
    """Only the streams that an entry names, which is much quicker."""
    try:
        return _decode_names(body).names
    except UNREADABLE:
        return {}


def _decode_item(item: _StoredFrames | _StoredRecord | Refusal) -> Item:
    if isinstance(item, Refusal):
        return item
    if isinstance(item, _StoredRecord):
        record = parse_record(item.fields)
        if isinstance(record, Frame | FrameBatch):
            raise ValueError("frames are stored as columns")
        return record
    columns: dict[str, Any] = {
        # Copied, since the bytes are not aligned and the kernels expect them to be.
        name: np.frombuffer(view, kind).astype(kind[1:])
        for name, kind in _TYPES.items()
        if (view := getattr(item, name)) is not None
    }
    batch, count = FrameBatch((), **columns), len(columns.pop("index"))
    if (lengths := columns.pop("lengths", None)) is not None:
        if len(lengths) != count or lengths.min(initial=1) < 1:
            raise ValueError("the runs do not match their streams")
        count = int(lengths.sum())
    if any(len(column) != count for column in columns.values()) or bad_rows(batch):
        raise ValueError("the columns differ in length, or hold impossible times")
    return batch
