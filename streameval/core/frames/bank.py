"""Drives the ordering and confirmation kernels over all streams at once."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Floats, FrameBatch, Ids, Ints
from streameval.core.array_bytes import fields_from, fields_to_bytes, table_from, to_bytes
from streameval.core.frames import confirmation, ordering, seam
from streameval.core.frames.backlog import Backlog
from streameval.core.frames.confirmation import Found, Points
from streameval.core.frames.ordering import BEGIN, END, FEED, LATE, SPLIT, STRAY
from streameval.core.frames.past import Past
from streameval.core.frames.resumes import Resumes, first_after
from streameval.core.frames.schedule import KEYS, first_difference
from streameval.core.frames.staging import (
    NO_FRAMES,
    Columns,
    Staging,
    Workspace,
    as_columns,
    empty_columns,
    select_rows,
)
from streameval.core.frames.track import NO_POINTS, FoundRows, Track
from streameval.core.jit import read_only
from streameval.setting_keys import Confirm
from streameval.times import FOREVER, NEVER, NO_TIME

_PASS_FRAMES = 1 << 16  # a pass over this many stays in the processor's cache
_MAX_OUTLIERS = 64  # remembered for one feed
_NO_IDS = np.empty(0, np.int32)
_PREVIEWED = ("first", "last", "period", "max_gap", "gaps", "low", "high", "first_period")
_TIMES = ("first", "last", "covered_from", "run_first", "alarm_start", "raised", "received")
TRACK_STATE: tuple[str, ...] = (*_TIMES, "low", "high", "gaps", "blind", "run", "skip_before")
TRACK_STATE += ("streak", "streak_last", "streak_steps")
COUNTS = ("frames", "duplicates", "stray", "late")


class FrameBank:
    """All feeds and tracks. Frames go in; each `Track` gets its coverage and alarms."""

    def __init__(self, lateness: int, least_max_jump: int = FOREVER) -> None:
        # Alarm records of any stream ask whether a frame lies within their own `max_jump`, so
        # every track remembers its steps that are longer than the least of those.
        self.lateness, self.least_max_jump = lateness, least_max_jump
        self.tracks: list[Track] = []
        self.feed_tracks: list[list[Track]] = []  # of each feed
        self.is_archived = False  # then what comes late waits in `backlogs`, by feed
        self.backlogs: dict[int, Backlog] = {}
        self.seams: dict[int, int] = {}  # feeds that wait for one, each with its `until`
        self.on_frames: Callable[[Ids, Ints, Floats], None] | None = None  # sees all that come in
        # Sees the frames that become final, in order, before any track has had them.
        self.on_final: Callable[[ordering.Feeds, Columns, Ints], None] | None = None
        self.least_pass = 0  # batches of fewer frames are gathered, for a costly `on_final`
        self.staging, self._workspace = Staging(), Workspace()
        self.held: Columns = NO_FRAMES
        self.resumes = Resumes()
        self.outliers: dict[int, list[tuple[int, int]]] = {}  # by feed: (t, was late)
        self.feed_rows = np.zeros(8, FEED)
        self.track_rows = np.zeros(8, confirmation.TRACK)
        self._previewed = np.zeros(8, FEED)
        self._found = FoundRows(self.tracks)
        self._schedules: tuple[Points, Ints] | None = None  # as the kernel takes them
        self._has_twins = self._has_news = False

    @property
    def feeds(self) -> ordering.Feeds:
        return self.feed_rows[: len(self.feed_tracks)]

    def new_feed(self, asset: str, confirm: Confirm, *, counted: bool) -> Track:
        """A feed, and its first track."""
        feed = len(self.feed_tracks)
        self.feed_rows = _with_row(self.feed_rows, feed)
        self._previewed = _with_row(self._previewed, feed)
        row = self.feed_rows[feed]
        row["sign"], row["max_jump"] = _sign(confirm), confirm.max_jump
        row["newest"] = row["floor"] = NEVER
        row["ahead"] = row["last"] = NO_TIME
        row["twin"], row["counted"] = -1, counted
        self.feed_tracks.append([])
        return self._new_track(feed, asset, confirm)

    def follow(self, track: Track, confirm: Confirm) -> Track:
        """Another track on the frames of `track`, which has had none yet."""
        feed = track.feed
        while True:
            row = self.feed_rows[feed]
            if row["sign"] == _sign(confirm) and row["max_jump"] == confirm.max_jump:
                return self._new_track(feed, track.asset, confirm)
            if row["twin"] < 0:  # other duplicates or strays are dropped, so it needs a feed
                twin = self.new_feed(track.asset, confirm, counted=False)
                self.feed_rows[feed]["twin"], self._has_twins = twin.feed, True
                return twin
            feed = int(row["twin"])

    def touch(self, track: Track) -> None:
        """Have the next preview bring it up to date."""
        self.feed_rows["changed"][track.feed] = self._has_news = True

    def set_schedule(self, track: Track, schedule: Points) -> bool:
        """False if it comes too late for frames that are forgotten for good."""
        since = first_difference(track.schedule, schedule)
        if since == FOREVER:
            return True
        if since <= self.staging.latest():  # else batching would decide which keys they meet
            self.flush()
        track.schedule, self._schedules = schedule, None
        self.touch(track)
        return self.keys_changed(track, since) or self.is_archived

    def keys_changed(self, track: Track, since: int) -> bool:
        """False if the track has already confirmed frames from `since` on."""
        row = self.track_rows[track.index]
        is_late = since <= row["last"] and (self.is_archived or row["skip_before"] != seam.WAITING)
        if is_late:
            track.mark_stale(max(since, int(row["first"])), int(row["last"]) + 1)
        if is_late or track.feed in self.backlogs:  # a derivation may be under way, and further on
            self.derive_again(track.feed, since)
        return not is_late

    def derive_again(self, feed: int, since: int) -> None:
        if self.is_archived:
            self.backlogs.setdefault(feed, Backlog()).changes.append(since)

    def give_past(self, track: Track, past: Past, until: int = FOREVER) -> None:
        """Before its feed has had a frame. Those to come are from `past.reach` on; see `seam`."""
        seam.wait_for_seam(track, self.track_rows[track.index], past)
        self.resumes.recall(track, past)
        feed = self.feed_rows[track.feed]
        feed["newest"], feed["changed"] = max(feed["newest"], min(past.last, past.reach - 1)), True
        self.seams[track.feed], self._has_news = until, True
        # A shadow that was added later knows nothing of the frame that ended an earlier `retire`.
        rows, tracks = self.track_rows, self.feed_tracks[track.feed]
        waiting = [k for k in tracks if rows["skip_before"][k.index] == seam.WAITING]
        for retired in self.resumes.by_feed.pop(track.feed, ()):
            self.watch_for_resume(min(waiting, key=lambda k: rows["first"][k.index]), retired)

    def _join_at_seams(self, work: Columns, ranges: Ints) -> None:
        for feed, until in list(self.seams.items()):
            rows, part = self.track_rows, slice(ranges[feed, BEGIN], ranges[feed, SPLIT])
            waiting = [
                k for k in self.feed_tracks[feed] if rows["skip_before"][k.index] == seam.WAITING
            ]
            if not waiting or seam.join_at_seam(waiting, rows, work[0][part], work[1][part], until):
                del self.seams[feed]

    def _new_track(self, feed: int, asset: str, confirm: Confirm) -> Track:
        track = Track(len(self.tracks), feed, asset, confirm)
        self.tracks.append(track)
        self.feed_tracks[feed].append(track)
        self._schedules = None
        self.track_rows = _with_row(self.track_rows, track.index)
        row, (keys,) = self.track_rows[track.index], track.points()
        for name in KEYS:
            row[name] = keys[name]
        row["first_period"] = confirm.period or 0
        row["follows"] = not (confirm.period or confirm.max_gap)
        row["period"], row["max_gap"] = confirm.period or 0, confirm.max_gap or 0
        row["feed"], row["jump"] = feed, min(confirm.max_jump, self.least_max_jump)
        clear_row(row)
        return track

    def add(self, ids: Ids, columns: Columns) -> None:
        """Frames in order of arrival. `ids` has each frame's feed, or one feed for all."""
        count, size = len(columns[0]), self._pass_size()
        if count < max(size // 4, self.least_pass):
            self.staging.add(ids, columns)
            if self.staging.count >= size:
                self._consume_staged()
            return
        self._consume_staged()
        size = math.ceil(count / max(1, count // size))  # even parts
        for at in range(0, count, size):
            part = slice(at, at + size)
            self._consume(ids if len(ids) == 1 else ids[part], select_rows(columns, part))

    def add_one(self, feed: int, t: int, score: float, received: int, emitted: int) -> None:
        self.staging.add_one(feed, t, score, received, emitted)
        if self.staging.count >= _PASS_FRAMES and self.staging.count >= self.least_pass:
            self._consume_staged()

    def flush(self) -> None:
        """Bring the feeds and the tracks' final tables up to date."""
        self._consume_staged()
        self._found.hand_out()
        self._workspace = Workspace()  # an engine at rest keeps no room for a large pass

    def _consume_staged(self) -> None:
        if self.staging.count:
            self._consume(*self.staging.take())

    def _pass_size(self) -> int:
        # A pass copies the held frames and visits every track, so it has to be worth that.
        least = max(_PASS_FRAMES, self.least_pass)
        return max(least, 2 * len(self.held[0]), min(64 * len(self.feed_tracks), 1 << 20))

    def _consume(self, ids: Ids, new: Columns) -> None:
        if self.on_frames is not None:
            self.on_frames(ids, new[0], new[1])
        feeds = self.feeds
        for each_ids, columns in self._with_twins(ids, new):
            work, ranges, outliers = self._order(feeds, each_ids, columns, final=False)
            self._join_at_seams(work, ranges)
            if self.on_final is not None:
                self.on_final(feeds, work, ranges)
            tracks = self.track_rows[: len(self.tracks)]
            found, offsets = self._confirm(tracks, feeds, work, ranges, final=False)
            self._found.add(found, offsets)
            self._remember(outliers)
            self.resumes.see(work[0], ranges)
            count = int((ranges[:, END] - ranges[:, SPLIT]).sum())
            self.held = empty_columns(count, stamped=len(work[2]) > 0)
            ordering.keep_held(feeds, work, ranges, self.held)
        self._has_news = True

    def _with_twins(self, ids: Ids, columns: Columns) -> Iterator[tuple[Ids, Columns]]:
        while len(ids):
            yield ids, columns
            if not self._has_twins:
                return
            twins = self.feed_rows["twin"][ids].astype(np.int32)
            if len(ids) > 1:
                columns = select_rows(columns, twins >= 0)
            ids = twins[twins >= 0]

    def _order(
        self, feeds: ordering.Feeds, ids: Ids, new: Columns, *, final: bool
    ) -> tuple[Columns, Ints, Ints]:
        count = len(self.held[0]) + len(new[0])
        work, outliers = self._workspace.take(count, stamped=len(self.held[2]) + len(new[2]) > 0)
        ranges = np.empty((len(feeds), 3), np.int64)
        ordering.gather(feeds, self.held, read_only(ids), _all_read_only(new), work, ranges)
        found = ordering.order(feeds, work, ranges, self.lateness, final, outliers)
        return work, ranges, outliers[:found]

    def _confirm(
        self, tracks: Any, feeds: ordering.Feeds, work: Columns, ranges: Ints, *, final: bool
    ) -> tuple[Found, Ints]:
        if self._schedules is None:
            schedules = [track.schedule for track in self.tracks]
            edges = np.cumsum([0, *map(len, schedules)])
            self._schedules = np.concatenate([NO_POINTS, *filter(len, schedules)]), edges
        offsets = np.zeros((len(tracks) + 1, confirmation.TABLES), np.int64)
        found = confirmation.confirm(tracks, feeds, work, ranges, self._schedules, final, offsets)
        return found, offsets

    def _remember(self, outliers: Ints) -> None:
        if not len(outliers):
            return
        late = outliers[outliers[:, 2] != STRAY]
        if self.is_archived and len(late):  # they are in the order of their feeds
            for part in np.split(late, np.flatnonzero(np.diff(late[:, 0])) + 1):
                backlog = self.backlogs.setdefault(int(part[0, 0]), Backlog())
                backlog.frames.append(part[:, 1].copy())
        for feed, time, was_late in outliers[outliers[:, 2] != LATE].tolist():
            known = self.outliers.setdefault(feed, [])
            if len(known) < _MAX_OUTLIERS:
                known.append((time, was_late))

    def as_if_ended(self, *, unchanged_too: bool = False) -> tuple[ordering.Feeds, Columns, Ints]:
        """A copy of the feeds, and the held frames of the changed ones, as if no more came."""
        self.flush()
        feeds = self.feeds.copy()
        feeds["changed"] |= unchanged_too
        work, ranges, _ = self._order(feeds, _NO_IDS, NO_FRAMES, final=True)
        return feeds, work, ranges

    def preview(self) -> set[str]:
        """Bring the tracks up to date, and return the assets of those that changed."""
        self.flush()
        if not self._has_news:
            return set()
        feeds, work, ranges = self.as_if_ended()
        self._join_at_seams(work, ranges)
        real = self.track_rows[: len(self.tracks)]
        tracks = real.copy()
        found, offsets = self._confirm(tracks, feeds, work, ranges, final=True)
        cover, alarms, jumps, periods = found
        changed = np.flatnonzero(feeds["changed"][tracks["feed"]])
        columns = [tracks[name][changed].tolist() for name in _PREVIEWED]
        final_until = np.maximum(real["last"][changed], NEVER).tolist()
        assets = set()
        for k, a, b, until, *values in zip(
            changed.tolist(),
            offsets[changed].tolist(),
            offsets[changed + 1].tolist(),
            final_until,
            *columns,
            strict=True,
        ):
            track = self.tracks[k]
            track.first, track.last, track.period, track.max_gap, track.gaps = values[:5]
            track.low, track.high, track.first_period = values[5:]
            track.cover = track.final_cover.with_tail(cover[a[0] : b[0]])
            track.alarms = track.final_alarms.with_tail(alarms[a[1] : b[1]])
            track.jumps = track.final_jumps.with_tail(jumps[a[2] : b[2]])
            if a[3] < b[3] or len(track.periods) or len(track.final_periods.rows):  # seldom
                track.periods = track.final_periods.with_tail(periods[a[3] : b[3]])
            track.changed_from = min(track.changed_from, track.final_until)
            track.final_until = until
            assets.add(track.asset)
        np.copyto(self._previewed[: len(feeds)], feeds, where=feeds["changed"])
        self.feeds["changed"], self._has_news = False, False
        return assets

    def dump(self) -> dict[str, Any]:
        """Of a flushed bank: all but the tracks' tables, which `Track.dump` gives."""
        return {
            "feeds": fields_to_bytes(self.feeds),
            "tracks": fields_to_bytes(self.track_rows[: len(self.tracks)]),
            "held": [to_bytes(column) for column in self.held],
            "resumes": [[feed, list(each.items())] for feed, each in self.resumes.by_feed.items()],
            "outliers": list(self.outliers.items()),
            "backlogs": [[feed, backlog.dump()] for feed, backlog in self.backlogs.items()],
        }

    def load(self, stored: dict[str, Any]) -> None:
        """Fill a new bank. Then call `load_track` for each track, and `finish_loading`."""
        self.feed_rows = fields_from(stored["feeds"], FEED)
        self.track_rows = fields_from(stored["tracks"], confirmation.TRACK)
        t, score, stamps = stored["held"]
        scores = np.frombuffer(score, "<f8").astype(float)
        self.held = table_from(t, 1).ravel(), scores, table_from(stamps, 2)
        self.resumes.by_feed = {feed: dict(each) for feed, each in stored["resumes"]}
        self.outliers = {feed: [(t, late) for t, late in rows] for feed, rows in stored["outliers"]}
        self.backlogs = {feed: Backlog.load(each) for feed, each in stored.get("backlogs", ())}
        if "skip_before" not in stored["tracks"]:  # format 1
            self.track_rows["skip_before"] = NEVER
            self.track_rows["first_period"] = self.track_rows["period"]

    def load_track(self, stored: dict[str, Any], asset: str, confirm: Confirm) -> Track:
        index = stored["index"]
        track = Track(index, int(self.track_rows["feed"][index]), asset, confirm)
        self.track_rows["follows"][index] = not (confirm.period or confirm.max_gap)
        track.load(stored)
        self.tracks.append(track)
        return track

    def finish_loading(self) -> None:
        """The kernels check no bounds, so this raises unless all that they index by is right."""
        self.tracks.sort(key=lambda track: track.index)
        self.feed_tracks = [[] for _ in self.feed_rows]
        for track in self.tracks:
            self.feed_tracks[track.feed].append(track)
        streaks, waits = self.track_rows["streak"], self.track_rows["skip_before"] == seam.WAITING
        self.seams = dict.fromkeys(self.track_rows["feed"][waits].tolist(), FOREVER)
        held, twins, (t, score, stamps) = self.feed_rows["held"], self.feed_rows["twin"], self.held
        if not (
            [track.index for track in self.tracks] == list(range(len(self.track_rows)))
            and all(0 <= track.feed < len(held) for track in self.tracks)
            and all(self.feed_tracks)
            and all(0 <= feed < len(held) for feed in self.backlogs)
            and ((streaks >= 0) & (streaks < confirmation.PERIOD_STEPS)).all()
            and (held >= 0).all()
            and sum(held.tolist()) == len(t) == len(score)
            and len(stamps) in (0, len(t))
            and ((twins == -1) | (twins > np.arange(len(twins)))).all()
        ):
            raise ValueError("its tables do not fit each other")
        self._previewed, self._has_twins = self.feed_rows.copy(), bool((twins >= 0).any())
        self.feeds["changed"], self._has_news = True, True

    def counts(self) -> dict[str, Ints]:
        """By feed, as of the last preview. A frame that waits in a backlog is in none of them."""
        feeds = self._previewed[: len(self.feed_tracks)]
        counts = {name: feeds[name].copy() for name in COUNTS}
        for feed, backlog in self.backlogs.items():
            counts["late"][feed] -= backlog.count()
        for feed in self.outliers:
            strays = self._late_strays(feed)
            counts["late"][feed] = max(0, counts["late"][feed] - strays)  # they may also wait
            counts["stray"][feed] += strays
        return counts

    def _late_strays(self, feed: int) -> int:
        """How many of a feed's late frames would have been strays had they come in time."""
        track, outliers = self.feed_tracks[feed][0], self.outliers[feed]
        if len(outliers) == _MAX_OUTLIERS:
            return 0
        times, was_late = np.array(outliers, np.int64).T
        others = np.concatenate((times, self.held[0][self.held_by(feed)]))
        neighbours = (np.abs(times[:, None] - others) <= track.confirm.max_jump).sum(axis=1) - 1
        return int(was_late[(neighbours == 0) & ~track.near(times, track.confirm.max_jump)].sum())

    def held_by(self, feed: int) -> slice:
        held = self.feed_rows["held"]
        start = int(held[:feed].sum())
        return slice(start, start + int(held[feed]))

    def last_by(self, track: Track, limit: int) -> int:
        """Its last frame up to `limit`, which is past its feed's `newest`; NEVER with none."""
        held = self.held[0][self.held_by(track.feed)]
        return int(held[held <= limit].max(initial=self.feed_rows["newest"].item(track.feed)))

    def watch_for_resume(self, track: Track, retired: int) -> bool:
        """Note a `retire`. False if its next frame is forgotten for good, and was estimated."""
        self.flush()
        row = self.track_rows[track.index]
        is_waiting = row["skip_before"] == seam.WAITING
        seen_until = self.feed_rows["newest"][track.feed] if is_waiting else row["last"]
        is_exact = self.resumes.watch(track, row, retired, int(seen_until)) or is_waiting
        if not is_exact or track.feed in self.backlogs:
            self.derive_again(track.feed, retired)
        return bool(is_exact) or self.is_archived

    def resume(self, track: Track, retired: int) -> int | None:
        """The first frame after a watched `retire`, as of the last preview."""
        final = self.resumes.by_feed[track.feed][retired]
        if final is not None or track.last <= retired:
            return final
        held = self.held[0][self.held_by(track.feed)]
        no_strays = held[track.near(held, 0)]
        return first_after(no_strays, retired)


def without_duplicates(batch: FrameBatch, *, above: bool) -> FrameBatch:
    """Of one stream's frames in time order, the one for each time that the bank would keep."""
    if (batch.t[1:] > batch.t[:-1]).all():
        return batch
    t, score, stamps = as_columns(batch.t.copy(), batch.score.copy(), batch.received, batch.emitted)
    kept = ordering.drop_duplicates(1.0 if above else -1.0, t, score, stamps)
    received, emitted = stamps[:kept].T if len(stamps) else (None, None)
    return FrameBatch(batch.streams[:1], t[:kept], score[:kept], None, received, emitted)


def clear_row(row: Any) -> None:
    """Make a track's row that of one which has had no frames."""
    for name in TRACK_STATE:
        row[name] = NO_TIME if name in _TIMES else 0
    row["low"], row["high"], row["skip_before"] = math.inf, -math.inf, NEVER


def _sign(confirm: Confirm) -> int:
    return 1 if confirm.direction == "above" else -1


def _with_row(rows: NDArray[Any], index: int) -> NDArray[Any]:
    if index < len(rows):
        return rows
    grown = np.zeros(2 * index + 8, rows.dtype)
    grown[: len(rows)] = rows
    return grown


def _all_read_only(columns: Columns) -> Columns:
    return read_only(columns[0]), read_only(columns[1]), read_only(columns[2])
