"""The one thread that waits on the sockets and feeds the sidecar."""

import contextlib
import queue
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import msgpack
import zmq

from streameval.live.sidecar import Sidecar
from streameval.live.wire.decoding import Submitted
from streameval.live.wire.sockets import Sockets, drain, drain_multipart

_TICK = 0.25  # seconds
# After a few messages the loop lets more gather, since a round costs as much as a hundred frames.
_NAP, _FEW = 0.025, 200
_LAST_DRAIN = 2.0
_QUEUED = 256


class Loop:
    def __init__(self, sidecar: Sidecar, sockets: Sockets) -> None:
        self._sidecar, self._sockets = sidecar, sockets
        self._submitted = queue.Queue[tuple[Submitted, Callable[[], None] | None]](_QUEUED)
        self._unstored: list[Callable[[], None]] = []
        self._calls: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._stopping, self._ended = threading.Event(), threading.Event()
        self._released = False
        self._bell, self._rope = socket.socketpair()
        self._bell.setblocking(False)
        self._rope.setblocking(False)
        self._everything, self._urgent = zmq.Poller(), zmq.Poller()
        for source in (self._bell, sockets.acked):
            if source is not None:
                self._urgent.register(source, zmq.POLLIN)
        for source in (self._bell, sockets.acked, sockets.pull, sockets.sub):
            if source is not None:
                self._everything.register(source, zmq.POLLIN)

    def submit(
        self,
        payload: bytes,
        *,
        defaults: Mapping[str, Any] | None = None,
        on_stored: Callable[[], None] | None = None,
    ) -> None:
        """From any thread. It waits while the queue is full; `on_stored` are called in order."""
        while True:
            try:
                self._submitted.put(((payload, defaults), on_stored), timeout=_TICK)
            except queue.Full:
                if self._released:
                    return
            else:
                return self._ring()

    def release_sources(self) -> None:
        """From now on `submit` gives up on a full queue, so that its callers can be stopped."""
        self._released = True

    def call(self, work: Callable[[], None]) -> None:
        """From another thread: do `work` between two rounds, and raise what it raises."""
        done: Future[None] = Future()
        self._calls.append((work, done))
        self._ring()
        while not self._ended.is_set():
            with contextlib.suppress(TimeoutError):
                return done.result(_TICK)

    def stop(self) -> None:
        self._stopping.set()
        self._ring()

    def run(self) -> None:
        """Until `stop`. Then it takes in what is still queued, and leaves a checkpoint."""
        try:
            tick_at, taken = 0.0, 0
            while not self._stopping.is_set():
                if taken < _FEW:
                    poller, wait = (self._urgent, _NAP) if taken else (self._everything, _TICK)
                    poller.poll(int(wait * 1000))
                taken = self.round()
                if (now := time.monotonic()) >= tick_at:
                    tick_at = now + _TICK * 0.9
                    self._sidecar.tick()
                self._do_calls()
            deadline = time.monotonic() + _LAST_DRAIN
            while (self.round() or self._everything.poll(20)) and time.monotonic() < deadline:
                pass
            self._sidecar.checkpoint()
        finally:
            self.close()

    def close(self) -> None:
        self._ended.set()
        self._bell.close()
        self._rope.close()

    def round(self) -> int:
        """Take in what is waiting. Returns the number of unacknowledged messages among it."""
        sidecar, sockets = self._sidecar, self._sockets
        payloads = [] if sockets.pull is None else drain(sockets.pull)
        if sockets.sub is not None:  # a first part is a topic
            payloads += [parts[-1] for parts in drain_multipart(sockets.sub)]
        if payloads:
            sidecar.receive(payloads)
        if sockets.acked is not None and (messages := drain_multipart(sockets.acked)):
            for way_back, reply in sidecar.receive_acked(messages):
                sockets.acked.send_multipart([*way_back, msgpack.packb(reply)])
        self._take_submitted()
        sidecar.tend_store()
        # Large messages come a few at a time even from a full queue.
        return max(len(payloads), sum(map(len, payloads[:_FEW])) // 1000)

    def _take_submitted(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(2**16)
        store = self._sidecar.store
        if (count := self._submitted.qsize()) and (store is None or store.has_room):
            taken = [self._submitted.get_nowait() for _ in range(count)]
            self._sidecar.receive_submitted([message for message, _ in taken])
            self._unstored += [on_stored for _, on_stored in taken if on_stored is not None]
        # On a failing disk, `tend_store` is what tries again.
        if self._unstored and not (store and store.journal.problem) and self._sidecar.sync():
            stored, self._unstored = self._unstored, []
            for on_stored in stored:
                on_stored()

    def _do_calls(self) -> None:
        while self._calls:
            work, done = self._calls.popleft()
            try:
                work()
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # it is ringing already, or the loop has ended
            self._rope.send(b"!")
