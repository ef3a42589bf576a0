"""Sorts frames by time: in memory while they are few, else through the disk."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from streameval.batch import StreamTable, join
from streameval.errors import require_extra
from streameval.records import Frame, FrameBatch
from streameval.replay.batches import Columns
from streameval.times import NO_TIME

if TYPE_CHECKING:
    from streameval.replay.sorted_runs import SortedRuns

IN_MEMORY = 1_000_000  # rows
BATCH = 65_536
_NO_LABEL = -1
_ABSENT = {"received": np.int64(NO_TIME), "emitted": np.int64(NO_TIME), "label": np.int8(_NO_LABEL)}


class FrameSorter:
    """Add all frames, then read them in time order as often as needed, then close."""

    def __init__(self) -> None:
        self.rows = 0
        self._streams = StreamTable()
        self._names = {"t", "score", "index"}
        self._singles: list[Frame] = []
        self._held: list[Columns] = []
        self._held_rows = 0
        self._sorted: list[Columns] = []
        self._runs: SortedRuns | None = None

    def add(self, frames: Frame | FrameBatch) -> None:
        if isinstance(frames, Frame):
            self._singles.append(frames)
            if len(self._singles) == BATCH:
                self._hold_singles()
        elif len(frames.t):
            label = {} if frames.label is None else {"label": frames.label.astype(np.int8)}
            self._hold(join([frames], self._streams).columns() | label)

    def batches(self) -> Iterator[FrameBatch]:
        """All frames, without their labels."""
        for part in self._parts():
            part.pop("label", None)
            yield FrameBatch(self._streams, **part)

    def labelled_batches(self) -> Iterator[FrameBatch]:
        """The frames that came from a table with a label column."""
        for part in self._parts() if "label" in self._names else ():
            label = part.pop("label")
            yield FrameBatch(self._streams, label=label > 0, **part).take(label != _NO_LABEL)

    def close(self) -> None:
        if self._runs is not None:
            self._runs.close()

    def _hold_singles(self) -> None:
        self._hold(join(self._singles, self._streams).columns())
        self._singles = []

    def _hold(self, part: Columns) -> None:
        self._names.update(part)
        self._held.append(part)
        self._held_rows += len(part["t"])
        self.rows += len(part["t"])
        if self._held_rows > IN_MEMORY:
            self._spill()
        elif len(self._held) > 4096:  # the arrays' own headers would outweigh their rows
            self._held = [self._joined(self._held)]

    def _joined(self, parts: list[Columns]) -> Columns:
        return {
            name: np.concatenate(
                [p[name] if name in p else np.full(len(p["t"]), _ABSENT[name]) for p in parts]
            )
            for name in sorted(self._names)
        }

    def _in_order(self, parts: list[Columns]) -> Columns:
        table = self._joined(parts)
        parts.clear()  # frees their memory before the sort takes more
        order = np.argsort(table["t"], kind="stable")
        return {name: table.pop(name)[order] for name in list(table)}

    def _spill(self) -> None:
        if self._runs is None:
            require_extra("files", "Sorting a trace of this size", "pyarrow")
            from streameval.replay.sorted_runs import SortedRuns

            self._runs = SortedRuns()
        self._runs.add(self._in_order(self._held))
        self._held_rows = 0

    def _parts(self) -> Iterator[Columns]:
        if self._singles:
            self._hold_singles()
        if self._held and self._runs is None:
            self._sorted = [self._in_order(self._held)]
        elif self._held:
            self._spill()
        for rows in self._sorted if self._runs is None else self._runs.merged(self._in_order):
            for start in range(0, len(rows["t"]), BATCH):
                yield {name: column[start : start + BATCH] for name, column in rows.items()}
