"""Bearer tokens: who may write, and who may read. No token ever enters a message or the log."""

import hashlib
import hmac
import logging
import re
from pathlib import Path

from streameval.errors import StreamevalError

log = logging.getLogger(__name__)

_TOKEN = re.compile(r"[!-~]{1,1024}")
_MAX_FILE = 2**20  # characters
_SHORT = 16


def read_tokens(path: Path) -> list[str]:
    """One a line, so that a new token can stand beside the old while senders change over."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_FILE + 1)
    except OSError as error:
        raise StreamevalError(f"{path}: {error.strerror}") from None
    if len(text) > _MAX_FILE:
        raise StreamevalError(f"{path} is over 1 MiB, so it is no file of tokens")
    tokens = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            if not _TOKEN.fullmatch(line):
                raise StreamevalError(
                    f"{path}: line {number} is not a token. Write one a line, in ASCII without "
                    "spaces, and save the file as UTF-8"
                )
            tokens.append(line)
    return tokens


def first_token(path: Path) -> str:
    if not (tokens := read_tokens(path)):
        raise StreamevalError(f"{path} holds no token; make one with: openssl rand -hex 24")
    return tokens[0]


class Tokens:
    """A token that may write may also read. Without a file for reading, anyone may read."""

    def __init__(self, write: Path | None = None, read: Path | None = None) -> None:
        self.allows_writing, self.guards_reading = write is not None, read is not None
        self._files = write, read
        for path in filter(None, self._files):
            first_token(path)  # an empty file is refused at the start, though not later
        self.reload()

    def reload(self) -> None:
        """A file that was emptied revokes its tokens. One that cannot be read changes nothing."""
        writers, readers = map(_digests, self._files)
        if set(writers) & set(readers):
            raise StreamevalError(
                "--token-file and --read-token-file share a token, which would let readers write"
            )
        self._writers, self._readers = writers, [*writers, *readers]

    def may_write(self, authorization: str) -> bool:
        return _holds_one(authorization, self._writers)

    def may_read(self, authorization: str) -> bool:
        return not self.guards_reading or _holds_one(authorization, self._readers)


def _digests(path: Path | None) -> list[bytes]:
    if path is None:
        return []
    tokens = read_tokens(path)
    if not tokens:
        log.warning("%s holds no token now, so it lets nobody in", path)
    elif min(map(len, tokens)) < _SHORT:
        log.warning("%s has a token under %d characters, which could be guessed", path, _SHORT)
    return list(map(_digest, tokens))


def _digest(token: str) -> bytes:
    """Digests are of one length, so the time that a comparison takes does not tell a token's."""
    return hashlib.sha256(token.encode()).digest()


def _holds_one(authorization: str, digests: list[bytes]) -> bool:
    scheme, _, token = authorization.strip().partition(" ")
    given = _digest(token.strip())
    matches = [hmac.compare_digest(given, digest) for digest in digests]
    return scheme.lower() == "bearer" and any(matches)
