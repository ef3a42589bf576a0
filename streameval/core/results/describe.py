"""Makes the views of a refreshed asset."""

from streameval.core.assets.asset import Asset
from streameval.core.assets.stream import Stream
from streameval.core.frames.confirmation import END, RAISED, START
from streameval.core.frames.track import Track
from streameval.core.results.views import AssetStatus, AssetView, StreamStatus, StreamView
from streameval.core.spans import rows_of, subtract, union
from streameval.records import StreamKey
from streameval.times import NEVER, SECOND

_SLACK = 10 * SECOND  # an idle clock ticks only every few seconds
_Edges = dict[Track, tuple[int, int]]  # where each ends: its last frame, and its coverage


def asset_view(asset: Asset) -> AssetView:
    return AssetView(
        name=asset.name,
        begins=asset.begins,
        clock=asset.clock,
        cutoff=asset.cutoff(),
        faults=list(asset.faults),
        exclusions=asset.exclusions.copy(),
        regimes=sorted(asset.regimes.items()),
        streams=[_stream_view(asset, stream) for stream in asset.streams.values()],
    )


def _stream_view(asset: Asset, stream: Stream) -> StreamView:
    track = stream.track
    cover = rows_of([(stream.start, asset.clock)], 2) if track is None else stream.cover
    # Alarms that frames confirmed lie within the cover of those frames.
    covered = (
        union(cover) if track and stream.alarms is track.alarms else union(cover, stream.alarms)
    )
    confirm = asset.context.settings.confirm(StreamKey(asset.name, stream.model, stream.cls))
    return StreamView(
        model=stream.model,
        cls=stream.cls,
        start=stream.start,
        assumed=track is None,
        has_frames=stream.has_frames,
        confirm=confirm,
        period=None if track is None else track.period,
        covered=subtract(covered, stream.off_duty) if len(stream.off_duty) else covered,
        alarms=stream.alarms[:, :3].copy(),
        off_duty=stream.off_duty.copy(),
        points=[(NEVER, confirm), *(track.scheduled_keys() if track else ())],
        max_gap=0 if track is None else track.max_gap,
        known_from=stream.frozen_before,
    )


def asset_status(asset: Asset) -> AssetStatus:
    streams, (time, before_lone) = asset.streams.values(), _present(asset)
    now = time if before_lone else asset.clock
    return AssetStatus(
        name=asset.name,
        clock=asset.clock,
        present=None if time == NEVER else time,
        reach=asset.cutoff(settled=True),
        mark=asset.given_mark,
        max_gap=max([stream.track.max_gap for stream in streams if stream.track], default=0),
        streams=[_stream_status(asset, stream, now, before_lone) for stream in streams],
    )


def _stream_status(asset: Asset, stream: Stream, now: int, before_lone: _Edges) -> StreamStatus:
    track, alarms = stream.track, stream.alarms
    first = last = covered_until = NEVER
    if track is not None:
        last, covered_until = before_lone.get(track) or (track.last, track.covered_until)
        first = min(track.first, last)
    if track in before_lone:
        alarms = alarms[alarms[:, START] <= max(now, last)]
    start, end = (alarms.item(-1, START), alarms.item(-1, END)) if len(alarms) else (NEVER, NEVER)
    last_seen = max(start, last)
    retired = stream.is_retired
    silent = False
    if track is not None and not retired:
        # Frames without a reading cover nothing and move no clock, yet they show that time passes.
        heard = max(first, start, covered_until - track.period)
        silent = max(now, last) - heard > track.max_gap + track.period
    if track is not None and stream.has_frames:
        alarm_on = end > last and not silent
    else:
        alarm_on = end >= now or (track is not None and end > last and not silent)
    records = asset.signals.alarms.get((stream.model, stream.cls))
    return StreamStatus(
        model=stream.model,
        cls=stream.cls,
        last_seen=None if last_seen == NEVER else last_seen,
        alarm_on=not retired
        and ((alarm_on and end > start + 1) or bool(records and records.any_open(start))),
        silent=silent,
        retired=retired,
        assumed=track is None,
        gaps=0 if track is None else track.gaps,
        alarms=stream.alarms_raised,
    )


def _present(asset: Asset) -> tuple[int, _Edges]:
    """How far the asset's time has come by what it sent, and where tracks end without lone frames.

    A frame is lone while none follows it, and it is more than a gap past all else. The clock of
    rule 4 cannot tell who is alive, since lone frames and faults move it.
    """
    bank, tracks = asset.context.bank, {s.track for s in asset.streams.values() if s.track}
    time = max(asset.alarms_reach(), asset.told_clock)
    newest = bank.feed_rows["newest"]
    sure = max([time, *(newest.item(track.feed) for track in tracks)])
    before_lone = {}
    for track in tracks:
        covered_until, limit = track.covered_until, sure + track.max_gap + _SLACK
        if sure > NEVER and track.last > limit:
            last = bank.last_by(track, limit)
            ends = track.cover[track.cover[:, 0] <= last, 1]
            covered_until = min(int(ends.max(initial=NEVER)), last + track.period)
            before_lone[track] = last, covered_until
        time = max(time, covered_until, track.first if track not in before_lone else NEVER)
    if not tracks:  # an alarm may be raised long after its start
        raised = (int(s.alarms[:, RAISED].max(initial=NEVER)) for s in asset.streams.values())
        time = max([time, *raised])
    return time, before_lone
