"""Labels in their wire form, compressed. As objects they take twenty times the memory."""

import zlib
from collections.abc import Iterable
from typing import Any

import msgspec

from streameval.parsing import parse_record
from streameval.records import Event, to_map


class _Timed(msgspec.Struct, gc=False):
    t: int | None = None


split_forms = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


def wire_form(label: Event) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(to_map(label)))


def pack_forms(forms: list[msgspec.Raw]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(forms), 1)


def unpack_forms(packed: bytes) -> list[msgspec.Raw]:
    return split_forms(zlib.decompress(packed))


def times_of(packed: bytes) -> list[int | None]:
    return [row.t for row in msgspec.msgpack.decode(zlib.decompress(packed), type=list[_Timed])]


def pack_labels(labels: Iterable[Event]) -> bytes:
    return pack_forms(list(map(wire_form, labels)))


def unpack_labels(packed: bytes) -> list[Any]:
    return list(map(parse_record, msgspec.msgpack.decode(zlib.decompress(packed))))
