"""Rows of a labels file that lie too far ahead wait for their time.

A sidecar would reject them now, and nothing would send them again.
"""

import math
import time

from msgspec import structs

from streameval.errors import shown
from streameval.live.sources.label_memory import Rows
from streameval.records import Amendable, Event, Fault, Labelled, SpanRecord
from streameval.state.future import may_lie_ahead, newest_time
from streameval.times import format_time

_NAMED = 3


class FutureRows:
    """Holds back such rows of one reading of a label file, and counts them."""

    def __init__(self, max_future: int) -> None:
        self.waiting = 0
        self.ripe_at = math.inf  # by the wall clock: when the next can be sent
        self._max_future, self._now = max_future, time.time_ns()
        self._misdated: list[Fault | Labelled] = []

    def ripe(self, changes: Rows, sent: Rows) -> Rows:
        """What can be sent of `changes` now."""
        ripe = {}
        for key, row in changes.items():
            ahead = may_lie_ahead(row, self._max_future)
            if newest_time(row) <= (limit := self._now + ahead):
                ripe[key] = row
                continue
            due = row.t if row.t is not None and row.t > limit else newest_time(row)
            self.waiting, self.ripe_at = self.waiting + 1, min(self.ripe_at, due - ahead)
            if isinstance(row, Labelled) or (isinstance(row, Fault) and not row.retracted):
                self._misdated.append(row)  # faults and marks cannot be planned
            meanwhile = _meanwhile(row, sent.get(key), limit)
            if meanwhile is not None and meanwhile != sent.get(key):
                ripe[key] = meanwhile
        return ripe

    def note(self, source: str) -> str | None:
        """Names the rows that are probably misdated, if there are any."""
        rows, named = self._misdated, []
        if not rows:
            return None
        for row in rows[:_NAMED]:
            name = f" {shown(row.id)}" if isinstance(row, Fault) and row.id else ""
            if row.t is not None and row.t > self._now + self._max_future:
                effect = f"is dated {format_time(row.t)} and does not count yet"
            else:
                effect = f"ends {format_time(newest_time(row))} and counts as open"
            kind = "fault" if isinstance(row, Fault) else "`labelled` mark"
            named.append(f"the {kind}{name} of asset {shown(row.asset)} {effect}")
        more = f"; and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else ""
        return f"{source}: check the dates past `max_future`: {'; '.join(named)}{more}"


def _meanwhile(row: Event, sent: Event | None, limit: int) -> Event | None:
    """What should stand for a row that reaches past `limit`."""
    if not isinstance(row, Amendable):
        return None
    if isinstance(row, SpanRecord) and row.t is not None and row.t <= limit:
        return structs.replace(row, end=None, open=True)
    if isinstance(sent, Amendable) and newest_time(sent) <= limit:  # it was moved into the future
        return structs.replace(sent, retracted=True)
    return None
