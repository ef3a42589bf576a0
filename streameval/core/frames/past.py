"""What history knows of a track whose oldest frames are gone."""

import numpy as np
from msgspec import Struct, structs

from streameval.batch import Ints, StreamKey
from streameval.core.frames.confirmation import END, RUN_FIRST, START
from streameval.core.frames.track import NOT_STALE, Track
from streameval.core.spans import NO_SPANS, Span, groups_of, rows_of, union

TrackKey = tuple[str, StreamKey]  # frames, heartbeats or mixed; a shadow has its own stream
Tables = tuple[Ints, Ints, Ints]  # cover, alarms, jumps


class Past(Struct, frozen=True, eq=False):
    """It stands for the track's frames before `reach`. The fields are those of `Track`."""

    kind: str
    stream: StreamKey
    follows: str | None  # a shadow's model
    cover: Ints
    alarms: Ints
    jumps: Ints
    first: int
    last: int
    period: int
    max_gap: int
    gaps: int
    low: float
    high: float
    reach: int
    first_period: int = 0  # 0: the same as `period`
    periods: Ints = NO_SPANS
    stale: Span = NOT_STALE
    resumes: dict[int, int | None] = {}  # its feed's; see `Resumes`


def joined(early: Past, late: Past, track: Track, jump: int) -> Past:
    """As if one stream had sent the frames of both. It is stale from where that is a guess.

    Steps longer than `jump` are among the jumps.
    """
    step, last = late.first - early.last, max(early.last, late.last)
    cover, alarms = early.cover.copy(), early.alarms.copy()
    if 0 < step <= early.max_gap:
        cover[cover[:, 1] > early.last, 1] = late.first
        going_on = late.alarms[late.alarms[:, RUN_FIRST] == late.first, END]
        alarms[alarms[:, END] > early.last, END] = going_on.max(initial=late.first)
    cover, alarms = union(cover, late.cover), _in_order(alarms, late.alarms)
    if len(alarms):
        firsts, ends = groups_of(alarms, touching=False)
        alarms = alarms[firsts]
        alarms[:, END] = ends
    between = rows_of([(early.last, late.first)] * (step > jump), 2)
    jumps, starts = _in_order(early.jumps, between, late.jumps), cover[:, 0]
    jumps = jumps[starts.searchsorted(jumps[:, 0], "right") == starts.searchsorted(jumps[:, 1])]

    period = late.first_period or late.period
    is_slower = period > early.max_gap and not (track.confirm.period or track.confirm.max_gap)
    before = early.periods[early.periods[:, 0] < late.first]
    periods = _in_order(before, rows_of([(late.first, period)] * is_slower, 2), late.periods)

    high, stale = max(early.high, late.high), [early.stale, late.stale]
    if step <= 0 or period != early.period or (step <= early.max_gap and _has_runs(track, high)):
        stale.append((min(early.last, late.first), last + 1))
    return structs.replace(
        early,
        cover=cover,
        alarms=alarms,
        jumps=jumps,
        periods=periods,
        last=last,
        period=int(periods[-1:, 1].max(initial=early.first_period or early.period)),
        gaps=early.gaps + late.gaps + (step > early.max_gap),
        low=min(early.low, late.low),
        high=high,
        stale=(min(start for start, _ in stale), max(end for _, end in stale)),
    )


def _in_order(*tables: Ints) -> Ints:
    rows = np.concatenate(tables)
    return rows[np.argsort(rows[:, START], kind="stable")]


def _has_runs(track: Track, high: float) -> bool:
    """Whether an earlier frame can decide if the alarm is on, with no score above `high`."""
    keys = track.points()
    counts = np.maximum(keys["frames"], keys["clear_frames"])
    remembers = (counts > 1) | (keys["clear_threshold"] < keys["threshold"])
    return bool(remembers.any() and high >= keys["threshold"].min())
