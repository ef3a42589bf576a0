"""An asset's present: how far its time has come, going by what it sent.

Its clock (rule 4) will not do to tell who is alive. One frame far ahead moves that, and so do
the faults of an asset that has no frames.
"""

from typing import NamedTuple

from streameval.core.assets.asset import Asset
from streameval.core.frames.confirmation import RAISED
from streameval.core.frames.track import Track
from streameval.times import NEVER, SECOND

_SLACK = 10 * SECOND  # an idle clock ticks only every few seconds


class Edge(NamedTuple):
    """Where a track ends. Either time may be NEVER."""

    last: int
    covered_until: int


class Present(NamedTuple):
    time: int  # NEVER if it has sent nothing
    before_lone: dict[Track, Edge]  # of the tracks that end in lone frames: their ends without


def present(asset: Asset) -> Present:
    """A frame is lone while none follows it, and it is more than a gap past all else."""
    bank, tracks = asset.context.bank, {s.track for s in asset.streams.values() if s.track}
    time = max(asset.alarms_reach(), NEVER if asset.clock_record is None else asset.clock_record)
    newest = bank.feed_rows["newest"]
    sure = max([time, *(newest.item(track.feed) for track in tracks)])
    before_lone = {}
    for track in tracks:
        covered_until, limit = track.covered_until, sure + track.max_gap + _SLACK
        if sure > NEVER and track.last > limit:
            last = bank.last_by(track, limit)
            ends = track.cover[track.cover[:, 0] <= last, 1]
            covered_until = min(int(ends.max(initial=NEVER)), last + track.period)
            before_lone[track] = Edge(last, covered_until)
        time = max(time, covered_until, track.first if track not in before_lone else NEVER)
    if not tracks:  # an alarm may be raised long after its start
        raised = (int(s.alarms[:, RAISED].max(initial=NEVER)) for s in asset.streams.values())
        time = max([time, *raised])
    return Present(time, before_lone)
