"""One feed's tracks, derived again from archived frames in a bank of their own."""

import copy
from collections.abc import Iterable

import numpy as np

from streameval.batch import FrameBatch, StreamKey
from streameval.core.frames.bank import FrameBank
from streameval.core.frames.past import Past
from streameval.core.frames.staging import Staging, as_columns
from streameval.core.frames.track import Track
from streameval.times import NEVER

_OF_A_PAST = ["cover", "alarms", "jumps", "first", "last", "gaps", "low", "high"]
_OF_A_PAST += ["period", "first_period", "periods", "max_gap"]


class Derivation:
    """It has had the frames from `reach` to `until`. It shares nothing with the engine's bank."""

    def __init__(self, bank: FrameBank, feed: int, reach: int, backlog_from: int) -> None:
        """`bank` has been previewed. Its tracks keep what they know of the time before `reach`."""
        self.reach = self.until = reach
        self.bank, originals = FrameBank(bank.lateness, bank.least_max_jump), bank.feed_tracks[feed]
        first = self.bank.new_feed(originals[0].asset, originals[0].confirm, counted=True)
        self.tracks = [first, *(self.bank.follow(first, k.confirm) for k in originals[1:])]
        for track, original in zip(self.tracks, originals, strict=True):
            track.kept_from = original.kept_from
            if original.started and original.first < reach:
                self.bank.give_past(track, past_of(original, reach), backlog_from)
                self.bank.feed_rows["floor"][0] = track.gone_until + 1
        if known := bank.resumes.by_feed.get(feed):
            gone = {t: frame for t, frame in known.items() if frame is not None and frame < reach}
            self.bank.resumes.by_feed[0] = dict.fromkeys(known) | gone

    def follow(self, bank: FrameBank, feed: int) -> None:
        """Take the feed's schedules and retirements, which have changed only from `until` on."""
        for track, original in zip(self.tracks, bank.feed_tracks[feed], strict=True):
            self.bank.set_schedule(track, original.schedule)
            track.kept_from = original.kept_from
        for retired in bank.resumes.by_feed.get(feed, ()):
            self.bank.resumes.by_feed.setdefault(0, {}).setdefault(retired, None)

    def add(self, batches: Iterable[FrameBatch], until: int) -> None:
        """The frames from where it is to `until`, in time order."""
        for batch in batches:
            columns = as_columns(batch.t, batch.score, batch.received, batch.emitted)
            self.bank.add(np.zeros(1, np.int32), columns)
            self.bank.flush()
            for track in self.tracks:  # months of chatter would fill the memory
                if track.kept_from > NEVER:
                    track.forget(track.kept_from)
        self.until = until

    def copy(self) -> "Derivation":
        self.bank.staging = Staging()  # it is empty, and its buffers are large
        return copy.deepcopy(self)

    def starts_at(self, track: Track) -> int:
        """The time from which that track's intervals come from the frames."""
        return max(self.reach, int(self.bank.track_rows["skip_before"][track.index]))


def past_of(track: Track, reach: int) -> Past:
    """What a previewed track knows, as a past without the track's names."""
    fields = {name: getattr(track, name) for name in _OF_A_PAST}
    return Past("", StreamKey(), None, reach=reach, **fields)
