"""Puts the records of a trace in time order, in memory that does not grow with its frames."""

import heapq
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, Self

import numpy as np

from streameval.core.frames.past import Past
from streameval.core.label_runs import LabelRuns
from streameval.records import Frame, FrameBatch, Heartbeat, Ints, Record, identity
from streameval.replay.frame_sort import FrameSorter
from streameval.settings import Settings
from streameval.times import NEVER
from streameval.traces.columns.frame_rows import holds_labels_alone


class SortedTrace:
    """A trace's frames and heartbeats by time, and its other records. Close it after use."""

    def __init__(self, records: Iterable[Record], settings: Settings) -> None:
        self.frames, self._heartbeats = FrameSorter(), FrameSorter()
        self._labels = FrameSorter()  # of rows that hold no frames
        self.others: list[Any] = []  # as read, since at equal `rev` the last one stands
        try:
            for record in records:
                if isinstance(record, Frame | FrameBatch):
                    (self._labels if holds_labels_alone(record) else self.frames).add(record)
                elif isinstance(record, Heartbeat):
                    self._heartbeats.add(Frame(record.stream, record.t, 0.0))
                else:
                    self.others.append(record)
            runs = LabelRuns(settings)
            for batch in chain(self.frames.labelled_batches(), self._labels.labelled_batches()):
                runs.add(batch)
            self.others += runs.faults()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.frames.close()
        self._heartbeats.close()
        self._labels.close()

    def heartbeat_times(self) -> Iterator[Ints]:
        return (batch.t for batch in self._heartbeats.batches())

    def heartbeats(self) -> Iterator[Heartbeat]:
        for batch in self._heartbeats.batches():
            for index, t in zip(batch.row_index().tolist(), batch.t.tolist(), strict=True):
                yield Heartbeat(batch.streams[index], t)

    def timeline(self) -> Iterator[tuple[int, Record]]:
        """Every record with the time at which it is due; for a batch, that of its first row.

        Other records go before the frames of the same time.
        """
        beats = ((beat.t, beat) for beat in self.heartbeats())
        # History whose frames are gone cannot be played.
        records = [record for record in self.others if not isinstance(record, Past)]
        others = heapq.merge(_due(records), beats, key=itemgetter(0))
        waiting = next(others, None)
        for batch in self.frames.batches():
            start = 0
            while waiting is not None and waiting[0] <= batch.t[-1]:
                end = int(np.searchsorted(batch.t, waiting[0]))
                if end > start:
                    yield int(batch.t[start]), batch.take(slice(start, end))
                    start = end
                yield waiting
                waiting = next(others, None)
            yield int(batch.t[start]), batch.take(slice(start, None))
        if waiting is not None:
            yield waiting
            yield from others


def _due(records: list[Record]) -> list[tuple[int, Record]]:
    """All versions of an amended record are due together, at the earliest of their times.

    So they keep their order, and no amendment comes past a sidecar's horizon.
    """
    keys = list(map(identity, records))
    earliest: dict[Hashable, int] = {}
    for key, record in zip(keys, records, strict=True):
        if isinstance(record.t, int):
            earliest[key] = min(record.t, earliest.get(key, record.t))
    times = (earliest.get(key, NEVER) for key in keys)
    return sorted(zip(times, records, strict=True), key=itemgetter(0))
