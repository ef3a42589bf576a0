"""Logs what was refused, at a rate that a bad sender cannot raise."""

import logging
import time

from streameval.state.entries import Refusal

_QUIET = 10.0  # seconds between two lines for one reason

log = logging.getLogger("streameval")


class RefusalLog:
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
