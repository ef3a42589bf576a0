"""Ctrl-C and SIGTERM end a command through its clean-ups, and without a traceback."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

_AGAIN_AFTER = 0.5  # seconds; time enough to unwind, if the lost signal has caused an error


class _Interrupts:
    def __init__(self) -> None:
        self.received: int | None = None
        self.again: threading.Timer | None = None

    def on_signal(self, number: int, _: object) -> NoReturn:
        self.received = number
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def on_unraisable(self, lost: "sys.UnraisableHookArgs") -> None:
        """An exception cannot leave a callback, and numba's compiler runs many."""
        if self.received is None:
            sys.__unraisablehook__(lost)
        elif isinstance(lost.exc_value, KeyboardInterrupt | SystemExit):
            self.again = threading.Timer(_AGAIN_AFTER, signal.raise_signal, [self.received])
            self.again.daemon = True
            self.again.start()


@contextlib.contextmanager
def quiet_interrupts() -> Iterator[None]:
    """For the whole life of a process. It then exits with 128 plus the signal's number."""
    interrupts = _Interrupts()
    sys.unraisablehook = interrupts.on_unraisable
    signal.signal(signal.SIGTERM, interrupts.on_signal)
    # A shell's background job ignores Ctrl-C, and should go on doing so.
    if heeded := signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupts.on_signal)
    try:
        yield
    except (KeyboardInterrupt, Exception):
        # An import or a compilation that is cut short fails with an error of its own.
        if interrupts.received is None:
            raise
        sys.exit(128 + interrupts.received)
    finally:
        if interrupts.again is not None:
            interrupts.again.cancel()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if heeded:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
