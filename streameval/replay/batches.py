"""What the replay needs to know of a batch: its streams, and its cost."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import StreamTable, join
from streameval.records import FrameBatch, Record

Columns = dict[str, NDArray[Any]]  # of a batch, by name

_ROWS_A_STREAM, _MOST_ROWS = 2000, 1 << 18


def enlarged(batches: Iterable[FrameBatch]) -> Iterator[FrameBatch]:
    """The same frames, joined until a stream's share of a batch is worth a call of its own."""
    parts, rows = [], 0
    for batch in batches:
        parts.append(batch)
        rows += weight(batch)
        if rows >= min(_ROWS_A_STREAM * len(batch.streams), _MOST_ROWS):
            yield batch if len(parts) == 1 else join(parts, StreamTable())
            parts, rows = [], 0
    if parts:
        yield join(parts, StreamTable())


def by_stream(batch: FrameBatch) -> Iterator[FrameBatch]:
    """A batch for each stream that has rows, with its rows in their order."""
    if batch.index is None:
        yield FrameBatch(batch.streams[:1], **batch.columns())
        return
    small = np.min_scalar_type(len(batch.streams))  # numpy sorts small integers in linear time
    grouped = batch.take(np.argsort(batch.row_index().astype(small), kind="stable")).columns()
    index = grouped.pop("index")
    starts = np.flatnonzero(np.diff(index, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(index)], strict=False):
        part = {name: column[start:end] for name, column in grouped.items()}
        yield FrameBatch((batch.streams[index[start]],), **part)


def weight(record: Record) -> int:
    """Roughly what a record costs to hold and to handle, in rows of a batch."""
    return 32 + len(record.t) if isinstance(record, FrameBatch) else 16
