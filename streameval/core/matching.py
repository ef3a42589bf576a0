"""Alarms meet faults: verdicts, false pieces and time, for one stream (rules 5, 6 and 8).

Everything is worked out for a range of time and adds up over ranges. Two caches make the cost
follow what changed: each fault keeps its *evidence* (the alarm that was raised first in its
window), and each *block* of time keeps its sums. `invalidate` marks what a change touches,
and `judge` works out again only what is marked and needed.

The kernels share their steps, and numba's cache misses changes in other files, so all are here.
"""

import numpy as np

from streameval.core.jit import kernel, step, tight
from streameval.records import Ints
from streameval.times import DAY, FOREVER, NEVER, NO_TIME

# A stream's intervals, each table disjoint and sorted: (cover, alarms, off duty).
Intervals = tuple[Ints, Ints, Ints]
_START, _END, _RAISED = range(3)

# What it is judged against: (faults, steps, pardons).
Truth = tuple[Ints, Ints, Ints]
WINDOW_START, ZONE_END, WINDOW_END, ONSET, END, CLASS, IS_EXCLUDED, PARDON, FRESH = range(9)
FAULT_WIDTH = 9
# A step holds from its time to the next step's. EXCUSED_BEFORE sums the excused time so far.
_TIME, _FLAGS, _EXCUSED_BEFORE = range(3)
# OWN_ZONE is the zone of a fault that the stream is judged against, ANY_ZONE that of any fault
# of the asset. The last four are the time of reviews.
EXCUSED, EXCLUDED_TIME, FAULTY, OWN_ZONE, ANY_ZONE = 1, 2, 4, 8, 16
FOUND_REAL, FOUND_NUISANCE, FOUND_UNSURE, SAMPLED = 32, 64, 128, 256
# A pardon is the window of a fault with onsets alone: (start, end, latest end so far, until).
_REACH, _UNTIL = 2, 3

# Evidence begins with the RAISED, RUN_FIRST, CONFIRMED and RECEIVED of the detecting alarm.
# SEEN says that its whole window was looked at before any of it was frozen.
FIRST_RAISED, ALARM_IN_ZONE, WINDOW_COVERED, KNOWN, PUBLISHED, SEEN = 0, 4, 5, 6, 7, 8
NO_EVIDENCE = np.array([[FOREVER, NO_TIME, NO_TIME, NO_TIME, 0, 0, 0, 0, 0]], np.int64)
_RINGING = 2  # in ALARM_IN_ZONE: an alarm was on before the window of a `fresh` fault opened

# Sums over time, in the order of `Tally`. FREE is outside the zones of all the asset's faults.
FALSE, FAULTY_ON, FAULTY_OFF, _HEALTHY_ON, _HEALTHY_OFF, COVERED, ELAPSED = range(7)
FREE_FALSE, FREE_TIME = 7, 8
# The rest count alarms by their start, past the cutoff too. Each is one of the first six, and
# from DRAWN on are those real, nuisance and unsure ones that belong to the sample.
IN_ZONE, IN_EXCLUSION, REAL, NUISANCE, UNSURE, UNREVIEWED, DRAWN = range(9, 16)
SUMS = 18
# A block is (sums..., start, known). Those that start before FROZEN_BEFORE never change.
BLOCK_START, BLOCK_KNOWN = SUMS, SUMS + 1

# A stream's state, and the asset's view of time in one call. An alarm is drawn if the hash of
# SALT and its start is under DRAW_BELOW. For IS_UNION, see `assets.union_stream`.
STARTS, FROZEN_BEFORE, MODEL, TIME_TO_CONFIRM, SAMPLE, PUBLISHED_CUTOFF, PUBLISHED_FALSE = range(7)
OWN_CLASS, SALT, DRAW_BELOW, IS_UNION = range(7, 11)
HASHES = 2**32
ASSET, CLOCK, DETECTED_BEFORE, MARK, CUTOFF, PUBLISH = range(6)

# Verdicts with their reasons. The last two are for faults that no stream is judged against.
DETECTED, LATE, NO_DATA, ALREADY_ON, SILENT, AWAITING_LABELS, NOT_DUE = range(7)
EXCLUDED, BEFORE_START, OFF_DUTY, FROZEN, OTHER_CLASS, OTHER_ASSET = range(7, 13)
VERDICTS = 13
# A judged fault. AGE is how long before the cutoff its verdict falls. Of a miss, JUST_BEFORE is
# the `early` that would reach an alarm which ended shortly before; 0 if none did, -1 if unknown.
OF_MODEL, OF_CLASS, OF_ASSET, VERDICT, AT_ONSET, AGE, DELAY, LEAD, TOO_SHORT = range(9)
JUST_BEFORE, BORROWED = 9, 10  # BORROWED: the stream is not of the fault's class
JUDGED_WIDTH = 11
_SHORTLY = 30 * DAY

