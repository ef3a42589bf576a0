"""Warns before Linux kills the sidecar for passing the memory limit of its container or unit."""

import contextlib
import logging
import mmap
import time
from collections.abc import Iterator
from pathlib import Path

_WARN_AT, _CLEAR_AT = 0.85, 0.8  # of the limit; a scrape needs some of the rest
_EVERY = 10.0  # seconds

log = logging.getLogger("streameval")


class MemoryWatch:
    """Elsewhere than on Linux, and without a limit, it says nothing."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.note: str | None = None
        self._root, self._due = root, 0.0

    def check(self) -> None:
        """It looks only every few seconds, however often it is called."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _EVERY
        try:
            # The cgroup's own count would include the state folder's pages, which Linux can drop.
            used = int((self._root / "proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
            limit = min(self._limits(), default=0)
        except OSError:
            return
        if not limit or used < limit * (_CLEAR_AT if self.note else _WARN_AT):
            self.note = None
            return
        is_new = self.note is None
        self.note = (
            f"the sidecar uses {used >> 20:,} MiB of its memory limit of {limit >> 20:,} MiB, at "
            "which it is killed; raise that limit, or lower `max_labels`, `max_intervals` or "
            "`max_streams`"
        )
        if is_new:
            log.warning("%s", self.note)

    def _limits(self) -> Iterator[int]:
        """The limits of its cgroup and those above. A container may show only the top one."""
        for line in (self._root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                top, name = "sys/fs/cgroup", "memory.max"
            elif "memory" in controllers.split(","):
                top, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
            else:
                continue
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # no limit is written `max`
                    yield int((self._root / top / folder / name).read_text())
