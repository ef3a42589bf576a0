"""The series that a sidecar would have exported while a trace was recorded."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from streameval.core import jit
from streameval.core.engine import Engine
from streameval.core.spans import ALL_TIME, Span
from streameval.errors import RecordError, StreamevalError
from streameval.live.idle import IdleClocks
from streameval.live.monitor import Health
from streameval.live.monitoring.metric_list import Series
from streameval.live.monitoring.metrics import all_series
from streameval.live.monitoring.openmetrics_file import OpenMetricsFile
from streameval.live.monitoring.scrape import take_scrape
from streameval.records import Alarm, Clock, FrameBatch, Heartbeat, Record
from streameval.replay.sorted_trace import SortedTrace
from streameval.replay.trace import Trace
from streameval.settings import Settings
from streameval.state.applier import Applier
from streameval.state.future import may_lie_ahead
from streameval.times import DAY, FOREVER, NEVER, SECOND
from streameval.traces.inputs import Inputs, find_sources

MIN_STEP = SECOND // 100
# Scrapes pause in a longer silence. Otherwise one frame dated 1970 would fill the disk with them.
LONGEST_SILENCE = DAY
MAX_SILENT_STEPS = 1440
_FOLD_EVERY = 100  # steps


def write_openmetrics(
    inputs: Inputs,
    settings: Settings,
    path: str | os.PathLike[str],
    step: int,
    between: Span = ALL_TIME,
) -> None:
    """Write the scrapes, one every `step`, whose times are in `between`.

    The file's name is their `instance` label.
    """
    if step < MIN_STEP:
        raise StreamevalError("--step must be 10ms or longer")
    target = {"job": "streameval", "instance": Path(path).stem}
    records = Trace(find_sources(inputs, settings), settings).records()
    with SortedTrace(records, settings) as trace, OpenMetricsFile(Path(path), target) as file:
        sidecar = _SimulatedSidecar(settings)
        for now in _scrape_times(trace.timeline(), sidecar, step):
            if now >= between[1]:
                break
            if now >= between[0]:
                file.add(now, sidecar.scrape(now))
        if file.empty:
            where = "" if between == ALL_TIME else " at a step between --from and --until"
            raise StreamevalError(
                f"{path}: no frame, heartbeat or alarm to make a series from{where}"
            )
        file.write()


def _scrape_times(
    timeline: Iterable[tuple[int, Record]], sidecar: "_SimulatedSidecar", step: int
) -> Iterator[int]:
    """Feeds the sidecar, pausing at each multiple of `step` up to the first past the data."""
    most_silent = min(MAX_SILENT_STEPS, max(1, LONGEST_SILENCE // step))
    today, max_future = time.time_ns(), sidecar.engine.settings.live.max_future
    due = None  # the next scrape
    for t, record in _cut_at_steps(timeline, step):
        if t > today + may_lie_ahead(record, max_future):
            sidecar.engine.reject("future", len(record.t) if isinstance(record, FrameBatch) else 1)
        elif isinstance(record, FrameBatch | Heartbeat | Alarm | Clock) and t > NEVER:
            next_due = _round_up(t, step)
            if due is not None:
                silence = range(due, next_due, step)
                yield from silence[:most_silent]
                sidecar.switched_off += len(silence[most_silent:]) * step
            due = next_due
            sidecar.hear(t, record)
        else:
            # Labels do not move the time: a year of them beside a week of frames gives a week.
            sidecar.waiting.append((t, record))
    if due is not None:
        sidecar.catch_up(FOREVER)
        yield due


def _round_up(t: int, step: int) -> int:
    return -(-t // step) * step


def _cut_at_steps(
    timeline: Iterable[tuple[int, Record]], step: int
) -> Iterator[tuple[int, Record]]:
    for t, record in timeline:
        if not isinstance(record, FrameBatch):
            yield t, record
            continue
        start = 0
        while start < len(record.t):
            first = int(record.t[start])
            end = int(np.searchsorted(record.t, _round_up(first, step), side="right"))
            yield first, record.take(slice(start, end))
            start = end


class _SimulatedSidecar:
    """A live engine whose wall clock is the trace's time."""

    def __init__(self, settings: Settings) -> None:
        self.engine = Engine(settings, live=True)
        self._applier = Applier(self.engine)
        self.waiting: deque[tuple[int, Record]] = deque()  # labels whose time has not yet come
        self.switched_off = 0  # time skipped so far, in which no idle clock ran
        self._idle: IdleClocks | None = None
        self._started = 0
        self._scrapes = 0

    def hear(self, t: int, record: FrameBatch | Heartbeat | Alarm | Clock) -> None:
        if self._idle is None:
            self._started, self._idle = t, IdleClocks(self._applier, t, t)
        self.catch_up(t)
        self._add(record, t)
        self._idle.hear({asset: at - self.switched_off for asset, at in _newest_times(t, record)})

    def catch_up(self, now: int) -> None:
        while self.waiting and self.waiting[0][0] <= now:
            t, record = self.waiting.popleft()
            self._add(record, max(t, self._started))

    def scrape(self, now: int) -> list[Series]:
        self.catch_up(now)
        for clock in self._idle.tick(now - self.switched_off, now) if self._idle else ():
            self._add(clock, now)
        self._scrapes += 1
        if self._scrapes % _FOLD_EVERY == 0:
            self.engine.fold()
        last_label = self._applier.memory.last_label
        health = Health(started=self._started, last_label=last_label, kernels=jit.mode())
        return all_series(take_scrape(self.engine, health), now)

    def _add(self, record: Record, wall: int) -> None:
        try:
            self._applier.add(record, wall)
        except RecordError as error:
            self.engine.reject(error.reason)


def _newest_times(
    t: int, record: FrameBatch | Heartbeat | Alarm | Clock
) -> Iterator[tuple[str, int]]:
    """The assets that a record is from, each with a time; of several, the last is the newest."""
    if isinstance(record, Alarm):  # a device sends an alarm's end no sooner than it happens
        yield record.stream.asset, max(t, record.end or t)
    elif not isinstance(record, FrameBatch):
        yield (record.asset if isinstance(record, Clock) else record.stream.asset), t
    elif record.index is None:
        yield record.streams[0].asset, int(record.t[-1])
    else:
        _, from_the_end = np.unique(record.index[::-1], return_index=True)
        for row in np.sort(len(record.t) - 1 - from_the_end).tolist():
            yield record.streams[record.index[row]].asset, int(record.t[row])
