"""Rule 9: times more than `max_future` past the wall clock are rejected, planned stops aside."""

from collections.abc import Callable, Iterable, Iterator

from streameval.records import Exclusion, FrameBatch, Record
from streameval.state.entries import Entry, Item, Refusal, format_wall
from streameval.times import DAY, clamp, format_duration, format_time

OnRefusal = Callable[[str, int], None]
_YEAR = 366 * DAY


def may_lie_ahead(record: Record, max_future: int) -> int:
    """How far past the wall clock. A stop can be planned, and moves no clock."""
    return max(max_future, _YEAR) if isinstance(record, Exclusion) else max_future


def without_future(
    item: Item, entry: Entry, max_future: int
) -> tuple[Record | None, Refusal | None]:
    """What stands of an item of this entry, and the refusal of the rest."""
    if isinstance(item, Refusal):
        return None, item
    ahead = may_lie_ahead(item, max_future) if entry.takes_plans else max_future
    limit = clamp(entry.wall + ahead)
    newest = item.newest() if isinstance(item, FrameBatch) else newest_time(item)
    if newest <= limit:
        return item, None
    most = f"[live] max_future ({format_duration(ahead)})" if ahead == max_future else "a year"
    text = (
        f"{format_time(clamp(newest))} is more than {most} past this machine's clock, "
        f"{format_wall(entry.wall)}"
    )
    if not isinstance(item, FrameBatch):
        return None, Refusal("future", 1, text)
    keep = item.t <= limit
    for column in (item.received, item.emitted):
        if column is not None:
            keep &= column <= limit
    return item.take(keep), Refusal("future", int((~keep).sum()), text)


def accepted_records(
    entries: Iterable[Entry], max_future: int, refuse: OnRefusal = lambda reason, count: None
) -> Iterator[Record]:
    """What stands of these entries. `refuse` hears the reason and the count of the rest."""
    for entry in entries:
        for item in entry.items:
            kept, refusal = without_future(item, entry, max_future)
            if refusal is not None:
                refuse(refusal.reason, refusal.count)
            if kept is not None:
                yield kept


def newest_time(record: Record) -> int:
    times = (getattr(record, key, None) for key in ("t", "end", "emitted"))
    return int(max((t for t in times if t is not None), default=0))
