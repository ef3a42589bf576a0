"""Sorts frames by time: in memory while they are few, else on disk with DuckDB."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import StreamevalError, require_extra
from streameval.records import Frame, FrameBatch, StreamKey
from streameval.times import NO_TIME
from streameval.traces.batches import columns, take

IN_MEMORY = 1_000_000  # rows
BATCH = 65_536
_SORT_MEMORY = "80MB"
_NO_LABEL = -1
_ABSENT = {"received": np.int64(NO_TIME), "emitted": np.int64(NO_TIME), "label": np.int8(_NO_LABEL)}

Columns = dict[str, NDArray[Any]]


class FrameSorter:
    """Add all frames, then read them in time order as often as needed, then close."""

    def __init__(self) -> None:
        self.rows = 0
        self._ids: dict[StreamKey, int] = {}
        self._names = {"t", "score", "index"}
        self._singles: list[tuple[int, float, int, int, int]] = []
        self._held: list[Columns] = []
        self._held_rows = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._sorted: Columns | Path | None = None

    @property
    def has_labels(self) -> bool:
        return "label" in self._names

    def add(self, frames: Frame | FrameBatch) -> None:
        if isinstance(frames, Frame):
            stream = self._ids.setdefault(frames.stream, len(self._ids))
            received = NO_TIME if frames.received is None else frames.received
            emitted = NO_TIME if frames.emitted is None else frames.emitted
            self._singles.append((frames.t, frames.score, stream, received, emitted))
            if len(self._singles) == BATCH:
                self._hold_singles()
        elif len(frames.t):
            ids = np.array([self._ids.setdefault(k, len(self._ids)) for k in frames.streams], "i4")
            part = columns(frames)
            part["index"] = ids[part["index"]] if "index" in part else ids[:1].repeat(len(frames.t))
            if frames.label is not None:
                part["label"] = frames.label.astype(np.int8)
            self._hold(part)

    def batches(self) -> Iterator[FrameBatch]:
        """All frames, without their labels."""
        streams = list(self._ids)
        for part in self._parts():
            part.pop("label", None)
            yield FrameBatch(streams, **part)

    def labelled_batches(self) -> Iterator[FrameBatch]:
        """The frames that came from a table with a label column."""
        streams = list(self._ids)
        for part in self._parts() if self.has_labels else ():
            label = part.pop("label")
            yield take(FrameBatch(streams, label=label > 0, **part), label != _NO_LABEL)

    def close(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def _hold_singles(self) -> None:
        types = {"t": "i8", "score": "f8", "index": "i4", "received": "i8", "emitted": "i8"}
        table, self._singles = np.array(self._singles, list(types.items())), []
        absent = [name for name in ("received", "emitted") if (table[name] == NO_TIME).all()]
        self._hold({name: table[name].copy() for name in types if name not in absent})

    def _hold(self, part: Columns) -> None:
        self._names.update(part)
        self._held.append(part)
        self._held_rows += len(part["t"])
        self.rows += len(part["t"])
        if self._held_rows > IN_MEMORY:
            self._spill()
        elif len(self._held) > 4096:  # the arrays' own headers would outweigh their rows
            self._held = [self._joined()]

    def _joined(self) -> Columns:
        return {
            name: np.concatenate(
                [p[name] if name in p else np.full(len(p["t"]), _ABSENT[name]) for p in self._held]
            )
            for name in sorted(self._names)
        }

    def _spill(self) -> None:
        require_extra("files", "Sorting a trace of this size", "duckdb", "pyarrow")
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="streameval-sort-")
        # pa.array would import pandas, where that is installed, and cost its memory.
        table = {
            name: pa.Array.from_buffers(
                pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)]
            )
            for name, column in self._joined().items()
        }
        try:
            pq.write_table(
                pa.Table.from_arrays(list(table.values()), names=list(table)),
                Path(self._folder.name) / f"rows-{self.rows}.parquet",
                row_group_size=2 * BATCH,
                compression="none",
                use_dictionary=["index"],
                write_statistics=False,
            )
        except OSError as error:
            raise _cannot_sort(error) from None
        self._held, self._held_rows = [], 0

    def _sort(self) -> Columns | Path:
        if self._singles:
            self._hold_singles()
        if self._folder is not None:
            if self._held:
                self._spill()
            return _sort_files(Path(self._folder.name), self._names)
        if not self._held:
            return {"t": np.empty(0, np.int64)}
        table, self._held = self._joined(), []
        order = np.argsort(table["t"], kind="stable")
        return {name: table.pop(name)[order] for name in list(table)}

    def _parts(self) -> Iterator[Columns]:
        if self._sorted is None:
            self._sorted = self._sort()
        if isinstance(self._sorted, Path):
            yield from _read_file(self._sorted)
            return
        for start in range(0, self.rows, BATCH):
            yield {name: column[start : start + BATCH] for name, column in self._sorted.items()}


def _sort_files(folder: Path, names: set[str]) -> Path:
    import duckdb
    import pyarrow as pa

    pa.default_memory_pool().release_unused()  # what the reading used is of no use to DuckDB
    files, target = sorted(folder.glob("rows-*.parquet")), folder / "sorted.parquet"
    config: dict[str, Any] = {
        "memory_limit": _SORT_MEMORY,
        "threads": 1,  # each thread needs room of its own under the limit
        "temp_directory": str(folder / "runs"),
        "autoinstall_known_extensions": False,
    }
    # Files spilled before the first batch with an optional column lack that column.
    selected = ", ".join(
        f'coalesce("{name}", {_ABSENT[name]}) AS "{name}"' if name in _ABSENT else f'"{name}"'
        for name in sorted(names)
    )
    try:
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            rows = database.read_parquet([str(file) for file in files], union_by_name=True)
            rows.select(selected).order("t").write_parquet(str(target), compression="uncompressed")
    except (duckdb.Error, RuntimeError) as error:
        if "interrupted" in str(error).lower():  # how DuckDB passes Ctrl-C on
            raise KeyboardInterrupt from None
        raise _cannot_sort(error) from None
    for file in files:
        file.unlink()
    return target


def _cannot_sort(error: Exception) -> StreamevalError:
    why = str(error).partition("\n")[0]
    return StreamevalError(
        f"could not sort the trace in {tempfile.gettempdir()}: {why}; TMPDIR names another folder"
    )


def _read_file(path: Path) -> Iterator[Columns]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, pre_buffer=False) as file:
        for group in range(file.num_row_groups):
            for batch in file.read_row_group(group, use_threads=False).to_batches():
                yield {name: np.from_dlpack(batch[name]).copy() for name in batch.schema.names}
