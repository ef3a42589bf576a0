"""Joins a track's old intervals to frames that begin in the middle of them.

Where a stream's oldest frames are gone, its tracks start from the intervals that are known, and
wait. The intervals tell whether the alarm was on at any frame, but not how far a run had got.
So the *seam* is the first frame that leaves no run in progress. The old intervals stand up to it,
and the frames give the rest. Under the keys that made the old intervals, the result is exactly what
all the frames would have given.

If a frame that the old intervals never saw comes first, the seam is the frame before it. Where a
run may be in progress there, the track is marked `stale`, so that a warning says so.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from streameval.batch import Floats, Ints
from streameval.core.frames import confirmation as c
from streameval.core.frames.past import Past, joined
from streameval.core.frames.track import NOT_STALE, Track
from streameval.core.spans import Span, clipped, contains, length
from streameval.times import FOREVER, NEVER, NO_TIME

Mask = NDArray[np.bool_]
WAITING = FOREVER  # as a track's `skip_before`
_PATIENCE = 1000  # frames; under other keys, none may ever agree with the old intervals


def wait_for_seam(track: Track, row: Any, past: Past) -> None:
    """Of a track that has had no frames. An asset that was renamed has a past under each name."""
    gone_until = max(track.gone_until, min(past.last, past.reach - 1))
    if track.gone_until != NO_TIME:
        names = ("first", "last", "gaps", "low", "high", "period", "first_period", "max_gap")
        known = {name: row[name].item() for name in names} | {"stale": track.stale}
        known |= zip(("cover", "alarms", "jumps", "periods"), track.tables(), strict=True)
        early, late = sorted((past, structs.replace(past, **known)), key=lambda each: each.first)
        past = joined(early, late, track, int(row["jump"]))
    track.set_tables(past.cover, past.alarms, past.jumps, past.periods)
    track.stale, track.gone_until = past.stale, gone_until
    for name in ("first", "last", "gaps", "low", "high"):
        row[name] = getattr(past, name)
    row["first_period"] = track.confirm.period or 0
    set_period(row, past.first_period or past.period, past.period)
    row["skip_before"] = WAITING


def set_period(row: Any, first: int, present: int) -> None:
    """Give a row the periods that were measured, as far as its settings leave them open."""
    row["first_period"] = row["first_period"] or first
    row["period"] = present if row["follows"] else row["first_period"]
    if row["follows"] or not row["max_gap"]:
        row["max_gap"] = c.default_max_gap(int(row["period"]))


def join_at_seam(tracks: Sequence[Track], rows: Any, t: Ints, score: Floats, until: int) -> bool:
    """False if a track still waits after these frames. The old intervals never saw `until`."""
    found = [_find_seam(track, rows[track.index], t, score, until) for track in tracks]
    return all(found)


def _find_seam(track: Track, row: Any, t: Ints, score: Floats, until: int) -> bool:
    gone = int(t.searchsorted(track.gone_until, "right"))
    t, score = t[: gone + _PATIENCE + 1], score[: gone + _PATIENCE + 1]
    is_new = ~contains(track.final_cover.rows, t) & ~np.isnan(score) & (t > track.kept_from)
    if is_new[:gone].any():  # they are of another name, and no past stands for them
        track.mark_stale(int(t[is_new.argmax()]), track.gone_until + 1)
    t, score, is_new = t[gone:], score[gone:], is_new[gone:]
    if not len(t):
        return False
    is_new |= (t >= until) | (t > row["last"])
    first_new = int(t[is_new].min(initial=until))
    if first_new < FOREVER and _is_young(track, row, first_new):
        track.mark_stale(int(row["first"]), int(t[0]))
    is_new[_PATIENCE:] = True
    seen = int(is_new.argmax()) if is_new.any() else len(t)
    ends_run = _ends_run(track, t, score, contains(track.final_alarms.rows, t))
    is_seam = (ends_run & _ends_streak(track, row, t))[:seen]
    if is_seam.any():
        _go_back(track, row, int(t[is_seam.argmax()]))
        return True
    if seen == len(t):
        track.gone_until = int(t[-1])
        return False
    if seen:
        seam = int(t[seen - 1])
    elif t[0] > row["last"]:
        seam = int(row["last"])
    else:  # a track that was restored no longer knows its last frame that is gone
        seam = int(t[0]) if track.gone_until == NO_TIME else track.gone_until
    _go_back(track, row, seam)
    following = slice(seen, seen + 1)
    if _may_go_on(track, row, t[following], score[following], not (seen and ends_run[seen - 1])):
        track.mark_stale(seam, seam + 1)
    return True


def _is_young(track: Track, row: Any, t: int) -> bool:
    """Whether a frame at `t` may be among the first ten, whose steps gave the period."""
    if track.confirm.period or track.kept_from > NEVER:
        return False
    covered = length(clipped(track.final_cover.rows, (NEVER, t)))
    return covered < c.PERIOD_STEPS * int(row["first_period"])


def _may_go_on(track: Track, row: Any, t: Ints, score: Floats, is_in_run: bool) -> bool:
    """Whether the one frame after the seam may add to a run of frames or steps before it."""
    seam, is_on = row["last"], np.array([row["alarm_start"] != NO_TIME])
    if t[0] - seam > row["max_gap"]:
        is_after_gap = row["covered_from"] in (NO_TIME, seam) and seam > row["first"]
        return bool(row["follows"] and is_after_gap)
    needed = _keys_at(track, np.array([seam]))["clear_frames" if is_on[0] else "frames"][0]
    if is_in_run and needed > 1 and not _ends_run(track, t, score, is_on)[0]:
        return True
    return not _ends_streak(track, row, np.append(seam, t))[1]


def stale_before(stale: Span, end: int) -> Span:
    """What is left of it when the frames give all from `end` on."""
    return (stale[0], min(stale[1], end)) if stale[0] < end else NOT_STALE


def _keys_at(track: Track, t: Ints) -> c.Points:
    points = track.points()
    return points[np.searchsorted(points["t"], t, "right") - 1]


def _ends_run(track: Track, t: Ints, score: Floats, is_on: Mask) -> Mask:
    """Which frames surely end a run toward an alarm, or toward its end."""
    keys, value = _keys_at(track, t), track.sign * score
    return ~np.where(is_on, value < keys["clear_threshold"], value >= keys["threshold"])


def _ends_streak(track: Track, row: Any, t: Ints) -> Mask:
    """Which frames surely end a run of steps toward a new period."""
    steps, periods = np.diff(t), track.periods_at(t[:-1], row["first_period"])
    is_short = (steps < (periods + 4) // 5) & (periods > row["first_period"])
    is_usual = np.append(False, ((steps - 1) // 5 < periods) & ~is_short)
    return is_usual if row["follows"] else np.ones_like(is_usual)


def _go_back(track: Track, row: Any, seam: int) -> None:
    """Put the track as it was after the frame at `seam`. To take that again changes nothing."""
    cover, alarms, jumps, periods = track.tables()
    for start in cover[(cover[:, 0] <= seam) & (seam < cover[:, 1]), 0]:
        row["covered_from"] = start
    for alarm in alarms[(alarms[:, c.START] <= seam) & (seam < alarms[:, c.END])]:
        row["alarm_start"], row["raised"] = alarm[c.START], alarm[c.RAISED]
        row["run_first"], row["received"] = alarm[c.RUN_FIRST], alarm[c.RECEIVED]
    row["gaps"] = max(0, row["gaps"] - (cover[:, 0] > seam).sum())
    row["last"] = row["skip_before"] = seam
    track.stale = stale_before(track.stale, seam + 1)
    if len(periods):
        set_period(row, 0, int(track.periods_at(np.array([seam]), row["first_period"])[0]))
    ended = (table[table[:, 1] <= seam] for table in (cover, alarms, jumps))
    track.set_tables(*ended, periods[periods[:, 0] <= seam])
