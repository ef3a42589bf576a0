"""Reads on other cores while the engine works. Records still come in the order of the files."""

import multiprocessing
import pickle
import signal
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from concurrent.futures.process import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from streameval.errors import StreamevalError
from streameval.records import Record
from streameval.replay.batches import weight
from streameval.traces.ahead import map_ahead, on_a_thread
from streameval.traces.formats.text import HEAD_BYTES
from streameval.traces.notes import ReadNotes
from streameval.traces.read import format_of
from streameval.traces.source import Source

ReadPart = Callable[[Source, ReadNotes], Iterator[Record]]
_Spooled = tuple[ReadNotes, list[list[Record]], Path | None]

_CHUNK = 60_000  # rows handed over at once
_CHUNKS_AHEAD = 4
_HELD_ROWS = 2_500_000  # of one part; the rest waits on disk
_GROUP_BYTES = 1 << 19
_WORTH_PROCESSES = 8 << 20  # bytes of input


def on_one_thread(records: Iterator[Record]) -> Generator[Record, None, None]:
    for chunk in on_a_thread(_chunks(records), _CHUNKS_AHEAD):
        yield from chunk


def in_parallel(
    parts: Sequence[Source], read: ReadPart, notes: ReadNotes, jobs: int, on_threads: bool
) -> Generator[Record, None, None]:
    """The records of `parts`, of which `jobs` are read at a time."""
    with tempfile.TemporaryDirectory(prefix="streameval-read-") as folder:
        work = partial(_spool, read, Path(folder))
        size = sum(part.size for part in parts)
        groups = list(grouped(parts, min(_GROUP_BYTES, size // (4 * jobs))))
        pool = _pool(min(jobs, len(groups)), on_threads)
        spooled = map_ahead(pool, work, enumerate(groups), jobs)
        try:
            for each in spooled:
                yield from _unspool(each, notes)
        except BrokenExecutor:
            raise StreamevalError(
                "a reading process ended early, perhaps for lack of memory; try fewer --jobs"
            ) from None
        finally:
            Path(folder, "stop").touch()  # a file, since threads and processes can both see one
            spooled.close()


def suit_threads(sources: Sequence[Source]) -> bool:
    """Threads start at once and copy nothing, but only Arrow's decoders run without the GIL.

    Those read Parquet, and CSV that is longer than its head.
    """
    if sum(source.size for source in sources) <= _WORTH_PROCESSES:
        return True
    kind = format_of(largest := max(sources, key=lambda source: source.size))
    return kind == "parquet" or (kind == "csv" and largest.size >= HEAD_BYTES)


def grouped(parts: Sequence[Source], size: int) -> Iterator[list[Source]]:
    """Small files share a task, up to `size` bytes."""
    group, total = list[Source](), 0
    for part in parts:
        if group and total + part.size > size:
            yield group
            group, total = [], 0
        group.append(part)
        total += part.size
    yield group


def _pool(jobs: int, on_threads: bool) -> Executor:
    if on_threads:
        return ThreadPoolExecutor(jobs, "streameval-read")
    return ProcessPoolExecutor(
        jobs,
        multiprocessing.get_context("spawn"),
        initializer=signal.signal,  # Ctrl-C is the parent's to handle
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk, rows = [], 0
    for record in records:
        chunk.append(record)
        rows += weight(record)
        if rows >= _CHUNK:
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk


def _spool(read: ReadPart, folder: Path, numbered: tuple[int, list[Source]]) -> _Spooled:
    parts, overflow, stop = numbered[1], folder / str(numbered[0]), folder / "stop"
    notes, held, rows = ReadNotes(), [], 0
    for chunk in _chunks(record for part in parts for record in read(part, notes)):
        if stop.exists():
            break
        rows += sum(map(weight, chunk))
        if rows <= _HELD_ROWS:
            held.append(chunk)
        else:
            with overflow.open("ab") as file:
                pickle.dump(chunk, file, protocol=5)
    return notes, held, overflow if rows > _HELD_ROWS else None


def _unspool(spooled: _Spooled, notes: ReadNotes) -> Iterator[Record]:
    part_notes, held, overflow = spooled
    while held:
        yield from held.pop(0)
    if overflow is not None:
        with overflow.open("rb") as file:
            while file.peek(1):
                yield from pickle.load(file)
        overflow.unlink()
    notes.merge(part_notes)
