"""Several sources as one run of records, which can be read from its start again and again."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from streameval.records import Record
from streameval.settings import Settings
from streameval.traces.inputs import Source
from streameval.traces.notes import ReadNotes
from streameval.traces.progress import progress_bar
from streameval.traces.read import read, split
from streameval.traces.read_ahead import in_parallel, on_a_thread

PART_BYTES = 16 << 20


class Trace:
    def __init__(
        self, sources: list[Source], settings: Settings, *, jobs: int = 1, progress: bool = False
    ) -> None:
        self.sources, self._jobs, self._progress = sources, jobs, progress
        self._read = partial(_read_source, settings)
        self.notes = ReadNotes()  # of the latest reading

    def records(self) -> Generator[Record, None, None]:
        """In the order of the sources, and of the rows in each."""
        notes = self.notes = ReadNotes()
        parts = self.sources if self._jobs == 1 else split_all(self.sources, PART_BYTES)
        if self._jobs > 1 and len(parts) > 1:
            records = in_parallel(parts, self._read, notes, self._jobs)
        else:
            records = on_a_thread(r for source in self.sources for r in self._read(source, notes))
        size, shown = sum(source.size for source in self.sources), 0
        with closing(records), progress_bar("Reading", size, self._progress) as show:
            for record in records:
                yield record
                if notes.bytes_read != shown:
                    show(shown := notes.bytes_read)


def split_all(sources: list[Source], size: int) -> list[Source]:
    return [part for source in sources for part in split(source, size)]


def _read_source(settings: Settings, source: Source, notes: ReadNotes) -> Iterator[Record]:
    return _read_journal(settings, source, notes) if source.is_state else read(source, notes)


def _read_journal(settings: Settings, source: Source, notes: ReadNotes) -> Iterator[Record]:
    from streameval.state.replay import read_state

    def refused(reason: str, count: int = 1) -> None:
        notes.rejected[reason] += count

    remarks: list[str] = []
    yield from read_state(source.path, settings, on_refusal=refused, notes=remarks)
    for remark in remarks:
        notes.say(source.name, remark.removeprefix(f"{Path(source.path)}: "))
    notes.bytes_read += source.size
