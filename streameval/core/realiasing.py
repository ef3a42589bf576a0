"""Makes assets anew in a sidecar with an archive, after changed aliases joined or parted them.

Their records are taken again from history. Each new track starts from the intervals of the old
tracks that had its frames, and `core.deriving` then mends it as far back as there are frames.
"""

import json
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import structs

from streameval.batch import Ints, StreamKey
from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.stream import Stream
from streameval.core.assets.stream_dump import dump_stream, load_stream
from streameval.core.engine import Engine
from streameval.core.frames.backlog import Backlog
from streameval.core.frames.bank import COUNTS
from streameval.core.frames.derivation import past_of
from streameval.core.frames.past import Past
from streameval.core.frames.track import Track
from streameval.core.memoirs import Extent, Memoirs, names_of, sources_of, track_key
from streameval.core.reopening import add_again, with_forgotten
from streameval.core.settings_move import differs_from, partner_track, realiased, withdraw
from streameval.core.spans import clipped
from streameval.errors import SettingsError
from streameval.records import asset_of
from streameval.times import NEVER, format_time

_Senders = Mapping[StreamKey, Extent]  # the streams, as sent, whose frames a track has had


class Realiasing:
    """`new` is `old.changed_to(...)`, which has left those assets out. `old` is not changed."""

    def __init__(self, old: Engine, new: Engine, memoirs: Memoirs) -> None:
        self._old, self._new, self._memoirs = old, new, memoirs
        self._bank, self._old_bank = new.intake.context.bank, old.intake.context.bank
        self._names = realiased(old.settings, new.settings)
        self._assets = [asset for name, asset in old.intake.assets.items() if name in self._names]
        self._senders: dict[Track, _Senders] = {}
        self._pasts: dict[Track, Past] = {}

    def run(self) -> None:
        """Raises SettingsError if that would cost totals that cannot be summed again."""
        if not self._assets:
            return
        intake, records = self._new.intake, self._memoirs.records()
        add_again(intake, (each for each in records if self._now(asset_of(each)) in self._names))
        self._read_old_tracks()
        for name in sorted(self._names & intake.assets.keys()):
            asset = intake.assets[name]
            partners = {track: self._start(asset, track) for _, track in asset.signals.tracks()}
            for feed in {track.feed for track in partners}:
                for partner in partners[self._bank.feed_tracks[feed][0]]:
                    self._carry_feed(partner, feed)
                self._bank.derive_again(feed, NEVER)
        self._new.roster()
        for asset in self._assets:
            sent_as = names_of(asset.name, self._old.settings)
            if lacking := [name for name in sent_as if not self._memoirs.is_whole(name)]:
                self._carry_totals(asset, self._now(lacking[0]))

    def _now(self, sent: str) -> str:
        return self._new.settings.aliases.get(sent, sent)

    def _read_old_tracks(self) -> None:
        """And make the new tracks that their senders need."""
        keys = {k: track_key(asset, k) for asset in self._assets for _, k in asset.signals.tracks()}
        stored = self._memoirs.tables({keys[track] for track in keys if track.kept_from > NEVER})
        for track, key in keys.items():
            kind, sources = sources_of(key, self._old.settings)
            extents = {stream: self._memoirs.extent(stream, kind) for stream in sources}
            self._senders[track] = {stream: found for stream, found in extents.items() if found}
            for stream in self._senders[track]:
                self._new.intake.make_tracks(kind, stream)
            if track.started:
                resumes = self._old_bank.resumes.by_feed.get(track.feed, {})
                past = structs.replace(
                    past_of(track, track.last + 1), stale=track.stale, resumes=resumes
                )
                if key in stored:
                    cover, alarms = with_forgotten(track, stored[key], (past.cover, past.alarms))
                    past = structs.replace(past, cover=cover, alarms=alarms)
                self._pasts[track] = past

    def _start(self, asset: Asset, track: Track) -> list[Track]:
        """Give a new track its pasts. Returns the old tracks that they are of."""
        key, bank = track_key(asset, track), self._bank
        kind, sources = sources_of(key, self._new.settings)
        reach = max(self._memoirs.reach(stream, kind) for stream in sources)
        found = (partner_track(old, key, self._new.settings) for old in self._assets)
        partners = sorted((k for k in found if k and k.started), key=lambda k: k.first)
        doubts, kept = [], []
        for partner in partners:
            senders = self._senders[partner]
            own = {s: e for s, e in senders.items() if self._now(s.asset) == asset.name}
            others = [extent for stream, extent in senders.items() if stream not in own]
            if not own:
                continue
            past, count = self._pasts[partner], sum(extent.kept for extent in own.values())
            if self._keeper(senders) == asset.name:
                kept.append(partner)
                count = -sum(extent.kept for extent in others)
                if others:
                    past = _own_part(past, partner, list(own.values()), others)
                since = differs_from(track, partner, has_scores=kind == "frames")
                if past.first <= past.last:
                    doubts.append((max(since, past.first), past.last + 1))
                    bank.give_past(track, past)
                    feed = bank.feed_rows[track.feed]
                    feed["floor"] = max(feed["floor"], past.last + 1)  # the rest is a backlog
            else:  # the frames that it has had before its reach went with another name
                doubts.append((min(extent.first for extent in own.values()), reach))
            if track is bank.feed_tracks[track.feed][0]:
                bank.feed_rows["frames"][track.feed] += count
        for start, end in doubts:
            if start < end:
                track.mark_stale(start, end)
        return kept

    def _keeper(self, senders: _Senders) -> str:
        """The asset that gets a track's intervals: that of the sender whose frames begin first."""
        return self._now(min(senders, key=lambda stream: senders[stream].first).asset)

    def _carry_feed(self, partner: Track, feed: int) -> None:
        """What cannot be counted again where the frames are gone."""
        bank, old = self._bank, self._old_bank
        for name in COUNTS:
            bank.feed_rows[name][feed] += old.feed_rows[name][partner.feed]
        if partner.feed in old.backlogs:
            bank.backlogs.setdefault(feed, Backlog()).frames += old.backlogs[partner.feed].frames

    def _carry_totals(self, old: Asset, name: str) -> None:
        """History lacks intervals of this asset, so its frozen totals are all that there is."""
        until = max((stream.frozen_before for stream in old.streams.values()), default=NEVER)
        if until == NEVER:
            return
        asset, context = self._new.intake.assets[name], self._new.intake.context
        for other in self._assets:
            joins = name in map(self._now, names_of(other.name, self._old.settings))
            if joins and other is not old and other.roster and other.begins < until:
                raise SettingsError(
                    f"aliases: '{old.name}' has only totals of the time before "
                    f"{format_time(until)}, so it cannot be joined with '{other.name}', which "
                    "has data from that time"
                )
        is_outdated = _judging(self._old) != _judging(self._new) or not all(
            map(np.array_equal, _truth_before(old, until), _truth_before(asset, until))
        )
        asset.frozen_before = old.frozen_before
        for key, records in old.signals.alarms.items():
            if heir := asset.signals.alarms.get(key):
                heir.has_folded, heir.folded_ids = records.has_folded, records.folded_ids
        for was, stream in _frozen_pairs(old, asset):
            load_stream(stream, dump_stream(was))
            # `changed_to` has withdrawn these verdicts, and some frozen alarms are back in tables.
            withdraw(stream.changes, -stream.published())
            stream.folded_alarms += _count_before(was, until) - _count_before(stream, until)
            if stream.track is not None and was.track is not None:
                stream.track.kept_from = was.track.kept_from
            model = context.settings.shadows.get(stream.model, stream.model)
            if is_outdated or (old.name, model) in old.context.arrears.outdated:
                context.arrears.outdated.add((name, model))
        for union in asset.unions.values():
            union.catch_up()