# A diagnosed fault begins like a judged one, up to AGE. Then come the class that leads so far,
# its alarm time in the window, and when it was raised. A stream keeps these two of each fault.
NAMED, _NAMED_TIME, _NAMED_RAISED = range(6, 9)
NONE_NAMED, UNKNOWN = -1, -2
NOT_DIAGNOSED = np.array([[0, 0, 0, NOT_DUE, 0, 0, NONE_NAMED, 0, FOREVER]], np.int64)
NO_NAMING = np.array([[UNKNOWN, FOREVER]], np.int64)

# `changes` counts verdicts as they are published: a row for each of these, a column by kind.
GIVEN, WITHDRAWN = range(2)
KINDS = ("detected", "missed", "false_alarm", "alarm")


@tight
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
    columns: Ints,
    first: int,
    changes: Ints,
) -> None:
    """Fills a zeroed row of `sums` for each range, and writes a judged row for each fault.

    The judged rows are stored as `columns`, since that is how they are read. It begins at `first`.
    """
    faults, cutoff, judged = truth[0], view[CUTOFF], columns[:, first:].T
    for i in range(len(faults)):
        if not evidence[i, KNOWN]:
            _find_evidence(intervals, faults[i], evidence[i], state[FROZEN_BEFORE])
    _give_verdicts(faults, evidence, intervals, state, view, judged)
    for r in range(len(ranges)):
        start, end = ranges[r, 0], ranges[r, 1]
        # A rolling window is the shorter one before it, and some more time.
        is_longer = r > 0 and end == ranges[r - 1, 1]
        if is_longer and max(start, state[FROZEN_BEFORE]) <= ranges[r - 1, 0] <= end:
            end = ranges[r - 1, 0]
            for column in range(SUMS):
                sums[r, column] = sums[r - 1, column]
        _sum_range(intervals, truth, blocks, state, start, end, cutoff, sums[r])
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
        evidence[SEEN] = 1
    for a in range(_after(alarms, _END, start), len(alarms)):
        # A record that outlives a fold may be the rest of the alarm that was found ringing.
        is_rest = evidence[ALARM_IN_ZONE] == _RINGING and alarms[a, _START] < frozen
        if is_rest or (fault[FRESH] and alarms[a, _START] < start):
            evidence[ALARM_IN_ZONE] = _RINGING
            continue
        if alarms[a, _START] < fault[ZONE_END] and not evidence[ALARM_IN_ZONE]:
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
    faults: Ints, evidence: Ints, intervals: Intervals, state: Ints, view: Ints, judged: Ints
) -> None:
    (_, alarms, off_duty), o = intervals, 0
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
        elif not evidence[i, SEEN]:
            verdict = FROZEN
        elif raised < end:
            when = max(raised, onset)
            verdict = DETECTED if when < view[DETECTED_BEFORE] else NOT_DUE
        elif end > view[CLOCK]:
            verdict = NOT_DUE
        else:
            when = end
            covered = SILENT if evidence[i, WINDOW_COVERED] else NO_DATA
            verdict = LATE if evidence[i, ALARM_IN_ZONE] else covered
            if evidence[i, ALARM_IN_ZONE] == _RINGING:
                verdict = ALREADY_ON
        judged[i, OF_MODEL], judged[i, OF_CLASS] = state[MODEL], faults[i, CLASS]
        judged[i, OF_ASSET], judged[i, VERDICT], judged[i, AT_ONSET] = view[ASSET], verdict, onset
        judged[i, AGE] = view[CUTOFF] - when if verdict <= SILENT else 0
        judged[i, DELAY] = max(0, raised - onset)
        judged[i, LEAD] = max(0, onset - max(raised, faults[i, WINDOW_START]))
        judged[i, TOO_SHORT] = end - faults[i, WINDOW_START] < state[TIME_TO_CONFIRM]
        judged[i, BORROWED] = state[IS_UNION] or faults[i, CLASS] != state[OWN_CLASS]
        judged[i, JUST_BEFORE] = -1
        if DETECTED < verdict <= SILENT and faults[i, WINDOW_START] >= state[FROZEN_BEFORE]:
            judged[i, JUST_BEFORE] = _just_before(alarms, faults[i], state, view[CLOCK])


