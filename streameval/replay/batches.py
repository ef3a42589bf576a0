"""Ways to take a batch of frames apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.records import Frame, FrameBatch, Ints, Record
from streameval.times import NO_TIME

COLUMNS = ("t", "score", "index", "received", "emitted", "label")


def columns(batch: FrameBatch) -> dict[str, NDArray[Any]]:
    """The columns that the batch has."""
    return {name: column for name in COLUMNS if (column := getattr(batch, name)) is not None}


def take(batch: FrameBatch, rows: slice | NDArray[Any]) -> FrameBatch:
    return FrameBatch(batch.streams, **{name: c[rows] for name, c in columns(batch).items()})


def by_stream(batch: FrameBatch) -> Iterator[FrameBatch]:
    """A batch for each stream that has rows, with its rows in their order."""
    if batch.index is None:
        yield FrameBatch(batch.streams[:1], **columns(batch))
        return
    small = np.min_scalar_type(len(batch.streams))  # numpy sorts small integers in linear time
    grouped = columns(take(batch, np.argsort(batch.index.astype(small), kind="stable")))
    index = grouped.pop("index")
    starts = np.flatnonzero(np.diff(index, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(index)], strict=False):
        part = {name: column[start:end] for name, column in grouped.items()}
        yield FrameBatch((batch.streams[index[start]],), **part)


def as_batch(frame: Frame) -> FrameBatch:
    def column(time: int | None) -> Ints:
        return np.array([NO_TIME if time is None else time], np.int64)

    return FrameBatch(
        (frame.stream,),
        column(frame.t),
        np.array([frame.score]),
        received=None if frame.received is None else column(frame.received),
        emitted=None if frame.emitted is None else column(frame.emitted),
    )


def weight(record: Record) -> int:
    """Roughly what a record costs to hold and to handle, in rows of a batch."""
    return 32 + len(record.t) if isinstance(record, FrameBatch) else 16
