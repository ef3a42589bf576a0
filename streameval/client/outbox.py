"""The thread behind a producer: it packs, sends and resends. See docs/protocol.md."""

import contextlib
import logging
import math
import socket
import threading
import time
import uuid
from collections import deque
from typing import NamedTuple

import msgpack
import zmq

from streameval.client.connection import Connection, CurveKeys
from streameval.client.packing import Queued, pack

log = logging.getLogger("streameval.client")

BATCH = 10_000  # records packed at once, and so the longest that this thread keeps the GIL
WINDOW = 16  # messages sent and not yet acknowledged
TICK = 0.05
RESEND_AFTER = 2.0  # doubles while nothing is acknowledged
LONGEST_RESEND = 30.0
LOG_EVERY = 10.0
_NO_RECORDS = msgpack.packb([])  # a message that only asks for a sync


class _Numbered(NamedTuple):
    seq: int
    payload: bytes
    records: int


class Outbox:
    """Callers append to `queue` while it is shorter than `room`, and take no lock to do so."""

    def __init__(
        self, endpoint: str, keys: CurveKeys | None, name: str, acknowledged: bool, capacity: int
    ) -> None:
        self.queue: deque[Queued] = deque()
        self.room = self._capacity = capacity
        self.delivered = self.overflowed = self.unusable = self.rejected = 0
        self.last_error: str | None = None
        self.connection = Connection(endpoint, zmq.DEALER if acknowledged else zmq.PUSH, keys)
        self._acknowledged, self._name, self._boot = acknowledged, name, uuid.uuid4().hex
        self._messages: deque[_Numbered] = deque()
        self._held = 0  # records in `_messages`
        self._seq = self._in_flight = self._overflows_seen = 0
        self._flush_target = 0  # `flush` waits for this many records to be delivered
        self._sent_lazily = False  # whether the last message that was sent had `lazy`
        self._patience, self._resend_at = RESEND_AFTER, math.inf
        self._logged_at, self._stuck_at = -math.inf, time.monotonic() + LOG_EVERY
        self._progress = threading.Condition()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._linger: float | None = None  # set to stop the thread
        self._thread = threading.Thread(target=self._run, name="streameval-producer", daemon=True)
        self._thread.start()

    @property
    def buffered(self) -> int:
        with self._progress:
            return self._held + len(self.queue)

    def refuse(self, error: Exception, count: int = 1) -> None:
        self.unusable += count
        self.last_error = f"a record was dropped: {error}"

    def flush(self, timeout: float | None) -> bool:
        with self._progress:
            # Records that turn out to be unusable lower the total, hence the second test.
            target = self._flush_target = self.delivered + self.buffered
            self._ring()
            return self._progress.wait_for(
                lambda: self.delivered >= target or not self.buffered, timeout
            )

    def close(self, timeout: float | None) -> bool:
        """False if records were left undelivered."""
        started = time.monotonic()
        self.flush(timeout)
        self._linger = 60.0 if timeout is None else max(0, started + timeout - time.monotonic())
        self._ring()
        self._thread.join()
        if left := self.buffered:
            self.overflowed += left
            self.last_error = f"closed with {left} records undelivered: {self.connection.problem}"
            log.warning("%s: %s", self.connection.endpoint, self.last_error)
        self.queue.clear()
        self._messages.clear()
        self.room = self._held = 0
        self._bell.close()
        self._ringer.close()
        return not left

    def _ring(self) -> None:
        with contextlib.suppress(OSError):
            self._ringer.send(b"!")

    def _run(self) -> None:
        self._bell.setblocking(False)
        logged = (0, 0, 0)
        while self._linger is None:
            try:
                self._turn()
            except Exception as error:  # such as no file descriptors left; the next turn retries
                self.last_error = f"cannot send: {error}"
                time.sleep(TICK)
            troubles = (self.overflowed, self.unusable, self.rejected)
            if troubles != logged and time.monotonic() >= self._logged_at + LOG_EVERY:
                logged, self._logged_at = troubles, time.monotonic()
                self._log()
            self._watch_for_outage()
        if (self.overflowed, self.unusable, self.rejected) != logged:
            self._log()
        self.connection.close(0 if self._acknowledged else self._linger)

    def _watch_for_outage(self) -> None:
        """Say so once, long before the buffer is full: the address or a key may be wrong."""
        if not self.queue and not self._messages:
            self._stuck_at = time.monotonic() + LOG_EVERY
        elif time.monotonic() >= self._stuck_at:
            self._stuck_at = math.inf
            self.last_error = f"records are waiting: {self.connection.problem}"
            self._log()

    def _log(self) -> None:
        log.warning(
            "%s: %s (so far %d dropped, %d rejected)",
            *(self.connection.endpoint, self.last_error),
            *(self.overflowed + self.unusable, self.rejected),
        )

    def _turn(self) -> None:
        self.connection.wait(
            0 if len(self.queue) >= BATCH else TICK,
            to_send=bool(self._messages) and not self._acknowledged,
            bell=self._bell.fileno(),
        )
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(4096)
        for reply in self.connection.replies():
            self._read(reply)
        # While nothing can be sent, wait for full batches: they take less memory.
        if len(self.queue) >= BATCH or (self.connection.up and len(self._messages) < WINDOW):
            self._pack()
        if self.overflowed != self._overflows_seen:
            self.last_error = f"the buffer is full: {self.connection.problem}"
        if not self.connection.up:
            self._in_flight, self._patience, self._resend_at = 0, RESEND_AFTER, math.inf
        elif self._acknowledged:
            self._send_window()
        else:
            while self._messages and self.connection.send(self._messages[0].payload):
                self._deliver()

    def _pack(self) -> None:
        with self._progress:
            count = min(len(self.queue), BATCH)
            if not count:
                return
            if self.overflowed != self._overflows_seen:
                self._overflows_seen = self.overflowed
                self._seq += 1  # the sidecar counts the skipped number as a gap
            take = self.queue.popleft
            for payload, records in pack([take() for _ in range(count)], self.refuse):
                self._seq += 1
                self._messages.append(_Numbered(self._seq, payload, records))
                self._held += records
            self.room = self._capacity - self._held
            if not self.queue:  # unusable records will never be delivered
                self._flush_target = min(self._flush_target, self.delivered + self._held)
            self._progress.notify_all()

    def _send_window(self) -> None:
        now = time.monotonic()
        if now >= self._resend_at:
            self._in_flight, self._resend_at = 0, math.inf
            self._patience = min(2 * self._patience, LONGEST_RESEND)
        # After a silence, resend one message only: a whole window would clog a slow link.
        window = WINDOW if self._patience == RESEND_AFTER else 1
        # The sidecar's next sync is soon enough, unless a flush waits or the buffer is filling.
        in_haste = self.delivered < self._flush_target or 4 * self._held >= self._capacity
        if in_haste and self._sent_lazily and 0 < self._in_flight == len(self._messages):
            self._seq += 1
            self._messages.append(_Numbered(self._seq, _NO_RECORDS, 0))
        while self._in_flight < min(window, len(self._messages)):
            message, oldest = self._messages[self._in_flight], self._messages[0].seq
            if message.seq != oldest + self._in_flight:
                break  # the sidecar takes a message after a gap only once it is the oldest held
            header = {"producer": self._name, "boot": self._boot, "seq": message.seq}
            lazy = not in_haste and self._in_flight < WINDOW // 2
            header |= {"from": oldest, "lazy": True} if lazy else {"from": oldest}
            if not self.connection.send(msgpack.packb(header), message.payload):
                break
            self._sent_lazily = lazy
            self._in_flight += 1
            self._resend_at = min(self._resend_at, now + self._patience)

    def _read(self, data: bytes) -> None:
        reply = msgpack.unpackb(data)
        if reply.get("boot") != self._boot:
            return
        if "error" in reply:
            self.connection.problem = self.last_error = f"not stored: {reply['error']}"
            return
        # The sidecar stores in order, so this answers for the earlier messages too.
        while self._messages and self._messages[0].seq <= reply["ack"]:
            if self._messages[0].seq == reply["ack"] and reply.get("rejected"):
                self.rejected += reply["rejected"]
                self.last_error = f"rejected: {'; '.join(reply.get('errors', ()))}"
            self._deliver()
            self._in_flight, self._patience = max(0, self._in_flight - 1), RESEND_AFTER
            self._resend_at = time.monotonic() + RESEND_AFTER if self._in_flight else math.inf

    def _deliver(self) -> None:
        with self._progress:
            records = self._messages.popleft().records
            self._stuck_at = time.monotonic() + LOG_EVERY
            self.delivered += records
            self._held -= records
            self.room = self._capacity - self._held
            self._progress.notify_all()
