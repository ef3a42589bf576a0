"""How far back truth may revise a sidecar's figures, and the folding of older history (rule 9).

Whether a record is too old depends on the records before it alone, not on when history was
last folded, so a restart from any checkpoint decides the same.
"""

import numpy as np

from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.buckets import Bucketing
from streameval.core.assets.revisions import end_of, start_of
from streameval.core.assets.stream import Stream
from streameval.core.frames.confirmation import END, START
from streameval.records import Alarm, Exclusion, Fault, Review, SpanRecord
from streameval.times import FOREVER, NEVER, NO_TIME, clamp


def too_old(asset: Asset, t: int) -> bool:
    """Whether a change to the figures from time `t` on is past the horizon."""
    bank, horizon = asset.context.bank, asset.context.settings.live.horizon
    if not asset.context.live or asset.context.arrears.is_reopening:
        return False
    if t >= max(revisable_from(asset), bank.staging.latest() - horizon):
        return False
    bank.flush()
    return t < revisable_from(asset)


def revisable_from(asset: Asset) -> int:
    """The earliest time that truth may change. The bank has been flushed."""
    # This does not use the asset's clock, because a lone frame far ahead moves that, and so does
    # an idle clock that may be withdrawn. Neither may freeze the time before it.
    newest, signals = asset.context.bank.feed_rows["newest"], asset.signals
    times = [newest.item(track.feed) for _, track in signals.tracks()]
    times = times or [records.latest_start for records in signals.alarms.values()]
    reached = max([NEVER if asset.clock_record is None else asset.clock_record, *times])
    settings = asset.context.settings
    # Time whose labels are not yet complete stays open to them, however old it is.
    return max(
        asset.frozen_before,
        min(reached - settings.live.horizon, asset.mark_at(reached) - settings.largest_early),
    )


def is_evicted(asset: Asset, model: str, t: int, cls: str | None = None) -> bool:
    """Whether the model's streams, or that of one class, no longer have their intervals at `t`."""
    streams = asset.by_model.get(model, ())
    return any(t < stream.frozen_before for stream in streams if cls in (None, stream.cls))


def is_stray(asset: Asset, record: Alarm) -> bool:
    """Whether an alarm is so long before the asset's frames that rule 1 rejects it."""
    firsts = asset.context.bank.track_rows["first"]
    begins = [firsts.item(track.index) for _, track in asset.signals.tracks()]
    max_jump = asset.context.settings.confirm(record.stream).max_jump
    return start_of(record) + max_jump < min((t for t in begins if t != NO_TIME), default=NEVER)


def earliest_change(asset: Asset, old: SpanRecord | None, new: SpanRecord | None) -> int:
    """The earliest time that is judged differently when `new` stands in the place of `old`."""
    if old is None and new is not None:  # as most are
        return start_of(new) - _early(asset, new)
    versions = [record for record in (old, new) if record is not None]
    if old is not None and new is not None and _same_start(old, new):
        return min(_earliest_end(asset, record) for record in versions)
    return min(start_of(record) - _early(asset, record) for record in versions)


def _early(asset: Asset, record: SpanRecord) -> int:
    return asset.context.settings.match(record.cls).early if isinstance(record, Fault) else 0


def _same_start(old: SpanRecord, new: SpanRecord) -> bool:
    if isinstance(old, Fault) and isinstance(new, Fault):
        have_ends = all(record.open or record.end is not None for record in (old, new))
        return have_ends and (old.t, old.cls) == (new.t, new.cls)
    if isinstance(old, Review) and isinstance(new, Review):
        return (old.t, old.verdict, old.sampled) == (new.t, new.verdict, new.sampled)
    if isinstance(old, Alarm) and isinstance(new, Alarm):
        return (old.t, old.emitted) == (new.t, new.emitted)
    return old.t == new.t


