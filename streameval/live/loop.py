"""The one thread that waits on the inlets and feeds the sidecar."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import zmq

from streameval.live.door import Inbox, Inlet
from streameval.live.sidecar import Sidecar

_TICK = 0.25  # seconds
# After a few messages the loop lets more gather, since a round costs as much as a hundred frames.
_NAP, _FEW = 0.025, 200
# A flood may pause for a moment while ZeroMQ fills its queue again. A nap would then hold it up.
_FLOOD, _PAUSES = 1000, 4
_LAST_DRAIN = 2.0


class Loop:
    def __init__(self, sidecar: Sidecar, inlets: Sequence[Inlet]) -> None:
        self._sidecar, self._waker = sidecar, Inbox()
        self.is_behind = False  # it goes from one round to the next without waiting
        self._inlets = [self._waker, *inlets]
        self._calls: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._stopping, self._ended = threading.Event(), threading.Event()
        self._everything, self._awaited = zmq.Poller(), zmq.Poller()
        for inlet in self._inlets:
            self._everything.register(inlet.bell, zmq.POLLIN)
            if inlet.is_awaited:
                self._awaited.register(inlet.bell, zmq.POLLIN)

    def call(self, work: Callable[[], None]) -> None:
        """From another thread: do `work` between two rounds, and raise what it raises."""
        done: Future[None] = Future()
        self._calls.append((work, done))
        self._waker.ring()
        while not self._ended.is_set():
            with contextlib.suppress(TimeoutError):
                return done.result(_TICK)

    def stop(self) -> None:
        self._stopping.set()
        self._waker.ring()

    def run(self) -> None:
        """Until `stop`. Then it takes in what is still queued, and leaves a checkpoint."""
        try:
            tick_at, taken, since_flood = 0.0, 0, _PAUSES
            while not self._stopping.is_set():
                if taken < _FEW:
                    naps = taken and since_flood >= _PAUSES
                    poller, wait = (self._awaited, _NAP) if naps else (self._everything, _TICK)
                    poller.poll(math.ceil(min(wait, self._until_sync()) * 1000))
                taken = self.round()
                self.is_behind = taken >= _FEW
                since_flood = 0 if taken >= _FLOOD else since_flood + (not self.is_behind)
                if (now := time.monotonic()) >= tick_at:
                    tick_at = now + _TICK * 0.9
                    self._sidecar.tick()
                self._do_calls()
            deadline = time.monotonic() + _LAST_DRAIN
            while (self.round() or self._everything.poll(20)) and time.monotonic() < deadline:
                pass
            self._sidecar.checkpoint()
            self._sidecar.send_replies()
        finally:
            self._ended.set()
            self._waker.close()

    def round(self) -> int:
        """Take in what is waiting. Returns the number of payloads that want no reply."""
        sidecar = self._sidecar
        has_room = sidecar.store is None or sidecar.store.has_room
        messages = [message for inlet in self._inlets for message in inlet.take(has_room)]
        if messages:
            sidecar.submit(messages)
        sidecar.send_replies()
        sidecar.tend_store()
        # Large payloads come a few at a time even from a full queue, so a kilobyte counts as one.
        lists = (message.payloads for message in messages if message.reply is None)
        taken = sum(max(len(each), sum(map(len, each[:_FEW])) // 1000) for each in lists)
        for message in messages:
            message.payloads = ()  # its reply may wait for a sync, and needs none of them
        return taken

    def _until_sync(self) -> float:
        store = self._sidecar.store
        if store is None or store.sync_at is None:
            return math.inf
        return max(0, store.sync_at - time.monotonic())

    def _do_calls(self) -> None:
        while self._calls:
            work, done = self._calls.popleft()
            try:
                work()
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)
