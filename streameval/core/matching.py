"""Alarms meet faults: verdicts, false pieces and time, for one stream (rules 5, 6 and 8).

Everything is worked out for a range of time and adds up over ranges. Two caches make the cost
follow what changed: each fault keeps its *evidence* (the alarm that was raised first in its
window), and each *block* of time keeps its sums. `invalidate` marks what a change touches,
and `judge` works out again only what is marked and needed.
"""

import numpy as np

from streameval.core.jit import kernel, step
from streameval.records import Ints
from streameval.times import FOREVER, NEVER, NO_TIME

# A stream's intervals, each table disjoint and sorted: (cover, alarms, off duty).
Intervals = tuple[Ints, Ints, Ints]
_START, _END, _RAISED = range(3)

# What it is judged against: (faults, steps, pardons).
Truth = tuple[Ints, Ints, Ints]
WINDOW_START, ZONE_END, WINDOW_END, ONSET, END, CLASS, IS_EXCLUDED, PARDON = range(8)
FAULT_WIDTH = 8
# A step holds from its time to the next step's. EXCUSED_BEFORE sums the excused time so far.
_TIME, _FLAGS, _EXCUSED_BEFORE = range(3)
EXCUSED, EXCLUDED_TIME, FAULTY = 1, 2, 4
# A pardon is the window of a fault with onsets alone: (start, end, latest end so far, until).
_REACH, _UNTIL = 2, 3

# Evidence begins with the RAISED, RUN_FIRST, CONFIRMED and RECEIVED of the detecting alarm.
FIRST_RAISED, ALARM_IN_ZONE, WINDOW_COVERED, KNOWN, PUBLISHED = 0, 4, 5, 6, 7
NO_EVIDENCE = np.array([[FOREVER, NO_TIME, NO_TIME, NO_TIME, 0, 0, 0, 0]], np.int64)

# Sums over time, in the order of `Tally`. A block is (sums..., start, known).
FALSE, _FAULTY_ON, _FAULTY_OFF, _HEALTHY_ON, _HEALTHY_OFF, COVERED, ELAPSED = range(7)
SUMS = 7
BLOCK_START, BLOCK_KNOWN = 7, 8

# A stream's state, and the asset's view of time in one call.
STARTS, FROZEN_BEFORE, MODEL, TIME_TO_CONFIRM, SAMPLE, PUBLISHED_CUTOFF, PUBLISHED_FALSE = range(7)
ASSET, CLOCK, DETECTED_BEFORE, MARK, CUTOFF, PUBLISH = range(6)

# Verdicts with their reasons. The last two are for faults that no stream is judged against.
DETECTED, LATE, NO_DATA, SILENT, AWAITING_LABELS, NOT_DUE = range(6)
EXCLUDED, BEFORE_START, OFF_DUTY, OTHER_CLASS, OTHER_ASSET = range(6, 11)
VERDICTS = 11
# A judged fault. AGE is how long before the cutoff its verdict falls.
OF_MODEL, OF_CLASS, OF_ASSET, VERDICT, AT_ONSET, AGE, DELAY, LEAD, TOO_SHORT = range(9)
JUDGED_WIDTH = 9

# `changes` counts verdicts as they are published: a row for each of these, a column by kind.
GIVEN, WITHDRAWN = range(2)
KINDS = ("detected", "missed", "false_alarm", "alarm")


