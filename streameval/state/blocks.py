"""Checksummed blocks: the framing of every file in a state folder."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\xa7SE\x01"  # its last byte is the format
_FRONT = struct.Struct("<4sI")  # magic; CRC-32 of all that follows it
_HEAD = struct.Struct("<QI?")  # number; length of the body; whether it may hold labels
_BODY_AT = _FRONT.size + _HEAD.size


class Block(NamedTuple):
    number: int
    has_labels: bool
    body: memoryview
    start: int
    end: int


def pack_block(number: int, body: bytes, has_labels: bool = False) -> bytes:
    head = _HEAD.pack(number, len(body), has_labels)
    return b"".join([_FRONT.pack(MAGIC, zlib.crc32(body, zlib.crc32(head))), head, body])


def read_blocks(data: bytes) -> Iterator[Block]:
    """The whole blocks in `data`. What is torn or damaged is stepped over."""
    view, start = memoryview(data), data.find(MAGIC)
    while 0 <= start <= len(data) - _BODY_AT:
        _, checksum = _FRONT.unpack_from(data, start)
        number, length, has_labels = _HEAD.unpack_from(data, start + _FRONT.size)
        end = start + _BODY_AT + length
        if end <= len(data) and zlib.crc32(view[start + _FRONT.size : end]) == checksum:
            yield Block(number, has_labels, view[start + _BODY_AT : end], start, end)
            start = data.find(MAGIC, end)
        else:
            start = data.find(MAGIC, start + 1)
