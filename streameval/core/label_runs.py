"""A frame table's `label` column: each run of true rows is a fault."""

import numpy as np
from msgspec import structs

from streameval.core.frames.bank import FrameBank
from streameval.core.frames.staging import as_columns
from streameval.core.frames.track import Track
from streameval.records import Fault, FrameBatch, StreamKey
from streameval.settings import Settings


class LabelRuns:
    """Labels are confirmed like scores, so a run ends where its last row's coverage does."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bank = FrameBank(settings.live.lateness)
        self._tracks: dict[StreamKey, Track] = {}

    def add(self, batch: FrameBatch) -> None:
        """Rows have to come in the order that the engine needs; `late` says if they did not."""
        if batch.label is None or not len(batch.t):
            return
        ids = np.array([self._track(key).feed for key in batch.streams], np.int32)
        labels = as_columns(batch.t, batch.label.astype(np.float64), None, None)
        self._bank.add(batch.by_row(ids), labels)

    def _track(self, key: StreamKey) -> Track:
        if key not in self._tracks:
            confirm = structs.replace(
                self._settings.confirm(key),
                threshold=0.5,
                direction="above",
                frames=1,
                clear_frames=1,
                clear_threshold=None,
            )
            self._tracks[key] = self._bank.new_feed(key.asset, confirm, counted=True)
        return self._tracks[key]

    @property
    def late(self) -> int:
        self._bank.preview()
        return int(self._bank.counts()["late"].sum())

    def faults(self) -> list[Fault]:
        """One for each (asset, class, onset), though several models' rows may carry the label."""
        self._bank.preview()
        ends: dict[tuple[str, str, int], int] = {}
        for key, track in self._tracks.items():
            # A gap ends an alarm, but not a run of rows.
            across_gap = dict(
                zip(track.cover[:-1, 1].tolist(), track.cover[1:, 0].tolist(), strict=True)
            )
            onset, previous_end = 0, None
            for start, end in track.alarms[:, :2].tolist():
                if across_gap.get(previous_end) != start:
                    onset = start
                previous_end, fault = end, (key.asset, key.cls, onset)
                ends[fault] = max(end, ends.get(fault, end))
        return [Fault(asset=a, cls=cls, t=t, end=end) for (a, cls, t), end in sorted(ends.items())]
