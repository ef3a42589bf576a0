"""`serve --labels`: a table that is re-read whenever it changes, as a snapshot.

Each snapshot is compared with what was sent before, and the difference goes to the sidecar as
ordinary records, so the journal alone still gives the figures.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from itertools import chain, islice

import msgspec

from streameval.errors import StreamevalError, shown
from streameval.live.door import Message
from streameval.live.heap import return_free_pages
from streameval.live.inquiries import GuardInquiry
from streameval.live.sources.future_rows import FutureRows
from streameval.live.sources.half_written import why_half_written
from streameval.live.sources.label_changes import LabelChanges
from streameval.live.sources.label_memory import LabelMemory, Loss
from streameval.live.sources.label_snapshot import LabelSnapshot, SnapshotMaker
from streameval.live.sources.packed_labels import unpack_forms
from streameval.records import asset_of, type_of
from streameval.settings import Settings
from streameval.times import format_time
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.read import read
from streameval.traces.reading import BadRowError

log = logging.getLogger("streameval")

POLL = 0.5  # seconds, like the next two
QUIET = 2.0  # the rows must stay the same this long before a missing one is retracted
RETRY = 5.0
_BATCH = 1000  # records in a message


class LabelFile:
    def __init__(
        self,
        inputs: Inputs,
        settings: Settings,
        put: Callable[[Message], None],
        memory: LabelMemory,
        *,
        guard: bool = False,
        name: str = "--labels",
    ) -> None:
        """With `guard`, a mass retraction waits for `confirm`. Messages begin with `name`."""
        self.problem: str | None = None  # why the labels may not be those of the file
        self.note: str | None = None  # of rows that are probably misdated
        self.warning: str | None = None  # of rows that left the file, where that may be a mistake
        self.is_working = False  # it is reading the file, or sending what changed
        self._inputs, self._settings, self._put, self._guard = inputs, settings, put, guard
        self._memory, self._name = memory, name
        # The retractions that the guard holds (None until the file is read), and those let through.
        # Each is the hash of an identity.
        self._guarded: frozenset[int] | None = None if guard else frozenset()
        self._confirmed = frozenset[int]()
        self._is_hurried = False  # a confirmation waits, so even an unchanged file is read
        self._given = inputs.paths
        self._paths: list[str] = []
        self._snapshot = LabelSnapshot()  # as last read
        self._rows: dict[str, bytes] | None = None  # as last compared with the memory
        # The assets of which nothing is left to send, each with its rows in the file then.
        self._settled: dict[str, bytes | None] = {}
        self._quiet_at = self._held_since = math.inf
        self._ripe_at = math.inf  # by the wall clock: when the next row of the future can be sent
        self._waiting = 0  # the number of rows that wait for their time
        self._said: set[str] = set()  # the notes on the last reading, which are not logged again
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="label-file", daemon=True)

    def start(self) -> None:
        """Raises if the file is unusable, unless the memory shows that it has been read before.

        After a power cut, a sidecar must come back whatever state the file was left in.
        """
        if not (self._memory.load() or self._memory.sent):
            try:
                self._read()
            except BadRowError as error:
                raise StreamevalError(_for_serve(error)) from None
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def answer(self, inquiry: GuardInquiry) -> dict[str, object]:
        """For `label confirm`, from any thread."""
        guarded = self._guarded
        if inquiry.confirm and guarded is not None:
            self._confirmed, self.warning, self._is_hurried = guarded, None, True
        return {"waiting": None if guarded is None else len(guarded), "problem": self.problem}

    def deliver_once(self) -> None:
        """In place of `start`: take the file as it is, or stop at a `problem`."""
        try:
            while (again := self._refresh(self._stamp())) < math.inf and not self.problem:
                time.sleep(again)
        except BadRowError as error:
            raise StreamevalError(_for_serve(error)) from None

    def _run(self) -> None:
        seen, due = None, 0.0
        while not self._stopping.is_set():
            is_due = time.monotonic() >= due or time.time_ns() >= self._ripe_at
            if (stamp := self._stamp()) != seen or is_due or self._is_hurried:
                seen, self._ripe_at, self._is_hurried = stamp, math.inf, False
                self.is_working = True
                try:
                    again = self._refresh(stamp)
                except Exception as error:  # a reader may raise anything on half a file
                    self._report(f"{_for_serve(error)}; the labels stay as they were")
                    again = RETRY
                due, self.is_working = time.monotonic() + again, False
            self._stopping.wait(POLL)

    def _refresh(self, stamp: object) -> float:
        """Bring the sidecar up to date. Returns how soon to look again at an unchanged file."""
        self._deliver()
        doubt = self._read()
        size, now = sum(map(os.path.getsize, self._paths)), time.monotonic()
        if self._stamp() != stamp:
            return 0
        if (rows := self._snapshot.packed) != self._rows:
            self._rows, self._quiet_at = rows, now + QUIET
        self._settled = {a: packed for a, packed in self._settled.items() if packed == rows.get(a)}
        unsettled = [asset for asset in rows | self._memory.sent if asset not in self._settled]
        changes = LabelChanges(self._snapshot, self._memory, self._settings.aliases, unsettled)
        loss = self._memory.mass_loss(len(changes.vanished))
        guarded = frozenset(changes.vanished if loss and self._guard else ())
        is_whole, warning = now >= self._quiet_at and doubt is None, None
        if retracts := is_whole and guarded <= self._confirmed:
            warning = self._warn_of(None if guarded else loss, changes)
            for asset, lasting in changes.lasting.items():
                self._memory.forget(asset, lasting)  # so that they are warned of only once
            loss, guarded, self._confirmed = None, frozenset(), frozenset()
        # A file that is cut short can change a row or hide a revision, so take only new rows.
        is_less = changes.vanished or changes.lasting or size < self._memory.size
        is_too_soon = changes.has_final and doubt and now < self._quiet_at
        held = changes.not_new if (is_less and not is_whole) or is_too_soon else 0
        future = FutureRows(self._settings.live.max_future)
        due = changes.due(future, only_new=held > 0, retracts=retracts)
        self._memory.note(due, self._memory.size if held else size, loss)
        if warning or self._memory.unstored:  # one stays until the file next changes something
            self.warning = warning
        self._settled |= {asset: rows.get(asset) for asset in changes.settled}
        self._tell_of(future)
        self._deliver()
        self._guarded = guarded
        self._held_since = min(self._held_since, now) if held else math.inf
        if loss and guarded and not held:
            self._report(
                f"{loss[0]:,} of {loss[1]:,} labels have left the file, and still stand. If that "
                "is right, run `streameval label confirm`"
            )
        elif now < self._held_since + (QUIET if doubt else 30):
            self._report(None)
        else:
            self._report(f"{doubt or 'it keeps changing'}, so {held} changes are held back")
        if not held:
            return math.inf
        return self._quiet_at - now if now < self._quiet_at else RETRY

    def _warn_of(self, loss: Loss | None, changes: LabelChanges) -> str | None:
        """Log what has left the file and may be a mistake, and return that."""
        texts = []
        if loss is not None:
            texts.append(
                f"{loss[0]:,} of {loss[1]:,} labels have left the file, and were retracted. With "
                "--labels-guard, so many wait for `streameval label confirm`"
            )
        if rows := [row for rows in changes.lasting.values() for row in rows.values()]:
            texts.append(
                f"a regime or a retire cannot be retracted, so {len(rows):,} that left the file "
                f"still count, such as the {type_of(rows[0]).name} of asset "
                f"{shown(asset_of(rows[0]))} at {format_time(rows[0].t or 0)}"
            )
        if not texts:
            return None
        log.warning("%s", warning := f"{self._name}: {'; '.join(texts)}")
        return warning

    def _tell_of(self, future: FutureRows) -> None:
        if future.waiting and future.waiting != self._waiting:
            log.info("labels: %d reach past max_future, and wait for their time", future.waiting)
        self._ripe_at, self._waiting = future.ripe_at, future.waiting
        if (note := future.note(self._name)) and note != self.note:
            log.warning("%s", note)
        self.note = note

    def _read(self) -> str | None:
        """Take a snapshot. Returns why its rows may not be all."""
        sources = find_sources(self._inputs, self._settings)
        for source in sources:
            if not any(given.endswith(source.path) for given in self._given) or source.is_state:
                raise StreamevalError(f"--labels takes a file by its path, not {self._given[0]}")
        self._paths = [source.path for source in sources]
        maker = SnapshotMaker(self._snapshot)
        notes, doubt = ReadNotes(keeper=maker), None
        for source in sources:
            if why := why_half_written(source.path):
                doubt = f"{source.name} may be half-written: {why}"
            maker.file = source.name
            for record in read(source, notes):
                maker.add(record)
        self._snapshot = maker.finish()
        return_free_pages()
        for line in (lines := notes.lines()):
            if line not in self._said:
                log.info("%s", line)
        self._said = set(lines)
        return f"{notes.skipped} rows cannot be read" if notes.skipped else doubt

    def _stamp(self) -> object:
        stamps: list[object] = []
        for path in self._paths or self._given:
            try:
                status = os.stat(path)
                stamps.append((status.st_ino, status.st_size, status.st_ctime_ns))
            except OSError as error:
                stamps.append(error.errno)
        return stamps

    def _deliver(self) -> None:
        if not self._memory.unstored:
            return
        forms = chain.from_iterable(map(unpack_forms, self._memory.unstored))
        stored, count, retracted = threading.Event(), 0, 0
        while batch := list(islice(forms, _BATCH)):
            payload = msgspec.msgpack.encode(batch)
            stored.clear()
            self._put(Message([payload], reply=lambda _: stored.set()))
            count += len(batch)
            retracted += sum("retracted" in row for row in msgspec.msgpack.decode(payload))
            while not stored.wait(POLL):
                if self._stopping.is_set():
                    raise StreamevalError("the sidecar is stopping")
        log.info("labels: %d added or changed, %d retracted", count - retracted, retracted)
        self._memory.confirm()

    def _report(self, problem: str | None) -> None:
        problem = problem and f"{self._name}: {problem}"
        if problem and problem != self.problem and not self._stopping.is_set():
            log.warning("%s", problem)
        self.problem = problem


def _for_serve(error: Exception) -> str:
    if isinstance(error, BadRowError):  # its own advice is a flag that `serve` does not have
        return f"{error.args[0]}. Mend that row, which holds up the whole file"
    return str(error)