@step
def _after(table: Ints, column: int, t: int) -> int:
    """The first row whose `column` is greater than `t`."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        if table[middle, column] > t:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def invalidate(
    alarms: Ints, faults: Ints, evidence: Ints, blocks: Ints, frozen: int, start: int, end: int
) -> None:
    for i in range(len(faults)):
        if faults[i, WINDOW_START] < end and faults[i, ZONE_END] > start:
            evidence[i, KNOWN] = 0
    # How an alarm is cut into pieces depends on all of it.
    first, last = _after(alarms, _END, start), _after(alarms, _START, end - 1) - 1
    if first <= last:
        start, end = min(start, alarms[first, _START]), max(end, alarms[last, _END])
    for i in range(max(0, _after(blocks, BLOCK_START, start) - 1), len(blocks)):
        if frozen <= blocks[i, BLOCK_START] < end:
            blocks[i, BLOCK_KNOWN] = 0


@kernel
def judge(
    intervals: Intervals,
    truth: Truth,
    evidence: Ints,
    blocks: Ints,
    state: Ints,
    view: Ints,
    ranges: Ints,
    sums: Ints,
    judged: Ints,
    changes: Ints,
) -> None:
    """Writes a row of `judged` for each fault, and adds to a row of `sums` for each range."""
    faults, cutoff = truth[0], view[CUTOFF]
    for i in range(len(faults)):
        if not evidence[i, KNOWN]:
            _find_evidence(intervals, faults[i], evidence[i], state[FROZEN_BEFORE])
    _give_verdicts(faults, evidence, intervals[2], state, view, judged)
    for r in range(len(ranges)):
        _sum_range(intervals, truth, blocks, state, ranges[r, 0], ranges[r, 1], cutoff, sums[r])
    if view[PUBLISH]:
        _publish_faults(evidence, judged, changes)
        # Counted on each side of the old cutoff, so that new pieces cannot hide withdrawn ones.
        both, always = np.zeros((2, SUMS), np.int64), np.array((NEVER, FOREVER))
        for r, until in enumerate((min(cutoff, state[PUBLISHED_CUTOFF]), cutoff)):
            _sum_range(intervals, truth, blocks, state, always[0], always[1], until, both[r])
        revised = both[0, FALSE] - state[PUBLISHED_FALSE]
        changes[GIVEN, 2] += max(0, revised) + both[1, FALSE] - both[0, FALSE]
        changes[WITHDRAWN, 2] += max(0, -revised)
        state[PUBLISHED_CUTOFF], state[PUBLISHED_FALSE] = cutoff, both[1, FALSE]


@step
def _find_evidence(intervals: Intervals, fault: Ints, evidence: Ints, frozen: int) -> None:
    cover, alarms, off_duty = intervals
    start, end = fault[WINDOW_START], fault[WINDOW_END]
    if start >= frozen:  # else its first intervals are gone, and what they showed must stay
        evidence[FIRST_RAISED], evidence[ALARM_IN_ZONE], evidence[WINDOW_COVERED] = FOREVER, 0, 0
    for a in range(_after(alarms, _END, start), len(alarms)):
        if alarms[a, _START] < fault[ZONE_END]:
            evidence[ALARM_IN_ZONE] = 1
        if alarms[a, _START] >= min(end, evidence[FIRST_RAISED]):
            break
        if alarms[a, _RAISED] < min(end, evidence[FIRST_RAISED]):
            for column in range(4):
                evidence[FIRST_RAISED + column] = alarms[a, _RAISED + column]
    for c in range(_after(cover, _END, start), len(cover)):
        if cover[c, _START] >= end or evidence[WINDOW_COVERED]:
            break
        t = max(start, cover[c, _START])
        o = _after(off_duty, _END, t)
        if o < len(off_duty) and off_duty[o, _START] <= t:
            t = off_duty[o, _END]
        if t < min(end, cover[c, _END]):
            evidence[WINDOW_COVERED] = 1
    evidence[KNOWN] = 1


@step
def _give_verdicts(
    faults: Ints, evidence: Ints, off_duty: Ints, state: Ints, view: Ints, judged: Ints
) -> None:
    o = 0
    for i in range(len(faults)):
        onset, end, raised = faults[i, ONSET], faults[i, WINDOW_END], evidence[i, FIRST_RAISED]
        while o < len(off_duty) and off_duty[o, _END] <= onset:
            o += 1
        when = view[CUTOFF]
        if faults[i, IS_EXCLUDED]:
            verdict = EXCLUDED
        elif onset < state[STARTS]:
            verdict = BEFORE_START
        elif o < len(off_duty) and off_duty[o, _START] <= onset:
            verdict = OFF_DUTY
        elif onset >= view[MARK]:
            verdict = AWAITING_LABELS
        elif raised != FOREVER:
            when = max(raised, onset)
            verdict = DETECTED if when < view[DETECTED_BEFORE] else NOT_DUE
        elif end > view[CLOCK]:
            verdict = NOT_DUE
        else:
            when = end
            covered = SILENT if evidence[i, WINDOW_COVERED] else NO_DATA
            verdict = LATE if evidence[i, ALARM_IN_ZONE] else covered
        judged[i, OF_MODEL], judged[i, OF_CLASS] = state[MODEL], faults[i, CLASS]
        judged[i, OF_ASSET], judged[i, VERDICT], judged[i, AT_ONSET] = view[ASSET], verdict, onset
        judged[i, AGE] = view[CUTOFF] - when if verdict <= SILENT else 0
        judged[i, DELAY] = max(0, raised - onset)
        judged[i, LEAD] = max(0, onset - max(raised, faults[i, WINDOW_START]))
        judged[i, TOO_SHORT] = end - faults[i, WINDOW_START] < state[TIME_TO_CONFIRM]


@step
def _publish_faults(evidence: Ints, judged: Ints, changes: Ints) -> None:
    for i in range(len(evidence)):
        verdict, before = judged[i, VERDICT], evidence[i, PUBLISHED]
        now = 1 if verdict == DETECTED else 2 if verdict <= SILENT else 0
        if now != before:
            if before:
                changes[WITHDRAWN, before - 1] += 1
            if now:
                changes[GIVEN, now - 1] += 1
            evidence[i, PUBLISHED] = now


@step
def _sum_range(
    intervals: Intervals,
    truth: Truth,
    blocks: Ints,
    state: Ints,
    start: int,
    end: int,
    cutoff: int,
    sums: Ints,
) -> None:
    frozen = state[FROZEN_BEFORE]
    if frozen != NEVER and start <= state[STARTS] and end >= frozen:
        for column in range(SUMS):  # the first block is the frozen one: all of it or nothing
            sums[column] += blocks[0, column]
    start, end = max(start, frozen), min(end, cutoff)
    b = _after(blocks, BLOCK_START, start) - 1
    while start < end:
        edge = blocks[b + 1, BLOCK_START] if b + 1 < len(blocks) else FOREVER
        whole = start == blocks[b, BLOCK_START] and edge <= end
        if whole and not blocks[b, BLOCK_KNOWN]:
            for column in range(SUMS):
                blocks[b, column] = 0
        if not (whole and blocks[b, BLOCK_KNOWN]):
            _sweep(intervals, truth, state, start, min(edge, end), blocks[b] if whole else sums)
        if whole:
            blocks[b, BLOCK_KNOWN] = 1
            for column in range(SUMS):
                sums[column] += blocks[b, column]
        start = edge
        b += 1


@step
def _inside(table: Ints, i: int, t: int, until: int) -> tuple[int, bool, int]:
    """Moves row `i` on to `t`. Returns it, whether `t` is inside, and until when that holds."""
    while i < len(table) and table[i, _END] <= t:
        i += 1
    if i == len(table):
        return i, False, until
    inside = table[i, _START] <= t
    return i, inside, min(until, table[i, _END] if inside else table[i, _START])


@step
def _sweep(
    intervals: Intervals, truth: Truth, state: Ints, start: int, end: int, sums: Ints
) -> None:
    (cover, alarms, off_duty), (_, steps, pardons) = intervals, truth
    t = max(start, state[STARTS])
    c, a, o = _after(cover, _END, t), _after(alarms, _END, t), _after(off_duty, _END, t)
    s = _after(steps, _TIME, t) - 1
    cut, pardoned_until = -1, NEVER
    while t < end:
        c, covered, until = _inside(cover, c, t, end)
        a, alarm_on, until = _inside(alarms, a, t, until)
        o, is_off_duty, until = _inside(off_duty, o, t, until)
        while s + 1 < len(steps) and steps[s + 1, _TIME] <= t:
            s += 1
        if s + 1 < len(steps):
            until = min(until, steps[s + 1, _TIME])
        flags = steps[s, _FLAGS]
        if alarm_on and a != cut:
            cut, begins, ends = a, alarms[a, _START], alarms[a, _END]
            pardoned_until = _pardoned_until(pardons, begins)
            sums[FALSE] += _pieces(steps, begins, ends, pardoned_until, state[SAMPLE], start, end)
        if alarm_on and t < pardoned_until:
            until, flags = min(until, pardoned_until), flags | EXCUSED
        length, t = until - t, until
        if is_off_duty:
            continue
        sums[ELAPSED] += length
        if covered or alarm_on:
            sums[COVERED] += length
            if not flags & EXCUSED:
                sums[_HEALTHY_ON if alarm_on else _HEALTHY_OFF] += length
            elif flags & FAULTY and not flags & EXCLUDED_TIME:
                sums[_FAULTY_ON if alarm_on else _FAULTY_OFF] += length


@step
def _pardoned_until(pardons: Ints, alarm_start: int) -> int:
    until, i = NEVER, _after(pardons, _START, alarm_start) - 1
    while i >= 0 and pardons[i, _REACH] > alarm_start:
        if pardons[i, _END] > alarm_start:
            until = max(until, pardons[i, _UNTIL])
        i -= 1
    return until


@step
def _unexcused_before(steps: Ints, t: int) -> int:
    """From the beginning of time: only differences mean anything."""
    s = _after(steps, _TIME, t) - 1
    return int((steps[s, _TIME] if steps[s, _FLAGS] & EXCUSED else t) - steps[s, _EXCUSED_BEFORE])


@step
def _pieces(
    steps: Ints, begins: int, ends: int, pardoned_until: int, sample: int, start: int, end: int
) -> int:
    """How many false pieces of the alarm [begins, ends) start in [start, end)."""
    free = min(ends, max(begins, pardoned_until))
    base = _unexcused_before(steps, free)
    outside = _unexcused_before(steps, ends) - base
    pieces = outside // sample if outside < ends - begins else (outside - 1) // sample + 1
    before_end, before_start = pieces, 0
    if end < ends:
        before_end = (_unexcused_before(steps, max(end, free)) - base - 1) // sample + 1
    if start > free:
        before_start = (_unexcused_before(steps, min(start, ends)) - base - 1) // sample + 1
    return min(pieces, before_end) - min(pieces, before_start)


@kernel
def cut_alarms(alarms: Ints, truth: Truth, sample: int, cutoff: int, pieces: Ints) -> None:
    """For the ledger: each alarm's false pieces before the cutoff, and at any time."""
    for a in range(len(alarms)):
        begins, ends = alarms[a, _START], alarms[a, _END]
        until = _pardoned_until(truth[2], begins)
        pieces[a, 0] = _pieces(truth[1], begins, ends, until, sample, begins, cutoff)
        pieces[a, 1] = _pieces(truth[1], begins, ends, until, sample, begins, ends)