def _earliest_end(asset: Asset, record: SpanRecord) -> int:
    start, end = start_of(record), end_of(record)
    if isinstance(record, Alarm | Exclusion) or not record.open:
        return (FOREVER if record.open else start if end is None else end) - _early(asset, record)
    assert isinstance(record, Fault)
    others = (start_of(f) for f in asset.labels.faults.standing() if f.cls == record.cls)
    limit = start + asset.context.settings.match(record.cls).max_open
    return min([limit, *(onset for onset in others if onset > start)]) - _early(asset, record)


def awaits_deriving(asset: Asset) -> bool:
    """Whether its old intervals are about to be replaced, so that folding them would be undone."""
    context = asset.context
    if context.arrears.retakes_labels or any(n == asset.name for n, _ in context.arrears.to_reopen):
        return True
    tracks = (track for _, track in asset.signals.tracks() if track.feed in context.bank.backlogs)
    return any(track.stale[0] < revisable_from(asset) for track in tracks)


def fold(asset: Asset) -> int:
    """Freeze a refreshed asset's old history. Returns how many intervals were evicted."""
    live = asset.context.settings.live
    limit, cutoff = revisable_from(asset), asset.cutoff(settled=True)
    if asset.mark == FOREVER:
        # A first mark may still come, and move the cutoff and the windows back to `limit`.
        cutoff = min(cutoff, limit - asset.context.settings.largest_early)
    target = clamp(min(limit, cutoff - asset.context.longest_window))
    view, evicted = np.array(asset.view(), np.int64), 0
    bucketing = Bucketing(asset.clock, target)
    for stream in asset.streams.values():
        before = _quiet_time(asset, stream, target) if target > stream.start else NEVER
        starts = np.concatenate((stream.cover[:, 0], stream.alarms[:, START]))
        starts = starts[starts >= max(before, stream.frozen_before)]
        if len(starts) > live.max_intervals:
            before = int(np.sort(starts)[len(starts) - (live.max_intervals + 1) // 2])
            evicted += int((starts < before).sum())
        if before > max(stream.frozen_before, stream.start):
            stream.freeze(before, view, bucketing)
            # Only this stream loses what is evicted: truth may still revise the others there.
            asset.frozen_before = max(asset.frozen_before, target)
    for union in asset.unions.values():
        if (before := max(s.frozen_before for s in union.members)) > union.frozen_before:
            union.freeze(before, view, bucketing)
    _forget(asset)
    return evicted


def _quiet_time(asset: Asset, stream: Stream, target: int) -> int:
    """The latest time before which nothing can change, if truth from `target` on still may."""
    if stream.track is not None:
        target = min(target, stream.track.final_until)
    faults, settings = asset.faults.rows, asset.context.settings
    gaps = np.array(
        [settings.match(cls).merge_gap for cls in asset.context.classes.names], np.int64
    )
    within_reach = faults[:, m.ZONE_END] + gaps[faults[:, m.CLASS]] >= target
    before = int(faults[within_reach, m.WINDOW_START].min(initial=target))
    alarms = stream.alarms
    crossing = int(np.searchsorted(alarms[:, END], before, "left"))
    return min(before, int(alarms[crossing, START])) if crossing < len(alarms) else before


def _forget(asset: Asset) -> None:
    """Drop the intervals of frozen time."""
    needed = {track: FOREVER for _, track in asset.signals.tracks()}
    for key, stream in asset.streams.items():
        before = stream.frozen_before
        if stream.track is not None:
            needed[stream.track] = min(needed[stream.track], before)
        if key in asset.signals.alarms and before > NEVER:
            asset.signals.alarms[key].forget(before, asset.signals.retires.get(key[0], []))
    limit = asset.context.settings.live.max_intervals
    frames = set(asset.signals.frames.values())
    for track, before in needed.items():
        if track in frames:
            before = NEVER if before == FOREVER else before
        elif len(track.cover) <= limit:  # heartbeats may yet cover a class that has not shown up
            continue
        if before > NEVER:
            track.forget(before)