@step
def _just_before(alarms: Ints, fault: Ints, state: Ints, clock: int) -> int:
    """Shortly is under a quarter of the usual time between alarms, so chatter seldom counts."""
    a = _after(alarms, _END, fault[WINDOW_START]) - 1
    if a < 0:
        return 0
    usual = (clock - max(state[STARTS], state[FROZEN_BEFORE])) // len(alarms)
    is_short = fault[WINDOW_START] - alarms[a, _END] < min(usual // 4, _SHORTLY)
    return int(fault[ONSET] - alarms[a, _END] + 1) if is_short else 0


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
    frozen, alarms, b = state[FROZEN_BEFORE], intervals[1], 0
    while start < frozen and blocks[b, BLOCK_START] < frozen:
        # A frozen block counts whole or not at all. The first may hold all of a stored history,
        # so a cutoff that moves back into it does not take it away.
        edge = blocks[b + 1, BLOCK_START]
        if start <= max(blocks[b, BLOCK_START], state[STARTS]) and edge <= end:
            is_judged = edge <= cutoff or (b == 0 and cutoff > state[STARTS])
            for column in range(0 if is_judged else IN_ZONE, SUMS):
                sums[column] += blocks[b, column]
        b += 1
    start = max(start, frozen)
    _sum_blocks(intervals, truth, blocks, state, start, min(end, cutoff), sums)
    start = max(start, cutoff)
    end = min(end, alarms[-1, _START] + 1) if len(alarms) else start
    if start < end:
        beyond = np.zeros(SUMS, np.int64)
        _sum_blocks(intervals, truth, blocks, state, start, end, beyond)
        for column in range(IN_ZONE, SUMS):
            sums[column] += beyond[column]


@step
def _sum_blocks(
    intervals: Intervals, truth: Truth, blocks: Ints, state: Ints, start: int, end: int, sums: Ints
) -> None:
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


@tight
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
        if alarm_on and not state[IS_UNION]:
            begins, ends = alarms[a, _START], alarms[a, _END]
            if a != cut:
                cut, pardoned_until = a, _pardoned_until(pardons, begins)
                false = _pieces(steps, begins, ends, pardoned_until, state[SAMPLE], start, end)
                sums[FALSE] += false
                sums[FREE_FALSE] += false
                if begins >= start:
                    _count_alarm(_flags_during(steps, begins, ends), begins, state, sums)
            if t < pardoned_until:
                until, flags = min(until, pardoned_until), flags | EXCUSED
            if flags & ANY_ZONE and not flags & EXCUSED:
                sums[FREE_FALSE] -= _pieces(
                    steps, begins, ends, pardoned_until, state[SAMPLE], t, until
                )
        length, t = until - t, until
        if is_off_duty:
            continue
        sums[ELAPSED] += length
        if covered or alarm_on:
            sums[COVERED] += length
            if not flags & EXCUSED:
                sums[_HEALTHY_ON if alarm_on else _HEALTHY_OFF] += length
                if not flags & ANY_ZONE and (covered or not state[IS_UNION]):
                    sums[FREE_TIME] += length
            elif flags & FAULTY and not flags & EXCLUDED_TIME:
                sums[FAULTY_ON if alarm_on else FAULTY_OFF] += length


@tight
@step
def _flags_during(steps: Ints, start: int, end: int) -> int:
    flags, s = 0, _after(steps, _TIME, start) - 1
    while s < len(steps) and steps[s, _TIME] < end:
        flags, s = flags | steps[s, _FLAGS], s + 1
    return flags


@step
def _alarm_kind(flags: int) -> int:
    if flags & (OWN_ZONE | EXCLUDED_TIME):
        return IN_ZONE if flags & OWN_ZONE else IN_EXCLUSION
    if flags & (FOUND_REAL | FOUND_NUISANCE):
        return REAL if flags & FOUND_REAL else NUISANCE
    return UNSURE if flags & FOUND_UNSURE else UNREVIEWED


@step
def _draw(salt: int, start: int) -> int:
    """A 32-bit hash. No product in it overflows an int64."""
    mixed = salt
    for half in (start, start >> 32):
        mixed ^= half & 0xFFFFFFFF
        for _ in range(2):
            mixed = ((mixed ^ mixed >> 16) * 0x45D9F3B) & 0xFFFFFFFF
        mixed ^= mixed >> 16
    return mixed


@tight
@step
def _count_alarm(flags: int, start: int, state: Ints, sums: Ints) -> None:
    kind = _alarm_kind(flags)
    sums[kind] += 1
    if flags & SAMPLED and kind >= REAL and _draw(state[SALT], start) < state[DRAW_BELOW]:
        sums[DRAWN + kind - REAL] += 1


@tight
@step
def _pardoned_until(pardons: Ints, alarm_start: int) -> int:
    until, i = NEVER, _after(pardons, _START, alarm_start) - 1
    while i >= 0 and pardons[i, _REACH] > alarm_start:
        if pardons[i, _END] > alarm_start:
            until = max(until, pardons[i, _UNTIL])
        i -= 1
    return until


@tight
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
def cut_alarms(alarms: Ints, truth: Truth, state: Ints, cutoff: int, rows: Ints) -> None:
    """For the ledger: each alarm's false pieces before the cutoff and in all, kind, and hash."""
    for a in range(len(alarms)):
        begins, ends = alarms[a, _START], alarms[a, _END]
        until = _pardoned_until(truth[2], begins)
        rows[a, 0] = _pieces(truth[1], begins, ends, until, state[SAMPLE], begins, cutoff)
        rows[a, 1] = _pieces(truth[1], begins, ends, until, state[SAMPLE], begins, ends)
        rows[a, 2] = _alarm_kind(_flags_during(truth[1], begins, ends))
        rows[a, 3] = _draw(state[SALT], begins)


@kernel
def sum_spans(intervals: Intervals, truth: Truth, state: Ints, edges: Ints, sums: Ints) -> None:
    """The sums between each edge and the next, whatever the cutoff, and with no cache."""
    for i in range(len(edges) - 1):
        _sweep(intervals, truth, state, edges[i], edges[i + 1], sums[i])


@kernel
def add_watched(spans: Ints, intervals: Intervals, pardons: Ints, since: int, starts: int) -> Ints:
    """The disjoint `spans`, joined with a stream's covered time from `since` that no pardon has."""
    cover, alarms, off_duty = intervals
    t, taken, count = since, 0, 0
    c, a, o = _after(cover, _END, t), _after(alarms, _END, t), _after(off_duty, _END, t)
    most = len(spans) + len(cover) - c + 2 * (len(alarms) - a) + len(off_duty) - o + 1
    joined = np.empty((most, 2), np.int64)
    while t < FOREVER:
        c, covered, until = _inside(cover, c, t, FOREVER)
        a, alarm_on, until = _inside(alarms, a, t, until)
        o, is_off_duty, until = _inside(off_duty, o, t, until)
        taken, is_given, until = _inside(spans, taken, t, until)
        pardoned_until = _pardoned_until(pardons, alarms[a, _START]) if alarm_on else NEVER
        counts_from = max(starts, pardoned_until)
        if t < counts_from:
            until = min(until, counts_from)
        if is_given or ((covered or alarm_on) and not is_off_duty and t >= counts_from):
            if not count or joined[count - 1, _END] < t:
                joined[count, _START] = t
                count += 1
            joined[count - 1, _END] = until
        t = until
    return joined[:count]


@kernel
def name_class(
    alarms: Ints,
    faults: Ints,
    naming: Ints,
    state: Ints,
    own: Ints,
    columns: Ints,
    first: int,
    diagnosed: Ints,
) -> None:
    """Adds one stream to a model's diagnosis of the asset's `faults`. It is judged on rows `own`.

    Streams come in the order of their names. One of class `any` has no `naming`.
    """
    judged = columns[:, first:].T
    for i in range(len(own)):
        row = diagnosed[own[i]]
        if judged[i, VERDICT] <= SILENT and (row[VERDICT] > SILENT or judged[i, AGE] > row[AGE]):
            for column in range(AGE + 1):
                row[column] = judged[i, column]
    for i in range(len(naming)):
        start, end, row = faults[i, WINDOW_START], faults[i, WINDOW_END], diagnosed[i]
        if start >= state[FROZEN_BEFORE]:
            naming[i, 0], naming[i, 1] = 0, FOREVER
            a = _after(alarms, _END, start)
            while a < len(alarms) and alarms[a, _START] < end:
                if alarms[a, _RAISED] < end:
                    naming[i, 0] += min(end, alarms[a, _END]) - max(start, alarms[a, _START])
                    naming[i, 1] = min(naming[i, 1], alarms[a, _RAISED])
                a += 1
        time, raised, most = naming[i, 0], naming[i, 1], row[_NAMED_TIME]
        if time == UNKNOWN or row[NAMED] == UNKNOWN:
            row[NAMED] = UNKNOWN
        elif time > most or (time == most and raised < row[_NAMED_RAISED]):
            row[NAMED], row[_NAMED_TIME], row[_NAMED_RAISED] = state[OWN_CLASS], time, raised
