"""Collects single frames and small batches until a pass of the kernels is worth its cost."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Floats, Ids, Ints
from streameval.times import NEVER, NO_TIME

Columns = tuple[Ints, Floats, Ints]  # t, score, and rows of (received, emitted) or no rows


def empty_columns(count: int, *, stamped: bool) -> Columns:
    stamps = np.empty((count if stamped else 0, 2), np.int64)
    return np.empty(count, np.int64), np.empty(count, np.float64), stamps


NO_FRAMES = empty_columns(0, stamped=False)


class Workspace:
    """Room for a pass, which the next one uses again.

    Memory of this size goes back to the system when it is freed, and having it mapped anew for
    each pass costs more than the pass.
    """

    def __init__(self) -> None:
        self._columns, self._outliers = NO_FRAMES, np.empty((0, 3), np.int64)

    def take(self, count: int, *, stamped: bool) -> tuple[Columns, Ints]:
        """Columns, and rows for outliers. They hold until the next call."""
        if count > len(self._outliers) or count * stamped > len(self._columns[2]):
            room = count + count // 2  # what is never written to takes no memory
            self._columns = empty_columns(room, stamped=stamped)
            self._outliers = np.empty((room, 3), np.int64)
        t, score, stamps = self._columns
        return (t[:count], score[:count], stamps[: count * stamped]), self._outliers[:count]


def select_rows(columns: Columns, rows: slice | Ints | NDArray[np.bool_]) -> Columns:
    t, score, stamps = columns
    return t[rows], score[rows], stamps[rows] if len(stamps) else stamps


def joined_columns(*parts: Columns) -> Columns:
    stamps = NO_FRAMES[2]
    if any(len(part[2]) for part in parts):
        whole = [p[2] if len(p[2]) else np.full((len(p[0]), 2), NO_TIME) for p in parts]
        stamps = np.concatenate(whole)
    return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts]), stamps


def as_columns(t: Ints, score: Floats, received: Ints | None, emitted: Ints | None) -> Columns:
    if any(column is not None and len(column) != len(t) for column in (score, received, emitted)):
        raise ValueError("the columns of a batch of frames differ in length")
    stamps = NO_FRAMES[2]
    if received is not None or emitted is not None:
        stamps = np.empty((len(t), 2), np.int64)
        stamps[:, 0] = NO_TIME if received is None else received
        stamps[:, 1] = NO_TIME if emitted is None else emitted
    return np.asarray(t, np.int64), np.asarray(score, np.float64), stamps


class Staging:
    def __init__(self) -> None:
        self.count = 0
        self._ids = np.empty(0, np.int32)
        self._t, self._score, self._stamps = NO_FRAMES
        self._stamped = False
        self._latest, self._latest_of = NEVER, 0

    def add(self, ids: Ids, columns: Columns) -> None:
        t, score, stamps = columns
        rows = self._reserve(len(t), stamped=len(stamps) > 0)
        self._ids[rows], self._t[rows], self._score[rows] = ids, t, score
        if self._stamped:
            self._stamps[rows] = stamps if len(stamps) else NO_TIME

    def add_one(self, feed: int, t: int, score: float, received: int, emitted: int) -> None:
        row = self._reserve(1, stamped=received != NO_TIME or emitted != NO_TIME).start
        self._ids[row], self._t[row], self._score[row] = feed, t, score
        if self._stamped:
            self._stamps[row] = received, emitted

    def latest(self) -> int:
        """The greatest time that is waiting here."""
        self._latest = int(self._t[self._latest_of : self.count].max(initial=self._latest))
        self._latest_of = self.count
        return self._latest

    def take(self) -> tuple[Ids, Columns]:
        """Everything collected, as views that hold until the next frame is added."""
        count, stamped = self.count, self._stamped
        self.count, self._stamped, self._latest, self._latest_of = 0, False, NEVER, 0
        stamps = self._stamps[:count] if stamped else NO_FRAMES[2]
        return self._ids[:count], (self._t[:count], self._score[:count], stamps)

    def _reserve(self, more: int, *, stamped: bool) -> slice:
        start = self.count
        self.count += more
        if self.count > len(self._t):
            size = self.count + max(256, 3 * start)
            self._ids, self._t = _grown(self._ids, start, size), _grown(self._t, start, size)
            self._score = _grown(self._score, start, size)
        if stamped or self._stamped:
            if len(self._stamps) < len(self._t):
                self._stamps = _grown(self._stamps, start * self._stamped, len(self._t))
            if not self._stamped:
                self._stamps[:start], self._stamped = NO_TIME, True
        return slice(start, self.count)


def _grown(rows: NDArray[Any], used: int, size: int) -> NDArray[Any]:
    grown = np.empty((size, *rows.shape[1:]), rows.dtype)
    grown[:used] = rows[:used]
    return grown
