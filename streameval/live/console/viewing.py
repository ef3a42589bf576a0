"""`streameval view`: a replay, shown as if it were a sidecar that has stopped receiving."""

import contextlib
import tempfile
import threading
from collections.abc import Generator, Iterator
from pathlib import Path

from streameval.batch import Frame, FrameBatch, StreamTable, join
from streameval.core import jit
from streameval.live.monitor import Health
from streameval.records import Record
from streameval.replay.loading import Replay, load_trace
from streameval.replay.trace import Trace
from streameval.settings import Settings
from streameval.state.archive import Archive
from streameval.state.archive_upkeep import seal
from streameval.state.damage import Damage
from streameval.state.manifest import Manifest
from streameval.state.pinned import FolderView
from streameval.traces.columns.frame_rows import holds_labels_alone
from streameval.traces.inputs import Inputs, find_sources

_SEAL_ROWS = 2**21
_JOIN_FRAMES = 2**14


class Viewed:
    """A replay, as the `Monitored` of a web app."""

    def __init__(self, replay: Replay, archive: Archive) -> None:
        self.lock = threading.Lock()
        self.engine, self.archive = replay.engine, archive
        self._health = Health(notes=tuple(replay.notes), kernels=jit.mode())

    def health(self) -> Health:
        return self._health


class _ArchivedTrace(Trace):
    """Puts the frames in an archive as they are read. A second reading starts a new one."""

    scratch: Path
    archive: Archive

    def records(self) -> Generator[Record, None, None]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        archive = self.archive = Archive(FolderView(folder), Damage(), Manifest())
        table, singles = StreamTable(), list[Frame]()
        with contextlib.closing(super().records()) as records:
            for record in records:
                if isinstance(record, FrameBatch) and not holds_labels_alone(record):
                    archive.add(join([record], table), 0)
                elif isinstance(record, Frame):
                    singles.append(record)
                if len(singles) == _JOIN_FRAMES:
                    archive.add(join(singles, table), 0)
                    singles.clear()
                if archive.unsealed.count >= _SEAL_ROWS:
                    seal(archive)
                yield record
        if singles:
            archive.add(join(singles, table), 0)
        seal(archive)


@contextlib.contextmanager
def viewed(inputs: Inputs, settings: Settings, jobs: int) -> Iterator[Viewed]:
    with tempfile.TemporaryDirectory(prefix="streameval-view-") as scratch:
        trace = _ArchivedTrace(find_sources(inputs, settings), settings, jobs=jobs, progress=True)
        trace.scratch = Path(scratch)
        replay = load_trace(trace, settings, progress=True)
        yield Viewed(replay, trace.archive)
