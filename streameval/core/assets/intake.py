"""Takes records into the assets that they belong to, and counts them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streameval.batch import Ids, StreamTable
from streameval.core.assets import horizon, operating_points
from streameval.core.assets.asset import Asset
from streameval.core.assets.context import Context
from streameval.core.assets.revisions import Change, Labels, start_of
from streameval.core.frames.past import Past
from streameval.core.frames.samples import SlotScores
from streameval.core.frames.staging import as_columns
from streameval.errors import RecordError
from streameval.records import (
    EVERY_ASSET,
    Alarm,
    Amendable,
    Clock,
    Exclusion,
    Fault,
    Floats,
    Frame,
    FrameBatch,
    Heartbeat,
    Ints,
    Labelled,
    OperatingPoint,
    Record,
    Regime,
    Retire,
    Review,
    StreamKey,
    own_identity,
    renamed,
    renamed_stream,
    type_of,
)
from streameval.times import FOREVER, NEVER, NO_TIME

_PACK_EVERY = 10_000  # labels


class Intake:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.assets: dict[str, Asset] = {}
        self.touched: set[str] = set()  # assets changed by anything but frames and heartbeats
        self.feeds: dict[StreamKey, int] = {}  # of frames
        self.samples = SlotScores(self.feeds)
        if context.live:
            context.bank.on_frames = self.samples.see
        self.streams: set[StreamKey] = set()
        self.records, self.rejected = Counter[str](), Counter[str]()
        self.late = self.past_horizon = self.labels = 0
        self._unpacked = 0  # labels added since they were last packed
        self.overheard: list[Record] | None = None  # takes what comes while history is read
        self._table: Sequence[StreamKey] = ()  # of the last batch
        self._table_feeds: Ids = np.empty(0, np.int32)

    def asset(self, name: str) -> Asset:
        if name not in self.assets:
            # A sidecar may be sent a whole fleet's labels, so it has more assets than streams.
            limit = 5 * self.context.settings.live.max_streams
            if self.context.live and len(self.assets) >= limit:
                raise RecordError(
                    "too_many_streams", f"more than {limit:,} assets; raise `max_streams`"
                )
            self.assets[name] = Asset(name, self.context)
        return self.assets[name]

    def feed(self, key: StreamKey) -> int:
        feed = self.feeds.get(key)
        if feed is None:
            if key.asset in self.context.settings.aliases:
                return self.feed(renamed_stream(key, self.context.settings.aliases))
            asset = self._asset_of(key)
            feed = self.feeds[key] = asset.signals.frame_feed(key.model, key.cls)
            self.reschedule(asset, key.model, cls=key.cls)
        return feed

    def reschedule(
        self, asset: Asset, model: str, since: int = NEVER, cls: str | None = None
    ) -> bool:
        """Apply the operating points. False if that is too late for frames that are gone."""
        found = operating_points.schedules(asset, model, since, cls)
        exact = [self.context.bank.set_schedule(track, schedule) for track, schedule in found]
        return all(exact)

    def _asset_of(self, key: StreamKey) -> Asset:
        if key not in self.streams:
            settings = self.context.settings
            self._check_name(key)
            if self.context.live and len(self.streams) >= settings.live.max_streams:
                message = f"more than {len(self.streams):,} streams; raise `max_streams`"
                raise RecordError("too_many_streams", message)
            self.asset(key.asset)
            self.streams.add(key)
        return self.assets[key.asset]

    def _check_name(self, key: StreamKey) -> None:
        if key.model in self.context.settings.shadows:
            raise RecordError("bad_name", f"model '{key.model}' has the name of a shadow")

    def check(self, record: Record) -> None:
        if isinstance(record, FrameBatch):
            for key in record.streams:
                self._check_name(key)
        elif isinstance(record, Frame | Heartbeat | Alarm):
            self._check_name(record.stream)
        elif isinstance(record, OperatingPoint):
            self._check_name(StreamKey(model=record.model))

    def _feeds_of(self, batch: FrameBatch) -> Ids:
        """One feed for each row, or one for all. A shared table is looked up only as it grows."""
        streams = batch.streams
        if streams is not self._table or not isinstance(streams, StreamTable):
            self._table, self._table_feeds = streams, self._table_feeds[:0]
        if (known := len(self._table_feeds)) < len(streams):
            new = np.array([self.feed(key) for key in streams[known:]], np.int32)
            self._table_feeds = np.append(self._table_feeds, new) if known else new
        return batch.by_row(self._table_feeds)

    def add_frames(
        self,
        stream: int | Ids,
        t: Ints,
        score: Floats,
        received: Ints | None,
        emitted: Ints | None,
    ) -> None:
        ids = np.array(stream, np.int32, copy=None, ndmin=1)
        columns = as_columns(t, score, received, emitted)
        if len(ids) not in (1, len(t)):
            raise ValueError("a batch of frames needs one stream id, or one for each frame")
        if len(t):
            self.context.bank.add(ids, columns)
            self.records["frame"] += len(t)

    def add(self, record: Record | Past) -> None:
        if isinstance(record, Past):
            self._add_past(record)
            return
        if isinstance(record, FrameBatch):
            ids = self._feeds_of(record)
            self.add_frames(ids, record.t, record.score, record.received, record.emitted)
            return
        if (rule := RULES.get(type(record))) is None:
            raise TypeError(f"the engine has no rule for a {type(record).__name__}")
        aliases = self.context.settings.aliases
        rule(self, renamed(record, aliases) if aliases else record)
        self.records[type_of(record).name] += 1
        if self.overheard is not None and not isinstance(record, Frame | Heartbeat):
            self.overheard.append(record)

    def _add_frame(self, record: Frame) -> None:
        received = NO_TIME if record.received is None else record.received
        emitted = NO_TIME if record.emitted is None else record.emitted
        feed = self.feed(record.stream)
        self.context.bank.add_one(feed, record.t, record.score, received, emitted)

    def _add_heartbeat(self, record: Heartbeat) -> None:
        signals, (_, sender, cls) = self._asset_of(record.stream).signals, record.stream
        for model in self.context.with_shadows(sender):
            signals.add_heartbeat(model, cls, record.t, counted=model == sender)

    def _add_alarm(self, record: Alarm) -> None:
        asset, (_, sender, cls) = self._asset_of(record.stream), record.stream
        records = asset.signals.alarm_records(sender, cls)
        if record.id is not None and records.folded(record.id):
            self.past_horizon += 1  # whatever its new time, it would replace a frozen alarm
            return
        unknown = record.id is None and own_identity(record) not in records.revisions.latest
        if record.retracted and unknown and records.has_folded:
            t = start_of(record)
            self.past_horizon += horizon.too_old(asset, t) or horizon.is_evicted(
                asset, sender, t, cls
            )
        if self.context.live and self._past_horizon(
            asset, record, records.revisions.change(record)
        ):
            return
        for model in self.context.with_shadows(sender):
            asset.signals.alarm_records(model, cls).put(record)
        self.touched.add(asset.name)

    def _past_horizon(self, asset: Asset, record: Amendable, change: Change[Any]) -> bool:
        """Whether the record would change frozen history. If so, it is counted."""
        if change is None:
            return False
        t = horizon.earliest_change(asset, *change)
        _, model, cls = record.stream if isinstance(record, Alarm) else (None, None, None)
        if not (horizon.too_old(asset, t) or (model and horizon.is_evicted(asset, model, t, cls))):
            return False
        if isinstance(record, Alarm) and change[0] is None and horizon.is_stray(asset, record):
            return False  # rejected as a stray, like one that is not old
        self.past_horizon += 1
        return True

    def _count_label(self, is_new: bool) -> None:
        if is_new and self.context.live and self.labels >= self.context.settings.live.max_labels:
            raise RecordError(
                "too_many_labels", f"more than {self.labels:,} labels; raise `max_labels`"
            )
        self.labels += is_new
        self._unpacked += 1
        # A refresh packs them too, but none may come while a large file is loaded.
        if self.context.live and self._unpacked > max(_PACK_EVERY, self.labels // 16):
            self._unpacked = 0
            for name in self.touched:
                self.assets[name].labels.pack()

    def _touch(self, name: str) -> Asset:
        asset = self.asset(name)
        self.touched.add(name)
        return asset

    def _addressed(self, name: str) -> tuple[Labels, list[Asset]]:
        """Where a label for this asset, or for every asset, is kept; and whom it concerns."""
        if name == EVERY_ASSET:
            return self.context.every_asset, list(self.assets.values())
        asset = self._touch(name)
        return asset.labels, [asset]

    def _add_label(self, record: Fault | Exclusion | Review) -> None:
        labels, assets = self._addressed(record.asset)
        known, bound = labels.by_type[type_of(record).name], assets
        if record.asset == EVERY_ASSET:
            bound = [asset for asset in assets if asset.signals.tracks() or asset.signals.alarms]
        change = known.change(record)
        for asset in bound if self.context.live else ():
            if self._past_horizon(asset, record, change):
                return
        self._count_label(own_identity(record) not in known.latest)
        if change is not None:
            for asset in assets:
                asset.labels_changed = True
                self.touched.add(asset.name)
        known.put(record)

    def _add_point(self, record: OperatingPoint) -> None:
        """It has no horizon: however old it is, it may say which keys hold now."""
        self.check(record)
        labels, assets = self._addressed(record.asset)
        known = labels.points
        self._count_label(own_identity(record) not in known.latest)
        versions = [point for point in known.change(record) or () if point is not None]
        known.put(record)
        since, models = min(map(start_of, versions), default=NEVER), {p.model for p in versions}
        exact = [self.reschedule(asset, model, since) for model in models for asset in assets]
        self.late += not all(exact)

    def make_tracks(self, kind: str, key: StreamKey) -> None:
        """Those that a first frame, or a first heartbeat, of this stream would make."""
        if kind == "frames":
            self.feed(key)
        elif kind == "heartbeats":
            signals = self._asset_of(renamed_stream(key, self.context.settings.aliases)).signals
            for model in self.context.with_shadows(key.model):
                if (model, key.cls) not in signals.heartbeats:
                    signals.new_heartbeats(model, key.cls, counted=model == key.model)

    def _add_past(self, past: Past) -> None:
        """A heartbeat track's past has to come first, since it makes the mixed tracks."""
        name, model, cls = renamed_stream(past.stream, self.context.settings.aliases)
        if past.follows == self.context.settings.shadows.get(model):
            self.make_tracks(past.kind, StreamKey(name, past.follows or model, cls))
            if track := getattr(self.asset(name).signals, past.kind).get((model, cls)):
                self.context.bank.give_past(track, past)

    def _add_mark(self, record: Labelled) -> None:
        labels, assets = self._addressed(record.asset)
        # Only a first mark can move a cutoff back, and frozen time is not given up for it.
        cutoff = record.t - self.context.settings.largest_early
        self.past_horizon += any(
            cutoff < asset.frozen_before or asset.falls_into_frozen(FOREVER, record.t)
            for asset in assets
            if asset.mark == FOREVER
        )
        labels.mark = record.t if labels.mark is None else max(labels.mark, record.t)

    def _add_regime(self, record: Regime) -> None:
        asset, excluded = self._touch(record.asset), self.context.settings.exclude_regimes
        regimes = asset.regimes
        # Of two at one time, the same one must win whichever came first.
        name = max(record.name, regimes.get(record.t, ""))
        if excluded and horizon.too_old(asset, record.t):
            since = max((t for t in regimes if t <= record.t), default=None)
            if (name in excluded) != (since is not None and regimes[since] in excluded):
                self.past_horizon += 1
                return
        self._count_label(record.t not in regimes)
        regimes[record.t] = name
        asset.labels_changed |= bool(excluded)

    def _add_retire(self, record: Retire) -> None:
        asset = self._touch(record.asset)
        if record.t in asset.signals.retires.get(record.model, ()):
            return
        if horizon.is_evicted(asset, record.model, record.t) or horizon.too_old(asset, record.t):
            self.past_horizon += 1
            return
        self._count_label(is_new=True)
        exact = [asset.signals.retire(m, record.t) for m in self.context.with_shadows(record.model)]
        self.late += not all(exact)

    def _add_clock(self, record: Clock) -> None:
        asset = self._touch(record.asset)
        if record.idle:
            idle = record.rev, record.t
            asset.idle_clock = max(idle, asset.idle_clock or idle)
        else:
            known = asset.clock_record
            asset.clock_record = record.t if known is None else max(known, record.t)


RULES: dict[type, Callable[[Intake, Any], None]] = {
    Frame: Intake._add_frame,
    Heartbeat: Intake._add_heartbeat,
    Alarm: Intake._add_alarm,
    Fault: Intake._add_label,
    Exclusion: Intake._add_label,
    Review: Intake._add_label,
    Labelled: Intake._add_mark,
    Regime: Intake._add_regime,
    OperatingPoint: Intake._add_point,
    Retire: Intake._add_retire,
    Clock: Intake._add_clock,
}
