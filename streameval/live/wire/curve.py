"""CURVE: the sidecar's key, and the allow-list of its clients' keys."""

import logging
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zmq

from streameval.client.connection import read_key
from streameval.errors import StreamevalError

if TYPE_CHECKING:
    from zmq.auth.thread import ThreadAuthenticator

_KEYS_LOGGED = 100

log = logging.getLogger("streameval")


def write_keys(name: Path) -> tuple[Path, Path]:
    """NAME.key and NAME.key_secret, in ZeroMQ's certificate format."""
    from zmq.auth import create_certificates

    _require_curve()
    paths = Path(f"{name}.key"), Path(f"{name}.key_secret")
    for path in paths:
        if os.path.lexists(path):
            raise StreamevalError(f"{path} exists; remove it first, or choose another name")
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    # Only its owner can enter this folder, so the secret is never open to others.
    with tempfile.TemporaryDirectory(dir=paths[0].parent) as private:
        public, secret = create_certificates(private, "new")
        os.chmod(secret, 0o600)
        os.replace(secret, paths[1])
        os.replace(public, paths[0])
    return paths


class Curve:
    def __init__(self, key: Path, clients: Path) -> None:
        _require_curve()
        self._public, secret = read_key(key)
        if secret is None:
            raise StreamevalError(f"--curve-key {key} is a public key; give the .key_secret file")
        if zmq.curve_public(secret) != self._public:
            raise StreamevalError(f"--curve-key {key}: its public and secret key are not a pair")
        self._secret, self._clients = secret, clients
        self._authenticator: ThreadAuthenticator | None = None
        self._turned_away: set[bytes] = set()
        self.read_clients()

    def read_clients(self) -> None:
        """A connection that was admitted before stays open."""
        if not self._clients.is_dir():
            raise StreamevalError(f"--curve-clients {self._clients} is not a folder")
        self._allowed = {read_key(path)[0] for path in self._clients.glob("*.key")}
        if not self._allowed:
            log.warning("--curve-clients %s has no .key file: nobody can connect", self._clients)

    def start(self, context: "zmq.Context[Any]") -> None:
        """Before any socket is bound: with no authenticator, CURVE admits every key."""
        from zmq.auth.thread import ThreadAuthenticator

        quiet = logging.Logger("zmq.auth", logging.ERROR)  # it would log every retry
        self._authenticator = ThreadAuthenticator(context, log=quiet)
        self._authenticator.start()
        self._authenticator.configure_curve_callback("*", self)

    def stop(self) -> None:
        if self._authenticator is not None:
            self._authenticator.stop()

    def secure(self, socket: "zmq.Socket[bytes]") -> None:
        socket.curve_server, socket.curve_secretkey = True, self._secret

    def callback(self, domain: str, key: bytes) -> bool:
        """The authenticator asks this of every client."""
        if key not in self._allowed | self._turned_away and len(self._turned_away) < _KEYS_LOGGED:
            self._turned_away.add(key)
            log.warning("refused the key %s: it is not in %s", key.decode(), self._clients)
        return key in self._allowed


def _require_curve() -> None:
    if not zmq.has("curve"):
        raise StreamevalError("this pyzmq was built without CURVE; install its wheel")
