"""The streams of one model on one asset, taken as one (rules 3 and 7)."""

import numpy as np

from streameval.core import matching as m
from streameval.core.assets.context import Context
from streameval.core.assets.joined_alarms import merged
from streameval.core.assets.stream import Stream
from streameval.core.frames.track import NO_ALARMS
from streameval.core.spans import NO_SPANS, clipped, complement, union
from streameval.records import ANY, Ints, StreamKey
from streameval.times import FOREVER, NEVER


class UnionStream(Stream):
    """It gives the fault-free time that is healthy for at least one of its members.

    With `unclassed = "any_class"` it is also what faults without a class are judged against.
    Its cover is the members' covered time less what a pardon excuses. It has their alarms only
    while it has faults, and counts none of them: its members do.
    """

    __slots__ = ("_covered_until", "_has_alarms", "members")

    def __init__(self, asset: str, model: str, context: Context) -> None:
        super().__init__(StreamKey(asset, model, ANY), context)
        self.state[m.IS_UNION] = 1
        self.members: list[Stream] = []
        self.cover, self._has_alarms = NO_SPANS, False
        self._covered_until: dict[Stream, int] = {}  # of each member, at the last change

    def follow(self, members: list[Stream]) -> bool:
        """Take in what changed in its updated members. Returns as `update` does."""
        since, has_alarms = min(s.changed_from for s in members), len(self.targets.faults) > 0
        if (members, has_alarms) != (self.members, self._has_alarms):
            self.members, self._has_alarms, since = members, has_alarms, NEVER
        outdated = since < FOREVER and self._rebuild(since)
        self.catch_up()
        return outdated

    def publish_alarms(self) -> None:
        """Its members count them."""

    def _rebuild(self, since: int) -> bool:
        members, frozen = self.members, self.frozen_before
        outdated = since < frozen and any(map(self._fills_frozen_time, members))
        since, tail = max(since, frozen), NO_SPANS
        for stream in members:
            pardons = stream.targets.tables[2]
            tail = m.add_watched(tail, stream.intervals, pardons, since, stream.start)
            stream.changed_from = FOREVER
        self._covered_until = {s: s.track.covered_until for s in members if s.track}
        cover, start = _spliced(self.cover, since, tail), min(s.start for s in members)
        alarms = NO_ALARMS
        if self._has_alarms:
            alarms = merged(np.concatenate([stream.alarms for stream in members]))
        outdated |= self.update(None, start, alarms, self._all_off_duty(start))
        self.cover = cover
        self._invalidate([(since, FOREVER)])
        return outdated

    def _fills_frozen_time(self, stream: Stream) -> bool:
        """Whether a member that had fallen far behind now covers time that is frozen here."""
        until = self._covered_until.get(stream, FOREVER)
        return len(clipped(stream.cover, (until, self.frozen_before))) > 0

    def _all_off_duty(self, start: int) -> Ints:
        if not any(len(stream.off_duty) for stream in self.members):
            return NO_SPANS
        on_duty = (clipped(complement(s.off_duty), (s.start, FOREVER)) for s in self.members)
        return clipped(complement(union(*on_duty)), (start, FOREVER))

    def catch_up(self) -> None:
        """Freeze as far as its members have. Their intervals are gone, so it takes the totals of
        the one that froze furthest, or its own where a new member gives it more time."""
        eldest = max(self.members, key=lambda stream: stream.frozen_before)
        if (before := eldest.frozen_before) > self.frozen_before:
            own = np.concatenate((self.frozen(), self.sums_between([self.frozen_before, before])))
            theirs = eldest.frozen()
            theirs[:, [m.FALSE, m.FAULTY_ON, m.FAULTY_OFF]] = 0
            # Its own sums count only if a member still has all its intervals of that time.
            is_new = any(s.frozen_before == NEVER and s.start < before for s in self.members)
            is_usable = is_new and all(s.counted_from == NEVER for s in self.members)
            more = is_usable and own[:, m.FREE_TIME].sum() > theirs[:, m.FREE_TIME].sum()
            self.set_frozen(before, own if more else theirs)

    def thaw(self) -> None:
        super().thaw()
        self.cover = NO_SPANS  # its members have thawed, so all of it is made again

    def set_frozen(self, before: int, frozen: Ints) -> None:
        super().set_frozen(before, frozen)
        self.cover = self.cover[self.cover[:, 1] > before]


def _spliced(old: Ints, since: int, new: Ints) -> Ints:
    """The rows of `old` up to `since`, then those of `new`."""
    count = int(old[:, 0].searchsorted(since))
    if not count:
        return new
    joins = len(new) > 0 and new.item(0, 0) == since <= old.item(count - 1, 1)
    rows = np.concatenate((old[:count], new[joins:]))
    rows[count - 1, 1] = new.item(0, 1) if joins else min(since, old.item(count - 1, 1))
    return rows
