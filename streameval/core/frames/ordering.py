"""The reorder buffer: frames in order of arrival become frames in time order (rules 1 and 9).

A *feed* is the frames of one stream, or its heartbeats. One pass serves all feeds: `gather`
lays each feed's held and new frames side by side, and `order` refuses the late ones, sorts,
removes duplicates and strays, and says how many are final.

A frame is late when it is before its feed's `floor`, which trails the `newest` frame by
`lateness`. A frame further than `lateness` ahead is only noted, as `ahead`, until the next one
shows that the stream has really moved on. Frames are looked at one by one in order of arrival,
so batching decides nothing.

`stamps` has the columns (received, emitted), or no rows at all when no frame has them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.core.jit import kernel, step
from streameval.records import Floats, Ints
from streameval.times import NEVER, NO_TIME

FEED = np.dtype(
    [
        ("sign", "f8"),  # +1 or -1: the direction toward alarm
        ("max_jump", "i8"),
        ("newest", "i8"),  # the latest frame that the stream is known to have reached
        ("ahead", "i8"),  # a frame far past `newest` that no second one has borne out, or NO_TIME
        ("floor", "i8"),  # frames before it are late
        ("last", "i8"),  # the latest final frame, or NO_TIME
        ("held", "i8"),  # how many of the bank's held frames are this feed's
        *[(name, "i8") for name in ("frames", "duplicates", "stray", "late")],  # counts
        ("twin", "i8"),  # another feed that gets the same frames, or -1
        ("counted", "?"),  # it is input in its own right, not a copy
        ("changed", "?"),  # since the last preview
    ],
    align=True,
)
Feeds = NDArray[Any]

# Columns of `ranges`: a feed's final frames are [BEGIN, SPLIT), and [SPLIT, END) are held.
BEGIN, SPLIT, END = range(3)
# Kinds of outliers. A frame that is FAR_LATE is so old that it may be a stray.
STRAY, FAR_LATE, LATE = range(3)
PERIOD_FRAMES = 10  # the period is measured on the first nine steps
MAX_HELD = 1 << 20
_LONG_RUN = 32
_ID_BLOCK = 128  # so many ids are compared at once, in a loop that vectorises
_SHELL_GAPS = (100894, 19930, 3937, 701, 132, 23, 4, 1)


@kernel
def gather(
    feeds: Feeds,
    held: tuple[Ints, Floats, Ints],
    ids: NDArray[np.int32],
    new: tuple[Ints, Floats, Ints],
    work: tuple[Ints, Floats, Ints],
    ranges: Ints,
) -> None:
    """A counting sort by feed. One id stands for all the new frames."""
    (new_t, new_score, new_stamps), (t, score, stamps) = new, work
    cursor, runs = np.zeros(len(feeds), np.int64), _long_runs(ids, len(feeds), len(new_t))
    for r in range(len(runs) - 1):
        cursor[ids[runs[r]]] += runs[r + 1] - runs[r]
    for i in range(0 if len(runs) else len(ids)):
        cursor[np.uint64(ids[i])] += 1
    source = at = 0
    for f in range(len(feeds)):
        count, arrivals = feeds[f]["held"], cursor[f]
        _copy(held, source, work, at, count)
        cursor[f] = at + count
        ranges[f, BEGIN] = ranges[f, SPLIT] = at
        source += count
        at += count + arrivals
        ranges[f, END] = at
    if len(runs):
        for r in range(len(runs) - 1):
            _copy(new, runs[r], work, cursor[ids[runs[r]]], runs[r + 1] - runs[r])
            cursor[ids[runs[r]]] += runs[r + 1] - runs[r]
        return
    if len(stamps):
        _scatter_stamps(ids, cursor.copy(), new_stamps, stamps)
    for i in range(len(ids)):
        feed = np.uint64(ids[i])  # unsigned: no check for a negative index
        to = np.uint64(cursor[feed])
        cursor[feed] += 1
        t[to], score[to] = new_t[i], new_score[i]


@step
def _long_runs(ids: NDArray[np.int32], feeds: int, count: int) -> Ints:
    """The edges between runs of one feed's frames, or none if those are too short to copy whole."""
    unknown = False
    for i in range(len(ids)):
        unknown |= (ids[i] < 0) | (ids[i] >= feeds)
    if unknown:
        raise IndexError("a frame names a stream id that was never given out")
    edges, found = np.zeros(count // _LONG_RUN + 2, np.int64), 1
    for start in range(0, len(ids) - 1, _ID_BLOCK):
        block, differs = ids[start : start + _ID_BLOCK + 1], False
        for i in range(len(block)):
            differs |= block[i] != block[0]
        for i in range(1, len(block) if differs else 0):
            if block[i] != block[i - 1]:
                if found == len(edges) - 1:
                    return edges[:0]
                edges[found], found = start + i, found + 1
    edges[found] = count
    return edges[: found + 1 if count else 0]


@step
def _scatter_stamps(ids: NDArray[np.int32], cursor: Ints, new: Ints, stamps: Ints) -> None:
    for i in range(len(ids)):
        for column in range(2):
            stamps[cursor[ids[i]], column] = new[i, column] if len(new) else NO_TIME
        cursor[ids[i]] += 1


@kernel
def keep_held(
    feeds: Feeds, work: tuple[Ints, Floats, Ints], ranges: Ints, held: tuple[Ints, Floats, Ints]
) -> None:
    at = 0
    for f in range(len(feeds)):
        count = ranges[f, END] - ranges[f, SPLIT]
        _copy(work, ranges[f, SPLIT], held, at, count)
        feeds[f]["held"] = count
        at += count


@step
def _copy(
    source: tuple[Ints, Floats, Ints], a: int, target: tuple[Ints, Floats, Ints], b: int, count: int
) -> None:
    from_t, from_score = source[0][a : a + count], source[1][a : a + count]
    to_t, to_score = target[0][b : b + count], target[1][b : b + count]
    for i in range(count):
        to_t[i], to_score[i] = from_t[i], from_score[i]
    if len(target[2]):
        for i in range(count):
            for column in range(2):
                target[2][b + i, column] = source[2][a + i, column] if len(source[2]) else NO_TIME


@kernel
def order(
    feeds: Feeds,
    work: tuple[Ints, Floats, Ints],
    ranges: Ints,
    lateness: int,
    final: bool,
    outliers: Ints,
) -> int:
    """Sets SPLIT and END. With `final`, the data ends here and nothing is held.

    `outliers` gets a row (feed, t, kind) for each stray or late frame. Returns their number.
    """
    found = 0
    for f in range(len(feeds)):
        feed, a, b = feeds[f], ranges[f, BEGIN], ranges[f, END]
        if not (feed["changed"] if final else b - a > feed["held"]):
            continue
        feed["changed"] = True
        t, score, stamps = work[0][a:b], work[1][a:b], work[2][a:b]
        count = b - a
        regular = _regular(t, feed["max_jump"])
        if regular:
            # Nothing is late, and the last two frames alone decide where the floor ends up.
            for i in range(max(feed["held"], count - 2), count):
                _advance(feed, t[i], lateness)
            feed["frames"] += count - feed["held"]
        else:
            count, found = _admit(feed, f, t, score, stamps, lateness, outliers, found)
            _sort(t[:count], score, stamps)
            duplicates = count - drop_duplicates(feed["sign"], t[:count], score, stamps)
            feed["frames"] -= duplicates
            feed["duplicates"] += duplicates
            count -= duplicates
        if feed["held"] > MAX_HELD and not final:  # a clock that hardly moves must not fill memory
            feed["floor"] = max(feed["floor"], t[max(0, count - MAX_HELD // 2)])
        split = count
        while not final and split and t[split - 1] >= feed["floor"]:
            split -= 1
        if not regular or count == 1:
            split, count, found = _drop_strays(
                feed, f, t[:count], score, stamps, split, outliers, found
            )
        if feed["last"] == NO_TIME and split < PERIOD_FRAMES and not final:
            split = 0
        if split:
            feed["last"] = t[split - 1]
        ranges[f, SPLIT], ranges[f, END] = a + split, a + count
    return found


@kernel
def is_sorted(values: Ints | Floats) -> bool:
    """False with a NaN among them."""
    rising, later = True, values[1:]
    for i in range(len(later)):
        rising &= later[i] >= values[i]
    return rising


@step
def _regular(t: Ints, max_jump: int) -> bool:
    """Rising, and without a jump. No early exit, so that the loop vectorises."""
    odd, later = False, t[1:]
    for i in range(len(later)):
        odd |= (later[i] <= t[i]) | (later[i] - t[i] > max_jump)
    return not odd


@step
def _advance(feed: Any, t: int, lateness: int) -> None:
    """Move `newest`, `ahead` and `floor` for one frame that is not late."""
    newest, ahead, far = feed["newest"], feed["ahead"], min(lateness, feed["max_jump"])
    if t <= newest or t == ahead:
        return
    if newest != NEVER and t - newest <= far:
        newest, ahead = t, NO_TIME
    elif ahead == NO_TIME or abs(t - ahead) > feed["max_jump"]:
        ahead = t
    elif abs(t - ahead) <= far:
        newest, ahead = max(t, ahead), NO_TIME
    elif t < ahead:
        newest, ahead = t, NO_TIME
    else:
        newest, ahead = ahead, t
    feed["newest"], feed["ahead"] = newest, ahead
    feed["floor"] = max(feed["floor"], newest - lateness)


@step
def _move(t: Ints, score: Floats, stamps: Ints, source: int, target: int) -> None:
    t[target], score[target] = t[source], score[source]
    if len(stamps):
        stamps[target, 0], stamps[target, 1] = stamps[source, 0], stamps[source, 1]


@step
def _note(outliers: Ints, found: int, f: int, t: int, kind: int) -> int:
    outliers[found, 0], outliers[found, 1], outliers[found, 2] = f, t, kind
    return found + 1


@step
def _admit(
    feed: Any,
    f: int,
    t: Ints,
    score: Floats,
    stamps: Ints,
    lateness: int,
    outliers: Ints,
    found: int,
) -> tuple[int, int]:
    """Removes the late frames from among the new ones. Returns the new count and found."""
    kept = feed["held"]
    for i in range(feed["held"], len(t)):
        if t[i] < feed["floor"]:
            feed["late"] += 1
            is_far = feed["newest"] - t[i] > feed["max_jump"]
            found = _note(outliers, found, f, t[i], FAR_LATE if is_far else LATE)
        else:
            _advance(feed, t[i], lateness)
            _move(t, score, stamps, i, kept)
            feed["frames"] += 1
            kept += 1
    return kept, found


@step
def _sort(t: Ints, score: Floats, stamps: Ints) -> None:
    """Shell sort: in place over all columns, and quick on frames that are nearly in order."""
    for gap in _SHELL_GAPS:
        for i in range(gap, len(t)):
            j = i
            while j >= gap and t[j - gap] > t[j]:
                k = j - gap
                t[j], t[k], score[j], score[k] = t[k], t[j], score[k], score[j]
                for column in range(2 if len(stamps) else 0):
                    stamps[j, column], stamps[k, column] = stamps[k, column], stamps[j, column]
                j = k


@kernel
def drop_duplicates(sign: float, t: Ints, score: Floats, stamps: Ints) -> int:
    """Of sorted frames at one time, keeps the one most toward alarm, and then the first out.

    Those kept move to the front. Returns their number.
    """
    kept = 0
    for i in range(len(t)):
        if kept == 0 or t[i] != t[kept - 1]:
            _move(t, score, stamps, i, kept)
            kept += 1
            continue
        k = kept - 1
        better = np.isnan(score[k]) or sign * score[i] > sign * score[k]
        if score[i] == score[k] and len(stamps):
            raised, rival = max(t[i], stamps[i, 1]), max(t[k], stamps[k, 1])
            better = raised < rival or (raised == rival and stamps[i, 0] < stamps[k, 0])
        if better:
            _move(t, score, stamps, i, k)
    return kept


@step
def _drop_strays(
    feed: Any,
    f: int,
    t: Ints,
    score: Floats,
    stamps: Ints,
    split: int,
    outliers: Ints,
    found: int,
) -> tuple[int, int, int]:
    """Removes strays among the first `split` frames. Returns the new split, count and found."""
    max_jump, before, count = feed["max_jump"], feed["last"], len(t)
    if before == NO_TIME:
        paired = False
        for i in range(1, count):
            paired |= t[i] - t[i - 1] <= max_jump
        if not paired:  # a stream in which every frame is alone has no strays
            return split, count, found
    kept = 0
    for i in range(count):
        alone = before == NO_TIME or t[i] - before > max_jump
        alone = alone and i < split and (i + 1 == count or t[i + 1] - t[i] > max_jump)
        if alone and split < count and feed["floor"] - t[i] <= max_jump:
            split, alone = i, False  # a neighbour may still come
        if alone:
            feed["frames"] -= 1
            feed["stray"] += 1
            found = _note(outliers, found, f, t[i], STRAY)
        else:
            before = t[i]
            _move(t, score, stamps, i, kept)
            kept += 1
    return split - (count - kept), kept, found
