"""Many operating points on the same frames, for tuning.

A shadow for each point would cost a track and a stream for each asset and point. But points
differ only in their alarms: coverage, faults and the clock are the same for all. So a point is
only a row for the confirmation kernel, and one shadow, the *stand-in*, takes the alarms of each
point in turn and is judged like any other model.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from streameval.core.assets.intake import Intake
from streameval.core.frames import confirmation
from streameval.core.frames.confirmation import ALARM_WIDTH, ALARMS
from streameval.core.frames.ordering import Feeds
from streameval.core.frames.schedule import KEYS
from streameval.core.frames.staging import Columns
from streameval.core.frames.track import NO_ALARMS, NO_POINTS, Track
from streameval.records import Ints

_PASS_FRAMES = 1 << 17  # each pass visits the row of every point on every stream

# By stand-in, the keys of each of its points. It sets them all, so no schedule overrules them.
PointsToTry = Mapping[str, Sequence[Mapping[str, float]]]


class Trials:
    """Make it before the engine has had a record, and call `stand_in` only after the last."""

    def __init__(self, intake: Intake, points: PointsToTry) -> None:
        self._intake, self._bank, self._points = intake, intake.context.bank, points
        self._bank.on_final, self._bank.least_pass = self._confirm, _PASS_FRAMES
        self._keys = {
            shadow: {key: np.array([point[key] for point in each]) for key in KEYS}
            for shadow, each in points.items()
        }
        self._rows = np.zeros(0, confirmation.TRACK)
        self._feeds_seen = 0
        # By stand-in: each of its tracks, with the row of the first point on that track's frames.
        self._tracks: dict[str, dict[Track, int]] = {shadow: {} for shadow in points}
        self._found: list[tuple[Ints, Ints]] = []  # of each pass: the alarms' rows, and the alarms
        self._alarms = NO_ALARMS
        self._edges: Ints | None = None  # row `k` has the alarms from edge `k` to the next

    def stand_in(self, shadow: str, point: int) -> None:
        """Give the shadow the alarms of its point with this number.

        A stream whose alarms stay the same is not judged again, so take similar points in a row.
        """
        edges = self._edges = self._finish() if self._edges is None else self._edges
        tracks, changed = self._tracks[shadow], set()
        rows = np.fromiter(tracks.values(), np.int64) + point
        starts, ends = edges[rows].tolist(), edges[rows + 1].tolist()
        for track, start, end in zip(tracks, starts, ends, strict=True):
            alarms = self._alarms[start:end]
            if len(alarms) != len(track.alarms) or alarms.tobytes() != track.alarms.tobytes():
                track.alarms = alarms
                changed.add(track.asset)
        for name in changed:
            self._intake.assets[name].follow_alarms(shadow)

    def _confirm(self, feeds: Feeds, work: Columns, ranges: Ints, final: bool = False) -> None:
        self._add_rows()
        count = len(self._rows)
        offsets = np.zeros((count + 1, confirmation.TABLES), np.int64)
        no_schedules = NO_POINTS, np.zeros(count + 1, np.int64)
        found = confirmation.confirm(self._rows, feeds, work, ranges, no_schedules, final, offsets)
        owners = np.arange(count).repeat(np.diff(offsets[:, ALARMS]))
        self._found.append((owners, found[ALARMS][: len(owners)].copy()))

    def _add_rows(self) -> None:
        """A stand-in's new track has had no frames yet, so its row is where each point starts."""
        intake, new, count = self._intake, [], len(self._rows)
        for asset, model, cls in islice(intake.feeds, self._feeds_seen, None):
            for shadow in filter(self._points.get, intake.context.shadows.get(model, ())):
                track = intake.assets[asset].signals.frames[shadow, cls]
                self._tracks[shadow][track] = count
                count += len(self._points[shadow])
                new.append((shadow, track))
        self._feeds_seen = len(intake.feeds)
        if new:
            old, self._rows = self._rows, np.empty(count, confirmation.TRACK)
            self._rows[: len(old)] = old
        for shadow, track in new:
            rows = self._rows[self._tracks[shadow][track] :][: len(self._points[shadow])]
            rows[:] = self._bank.track_rows[track.index]
            for key, values in self._keys[shadow].items():
                rows[key] = values * track.sign if key.endswith("threshold") else values

    def _finish(self) -> Ints:
        """Takes the frames that are still held, and puts the alarms in the order of their rows."""
        self._confirm(*self._bank.as_if_ended(unchanged_too=True), final=True)
        counts = np.zeros(len(self._rows) + 1, np.int64)
        self._rows = self._rows[:0].copy()  # frees their memory
        for owners, _ in self._found:
            np.add.at(counts, owners + 1, 1)
        edges = counts.cumsum()
        self._alarms, ends = np.empty((edges[-1], ALARM_WIDTH), np.int64), edges[1:].copy()
        while self._found:  # from the last pass back, so that each is freed as it is copied
            owners, alarms = self._found.pop()
            from_end = owners.searchsorted(owners, "right") - np.arange(len(owners))
            self._alarms[ends[owners] - from_end] = alarms
            np.subtract.at(ends, owners, 1)
        return edges
