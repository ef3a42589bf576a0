"""Rows of spans that start at one time, or repeat an alarm's code (rule 3).

On the wire, the last record of an identity stands. A table's rows come in any order, so each is
merged with those of its identity before it, and the last one then stands for them all.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from streameval.records import MAX_NAME, SpanRecord, identity
from streameval.times import format_time


@dataclass
class SameStart:
    spans: dict[tuple[Hashable, int | None], SpanRecord] = field(default_factory=dict)
    first: dict[Hashable, int | None] = field(default_factory=dict)  # each identity's first start
    contested: set[Hashable] = field(default_factory=set)  # identities on which files differ
    lengthened: int = 0  # spans that two files close at different times

    def add(self, span: SpanRecord) -> SpanRecord:
        """What to send for a row. Of the rows with one code, only the first keeps it as its id."""
        own = identity(span)
        merged = self.spans[own, span.t] = _merged(self.spans.get((own, span.t), span), span)
        return merged if self.first.setdefault(own, span.t) == span.t else with_start_in_id(merged)

    def merge(self, other: "SameStart") -> None:
        """Add the spans of other files."""
        for key, span in other.spans.items():
            known = self.spans.get(key, span)
            if key[0] in self.first and (span.id is not None or known != span):
                self.contested.add(key[0])
            self.lengthened += not (known.open or span.open) and known.end != span.end
            self.spans[key] = _merged(known, span)
        self.first |= other.first
        self.contested |= other.contested
        self.lengthened += other.lengthened

    def corrections(self) -> Iterator[Any]:
        """The records to send last, so that the order of the files does not matter."""
        for (own, _), span in self.spans.items() if self.contested else ():
            if own in self.contested:
                if span.id is not None:
                    yield structs.replace(span, retracted=True)
                yield with_start_in_id(span)


def with_start_in_id(span: SpanRecord) -> SpanRecord:
    """A log uses a code again for the next span, which must not amend this one."""
    if span.id is None:
        return span
    suffix = f"@{format_time(span.t or 0)}"
    return structs.replace(span, id=span.id[: MAX_NAME - len(suffix)] + suffix)


def _merged(one: SpanRecord, other: SpanRecord) -> SpanRecord:
    """The longer, raised at the earlier time. An open row yields to a closed one."""
    if one is other:
        return one
    longer = max(one, other, key=lambda s: (not s.open, s.end is not None, s.end, repr(s)))
    if not hasattr(longer, "emitted"):
        return longer
    times: list[Any] = [getattr(span, "emitted", None) for span in (one, other)]
    return structs.replace(longer, emitted=None if None in times else min(times))
