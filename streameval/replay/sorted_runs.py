"""Runs of rows, each sorted by time, in Arrow files, and read back as one run."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.errors import StreamevalError
from streameval.replay.batches import Columns

BLOCK = 2048  # rows; reading holds one block of each run
BLOCKS_AT_ONCE = 256


class SortedRuns:
    def __init__(self) -> None:
        self._open = ExitStack()
        self._folder = self._open.enter_context(tempfile.TemporaryDirectory(prefix="streameval-"))
        self._files: list[str] = []  # a new one starts when a run has a new column
        self._writer: Any = None
        self._schema: Any = None
        self._firsts: list[list[NDArray[np.int64]]] = []  # each block's first time, by file

    def add(self, run: Columns) -> None:
        # pa.array would import pandas, where that is installed, and cost its memory.
        arrays = [
            pa.Array.from_buffers(pa.from_numpy_dtype(c.dtype), len(c), [None, pa.py_buffer(c)])
            for c in run.values()
        ]
        table = pa.Table.from_arrays(arrays, names=list(run))
        try:
            if self._writer is None or table.schema != self._schema:
                self._start_file(table.schema)
            self._writer.write_table(table, max_chunksize=BLOCK)
        except OSError as error:
            raise StreamevalError(
                f"could not sort the trace in {tempfile.gettempdir()}: {error}; "
                "TMPDIR names another folder"
            ) from None
        self._firsts[-1].append(run["t"][::BLOCK].copy())

    def merged(self, sort: Callable[[list[Columns]], Columns]) -> Iterator[Columns]:
        """Blocks are read in the order of their first times, so all rows before the next block's
        first time have been read and can go. `sort` joins parts and sorts them.
        """
        self._end_file()
        by_file = [np.concatenate(firsts) for firsts in self._firsts]
        files = np.repeat(np.arange(len(by_file)), [len(firsts) for firsts in by_file])
        blocks = np.concatenate([np.arange(len(firsts)) for firsts in by_file])
        firsts = np.concatenate(by_file)
        order = np.argsort(firsts, kind="stable")
        with ExitStack() as stack:
            readers = [pa.ipc.open_file(stack.enter_context(pa.OSFile(f))) for f in self._files]
            parts: list[Columns] = []
            for start in range(0, len(order), BLOCKS_AT_ONCE):
                end = start + BLOCKS_AT_ONCE
                parts += [_columns(readers[files[i]], blocks[i]) for i in order[start:end]]
                rows = sort(parts)
                t = rows["t"]
                cut = t.searchsorted(firsts[order[end]], "right") if end < len(order) else len(t)
                parts = [{name: column[cut:] for name, column in rows.items()}]
                yield {name: column[:cut] for name, column in rows.items()}

    def close(self) -> None:
        with self._open, suppress(OSError):  # a full disk has been reported
            self._end_file()

    def _start_file(self, schema: Any) -> None:
        self._end_file()
        self._files.append(str(Path(self._folder, f"{len(self._files)}.arrow")))
        sink = self._open.enter_context(pa.OSFile(self._files[-1], "wb"))
        self._writer, self._schema = pa.ipc.new_file(sink, schema), schema
        self._firsts.append([])

    def _end_file(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()


def _columns(reader: Any, block: int) -> Columns:
    batch = reader.get_batch(block)
    return dict(zip(batch.schema.names, map(np.from_dlpack, batch.columns), strict=True))
