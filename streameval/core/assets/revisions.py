"""Records that can be amended and retracted (rule 3)."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from msgspec import structs

from streameval.records import Fault, Span

SpanRecord = TypeVar("SpanRecord", bound=Span)


def identity(record: Span) -> Hashable:
    """What tells records of one kind apart, within their asset or stream."""
    if record.id is not None:
        return record.id
    return (record.cls, record.t) if isinstance(record, Fault) else record.t


def start_of(record: Span) -> int:
    assert record.t is not None  # only a retraction has none, and it never stands
    return record.t


def end_of(record: Span) -> int | None:
    """Its given end. Every span is at least 1 ns long."""
    return None if record.end is None else max(record.end, start_of(record) + 1)


class Revisions(Generic[SpanRecord]):
    """The highest revision of each record. Retractions are kept, to outrank what comes later."""

    __slots__ = ("latest",)

    def __init__(self) -> None:
        self.latest: dict[Hashable, SpanRecord] = {}

    def standing(self) -> list[SpanRecord]:
        return [record for record in self.latest.values() if not record.retracted]

    def change(self, record: SpanRecord) -> tuple[SpanRecord | None, SpanRecord | None] | None:
        """What stands before and after `record`, or None if that is the same."""
        known = self.latest.get(identity(record))
        if known is not None and known.rev > record.rev:
            return None
        old = None if known is None or known.retracted else known
        new = None if record.retracted else record
        same = old is new if old is None else new == structs.replace(old, rev=record.rev)
        return None if same else (old, new)

    def put(self, record: SpanRecord) -> None:
        key = identity(record)
        known = self.latest.get(key)
        if known is None or known.rev <= record.rev:
            self.latest[key] = record
