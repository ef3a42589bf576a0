"""Records that can be amended and retracted (rule 3)."""

import zlib
from collections.abc import Collection, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import structs

from streameval.records import (
    AMENDABLE_LABELS,
    Amendable,
    Exclusion,
    Fault,
    OperatingPoint,
    Review,
    SpanRecord,
    own_identity,
)
from streameval.times import FOREVER

Revised = TypeVar("Revised", bound=Amendable)
Change = tuple[Revised | None, Revised | None] | None
_WORTH_PACKING = 8  # records


def start_of(record: Amendable) -> int:
    assert record.t is not None  # only a retraction has none, and it never stands
    return record.t


def end_of(record: SpanRecord) -> int | None:
    """Its given end. Every span is at least 1 ns long."""
    return None if record.end is None else max(record.end, start_of(record) + 1)


def span_of(record: SpanRecord) -> tuple[int, int]:
    """Of one that is no fault: without an end it is an instant, and an open one never ends."""
    start, end = start_of(record), end_of(record)
    return start, FOREVER if record.open else start + 1 if end is None else end


class _Packed(NamedTuple):
    struct: Any
    data: bytes
    standing: int


class Revisions(Generic[Revised]):
    """The highest revision of each record. Retractions are kept, to outrank what comes later."""

    __slots__ = ("_latest", "_packed")

    def __init__(self) -> None:
        self._latest: dict[Hashable, Revised] = {}
        self._packed: _Packed | None = None

    @property
    def latest(self) -> dict[Hashable, Revised]:
        """By identity. This undoes `pack`."""
        if self._packed is not None:
            self._latest = {own_identity(record): record for record in self.records()}
            self._packed = None
        return self._latest

    def records(self) -> Collection[Revised]:
        if self._packed is None:
            return self._latest.values()
        struct, data, _ = self._packed
        return msgspec.msgpack.decode(zlib.decompress(data), type=list[struct])  # type: ignore[valid-type]

    def standing(self) -> list[Revised]:
        return [record for record in self.records() if not record.retracted]

    def count_standing(self) -> int:
        return len(self.standing()) if self._packed is None else self._packed.standing

    def pack(self) -> None:
        """Keep them compressed, in a tenth of the memory that the objects take."""
        if len(self._latest) >= _WORTH_PACKING:
            records = list(self._latest.values())
            data = zlib.compress(msgspec.msgpack.encode(records), 1)
            self._latest, self._packed = {}, _Packed(type(records[0]), data, self.count_standing())

    def change(self, record: Revised) -> Change[Revised]:
        """What stands before and after `record`, or None if that is the same."""
        known = self.latest.get(own_identity(record))
        if known is None:
            return None if record.retracted else (None, record)
        if known.rev > record.rev:
            return None
        old = None if known.retracted else known
        new = None if record.retracted else record
        same = old is new if old is None else new == structs.replace(old, rev=record.rev)
        return None if same else (old, new)

    def put(self, record: Revised) -> None:
        key, latest = own_identity(record), self.latest
        if latest.setdefault(key, record).rev <= record.rev:
            latest[key] = record


class Labels:
    """The labels of one asset, or of every asset, that can be amended; and the mark."""

    def __init__(self) -> None:
        self.by_type: dict[str, Revisions[Any]] = {name: Revisions() for name in AMENDABLE_LABELS}
        self.faults: Revisions[Fault] = self.by_type["fault"]
        self.exclusions: Revisions[Exclusion] = self.by_type["exclude"]
        self.reviews: Revisions[Review] = self.by_type["review"]
        self.points: Revisions[OperatingPoint] = self.by_type["operating_point"]
        self.mark: int | None = None

    def pack(self) -> None:
        """Operating points stay objects, since every summary reads them."""
        for revisions in (self.faults, self.exclusions, self.reviews):
            revisions.pack()
