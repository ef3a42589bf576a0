"""The archive: frames and heartbeats by stream and time, as they were sent.

Rows wait in memory, and in the journal, until a checkpoint *seals* them into a file. The cap takes
the oldest file. A stream's *reach* is the time from which none of its rows is gone.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import STAMPS, FrameBatch, Ids, StreamKey
from streameval.records import Heartbeat
from streameval.state.archive_files import (
    FRAMES,
    FUTURE,
    HEARTBEATS,
    INDEX,
    ArchiveFile,
    Index,
    SeriesIds,
    read_index,
)
from streameval.state.blocks import read_blocks
from streameval.state.damage import Damage
from streameval.state.folder import archive_name, archive_seals
from streameval.state.frame_blocks import Rows, unpack_rows
from streameval.state.manifest import Manifest, Series
from streameval.state.pinned import FolderView
from streameval.state.unsealed import Unsealed, in_time_order, select
from streameval.times import FOREVER, NEVER, clamp, format_time

_CHUNK_ROWS = 2**16
_NO_ROWS: Rows = {"t": np.empty(0, np.int64), "score": np.empty(0)}


class Archive:
    """One thread adds to it, and any may read. Whoever changes its fields holds `lock`."""

    def __init__(self, view: FolderView, damage: Damage, manifest: Manifest) -> None:
        self.view, self.damage = view, damage
        self.seals = range(*manifest.seals)  # it is made of the files that hold these
        self.reaches = dict(manifest.reaches)
        self.holes = dict(manifest.holes)  # by series: the end of its latest hole
        self.max_future = FOREVER  # rows further ahead of their arrival are kept, but not read
        self.lock = threading.Lock()
        self.ids, self.unsealed = SeriesIds(), Unsealed()
        self.files: Sequence[ArchiveFile] = []  # oldest first
        self._open_files()
        self._table: Sequence[StreamKey] = ()
        self._table_ids: Ids = np.empty(0, np.int32)

    def add(self, item: FrameBatch | Heartbeat, wall: int) -> None:
        limit = clamp(wall + self.max_future)
        with self.lock:
            if isinstance(item, Heartbeat):
                kind, arrived = HEARTBEATS, {"arrived": wall} if item.t > limit else {}
                series = self.ids.number((FUTURE + kind if arrived else kind, item.stream))
                self.unsealed.add(1, {"series": series, "t": item.t, "score": math.nan} | arrived)
                return
            rows = {n: c for n in ("t", "score", *STAMPS) if (c := getattr(item, n)) is not None}
            rows["series"] = self._series_of(item)
            if item.newest() > limit:
                is_future = _newest(rows) > limit
                ahead = {name: column[is_future] for name, column in rows.items()}
                rows = {name: column[~is_future] for name, column in rows.items()}
                used, places = np.unique(ahead["series"], return_inverse=True)
                numbers = [self.ids.number((FUTURE + FRAMES, self.ids[n][1])) for n in used]
                refused = {"series": np.array(numbers)[places], "arrived": wall}
                self.unsealed.add(len(places), ahead | refused)
            self.unsealed.add(len(rows["t"]), rows)

    def lacks(self, item: FrameBatch | Heartbeat, wall: int) -> None:
        """Note the hole that these rows leave, because they could not be stored."""
        if isinstance(item, Heartbeat):
            self._note_hole((HEARTBEATS, item.stream), min(item.t, wall + self.max_future))
            return
        index, last = item.row_index(), np.full(len(item.streams), NEVER)
        np.maximum.at(last, index, np.where(item.t - wall > self.max_future, NEVER, item.t))
        for number in np.unique(index).tolist():
            self._note_hole((FRAMES, item.streams[number]), int(last[number]))

    def streams(self, kind: str = FRAMES) -> list[StreamKey]:
        """The streams that it has rows of, or had before the cap took them."""
        with self.lock:
            numbers = [file.index["series"] for file in self.files]
            numbers.append(self.unsealed.rows()["series"])
            known = list(self.reaches)
        known += [self.ids[number] for number in np.unique(np.concatenate(numbers)).tolist()]
        return sorted({stream for each, stream in known if each in (kind, FUTURE + kind)})

    def reach(self, stream: StreamKey, kind: str = FRAMES) -> int:
        """NEVER if none of its rows is gone."""
        return self.reaches.get((kind, stream), NEVER)

    def whole_from(self, stream: StreamKey, kind: str = FRAMES) -> int:
        """Its reach, or else the end of the last hole that damage or a full disk made."""
        return max(self.reach(stream, kind), self.holes.get((kind, stream), NEVER))

    def outline(self, stream: StreamKey, kind: str = FRAMES) -> Index:
        """The `first`, `last`, `count`, `low` and `high` of each block, without unpacking any."""
        blocks, loose = self._find((kind, stream), self.reach(stream, kind), FOREVER)
        outline = np.concatenate([np.zeros(0, INDEX), *(index for _, index in blocks)])
        if len(t := loose["t"]):
            extremes = np.fmin.reduce(loose["score"]), np.fmax.reduce(loose["score"])
            with np.errstate(over="ignore"):
                last = np.array([(0, len(t), t.min(), t.max(), 0, 0, *extremes)], INDEX)
            outline = np.concatenate((outline, last))
        return outline[np.argsort(outline["first"], kind="stable")]

    def span(self, stream: StreamKey, kind: str = FRAMES) -> tuple[int, int] | None:
        """Its first and last time."""
        if not len(outline := self.outline(stream, kind)):
            return None
        return max(int(outline["first"][0]), self.reach(stream, kind)), int(outline["last"].max())

    def chunks(
        self, stream: StreamKey, start: int = NEVER, end: int = FOREVER, kind: str = FRAMES
    ) -> Iterator[FrameBatch]:
        """Its rows in [start, end), in time order. Heartbeats have a NaN score.

        Rows of one time are never parted.
        """
        admitted = [
            select(rows, ~self._is_future(rows))
            for rows in self._chunks((FUTURE + kind, stream), start, end, [])
        ]
        for rows in self._chunks((kind, stream), start, end, admitted):
            yield FrameBatch((stream,), rows["t"], rows["score"], None, *map(rows.get, STAMPS))

    def count_future(self) -> int:
        """How many of its rows `max_future` refuses."""
        return sum(
            int(self._is_future(rows).sum())
            for series in list(self.ids)
            if series[0].startswith(FUTURE)
            for rows in self._chunks(series, NEVER, FOREVER, [])
        )

    def whole_bodies(self, file: ArchiveFile, index: Index) -> Iterator[tuple[Any, memoryview]]:
        """The rows of a file's `index` whose blocks are whole, each with its body."""
        for row in index:
            data = self.view.read(file.name, int(row["offset"]), int(row["size"]))
            if block := next(read_blocks(data), None):
                yield row, block.body
            else:
                self._lose(file, row)

    def unpack(self, file: ArchiveFile, index: Index) -> list[Rows] | None:
        """None if the file was merged or dropped meanwhile."""
        found = []
        try:
            for row, body in self.whole_bodies(file, index):
                try:
                    found.append(unpack_rows(body))
                except ValueError:
                    self._lose(file, row)
        except FileNotFoundError:
            if file not in self.files:
                return None
            self._lose_seals(file.seals)
        return found

    def _lose(self, file: ArchiveFile, row: Any) -> None:
        series = kind, (asset, model, cls) = self.ids[row["series"]]
        first, last = (format_time(clamp(int(row[key]))) for key in ("first", "last"))
        self._note_hole(series, int(row["last"]))
        self.damage.lost(
            f"{file.name}: a block is damaged, and its {row['count']:,} {kind} are lost "
            f"(asset {asset}, model {model}, class {cls}, {first} to {last})"
        )

    def _lose_seals(self, seals: tuple[int, int]) -> None:
        """Note lost files. What they held is unknown, so each series has a hole up to its next."""
        self.damage.lost(f"{archive_name(seals)} is damaged or missing, and its frames are lost")
        last, following = np.full(len(self.ids), NEVER), np.full(len(self.ids), FOREVER)
        for file in self.files:
            np.maximum.at(last, file.index["series"], file.index["last"])
            if file.seals[0] > seals[1]:
                np.minimum.at(following, file.index["series"], file.index["first"])
        for number, end in enumerate(np.minimum(last, following - 1).tolist()):
            self._note_hole(self.ids[number], end)

    def _note_hole(self, series: Series, last: int) -> None:
        if last > NEVER:
            self.holes[series] = max(last + 1, self.holes.get(series, NEVER))

    def _is_future(self, rows: Rows) -> NDArray[np.bool_]:
        is_future: NDArray[np.bool_] = _newest(rows) - rows["arrived"] > self.max_future
        return is_future

    def _chunks(self, series: Series, start: int, end: int, more: list[Rows]) -> Iterator[Rows]:
        while True:
            start = max(start, self.reaches.get(series, NEVER))
            found, loose = self._find(series, start, end)
            blocks = [(file, index[i : i + 1]) for file, index in found for i in range(len(index))]
            blocks.sort(key=lambda block: int(block[1]["first"][0]))
            # Each block in turn, with the time before which no later one has a row.
            edges = [*(int(index["first"][0]) for _, index in blocks[1:]), end]
            parts, count = [loose, *more], 0
            for block, edge in zip_longest(blocks, edges):
                if block is not None:
                    if (rows := self.unpack(*block)) is None:
                        break  # its file was merged or dropped meanwhile, so look again
                    parts, count = parts + rows, count + int(block[1]["count"][0])
                if count >= _CHUNK_ROWS or edge == end:
                    ordered, count = in_time_order(parts), 0
                    a, b = np.searchsorted(ordered["t"], (start, max(start, edge)))
                    parts, start = [select(ordered, slice(b, None))], max(start, edge)
                    if a < b:
                        yield select(ordered, slice(a, b))
            else:
                return

    def _find(
        self, series: Series, start: int, end: int
    ) -> tuple[list[tuple[ArchiveFile, Index]], Rows]:
        """The blocks that have rows in [start, end), and such rows that are not yet sealed."""
        with self.lock:
            number, files, rows = self.ids.known.get(series), self.files, self.unsealed.rows()
        if number is None:
            return [], _NO_ROWS
        found = []
        for file in files:
            index = file.index[file.index["series"] == number]
            if len(index := index[(index["last"] >= start) & (index["first"] < end)]):
                found.append((file, index))
        own = select(rows, np.flatnonzero(rows["series"] == number))
        return found, select(own, (own["t"] >= start) & (own["t"] < end))

    def _series_of(self, batch: FrameBatch) -> Ids:
        # Batches share a table of streams that only grows.
        if batch.streams is not self._table:
            self._table, self._table_ids = batch.streams, np.empty(0, np.int32)
        if new := self._table[len(self._table_ids) :]:
            numbers = np.array([self.ids.number((FRAMES, stream)) for stream in new], np.int32)
            self._table_ids = np.concatenate((self._table_ids, numbers))
        return self._table_ids[batch.row_index()]

    def _open_files(self) -> None:
        """Read the indexes. A kill can leave a merged file beside its parts, and then it wins."""
        sizes = {
            seals: n for name, n in self.view.sizes().items() if (seals := archive_seals(name))
        }
        files, lost, wanted = [], [], self.seals.start
        for seals in sorted(sizes, key=lambda seals: (seals[0], -seals[1])):
            if wanted <= seals[0] and seals[1] < self.seals.stop:
                index = read_index(self.view, seals, sizes[seals], self.ids, self.damage)
                if index is not None:
                    files.append(ArchiveFile(seals, sizes[seals], index))
                    lost.append((wanted, seals[0] - 1))
                    wanted = seals[1] + 1
        self.files = files
        for first, last in [*lost, (wanted, self.seals.stop - 1)]:
            if first <= last:
                self._lose_seals((first, last))


def _newest(rows: Rows) -> NDArray[Any]:
    """The latest of each row's times."""
    newest: NDArray[Any] = np.maximum.reduce([rows[n] for n in ("t", *STAMPS) if n in rows])
    return newest
