"""A ZeroMQ connection to a sidecar that knows whether it is up, and if not, why."""

import os
import re
import sys
import time
from dataclasses import dataclass

import zmq

from streameval.errors import StreamevalError

KeyFile = str | os.PathLike[str]

_REFUSALS: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "this key is not on the sidecar's allow-list",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "only one side uses CURVE keys, or a key is wrong",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "the handshake failed; check the port and the keys",
}
_EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | sum(_REFUSALS)
_NAMED_HOST = re.compile(r"tcp://(?!\[|[\d.]+:)")
_REOPEN_AFTER = 0.25
_REOPEN_AFTER_REFUSAL = 2.0


@dataclass(frozen=True, repr=False)
class CurveKeys:
    """CURVE keys as Z85 text."""

    server: bytes
    public: bytes
    secret: bytes


def load_keys(server_key: KeyFile | None, key: KeyFile | None) -> CurveKeys | None:
    """Read the sidecar's public key file and this device's secret one."""
    if server_key is None and key is None:
        return None
    if server_key is None or key is None:
        raise StreamevalError("CURVE needs both the sidecar's public key and your own secret key")
    public, secret = read_key(key)
    if secret is None:
        raise StreamevalError(f"{key} holds no secret key; name the file that ends in .key_secret")
    return CurveKeys(read_key(server_key)[0], public, secret)


def read_key(path: KeyFile) -> tuple[bytes, bytes | None]:
    """The public key in a file, and the secret one if it has that too."""
    from zmq.auth import load_certificate
    from zmq.utils import z85

    try:
        keys = load_certificate(path)
        if all(key is None or (len(key) == 40 and set(key) <= set(z85.Z85CHARS)) for key in keys):
            return keys
    except OSError as error:
        raise StreamevalError(f"{path}: {error.strerror or 'no such key file'}") from None
    except (ValueError, IndexError):
        pass
    raise StreamevalError(f"{path} is not a key file; make one with `streameval keygen`")


class Connection:
    """Each TCP connection gets a new socket, so that nothing stale is queued on the next one.

    That also covers a refused handshake, after which libzmq would never try again.
    """

    def __init__(self, endpoint: str, kind: int, keys: CurveKeys | None) -> None:
        self.endpoint = endpoint
        self.up = False
        self.problem = "nothing is listening there"
        self._kind, self._keys = kind, keys
        self._context = zmq.Context()
        self._reopen_at: float | None = None
        # A socket tries one address of a host name, so IPv4 and IPv6 take turns until one connects.
        self._ipv6 = "[" in endpoint
        self._events = _EVENTS | (zmq.EVENT_CONNECT_RETRIED if _NAMED_HOST.match(endpoint) else 0)
        try:
            self._open()
        except zmq.ZMQError as error:
            self._context.destroy(0)
            raise StreamevalError(
                f"cannot connect to {endpoint!r}: {zmq.strerror(error.errno or 0)}; "
                "write tcp://HOST:PORT or ipc://PATH"
            ) from None

    def _open(self) -> None:
        socket = self._context.socket(self._kind)
        socket.linger = 0
        socket.sndhwm = 32
        socket.ipv6 = self._ipv6
        # Keepalive finds a peer that lost power. ZMTP heartbeats are unsafe in libzmq 4.3.5.
        socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 30, 10
        socket.tcp_maxrt = 30_000
        if self._keys is not None:
            socket.curve_serverkey = self._keys.server
            socket.curve_publickey, socket.curve_secretkey = self._keys.public, self._keys.secret
        try:
            self._monitor = socket.get_monitor_socket(self._events)
            socket.connect(self.endpoint)
        except zmq.ZMQError:
            socket.disable_monitor()
            socket.close()
            raise
        self.socket = socket

    def wait(self, seconds: float, *, to_send: bool = False, bell: int | None = None) -> None:
        """Sleep until a reply, a change of `up`, room `to_send`, or input on the file `bell`."""
        if self._reopen_at is not None and time.monotonic() >= self._reopen_at:
            self._close_socket(0)
            self._open()  # if this fails, as with no file descriptors left, the next call tries
            self._reopen_at = None
        poller = zmq.Poller()
        poller.register(self._monitor, zmq.POLLIN)
        poller.register(self.socket, zmq.POLLIN | (zmq.POLLOUT if to_send and self.up else 0))
        if bell is not None:
            poller.register(bell, zmq.POLLIN)
        if self._monitor in dict(poller.poll(round(seconds * 1000))):
            self._note(int.from_bytes(self._monitor.recv_multipart()[0][:2], sys.byteorder))

    def _note(self, event: int) -> None:
        if self._reopen_at is not None:
            return
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self.up, self.problem = True, "it does not answer"
            return
        if event == zmq.EVENT_CONNECT_RETRIED:
            self._ipv6, self._reopen_at = not self._ipv6, time.monotonic() + _REOPEN_AFTER
            return
        pause = _REOPEN_AFTER if self.up else _REOPEN_AFTER_REFUSAL
        if not self.up and event not in _REFUSALS:
            event = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        self.up, self.problem = False, _REFUSALS.get(event, "the connection was lost")
        self._reopen_at = time.monotonic() + pause

    def send(self, *parts: bytes) -> bool:
        try:
            self.socket.send_multipart(parts, zmq.DONTWAIT)
        except zmq.Again:
            return False
        return True

    def replies(self) -> list[bytes]:
        found = []
        while self._kind == zmq.DEALER and self.socket.poll(0):
            found.append(self.socket.recv_multipart()[-1])
        return found

    def close(self, linger: float = 0) -> None:
        self._close_socket(linger if self.up else 0)
        self._context.destroy(0)

    def _close_socket(self, linger: float) -> None:
        if not self.socket.closed:
            # In this order: an event for a monitor that is closed blocks libzmq for good.
            self.socket.disable_monitor()
            self._monitor.close(0)
            self.socket.close(round(linger * 1000))
