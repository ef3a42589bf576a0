"""Runs `core.deriving` beside a sidecar's loop, on what its state folder keeps."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from streameval.core.deriving import Deriving
from streameval.core.frames.past import Tables, TrackKey
from streameval.core.memoirs import Extent
from streameval.live.sidecar import Sidecar
from streameval.records import FrameBatch, Record, StreamKey
from streameval.state.future import accepted_records
from streameval.state.migration import is_stand_in
from streameval.state.tiers import Tiers
from streameval.times import NEVER

_POLL = 0.25  # seconds
_RETRY = 60  # seconds, after an error
_BOOKMARK_LIFE = 600  # seconds without work

log = logging.getLogger("streameval")


class FolderMemoirs:
    """A state folder, as `Deriving` reads it. Any thread may."""

    def __init__(self, tiers: Tiers) -> None:
        self._archive, self._history = tiers.archive, tiers.history

    def reach(self, stream: StreamKey, kind: str) -> int:
        return self._archive.whole_from(stream, kind)

    def extent(self, stream: StreamKey, kind: str) -> Extent | None:
        reach, blocks = self.reach(stream, kind), self._archive.outline(stream, kind)
        if reach == NEVER and not len(blocks):
            return None
        first = NEVER if reach > NEVER else int(blocks["first"][0])
        last = int(blocks["last"].max(initial=reach - 1))
        return Extent(reach, first, last, int(blocks["count"].sum()))

    def chunks(self, stream: StreamKey, start: int, end: int, kind: str) -> Iterable[FrameBatch]:
        return self._archive.chunks(stream, start, end, kind)

    def tables(self, keys: Collection[TrackKey]) -> Mapping[TrackKey, Tables]:
        return self._history.tables(keys)

    def is_whole(self, asset: str) -> bool:
        return self._history.is_whole(asset)

    def records(self) -> Iterator[Record]:
        records = accepted_records(self._history.entries(), self._archive.max_future)
        return (record for record in records if not is_stand_in(record))


class Deriver:
    """Without a store there is nothing to derive from, and it does nothing."""

    def __init__(self, sidecar: Sidecar, give_way: Callable[[], None] = lambda: None) -> None:
        """`give_way` returns when nothing more urgent needs the interpreter."""
        self._sidecar, self._give_way, self._has_lock = sidecar, give_way, False
        self._deriving: Deriving | None = None
        self._one_at_a_time, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="deriver")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """What is left waits in the checkpoint for the next start."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def catch_up(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Do all that is waiting now, on this thread. False if it was stopped before the end."""
        sidecar = self._sidecar
        if sidecar.store is None:
            return True
        with self._one_at_a_time:
            engine = sidecar.engine
            if self._deriving is None or self._deriving.engine is not engine:
                memoirs = FolderMemoirs(sidecar.store.tiers)
                self._deriving = Deriving(engine, memoirs, self._locked)

            def between_batches() -> bool:
                if not self._has_lock:
                    self._give_way()
                return should_stop() or sidecar.engine is not engine

            return self._deriving.catch_up(between_batches)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._give_way()
        with self._sidecar.lock:
            self._has_lock = True
            try:
                yield
            finally:
                self._has_lock = False

    def _run(self) -> None:
        pause, worked_at = _POLL, time.monotonic()
        while self._sidecar.store is not None and not self._stopping.wait(pause):
            pause, start = _POLL, time.monotonic()
            try:
                with self._sidecar.lock:
                    is_behind = self._sidecar.engine.is_behind()
                if is_behind:
                    self.catch_up(self._stopping.is_set)
                    worked_at = time.monotonic()
                    # Frames that are always late must not take a whole core from the model.
                    pause = min(max(_POLL, 2 * (worked_at - start)), 5)
                elif start - worked_at > _BOOKMARK_LIFE:
                    with self._one_at_a_time:
                        self._deriving = None
            except Exception:
                log.exception("late frames or changed keys could not be worked in; trying again")
                pause = _RETRY
