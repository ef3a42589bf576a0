"""Frames in time order become coverage and alarms (rules 1 and 2).

A *track* is one way of confirming one feed: a model and its shadows are tracks on the same
feed. Scores and thresholds are multiplied by the feed's sign, so that over is always `>=`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.core.jit import kernel, step
from streameval.core.ordering import BEGIN, PERIOD_FRAMES, SPLIT, Feeds
from streameval.records import Floats, Ints
from streameval.times import FOREVER, NO_TIME, SECOND

TRACK = np.dtype(
    [
        *[(name, "f8") for name in ("threshold", "clear_threshold", "low", "high")],
        *[(name, "i8") for name in ("feed", "frames", "clear_frames")],
        *[(name, "i8") for name in ("period", "max_gap")],  # 0 until they are derived
        *[(name, "i8") for name in ("first", "last", "gaps", "blind")],
        ("covered_from", "i8"),  # NO_TIME while nothing is covered
        ("run", "i8"),  # consecutive frames toward the next start or end of an alarm
        ("run_first", "i8"),
        *[(name, "i8") for name in ("alarm_start", "raised", "received")],  # NO_TIME while off
        ("jump", "i8"),  # longer steps are remembered, to tell what is a stray
    ]
)
Tracks = NDArray[Any]

# Columns of a table of alarms. The last three are NO_TIME unless frames confirmed the alarm.
START, END, RAISED, RUN_FIRST, CONFIRMED, RECEIVED = range(6)
ALARM_WIDTH = 6
# What `confirm` finds: covered spans, alarms, and steps longer than `jump`.
COVER, ALARMS, JUMPS = range(3)
_BLOCK = 64


@kernel
def confirm(
    tracks: Tracks,
    feeds: Feeds,
    work: tuple[Ints, Floats, Ints],
    ranges: Ints,
    final: bool,
    offsets: Ints,
) -> tuple[Ints, Ints, Ints]:
    """Runs every track over its feed's final frames, and returns the rows that they complete.

    Track `k` owns rows `offsets[k]` to `offsets[k + 1]` of each table.
    """
    cover, jumps = np.empty((0, 2), np.int64), np.empty((0, 2), np.int64)
    alarms = np.empty((0, ALARM_WIDTH), np.int64)
    for k in range(len(tracks)):
        track, used = tracks[k], offsets[k + 1]
        for table in range(3):
            used[table] = offsets[k, table]
        feed = feeds[track["feed"]]
        a, b = ranges[track["feed"], BEGIN], ranges[track["feed"], SPLIT]
        if a == b and not (final and feed["changed"]):
            continue
        cover = _with_room(cover, used[COVER], b - a + 1)
        alarms = _with_room(alarms, used[ALARMS], b - a + 1)
        jumps = _with_room(jumps, used[JUMPS], b - a)
        t = work[0][a:b]
        if track["first"] == NO_TIME and len(t):
            _begin(track, t)
        _scan(track, feed, t, work[1][a:b], work[2][a:b], (cover, alarms, jumps), used)
        if final and track["last"] != NO_TIME:
            _stop_covering(
                track, min(FOREVER, track["last"] + track["period"]), cover, alarms, used
            )
    return cover, alarms, jumps


@step
def _with_room(table: Ints, used: int, more: int) -> Ints:
    if used + more <= len(table):
        return table
    grown = np.empty((2 * (used + more), table.shape[1]), np.int64)
    for i in range(used):
        for column in range(table.shape[1]):
            grown[i, column] = table[i, column]
    return grown


@step
def _begin(track: Any, t: Ints) -> None:
    track["first"] = t[0]
    steps = min(len(t), PERIOD_FRAMES) - 1
    if track["period"] == 0:
        median = FOREVER if steps else SECOND
        for i in range(steps):  # the lower median: the least step with half at or below it
            at_or_below = 0
            for j in range(steps):
                at_or_below += t[j + 1] - t[j] <= t[i + 1] - t[i]
            if 2 * at_or_below >= steps:
                median = min(median, t[i + 1] - t[i])
        track["period"] = median
    if track["max_gap"] == 0:
        track["max_gap"] = 5 * min(track["period"], 2 * FOREVER // 5)


@step
def _scan(
    track: Any,
    feed: Any,
    t: Ints,
    score: Floats,
    stamps: Ints,
    found: tuple[Ints, Ints, Ints],
    used: Ints,
) -> None:
    cover, alarms, jumps = found
    sign, threshold = feed["sign"], track["threshold"]
    usual_step = min(track["max_gap"], track["jump"])
    last, low, high = track["last"], track["low"], track["high"]
    i, just_under = 0, np.nextafter(threshold, -np.inf)
    while i < len(t):
        now, value = t[i], sign * score[i]
        if last != NO_TIME and now - last > track["max_gap"]:
            _stop_covering(track, min(now, last + track["period"]), cover, alarms, used)
            track["gaps"] += 1
        if last != NO_TIME and now - last > track["jump"]:
            jumps[used[JUMPS], 0], jumps[used[JUMPS], 1] = last, now
            used[JUMPS] += 1
        last = now
        if np.isnan(value):
            _stop_covering(track, now, cover, alarms, used)
            track["blind"] += 1
            i += 1
            continue
        low, high = min(low, value), max(high, value)
        if track["covered_from"] == NO_TIME:
            track["covered_from"] = now
        if track["alarm_start"] != NO_TIME:
            track["run"] = 0 if value >= track["clear_threshold"] else track["run"] + 1
            if track["run"] == track["clear_frames"]:
                _end_alarm(track, now, alarms, used)
        elif value >= threshold:
            if track["run"] == 0:
                track["run_first"] = now
            track["run"] += 1
            if track["run"] == track["frames"]:
                track["run"], track["alarm_start"] = 0, now
                track["received"] = stamps[i, 0] if len(stamps) else NO_TIME
                track["raised"] = max(now, stamps[i, 1]) if len(stamps) else now
        else:
            track["run"] = 0
            i += _skip(t[i:], score[i:], sign, low, min(high, just_under), usual_step)
            last = t[i]
        i += 1
    track["last"], track["low"], track["high"] = last, low, high


@step
def _skip(t: Ints, score: Floats, sign: float, low: float, high: float, usual_step: int) -> int:
    """How many frames after the first change nothing, as nearly all do while no alarm is near.

    They come without a gap, and score between `low` and `high`. Blocks of them are checked
    without a branch, which vectorises.
    """
    skipped = 0
    while skipped + _BLOCK < len(t):
        before, after, scores = t[skipped:], t[skipped + 1 :], score[skipped + 1 :]
        quiet = True
        for i in range(_BLOCK):
            value = sign * scores[i]
            quiet &= (low <= value) & (value <= high) & (after[i] - before[i] <= usual_step)
        if not quiet:
            break
        skipped += _BLOCK
    for i in range(skipped + 1, len(t)):
        if not low <= sign * score[i] <= high or t[i] - t[i - 1] > usual_step:
            return i - 1
    return len(t) - 1


@step
def _end_alarm(track: Any, end: int, alarms: Ints, used: Ints) -> None:
    i = used[ALARMS]
    alarms[i, START], alarms[i, END] = track["alarm_start"], end
    alarms[i, RAISED], alarms[i, RUN_FIRST] = track["raised"], track["run_first"]
    alarms[i, CONFIRMED], alarms[i, RECEIVED] = track["alarm_start"], track["received"]
    used[ALARMS] += 1
    track["run"], track["alarm_start"] = 0, NO_TIME


@step
def _stop_covering(track: Any, end: int, cover: Ints, alarms: Ints, used: Ints) -> None:
    if track["alarm_start"] != NO_TIME:
        _end_alarm(track, end, alarms, used)
    if track["covered_from"] != NO_TIME:
        cover[used[COVER], 0], cover[used[COVER], 1] = track["covered_from"], end
        used[COVER] += 1
    track["run"], track["covered_from"] = 0, NO_TIME
