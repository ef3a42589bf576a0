"""Brings an engine up to date with what reached it too late: backlogs, points and settings.

All three are mended in one way. A feed's tracks are derived again from its archived frames, in a
bank of their own, and the engine then adopts that bank's intervals and state. The engine is
locked only to begin and to end, so it takes records and answers questions meanwhile.

A derivation starts at the archive's first frame, where the kernels' state is known or can be
found (see `frames.seam`). It leaves a bookmark just before the change, and the next derivation
of that feed starts there if it can. So a stream that is always a little late costs little.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from streameval.batch import FrameBatch, Ints, StreamKey, StreamTable, join
from streameval.core import reopening
from streameval.core.assets import horizon
from streameval.core.assets.asset import Asset
from streameval.core.engine import Engine
from streameval.core.frames.adoption import adopt
from streameval.core.frames.backlog import Backlog
from streameval.core.frames.bank import COUNTS
from streameval.core.frames.derivation import Derivation
from streameval.core.frames.seam import stale_before
from streameval.core.frames.track import Track
from streameval.core.memoirs import Memoirs, names_of, sources_of, track_key
from streameval.records import Record
from streameval.times import FOREVER, NEVER, SECOND, clamp

_BOOKMARKS = 128  # feeds
_BOOKMARK_LEAD = 60 * SECOND  # the next late frame may be a little older than this one


class _Job(NamedTuple):
    feed: int
    asset: Asset
    kind: str
    sources: list[StreamKey]
    taken: Backlog
    times: Ints  # of the late frames that it takes in, sorted
    since: int  # nothing before this has changed
    final_before: int  # a frame that comes for an earlier time will be in the next backlog
    frozen: list[int]  # by track


class Deriving:
    def __init__(
        self,
        engine: Engine,
        memoirs: Memoirs,
        lock: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    ) -> None:
        self.engine, self._memoirs, self._lock = engine, memoirs, lock
        self._intake = engine.intake
        self._bank, self._arrears = self._intake.context.bank, self._intake.context.arrears
        self._bookmarks: dict[int, Derivation] = {}  # by feed, the least recently used first
        self._tried: set[tuple[int, int]] = set()  # (track, frozen_before) that stayed frozen

    def catch_up(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Do all that is waiting at this call. False if it was stopped before the end."""
        with self._lock():
            self._bank.flush()
            feeds = list(self._bank.backlogs)
        while feeds or self._arrears.to_reopen or self._arrears.retakes_labels:
            with self._lock():
                self.engine.roster()
                for feed in feeds:
                    self._ask_to_reopen(feed)
            self._reopen()
            feeds = [feed for feed in feeds if should_stop() or not self._derive(feed, should_stop)]
            if should_stop():
                return False
        return True

    # Frozen history.

    def _frozen(self, asset: Asset, feed: int) -> list[int]:
        """For each of its tracks, how far any stream that rests on it is frozen."""
        frozen = dict.fromkeys(self._bank.feed_tracks[feed], NEVER)
        for stream in asset.streams.values():
            if stream.track is not None and stream.track in frozen:
                union = asset.unions.get(stream.model, stream)
                frozen[stream.track] = max(
                    frozen[stream.track], stream.frozen_before, union.frozen_before
                )
        return list(frozen.values())

    def _must_reopen(self, feed: int) -> list[tuple[Track, int]]:
        """The tracks whose frozen time the frames can mend, each with the end of that time."""
        tracks = self._bank.feed_tracks[feed]
        asset = self._intake.assets[tracks[0].asset]
        reach = self._reach(*self._sources(asset, tracks[0]))
        first_late = int(self._within_reach(asset, feed, reach).min(initial=FOREVER))
        return [
            (track, frozen)
            for track, frozen in zip(tracks, self._frozen(asset, feed), strict=True)
            if max(reach, min(track.stale[0], first_late - track.max_gap)) < frozen
            and (track.index, frozen) not in self._tried
        ]

    def _ask_to_reopen(self, feed: int) -> None:
        for track, _ in self._must_reopen(feed):
            self._arrears.to_reopen.add(self._group(self._intake.assets[track.asset], track))

    def _group(self, asset: Asset, track: Track) -> tuple[str, str]:
        model = track_key(asset, track)[1].model
        return asset.name, self.engine.settings.shadows.get(model, model)

    def _reopen(self) -> None:
        intake, memoirs = self._intake, self._memoirs
        with self._lock():
            groups = set(self._arrears.to_reopen)
            if not groups and not self._arrears.retakes_labels:
                return
            streams = list(reopening.frozen_streams(intake, groups))
            keys = {track_key(a, s.track) for a, s in streams if s.track is not None}
            has_folded = any(reopening.has_folded_records(*each) for each in streams)
            intake.overheard = meanwhile = list[Record]()
        try:
            needs_records = has_folded or self._arrears.retakes_labels
            records = list(memoirs.records()) if needs_records else []
            tables, settings = memoirs.tables(keys), self.engine.settings
            whole = {n for n, _ in groups if all(map(memoirs.is_whole, names_of(n, settings)))}
            with self._lock():
                intake.overheard = None
                self.engine.roster()
                reopening.reopen(intake, groups, tables, whole, records + meanwhile)
                for feed in self._bank.backlogs:
                    asset = intake.assets[self._bank.feed_tracks[feed][0].asset]
                    for track, frozen in self._must_reopen(feed):
                        if self._group(asset, track) in groups:
                            self._tried.add((track.index, frozen))
        finally:
            intake.overheard = None
        self._bookmarks.clear()

    # Frames.

    def _sources(self, asset: Asset, track: Track) -> tuple[str, list[StreamKey]]:
        return sources_of(track_key(asset, track), self.engine.settings)

    def _reach(self, kind: str, sources: list[StreamKey]) -> int:
        return max(self._memoirs.reach(stream, kind) for stream in sources)

    def _within_reach(self, asset: Asset, feed: int, reach: int) -> Ints:
        times = self._bank.backlogs[feed].times()
        return np.sort(times[times >= max(reach, horizon.revisable_from(asset))])

    def _derive(self, feed: int, should_stop: Callable[[], bool]) -> bool:
        """Derive one feed again. False if that has to be repeated."""
        with self._lock():
            self.engine.roster()
            if self._must_reopen(feed):
                return False
            begun = self._begin(feed)
        if begun is None:
            return True
        job, derivation = begun
        seen, start = np.zeros(len(job.times), np.int64), derivation.until

        def read(until: int) -> None:
            batches = self._batches(job, derivation.until, until)
            derivation.add(_counting(batches, job.times, seen, should_stop), until)

        if (mark := clamp(min(job.since, job.final_before) - _BOOKMARK_LEAD)) > start:
            read(mark)
            self._bookmarks[feed] = derivation.copy()
        read(max(start, job.final_before))
        with self._lock():
            self.engine.roster()
            derivation.follow(self._bank, feed)
            read(FOREVER)
            is_pruned = self._reach(job.kind, job.sources) > start
            if should_stop() or is_pruned or self._frozen(job.asset, feed) != job.frozen:
                self._bookmarks.pop(feed, None)
                return False
            self._adopt(job, derivation, seen)
        while len(self._bookmarks) > _BOOKMARKS:
            del self._bookmarks[next(iter(self._bookmarks))]
        return True

    def _begin(self, feed: int) -> tuple[_Job, Derivation] | None:
        """None if all that waited is past the horizon or the archive's reach, and stays late."""
        bank, first = self._bank, self._bank.feed_tracks[feed][0]
        asset, taken = self._intake.assets[first.asset], bank.backlogs[feed].copy()
        kind, sources = self._sources(asset, first)
        reach = self._reach(kind, sources)
        times = self._within_reach(asset, feed, reach)
        since = min([int(taken.times().min(initial=FOREVER)), *taken.changes])
        bookmark = self._bookmarks.pop(feed, None)
        if not len(times) and not taken.changes:
            del bank.backlogs[feed]
            return None
        if bookmark is not None and reach <= bookmark.until <= since:
            self._bookmarks[feed], derivation = bookmark, bookmark.copy()
        else:
            derivation = Derivation(bank, feed, reach, int(times.min(initial=FOREVER)))
        derivation.follow(bank, feed)
        floor, frozen = int(bank.feed_rows["floor"][feed]), self._frozen(asset, feed)
        return _Job(feed, asset, kind, sources, taken, times, since, floor, frozen), derivation

    def _batches(self, job: _Job, start: int, end: int) -> Iterator[FrameBatch]:
        sources = [iter(self._memoirs.chunks(key, start, end, job.kind)) for key in job.sources]
        for batch in sources[0] if len(sources) == 1 else _merged(sources):
            if job.kind == "heartbeats":
                never_over = -self._bank.feed_tracks[job.feed][0].sign * np.inf
                batch = structs.replace(batch, score=np.full(len(batch.t), never_over))
            yield batch

    def _adopt(self, job: _Job, derivation: Derivation, seen: Ints) -> None:
        bank, feed = self._bank, job.feed
        derivation.bank.preview()
        pairs = list(zip(bank.feed_tracks[feed], derivation.tracks, strict=True))
        counts = {name: int(bank.feed_rows[name][feed]) for name in COUNTS}
        outliers, rest = bank.outliers.get(feed, []), bank.backlogs.pop(feed).after(job.taken)
        if rest is not None:
            bank.backlogs[feed] = rest
        for (track, derived), frozen in zip(pairs, job.frozen, strict=True):
            if rest is None or not rest.changes:
                track.stale = stale_before(track.stale, max(frozen, derivation.starts_at(derived)))
            track.mark_stale(*derived.stale)
        adopt(bank, derivation.bank, pairs)
        if derivation.reach == NEVER == max(job.frozen):  # every frame has been counted anew
            bank.feed_rows["late"][feed] = 0 if rest is None else rest.count()
            return
        # A late frame is a duplicate unless the archive has only late frames at its time.
        _, firsts, copies = np.unique(job.times, return_index=True, return_counts=True)
        new = int((seen[firsts] <= copies).sum())
        counts["frames"] += new
        counts["duplicates"] += len(job.times) - new
        counts["late"] -= len(job.times)
        for name, count in counts.items():
            bank.feed_rows[name][feed] = count
        bank.outliers.pop(feed, None)
        if outliers := [row for row in outliers if row[0] not in job.times]:
            bank.outliers[feed] = outliers


def _merged(sources: list[Iterator[FrameBatch]]) -> Iterator[FrameBatch]:
    """Several runs of batches, each in time order, as one."""
    rests: dict[Iterator[FrameBatch], FrameBatch | None] = dict.fromkeys(sources)
    while heads := {
        source: head
        for source, rest in rests.items()
        if (head := rest or next((batch for batch in source if len(batch.t)), None))
    }:
        until = min(head.t[-1] for head in heads.values())
        mixed = join([head.take(head.t <= until) for head in heads.values()], StreamTable())
        yield mixed.take(np.argsort(mixed.t, kind="stable"))
        rests = {s: h.take(h.t > until) if h.t[-1] > until else None for s, h in heads.items()}


def _counting(
    batches: Iterable[FrameBatch], times: Ints, seen: Ints, should_stop: Callable[[], bool]
) -> Iterator[FrameBatch]:
    """Hands the batches on, and adds to `seen` how many of their frames are at each of `times`."""
    for batch in batches:
        if should_stop():
            return
        if len(batch.t):
            part = slice(times.searchsorted(batch.t[0]), times.searchsorted(batch.t[-1], "right"))
            near = times[part]
            seen[part] += batch.t.searchsorted(near, "right") - batch.t.searchsorted(near)
            yield batch
