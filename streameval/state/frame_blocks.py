"""One stream's frames as the body of an archive block: small, and without loss.

Each column becomes small unsigned integers, whose bytes are then grouped by significance.
Most of those planes are constant or nearly so, and zlib's Huffman coding does the rest.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.batch import Floats, Ints
from streameval.state.blocks import UNREADABLE
from streameval.times import NO_TIME, SECOND

# `t`, `score`, and any of `received`, `emitted` and `arrived`, with NO_TIME where a row has none.
Rows = Mapping[str, NDArray[Any]]

# How far a float32 was rounded on its way in: not at all, as `streameval.float32` says, or to
# its shortest decimal, as in JSON. These numbers belong to the format, and must never change.
_LEAST_DECIMALS = 6
_ROUNDINGS = (0, _LEAST_DECIMALS, 15)
_TRIAL = 32  # values that are looked at first


class _Column(Struct, array_like=True):
    """Its values are `middle + unit * n`, with each n stored in zigzag form in `width` bytes."""

    middle: int
    unit: int
    width: int


class _Body(Struct, array_like=True):
    count: int
    first: int
    decimals: int | None  # None: the scores are float64
    times: dict[str, _Column]  # `t` as steps, and the others as their distance from `t`
    planes: bytes  # of the scores, then of each of the times


def pack_rows(rows: Rows) -> bytes:
    t = rows["t"]
    decimals, scores = _narrowed(rows["score"])
    planes, times = _planes(scores, scores.itemsize), {}
    for name, column in rows.items():
        if name != "score":
            is_t = name == "t"
            values = np.diff(t) if is_t else np.where(column == NO_TIME, NO_TIME, column - t)
            times[name], zigzag = _small(values)
            planes += _planes(zigzag, times[name].width)
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    # Each plane gets a Huffman code of its own, unless the codes would be most of the block.
    flush = zlib.Z_BLOCK if len(t) >= 64 else zlib.Z_NO_FLUSH
    parts = [packer.compress(plane) + packer.flush(flush) for plane in planes]
    packed = b"".join([*parts, packer.flush()])
    return msgspec.msgpack.encode(_Body(len(t), int(t[0]), decimals, times, packed))


def unpack_rows(body: bytes | memoryview) -> Rows:
    """Raises ValueError if these bytes are no frames."""
    try:
        stored = msgspec.msgpack.decode(body, type=_Body)
        planes = np.frombuffer(zlib.decompress(stored.planes), np.uint8)
        width = 8 if stored.decimals is None else 4
        scores, planes = _from_planes(planes, stored.count, width, f"<f{width}")
        rows = {"score": _widened(scores, stored.decimals or 0)}
        for name, column in stored.times.items():
            zigzag, planes = _from_planes(planes, stored.count - (name == "t"), column.width, "<u8")
            steps = (zigzag >> 1).view(np.int64) ^ -(zigzag & 1).view(np.int64)
            rows[name] = steps * column.unit + column.middle
        t = rows["t"] = np.concatenate(([stored.first], rows["t"])).cumsum(dtype=np.int64)
    except UNREADABLE as error:
        raise ValueError(repr(error)) from None
    for name in rows.keys() - {"t", "score"}:
        rows[name] = np.where(rows[name] == NO_TIME, NO_TIME, rows[name] + t)
    return rows


def _small(values: Ints) -> tuple[_Column, NDArray[np.uint64]]:
    """An overflow does no harm: it wraps around, and back again on reading."""
    some = sorted(values[:: len(values) // _TRIAL or 1].tolist())
    middle = some[len(some) // 2] if some else 0
    values = values - middle
    if (unit := math.gcd(SECOND, *values[:_TRIAL].tolist())) > 1:
        units = values // unit
        if (rest := values - units * unit).any():
            unit = int(np.gcd.reduce(rest, initial=unit))
            units = values // unit
        values = units
    zigzag = ((values << 1) ^ (values >> 63)).view(np.uint64)
    return _Column(middle, unit, (int(zigzag.max(initial=0)).bit_length() + 7) // 8), zigzag


def _narrowed(scores: Floats) -> tuple[int | None, NDArray[Any]]:
    """As float32, if one of the roundings gives every bit back."""
    with np.errstate(all="ignore"):
        narrow = scores.astype(np.float32)
    for decimals in _ROUNDINGS:
        if all(
            _widened(narrow[part], decimals).tobytes() == scores[part].tobytes()
            for part in (slice(_TRIAL), slice(None))
        ):
            return decimals, narrow
    return None, scores


def _widened(scores: NDArray[Any], decimals: int) -> Floats:
    """Each with the fewest decimals, from six to `decimals`, that make the same float32."""
    with np.errstate(all="ignore"):
        wide = exact = scores.astype(np.float64)
        for places in range(min(decimals, _ROUNDINGS[-1]), _LEAST_DECIMALS - 1, -1):
            short = np.rint(exact * 10.0**places) / 10.0**places
            wide = np.where(short.astype(np.float32) == scores, short, wide)
    return wide


def _planes(values: NDArray[Any], width: int) -> list[bytes]:
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    table = little.view(np.uint8).reshape(-1, little.itemsize)
    return [table[:, byte].tobytes() for byte in range(width)]


def _from_planes(
    planes: NDArray[np.uint8], count: int, width: int, kind: str
) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The values of the first planes, and the planes that follow."""
    own = planes[: count * width].reshape(width, count)
    table = np.zeros((count, np.dtype(kind).itemsize), np.uint8)
    table[:, :width] = own.T
    return table.view(kind).ravel().astype(kind[1:], copy=False), planes[count * width :]
