"""Checksummed blocks: the framing of every file in a state folder."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

# What decoding a block's body raises if it is not what it should be.
UNREADABLE = (
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    RecursionError,
    zlib.error,
    msgspec.DecodeError,
)
_MAGIC = {1: b"\xa7SE\x01", 2: b"\xa7SE\x02"}  # by format
# From format 2 on a block ends in this, so that only a torn one can end in a zero.
_CLOSE = {1: b"", 2: b"\xff"}
_FRONT = struct.Struct("<4sI")  # magic; CRC-32 of all that follows it
_HEAD = struct.Struct("<QIB")  # number; length of the rest; kind
_BODY_AT = _FRONT.size + _HEAD.size


class Block(NamedTuple):
    number: int
    kind: int  # each file has kinds of its own
    body: memoryview
    start: int
    end: int


def pack_block(number: int, body: bytes, kind: int = 0) -> bytes:
    head = _HEAD.pack(number, len(body) + 1, kind)
    checksum = zlib.crc32(_CLOSE[2], zlib.crc32(body, zlib.crc32(head)))
    return b"".join([_FRONT.pack(_MAGIC[2], checksum), head, body, _CLOSE[2]])


def pack_twice(body: bytes, number: int = 0, kind: int = 0) -> bytes:
    """For what must outlast the damage of a block."""
    return 2 * pack_block(number, body, kind)


def read_blocks(data: bytes, format: int = 2) -> Iterator[Block]:
    """The whole blocks in `data`. What is torn or damaged is stepped over."""
    magic, view = _MAGIC[format], memoryview(data)
    start = data.find(magic)
    while 0 <= start <= len(data) - _BODY_AT:
        _, checksum = _FRONT.unpack_from(data, start)
        number, length, kind = _HEAD.unpack_from(data, start + _FRONT.size)
        end = start + _BODY_AT + length
        if end <= len(data) and zlib.crc32(view[start + _FRONT.size : end]) == checksum:
            yield Block(
                number, kind, view[start + _BODY_AT : end - len(_CLOSE[format])], start, end
            )
            start = data.find(magic, end)
        else:
            start = data.find(magic, start + 1)


def is_torn(rest: bytes) -> bool:
    """Whether what follows a file's last whole block is a write that was cut off, or nothing.

    It is if the block is short or ends in zeros. Any other bad checksum is damage.
    """
    if len(rest) < _BODY_AT:
        return True
    _, checksum = _FRONT.unpack_from(rest)
    number, length, kind = _HEAD.unpack_from(rest, _FRONT.size)
    head = _HEAD.pack(number, len(rest) - _BODY_AT, kind)
    if zlib.crc32(rest[_BODY_AT:], zlib.crc32(head)) == checksum:
        return False  # it is all there, and its magic or its length is what is damaged
    end = _BODY_AT + length
    return bool(end > len(rest) or rest[end - 1] == 0)
