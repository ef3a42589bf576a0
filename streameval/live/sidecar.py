"""Takes what was received through the journal into the engine. It knows no sockets."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from streameval.batch import FrameBatch
from streameval.core import engine, jit
from streameval.core.engine import Engine
from streameval.live import clocks
from streameval.live.clocks import ClockWatch
from streameval.live.door import Message, Receipt
from streameval.live.idle import IdleClocks
from streameval.live.inquiries import Inquiry
from streameval.live.memory_limit import MemoryWatch
from streameval.live.monitor import Health
from streameval.live.wire import decoding
from streameval.live.wire.acknowledged import Sequencer
from streameval.live.wire.decoding import Decoder
from streameval.records import Alarm, Clock, Heartbeat
from streameval.state.applier import Applier
from streameval.state.entries import Entry, Item, Refusal
from streameval.state.store import Store
from streameval.times import SECOND

_PATIENCE = 0.2  # seconds of waiting for the lock, after which the journal is synced first
_QUIET = 10.0  # seconds between two lines of the log for one reason of refusal
_FOLD_EVERY = 60 * SECOND  # without a store; with one, at each checkpoint

log = logging.getLogger("streameval")


def warm_up() -> None:
    """Compile every kernel, or load it from the cache."""
    engine.warm_up()
    decoding.warm_up()
    clocks.warm_up()


class Sidecar:
    """One thread feeds it. Others may read `engine` and `health` under `lock`.

    That thread alone uses the store, and waits for the disk without the lock.
    """

    def __init__(self, applier: Applier, store: Store | None = None) -> None:
        self.lock = threading.RLock()
        self.store = store
        self._started = time.time_ns()
        self._messages = self._gaps = self._duplicates = 0
        self._refusals, self._memory_watch = _RefusalLog(), MemoryWatch()
        self._unanswered: list[tuple[Message, Receipt]] = []  # they wait for a sync
        self._to_keep: dict[str, bytes | None] = {}
        self._disk_problem: str | None = None
        self._logged: set[str] = set()  # the store's notes that are in the log
        self._fold_at = time.monotonic_ns() + _FOLD_EVERY
        self._use(applier)

    @property
    def engine(self) -> Engine:
        return self.applier.engine

    def health(self) -> Health:
        self._idle.hear(self._clocks.review())
        notes, problem = list(self.applier.memory.notes), self.store and self.store.problem
        notes += [] if self.store is None else self.store.notes
        notes += filter(None, [self._memory_watch.note])
        return Health(
            started=self._started,
            problems=(f"disk full or failing: {problem}",) if problem else (),
            notes=tuple(notes),
            messages=self._messages,
            sequence_gaps=self._gaps,
            duplicate_messages=self._duplicates,
            clock_offsets=dict(self._clocks.offsets),
            clock_steps=dict(self._clocks.steps),
            last_label=self.applier.memory.last_label,
            journal_bytes=None if self.store is None else self.store.size,
            state=None if self.store is None else self.store.info,
            disk_full=bool(problem),
            kernels=jit.mode(),
        )

    def submit(self, messages: Sequence[Message]) -> list[Receipt]:
        """Journal and evaluate them, as one entry. `send_replies` says when they are durable."""
        receipts = [Receipt() for _ in messages]
        items: list[Item] = []
        owners: list[Receipt | None] = []  # of each item, if its message's records are counted
        to_tell = []

        def collect(receipt: Receipt | None) -> None:
            found = self._decoder.finish()
            items.extend(found)
            owners.extend([receipt] * len(found))
            if receipt is not None:
                receipt.accepted = sum(map(_count_records, found))

        with self._turn():
            sequencer = Sequencer(self.applier.memory.sequences)
            for message, receipt in zip(messages, receipts, strict=True):
                if message.reply is not None:
                    self._unanswered.append((message, receipt))
                if not self._admits(message, receipt, sequencer):
                    continue
                self._messages += len(message.payloads)
                if is_counted := message.is_answered or message.tell is not None:
                    collect(None)
                message.read(self._decoder, message.payloads)
                if is_counted:
                    collect(receipt)
                if message.tell is not None:
                    to_tell.append((message.tell, receipt))
            collect(None)
            self._gaps += sequencer.gaps
            sequences = [(*key, number) for key, number in sequencer.taken.items()]
            for position, refusal in self._take(items, sequences):
                if (owner := owners[position]) is not None:
                    owner.refusals.append(refusal)
                    owner.accepted -= refusal.count
            for tell, receipt in to_tell:
                tell(receipt)
        return receipts

    def answer(self, inquiry: Inquiry) -> dict[str, Any]:
        with self._turn():
            return inquiry.answer(self.engine)

    def keep(self, key: str, value: bytes | None) -> None:
        """Set a key of `Memory.kept`, or with None delete it, as a part of the next entry.

        Call it under the lock. From a message's `read`, that entry is the one with its records.
        """
        self._to_keep[key] = value

    def send_replies(self) -> None:
        """Reply to the messages that are durable, after a sync if one of them is urgent."""
        store, waiting = self.store, self._unanswered
        if not waiting:
            return
        if store is not None and store.sync_at is not None and store.journal.problem is None:
            if not any(message.is_urgent for message, _ in waiting):
                return
            store.sync()
        # On a failing disk, `tend_store` is what tries again.
        error, self._unanswered = self._journal_problem(), []
        for message, receipt in waiting:
            if error is not None and not message.is_answered:
                self._unanswered.append((message, receipt))
            elif message.reply is not None:
                receipt.error = receipt.error or error
                message.reply(receipt)

    def sync(self) -> bool:
        """Make all that was received durable. False if the disk fails."""
        return self.store is None or self.store.sync()

    def tick(self) -> None:
        """Call it a few times a second, for all that time alone brings about."""
        self._memory_watch.check()
        now = time.monotonic_ns()
        with self._turn():
            self._idle.hear(self._clocks.review())
            if records := self._idle.tick(now, time.time_ns()):
                self._journal_and_feed(Entry(time.time_ns(), list(records)))
            self._take()
            if self.store is None and now >= self._fold_at:
                self._fold_at = now + _FOLD_EVERY
                self.engine.fold()

    def tend_store(self) -> None:
        store = self.store
        if store is None:
            return
        if store.sync_at is not None and time.monotonic() >= store.sync_at:
            store.sync()
            self.send_replies()
        if store.wants_checkpoint():
            self.checkpoint()
        store.tend()
        for note in store.notes:
            if note not in self._logged:
                self._logged.add(note)
                log.warning("%s", note)
        if (problem := store.problem) != self._disk_problem:
            self._disk_problem = problem
            if problem:
                log.error("%s; the figures go on, but may not outlast a restart", problem)
            else:
                log.info("%s can be written again", store.folder)

    def checkpoint(self) -> None:
        if self.store is not None:
            with self._turn():
                self._take()
            self.store.checkpoint(self.applier, self._turn)

    def replace(self, applier: Applier) -> None:
        """Go on with another engine, after a change of settings."""
        with self._turn():
            steps = self._clocks.steps
            self._use(applier)
            self._clocks.steps = steps

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """The lock. However long a reader keeps it, the journal is synced in time."""
        if not self.lock.acquire(timeout=_PATIENCE):
            self.sync()
            self.lock.acquire()
        try:
            yield
        finally:
            self.lock.release()

    def _use(self, applier: Applier) -> None:
        self.applier, self._decoder = applier, Decoder(applier.engine.stream_id)
        self._clocks = ClockWatch(self._decoder.keys, applier.engine.settings)
        self._idle = IdleClocks(applier, time.monotonic_ns(), time.time_ns())

    def _journal_problem(self) -> str | None:
        store = self.store
        return None if store is None or store.journal.problem is None else store.problem

    def _admits(self, message: Message, receipt: Receipt, sequencer: Sequencer) -> bool:
        if message.is_answered and message.payloads:
            receipt.error = self._journal_problem()
        if receipt.error is not None or message.header is None:
            return receipt.error is None
        if sequencer.is_duplicate(message.header):
            self._duplicates += 1
            return False
        receipt.is_early = not sequencer.take(message.header)
        return not receipt.is_early

    def _take(
        self, items: Sequence[Item] = (), sequences: Sequence[tuple[str, str, int]] = ()
    ) -> list[tuple[int, Refusal]]:
        """Make an entry of these and of what `keep` was given. Refusals come with their places."""
        if not (items or sequences or self._to_keep):
            return []
        entry = Entry(time.time_ns(), list(items), list(sequences), kept=self._to_keep)
        self._to_keep = {}
        refusals = self._journal_and_feed(entry)
        for _, refusal in refusals:
            self._refusals.note(refusal)
        self._listen(entry, {position for position, _ in refusals})
        return refusals

    def _journal_and_feed(self, entry: Entry) -> list[tuple[int, Refusal]]:
        if self.store is not None:
            self.store.append(entry)
        return self.applier.feed(entry)

    def _listen(self, entry: Entry, refused: set[int]) -> None:
        """Note what the entry says of its assets' clocks, and that those assets are alive."""
        when = time.monotonic_ns(), entry.wall
        for position, item in enumerate(entry.items):
            if isinstance(item, FrameBatch):
                self._clocks.see_frames(item, *when)
            elif isinstance(item, Heartbeat):
                self._clocks.see_heartbeat(item, *when)
            elif isinstance(item, Alarm | Clock) and position not in refused:
                asset = item.asset if isinstance(item, Clock) else item.stream.asset
                self._idle.hear({asset: when[0]})


def _count_records(item: Item) -> int:
    if isinstance(item, Refusal):
        return item.count
    return len(item.t) if isinstance(item, FrameBatch) else 1


class _RefusalLog:
    """Logs what was refused, at a rate that a bad sender cannot raise."""

    def __init__(self) -> None:
        self._next: dict[str, float] = {}
        self._unsaid: dict[str, int] = {}

    def note(self, refusal: Refusal) -> None:
        reason, now = refusal.reason, time.monotonic()
        count = self._unsaid.pop(reason, 0) + refusal.count
        if now < self._next.get(reason, now):
            self._unsaid[reason] = count
            return
        self._next[reason] = now + _QUIET
        more = f" (and {count - 1:,} more like it)" if count > 1 else ""
        log.warning("rejected, %s: %s%s", reason, refusal.text, more)
