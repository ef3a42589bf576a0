"""Tables whose rows begin with a half-open span (start, end)."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from streameval.records import Ints
from streameval.times import FOREVER, NEVER

Span = tuple[int, int]
ALL_TIME: Span = (NEVER, FOREVER)


def rows_of(rows: Iterable[Sequence[int]], width: int) -> Ints:
    return np.array(list(rows), np.int64).reshape(-1, width)


NO_SPANS = rows_of([], 2)


def groups_of(spans: Ints, *, touching: bool) -> tuple[Ints, Ints]:
    """For rows sorted by start: the first row of each overlapping group, and the group's end."""
    reach = np.maximum.accumulate(spans[:, 1])
    apart = spans[1:, 0] > reach[:-1] if touching else spans[1:, 0] >= reach[:-1]
    firsts = np.flatnonzero(np.concatenate(([True], apart)))
    return firsts, reach[np.append(firsts[1:], len(spans)) - 1]


def union(*tables: Ints) -> Ints:
    """The same time as disjoint rows, in order."""
    spans = np.concatenate([NO_SPANS, *(table[:, :2] for table in tables)])
    edges = spans.ravel()
    if not len(edges) or (edges[1:] > edges[:-1]).all():  # as most are
        return spans
    spans = spans[spans[:, 0] < spans[:, 1]]
    if len(spans) < 2:
        return spans
    spans = spans[np.argsort(spans[:, 0], kind="stable")]
    firsts, ends = groups_of(spans, touching=True)
    return np.column_stack((spans[firsts, 0], ends))


def contains(spans: Ints, times: Ints) -> NDArray[np.bool_]:
    """Which of `times` lie in the disjoint, sorted `spans`."""
    return spans[:, 0].searchsorted(times, "right") > spans[:, 1].searchsorted(times, "right")


def subtract(spans: Ints, holes: Ints) -> Ints:
    """The time of `spans` outside `holes`. Both are disjoint and sorted."""
    if not len(holes):
        return union(spans)
    edges = np.unique(np.concatenate((spans.ravel(), holes.ravel())))
    kept = (contains(spans, edges) & ~contains(holes, edges))[:-1]
    return union(np.column_stack((edges[:-1][kept], edges[1:][kept])))


def complement(rows: Ints) -> Ints:
    return clipped(np.r_[NEVER, rows.ravel(), FOREVER].reshape(-1, 2), ALL_TIME)


def clipped(rows: Ints, span: Span) -> Ints:
    if span[0] >= span[1]:
        return rows[:0]
    rows = np.clip(rows, *span)
    return rows[rows[:, 0] < rows[:, 1]]


def length(rows: Ints) -> int:
    return sum((rows[:, 1] - rows[:, 0]).tolist())  # a fleet's total may not fit an int64


def difference(old: Ints, new: Ints) -> tuple[int, int] | None:
    """The span that holds every row in which two sorted tables differ."""
    shared = min(len(old), len(new))
    head = _equal_rows(old[:shared], new[:shared])
    tail = _equal_rows(old[::-1][: shared - head], new[::-1][: shared - head])
    changed = np.concatenate((old[head : len(old) - tail], new[head : len(new) - tail]))
    return (int(changed[:, 0].min()), int(changed[:, 1].max())) if len(changed) else None


def _equal_rows(a: Ints, b: Ints) -> int:
    unequal = np.flatnonzero(a != b)
    return int(unequal[0]) // a.shape[1] if len(unequal) else len(a)


class GrowingTable:
    """Final rows, which are only appended, followed by a provisional tail."""

    __slots__ = ("_buffer", "_count")

    def __init__(self, rows: Ints) -> None:
        self._buffer, self._count = rows.copy(), len(rows)

    @property
    def rows(self) -> Ints:
        return self._buffer[: self._count]

    def extend(self, rows: Ints) -> None:
        self._count = len(self.with_tail(rows))

    def with_tail(self, tail: Ints) -> Ints:
        """A view that holds until the next call."""
        count = self._count + len(tail)
        if count > len(self._buffer):
            grown = np.empty((count + self._count // 2 + 1, tail.shape[1]), np.int64)
            grown[: self._count] = self.rows
            self._buffer = grown
        self._buffer[self._count : count] = tail
        return self._buffer[:count]