def _own_part(past: Past, track: Track, own: list[Extent], others: list[Extent]) -> Past:
    """Of a track whose senders part: what the `own` ones sent, as far as that can be told."""
    reach = max(extent.reach for extent in own + others)
    last, stale = max(extent.last for extent in own), past.stale
    if (mixed_from := min(extent.first for extent in others)) <= last:
        last = max(extent.reach for extent in own) - 1
    if mixed_from <= last or any(extent.reach > NEVER for extent in others):
        stale = min(stale[0], past.first), max(stale[1], reach)
    end = last + int(track.periods_at(np.array([last]), track.first_period)[0])

    def cut(rows: Ints) -> Ints:
        rows = rows[rows[:, 0] <= last]
        rows[:, 1] = np.minimum(rows[:, 1], end)
        return rows

    tables = {"cover": cut(past.cover), "alarms": cut(past.alarms)}
    tables["jumps"] = past.jumps[past.jumps[:, 1] <= last]
    return structs.replace(past, last=min(last, past.last), stale=stale, **tables)


def _frozen_pairs(old: Asset, new: Asset) -> Iterator[tuple[Stream, Stream]]:
    pairs = [(was, new.streams.get(key)) for key, was in old.streams.items()]
    pairs += [(was, new.unions.get(model)) for model, was in old.unions.items()]
    return ((was, heir) for was, heir in pairs if heir is not None and was.frozen_before > NEVER)


def _count_before(stream: Stream, until: int) -> int:
    return int(stream.alarms[:, 0].searchsorted(until))


def _truth_before(asset: Asset, until: int) -> tuple[Ints, Ints]:
    faults = asset.faults.rows[:, [m.WINDOW_START, m.ZONE_END]]
    return faults[faults[:, 0] < until], clipped(asset.exclusions, (NEVER, until))


def _judging(engine: Engine) -> dict[str, object]:
    return {k: v for k, v in json.loads(engine.settings.judging()).items() if k != "aliases"}
