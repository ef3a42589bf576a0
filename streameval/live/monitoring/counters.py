"""Keeps the exported counters from falling.

The engine's counts can fall: new settings and backlogs derive alarms again, and a restart forgets
what no checkpoint or sync had kept. Prometheus would take such a fall for a reset, and all that is
left for new. So each counter is the engine's count plus an offset, which grows by every fall.
"""

import contextlib
import logging
import threading
from concurrent import futures
from pathlib import Path

import msgspec

from streameval.live.monitoring.metric_list import METRICS, Series
from streameval.state.small_files import read_small_file, write_small_file

log = logging.getLogger("streameval")

Key = tuple[str, tuple[str, ...]]  # the name and the labels of a series
_Stored = list[tuple[Key, int, int]]  # with what was last shown, and its offset
# These two share an offset, so that their difference stays the count that stands.
_PAIRED = {
    "verdicts_given_total": "verdicts_withdrawn_total",
    "verdicts_withdrawn_total": "verdicts_given_total",
}
_DISK_PATIENCE = 1.0  # seconds. A stalled disk must not hide the metrics that tell of it.


class Counters:
    """With a `path`, the counters that outlast a restart are stored there before they are shown."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock = path, threading.Lock()
        self._shown: dict[Key, int] = {}
        self._offsets: dict[Key, int] = {}
        self._taken = 0
        self._stored: _Stored = []
        self._writer = futures.ThreadPoolExecutor(1, "counters")
        self._writing: futures.Future[None] | None = None
        if path is not None:
            self._load(path)

    def steady(
        self, groups: list[list[Series]], taken: int, *, is_deriving: bool = False
    ) -> list[list[Series]]:
        """`taken` orders the scrapes. One that was overtaken shows the counters of the later."""
        counts = {
            (name, labels): int(value or 0)
            for group in groups
            for name, labels, value in group
            if METRICS[name].kind == "counter"
        }
        with self._lock:
            if taken >= self._taken:
                self._taken = taken
                self._absorb_falls(counts, is_deriving)
            return [
                [(name, labels, self._shown.get((name, labels), n)) for name, labels, n in group]
                for group in groups
            ]

    def save(self) -> None:
        """Call it before a scrape is answered."""
        with self._lock:
            rows = [
                (key, shown, self._offsets[key])
                for key, shown in self._shown.items()
                if METRICS[key[0]].is_lasting
            ]
            if self._path is None or rows == self._stored:
                return
            if self._writing is not None:
                self._writing.cancel()  # if it has not begun, this one stands in for it
            writing = self._writing = self._writer.submit(self._write, self._path, rows)
        futures.wait([writing], _DISK_PATIENCE)

    def close(self) -> None:
        self._writer.shutdown()

    def _absorb_falls(self, counts: dict[Key, int], is_deriving: bool) -> None:
        for (name, labels), count in counts.items():
            fall = self._shown.get((name, labels), 0) - count
            if is_deriving and name == "alarms_raised_total":
                fall = 0  # a renamed asset's alarms are gone only until they are derived again
            for key in ((name, labels), (_PAIRED.get(name, name), labels)):
                self._offsets[key] = max(self._offsets.get(key, 0), fall)
        for key, count in counts.items():
            self._shown[key] = max(self._shown.get(key, 0), count + self._offsets[key])

    def _write(self, path: Path, rows: _Stored) -> None:
        try:
            write_small_file(path, msgspec.msgpack.encode(rows))
        except OSError as error:  # the journal is on the same disk, and its failure is reported
            log.debug("%s: %s", path, error.strerror)
        else:
            self._stored = rows

    def _load(self, path: Path) -> None:
        # The store checks this file with the rest of the folder, and tells of any damage.
        with contextlib.suppress(FileNotFoundError, ValueError, msgspec.DecodeError):
            self._stored = msgspec.msgpack.decode(read_small_file(path), type=_Stored)
        self._shown = {key: shown for key, shown, _ in self._stored}
        self._offsets = {key: offset for key, _, offset in self._stored}
