"""How requests share the sidecar, so that neither records nor scrapes wait long."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from streameval.live.web.exchange import HttpError

MAX_WAITING = 32
PATIENCE = 10.0  # seconds that a request waits behind others
_REST = 6  # while records queue up, requests rest this many times as long as the last one took
_LONGEST_REST, _LOOK_EVERY = 3.0, 0.02  # seconds


class Turns:
    """A short queue in which one request works at a time. The rest are told to come back."""

    def __init__(self, is_behind: Callable[[], bool] = lambda: False) -> None:
        """While records queue up, as `is_behind` says, requests leave them most of the time."""
        self._waiting = threading.Semaphore(MAX_WAITING)
        self._working = threading.Semaphore()
        self._is_behind, self._rest_until = is_behind, 0.0
        self._scrapes: set[object] = set()  # those being answered
        self._work_until = 0.0  # `give_way` does not pause before then

    @contextlib.contextmanager
    def scraping(self) -> Iterator[None]:
        self._scrapes.add(scrape := object())
        try:
            yield
        finally:
            self._scrapes.remove(scrape)

    def give_way(self) -> None:
        """Pause background work while scrapes are answered, but for at most half of the time.

        Call it without the lock.
        """
        if not self._scrapes or (start := time.monotonic()) < self._work_until:
            return
        while self._scrapes and time.monotonic() < start + _LONGEST_REST:
            time.sleep(_LOOK_EVERY)
        self._work_until = 2 * time.monotonic() - start

    @contextlib.contextmanager
    def take(self, *, is_quick: bool = False) -> Iterator[None]:
        """A request's turn. One that `is_quick` does not rest first."""
        with place_in(self._waiting, 0):
            until = 0.0 if is_quick else self._rest_until
            while time.monotonic() < until and self._is_behind():
                time.sleep(_LOOK_EVERY)
            with place_in(self._working, PATIENCE):
                start = time.monotonic()
                try:
                    yield
                finally:
                    end = time.monotonic()
                    owed = max(0, self._rest_until - start) if self._is_behind() else 0
                    self._rest_until = end + min(owed + _REST * (end - start), _LONGEST_REST)


@contextlib.contextmanager
def place_in(places: threading.Semaphore, patience: float) -> Iterator[None]:
    if not places.acquire(timeout=patience):
        raise HttpError(503, "the sidecar is busy; try again")
    try:
        yield
    finally:
        places.release()
