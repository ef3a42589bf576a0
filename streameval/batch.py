"""Frames, one at a time and as columns. All times are integer nanoseconds."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.times import NEVER, NO_TIME

DEFAULT = "default"
ANY = "any"

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Ids = NDArray[np.int32]

STAMPS = ("received", "emitted")
_COLUMNS = ("t", "score", "index", *STAMPS, "label")


class StreamKey(NamedTuple):
    asset: str = DEFAULT
    model: str = DEFAULT
    cls: str = ANY


class StreamTable(list[StreamKey]):
    """Streams that many batches share. It only grows, so a stream keeps its number."""

    def __init__(self, admit: Callable[[StreamKey], object] | None = None) -> None:
        """`admit` is told of each new stream, and may refuse it by raising."""
        self._admit = admit
        self._numbers: dict[StreamKey, int] = {}

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def number(self, key: StreamKey) -> int:
        number = self._numbers.get(key)
        if number is None:
            if self._admit is not None:
                self._admit(key)
            number = self._numbers[key] = len(self)
            self.append(key)
        return number


class Frame(Struct, frozen=True, gc=False):
    stream: StreamKey
    t: int
    score: float  # NaN: no reading
    received: int | None = None
    emitted: int | None = None


class FrameBatch(Struct, frozen=True, eq=False):
    """Frames as columns. Row `i` belongs to `streams[index[i]]`, or with no index to the first.

    With `lengths`, the index has one entry for each run of rows: `lengths[k]` rows belong to
    `streams[index[k]]`. That is how frames come from the wire, and how the journal stores them.
    """

    streams: Sequence[StreamKey]
    t: Ints
    score: Floats
    index: Ids | None = None
    received: Ints | None = None  # NO_TIME where a row has none
    emitted: Ints | None = None
    label: NDArray[np.bool_] | None = None  # a table's label column; see core.label_runs
    lengths: Ids | None = None

    def row_index(self) -> Ids:
        """The number of each row's stream."""
        if self.index is None:
            return np.zeros(len(self.t), np.int32)
        return self.index if self.lengths is None else self.index.repeat(self.lengths)

    def by_row(self, of_streams: Ids) -> Ids:
        """For each row its stream's entry in `of_streams`, or one entry that stands for all."""
        if self.index is None or len(of_streams) == 1:
            return of_streams[:1]
        is_same = (of_streams == np.arange(len(of_streams))).all()  # as with a single file
        values = self.index if is_same else of_streams.take(self.index)
        return values if self.lengths is None or len(values) == 1 else values.repeat(self.lengths)

    def columns(self) -> dict[str, NDArray[Any]]:
        """Those that it has, each with one value for each row."""
        found = {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}
        return found if self.lengths is None else found | {"index": self.row_index()}

    def take(self, rows: slice | NDArray[Any]) -> "FrameBatch":
        return FrameBatch(self.streams, **{name: c[rows] for name, c in self.columns().items()})

    def newest(self) -> int:
        """The latest time in any column."""
        times = (self.t, self.received, self.emitted)
        return max(int(column.max(initial=NEVER)) for column in times if column is not None)

    def wire_keys(self) -> dict[str, Any]:
        """The names and the `bin` columns of a batch of one stream."""
        (stream,) = self.streams
        raw: dict[str, Any] = {"asset": stream.asset, "model": stream.model, "class": stream.cls}
        for key in ("t", "score", "received", "emitted"):
            if (column := getattr(self, key)) is not None:
                raw[key] = column.astype(column.dtype.newbyteorder("<"), copy=False).tobytes()
        return raw


def join(parts: Sequence[Frame | FrameBatch], table: StreamTable) -> FrameBatch:
    """One batch of all their rows, in order, with its streams numbered by `table`."""
    batches: list[FrameBatch] = []
    for kind, group in groupby(parts, type):
        alike: list[Any] = list(group)
        batches += [_of_frames(alike, table)] if kind is Frame else alike
    if len(batches) == 1 and batches[0].streams is table:
        return batches[0]
    columns: dict[str, Any] = {}
    for key in ("t", "score", *STAMPS):
        given = [(getattr(batch, key), len(batch.t)) for batch in batches]
        if any(column is not None for column, _ in given):
            whole = [np.full(n, NO_TIME) if column is None else column for column, n in given]
            columns[key] = whole[0] if len(whole) == 1 else np.concatenate(whole)
    if all(batch.index is None for batch in batches):
        index = np.array([table.number(batch.streams[0]) for batch in batches], np.int32)
        lengths = np.array([len(batch.t) for batch in batches], np.int32)
        return FrameBatch(table, index=index, lengths=lengths, **columns)
    index = np.concatenate([_renumbered(batch, table) for batch in batches])
    return FrameBatch(table, index=index, **columns)


def _renumbered(batch: FrameBatch, table: StreamTable) -> Ids:
    if batch.streams is table:
        return batch.row_index()
    return np.array(list(map(table.number, batch.streams)), np.int32)[batch.row_index()]


def _of_frames(frames: list[Frame], table: StreamTable) -> FrameBatch:
    stamps: list[Ints | None] = []
    for times in ([frame.received for frame in frames], [frame.emitted for frame in frames]):
        is_given = times.count(None) < len(times)
        stamps.append(np.array([NO_TIME if t is None else t for t in times]) if is_given else None)
    t = np.array([frame.t for frame in frames], np.int64)
    score = np.array([frame.score for frame in frames], np.float64)
    index = np.array([table.number(frame.stream) for frame in frames], np.int32)
    return FrameBatch(table, t, score, index, stamps[0], stamps[1])
