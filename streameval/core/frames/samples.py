"""A thin sample of each stream's scores, from which symptoms are told (rule 12).

Time is cut into slots, and a stream keeps the first reading of each. The sample does not depend on
the order in which frames come, or on how often, so a backlog may simply be shown to it.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Floats, Ints, StreamKey
from streameval.core.jit import kernel, read_only
from streameval.times import FOREVER, SECOND

SLOT = 47 * 60 * SECOND  # prime in minutes, so that it does not keep step with a machine's cycle
KEPT_SLOTS = 720
_BLOCK = 128
SAMPLE = np.dtype([("t", "<i8"), ("score", "<f8")])
Samples = NDArray[np.void]  # of SAMPLE, in time order
NO_SAMPLES: Samples = np.empty(0, SAMPLE)


class SlotScores:
    def __init__(self, feeds: Mapping[StreamKey, int]) -> None:
        """`feeds` may grow. Those of heartbeats are not in it."""
        self.by_stream: dict[StreamKey, Samples] = {}  # an array is replaced, and never changed
        self._feeds, self._streams = feeds, dict[int, StreamKey]()
        # For each feed, when a frame is no news: from its last sample to the next slot.
        self._known = np.empty((0, 2), np.int64)

    def see(self, ids: NDArray[np.int32], t: Ints, score: Floats) -> None:
        """Frames in any order. One id stands for all of them."""
        if (newest := int(ids.max(initial=0))) >= len(self._known):
            self._known = np.concatenate((self._known, np.full((newest + 8, 2), FOREVER)))
        rows = np.empty(len(t), np.int64)
        count = _find_news(read_only(ids), read_only(t), read_only(score), self._known, rows)
        if not count:
            return
        rows = rows[:count]
        feeds, t, score = _firsts(np.broadcast_to(ids, t.shape)[rows], t[rows], score[rows])
        found = np.empty(len(t), SAMPLE)
        found["t"], found["score"] = t, score
        distinct, starts = np.unique(feeds, return_index=True)
        for feed, new in zip(distinct.tolist(), np.split(found, starts)[1:], strict=True):
            if len(self._streams) != len(self._feeds):
                self._streams = {number: key for key, number in self._feeds.items()}
            if feed in self._streams:
                self._add(self._streams[feed], new)

    def dump(self) -> list[tuple[StreamKey, bytes]]:
        return [(key, samples.tobytes()) for key, samples in self.by_stream.items()]

    def load(self, stored: list[tuple[list[str], bytes]]) -> None:
        self.by_stream = {StreamKey(*key): np.frombuffer(data, SAMPLE) for key, data in stored}

    def _add(self, stream: StreamKey, new: Samples) -> None:
        old = self.by_stream.get(stream, NO_SAMPLES)
        both = np.concatenate((old, new), dtype=SAMPLE)
        if len(old) and new["t"][0] // SLOT <= old["t"][-1] // SLOT:
            _, t, score = _firsts(np.zeros(len(both), np.int32), both["t"], both["score"])
            both = both[: len(t)]
            both["t"], both["score"] = t, score
        self.by_stream[stream] = both[-KEPT_SLOTS:].copy()


@kernel
def _find_news(ids: NDArray[np.int32], t: Ints, score: Floats, known: Ints, rows: Ints) -> int:
    """Writes the `rows` that may be the first of their slot, and returns their number."""
    count, feed, after, before = 0, -1, 0, 0
    for start in range(0, len(t), _BLOCK):
        block, feeds, is_known = t[start : start + _BLOCK], ids[start : start + _BLOCK], True
        for i in range(len(feeds)):  # these two loops vectorise, and clear nearly every block
            is_known &= feeds[i] == feed
        for i in range(len(block) if is_known else 0):
            is_known &= (after < block[i]) & (block[i] < before)
        for i in range(start, start if is_known else start + len(block)):
            if i < len(ids) and ids[i] != feed:
                feed = ids[i]
                after, before = known[feed, 0], known[feed, 1]
            if not after < t[i] < before and not np.isnan(score[i]):
                after, before = t[i], min(FOREVER, (t[i] // SLOT + 1) * SLOT)
                known[feed, 0], known[feed, 1] = after, before
                rows[count], count = i, count + 1
    return count


def _same_slot(feeds: NDArray[np.int32], t: Ints) -> NDArray[np.bool_]:
    """Which rows have the feed and the slot of the row before."""
    slots, same = t // SLOT, np.zeros(len(t), np.bool_)
    same[1:] = (feeds[1:] == feeds[:-1]) & (slots[1:] == slots[:-1])
    return same


def _firsts(
    feeds: NDArray[np.int32], t: Ints, score: Floats
) -> tuple[NDArray[np.int32], Ints, Floats]:
    """The first frame of each feed and slot; of several at one time, the least score."""
    order = np.lexsort((score, t, feeds))
    order = order[~_same_slot(feeds[order], t[order])]
    return feeds[order], t[order], score[order]
