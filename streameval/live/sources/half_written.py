"""Signs that a file is not yet whole."""

import os
import signal
import sys
from pathlib import Path

from streameval.traces.files import COMPRESSED_ENDINGS

# A reader refuses these by itself when they are cut short.
_BINARY = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".parquet", ".pq", ".msgpack", ".mpk")


def why_half_written(path: str) -> str | None:
    with open(path, "rb") as file:
        if _has_writer(file.fileno()):
            return "a program has it open for writing"
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 2))
        tail = file.read().removesuffix(b"\0")  # the second byte of a UTF-16 line break
    ending = Path(path).suffix.lower()
    if size == 0:
        return "it is empty"
    if ending in (*_BINARY, *COMPRESSED_ENDINGS) or tail.endswith((b"\n", b"\r")):
        return None
    if "json" in ending and tail.endswith((b"}", b"]")):
        return None
    return "its last line has no line break"


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing. False if it cannot tell."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        # A writer that comes during the lease signals us, by default with the fatal SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:  # another user's file, or a filesystem without leases
        return False
    return False
