"""Several sources as one run of records, which can be read from its start again and again."""

from collections.abc import Generator
from contextlib import closing

from streameval.records import Record
from streameval.replay.batches import weight
from streameval.replay.overview import read_source, with_overview
from streameval.replay.progress import progress_bar
from streameval.replay.read_ahead import in_parallel, on_one_thread, suit_threads
from streameval.settings import Settings
from streameval.traces.notes import ReadNotes
from streameval.traces.parts import split
from streameval.traces.read import format_of
from streameval.traces.source import Source

PART_BYTES = 48 << 20  # of text: about a million rows
HELD_ROWS = 4_000_000  # about 100 MB
_PARQUET_PACKS = 12  # Parquet holds about so many times more rows in a byte than text


class Trace:
    def __init__(
        self, sources: list[Source], settings: Settings, *, jobs: int = 1, progress: bool = False
    ) -> None:
        self.sources, self._jobs, self._progress = sources, jobs, progress
        self._settings, self._overviewed = settings, list[Source]()
        self.notes = ReadNotes()  # of the latest reading

    def records(self) -> Generator[Record, None, None]:
        """In the order of the sources, and of the rows in each."""
        notes = self.notes = ReadNotes()
        if not self._overviewed:
            self._overviewed = with_overview(self.sources, self._settings, progress=self._progress)
        sources = self._overviewed
        on_threads = self._jobs == 1 or suit_threads(sources)
        parts = sources if self._jobs == 1 else self._parts(on_threads)
        size, shown = sum(source.size for source in self.sources), 0
        if self._jobs > 1 and max((part.size for part in parts), default=0) < 0.9 * size:
            records = in_parallel(parts, read_source, notes, self._jobs, on_threads)
        else:
            records = on_one_thread(r for source in sources for r in read_source(source, notes))
        with closing(records), progress_bar("Reading", size, self._progress) as show:
            for record in records:
                yield record
                if notes.bytes_read != shown:
                    show(shown := notes.bytes_read)
        yield from notes.survey.last_records(self._settings)

    def _parts(self, for_threads: bool) -> list[Source]:
        share = sum(source.size for source in self.sources) // (2 * self._jobs)
        size = min(PART_BYTES, max(share, PART_BYTES // 16))
        return split_all(self._overviewed, size, for_threads=for_threads)


class HeldTrace(Trace):
    """For work that takes several looks: a trace that fits in memory is read only once."""

    _held: list[Record] | None = None

    def let_go(self) -> None:
        """Free what it holds. Another look would read the files again."""
        self._held = None

    def records(self) -> Generator[Record, None, None]:
        if self._held is not None:
            with progress_bar("Replaying", len(self._held), self._progress) as show:
                step = len(self._held) // 100 + 1
                for start in range(0, len(self._held), step):
                    yield from self._held[start : start + step]
                    show(start + step)
            return
        held, rows = [], 0
        with closing(super().records()) as records:
            for record in records:
                held.append(record)
                rows += weight(record)
                if rows > HELD_ROWS:
                    held.clear()
                yield record
        if rows <= HELD_ROWS:
            self._held = held


def split_all(sources: list[Source], size: int, *, for_threads: bool = False) -> list[Source]:
    """Parts with about as many rows as `size` bytes of text hold, where a file can be cut."""
    parts, packed = [], size // _PARQUET_PACKS
    for source in sources:
        is_packed = source.size > packed and format_of(source) == "parquet"
        parts += split(source, packed if is_packed else size, for_threads=for_threads)
    return parts
