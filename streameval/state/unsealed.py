"""The frames that are so far only in the journal, held in memory as columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.state.frame_blocks import Rows
from streameval.times import NO_TIME


class Unsealed:
    """Rows are only added, so what `rows` returned stays as it is."""

    def __init__(self) -> None:
        self.count = 0
        self._columns: dict[str, NDArray[Any]] = {
            "series": np.empty(0, np.int32),
            "t": np.empty(0, np.int64),
            "score": np.empty(0),
        }

    def add(self, count: int, values: Mapping[str, Any]) -> None:
        """Each value is a column of `count` rows, or one value for all of them."""
        start, end, room = self.count, self.count + count, len(self._columns["t"])
        if end > room:
            room, kept = 2 * end + 256, self.rows()  # pages that are never written cost nothing
            self._columns = {name: np.empty(room, column.dtype) for name, column in kept.items()}
            for name, column in kept.items():
                self._columns[name][:start] = column
        for name in values.keys() - self._columns.keys():
            self._columns[name] = np.empty(room, np.int64)
            self._columns[name][:start] = NO_TIME
        for name, column in self._columns.items():
            column[start:end] = values.get(name, NO_TIME)
        self.count = end

    def rows(self) -> Rows:
        return {name: column[: self.count] for name, column in self._columns.items()}


def by_series(rows: Rows) -> Iterator[tuple[int, Rows]]:
    """Each series with its rows in time order."""
    series = rows["series"]
    # numpy has a radix sort for 16 bits, which is several times quicker.
    order = np.argsort(series.astype(np.uint16) if series.max() < 2**16 else series, kind="stable")
    counts = np.bincount(series)
    used, start = np.flatnonzero(counts), 0
    for number, end in zip(used.tolist(), counts.cumsum()[used].tolist(), strict=True):
        yield number, in_time_order([select(rows, order[start:end])])
        start = end


def select(rows: Rows, which: slice | NDArray[Any]) -> Rows:
    return {name: column[which] for name, column in rows.items() if name != "series"}


def in_time_order(parts: Sequence[Rows]) -> Rows:
    """All their rows, without the columns that hold nothing."""
    rows = {}
    for name in sorted({name for part in parts for name in part}):
        column = np.concatenate(
            [part[name] if name in part else np.full(len(part["t"]), NO_TIME) for part in parts]
        )
        if name in ("t", "score") or (column != NO_TIME).any():
            rows[name] = column
    t = rows["t"]
    return rows if (t[1:] >= t[:-1]).all() else select(rows, np.argsort(t, kind="stable"))
