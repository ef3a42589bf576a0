"""Delivers records to either socket of a sidecar, or says that it could not."""

import time
from typing import Any, Protocol

import zmq

from streameval.client.connection import Connection, CurveKeys
from streameval.client.outbox import Outbox
from streameval.client.packing import pack
from streameval.errors import StreamevalError

_TICK = 0.02


class Sender(Protocol):
    acknowledged: bool

    def send(self, records: list[dict[str, Any]]) -> None:
        """Waits for room, and never drops a record."""

    def wait(self, seconds: float) -> None: ...

    def finish(self) -> tuple[int, str | None]:
        """Waits for delivery. Gives the number of records refused, and the last reason."""

    def close(self) -> None: ...


def connect(endpoint: str, keys: CurveKeys | None, timeout: float) -> Sender:
    """A handshake succeeds only between matching socket types, which tells the two apart."""
    deadline = time.monotonic() + timeout
    push, dealer = Connection(endpoint, zmq.PUSH, keys), Connection(endpoint, zmq.DEALER, keys)
    while not (push.up or dealer.up) and time.monotonic() < deadline:
        push.wait(_TICK)
        dealer.wait(0)
    dealer.close()
    if push.up:
        return _Plain(push, timeout)
    push.close()
    if dealer.up:
        return _Acknowledged(Outbox(endpoint, keys, "streameval-send", True, 1), timeout)
    raise StreamevalError(
        f"no sidecar took the connection at {endpoint} within {timeout:g} s: {dealer.problem}. "
        "`streameval serve` prints the addresses that it listens on"
    )


class _Acknowledged:
    acknowledged = True
    _AHEAD = 8 << 20  # bytes, roughly, that may wait for their acknowledgement

    def __init__(self, outbox: Outbox, timeout: float) -> None:
        self._outbox, self._timeout, self._ahead = outbox, timeout, 0
        self._stored, self._moved_at = 0, time.monotonic()

    def send(self, records: list[dict[str, Any]]) -> None:
        self._check_progress()
        self._outbox.queue.extend(records)
        self._ahead += sum(200 + 2 * len(r["t"]) if _is_batch(r) else 200 for r in records)
        if self._ahead > self._AHEAD:
            self.finish()

    def wait(self, seconds: float) -> None:
        self._outbox.flush(0)
        time.sleep(seconds)
        self._check_progress()

    def finish(self) -> tuple[int, str | None]:
        while not self._outbox.flush(0.1):
            self._check_progress()
        self._ahead = 0
        return self._outbox.rejected, self._outbox.last_error

    def close(self) -> None:
        self._outbox.close(0)

    def _check_progress(self) -> None:
        outbox = self._outbox
        if outbox.delivered != self._stored or not outbox.buffered:
            self._stored, self._moved_at = outbox.delivered, time.monotonic()
        elif time.monotonic() - self._moved_at > self._timeout:
            raise StreamevalError(
                f"{outbox.connection.endpoint} acknowledged nothing for {self._timeout:g} s: "
                f"{outbox.connection.problem}. The sidecar has only a part of the trace"
            )


class _Plain:
    acknowledged = False

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout

    def send(self, records: list[dict[str, Any]]) -> None:
        for payload, _ in pack(records, _never_refused):
            deadline = time.monotonic() + self._timeout
            self.wait(0)
            while not self._connection.send(payload):
                if time.monotonic() > deadline:
                    raise self._lost(f"it took nothing for {self._timeout:g} s")
                self.wait(_TICK, to_send=True)

    def wait(self, seconds: float, to_send: bool = False) -> None:
        self._connection.wait(seconds, to_send=to_send)
        if not self._connection.up:
            raise self._lost(self._connection.problem)

    def finish(self) -> tuple[int, str | None]:
        self.wait(0)
        started = time.monotonic()
        self._connection.close(self._timeout)
        # ZeroMQ does not say whether it gave up on its queue; only the time that it took does.
        if time.monotonic() - started > 0.95 * self._timeout:
            raise self._lost(f"it did not take the last records within {self._timeout:g} s")
        return 0, None

    def close(self) -> None:
        self._connection.close()

    def _lost(self, why: str) -> StreamevalError:
        return StreamevalError(
            f"{self._connection.endpoint}: {why}. The sidecar has only a part of the trace; "
            "its --bind-acked socket would have resent the rest"
        )


def _is_batch(record: dict[str, Any]) -> bool:
    return isinstance(record.get("t"), bytes)


def _never_refused(error: Exception, count: int) -> None:
    raise error
