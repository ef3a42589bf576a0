"""The operating points to try."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.analysis.study import Study
from streameval.analysis.tuning.holdout import Portion
from streameval.core import spans
from streameval.core.results import watched
from streameval.errors import StreamevalError
from streameval.records import ANY, Floats, Ints, StreamKey
from streameval.setting_keys import Confirm

FRAMES = (1, 2, 3, 5, 8)
THRESHOLDS = 40
MAX_POINTS = 5000
_LOOSEST = 0.25  # the share of healthy frames that are over the loosest threshold
_SAMPLE = 200_000
_MOST_ALARMS = 10_000  # and 20 more for each fault: noisier points cost memory and do not pay


class Point(NamedTuple):
    threshold: float
    frames: int
    clear_threshold: float
    clear_frames: int

    @classmethod
    def of(cls, confirm: Confirm) -> "Point":
        return cls(confirm.threshold, confirm.frames, confirm.clears_at, confirm.clear_frames)

    @property
    def margin(self) -> float:
        return abs(self.threshold - self.clear_threshold)


@dataclass(frozen=True)
class SearchSpace:
    """What is left empty is chosen: thresholds from the scores, clearing as in the settings."""

    thresholds: Sequence[float] = ()
    frames: Sequence[int] = ()
    clear_frames: Sequence[int] = ()
    clear_margins: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.thresholds)):
            raise StreamevalError("--try-thresholds: each must be a finite number")
        if not all(math.isfinite(margin) and margin >= 0 for margin in self.clear_margins):
            raise StreamevalError("--try-clear-margins: each must be 0 or more")
        for flag, counts in (("frames", self.frames), ("clear-frames", self.clear_frames)):
            if not all(1 <= count <= 2**31 and count == int(count) for count in counts):
                raise StreamevalError(f"--try-{flag}: each must be a whole number, 1 or more")
        size = (len(self.thresholds) or THRESHOLDS) * len(self.frames or FRAMES)
        size *= (len(self.clear_frames) or 1) * (len(self.clear_margins) or 1)
        if size > MAX_POINTS:
            raise StreamevalError(f"{size} points are too many; try at most {MAX_POINTS} at a time")

    def points(self, present: Confirm, scores: "ScoreSamples | None") -> list[Point]:
        now, sign = Point.of(present), sign_of(present)
        points = set()
        for frames in map(int, self.frames or FRAMES):
            for threshold, margin, clear_frames in product(
                self.thresholds if scores is None else scores.thresholds(frames),
                self.clear_margins or [now.margin],
                self.clear_frames or [now.clear_frames],
            ):
                clear = float(f"{threshold - sign * margin:.12g}") if margin else threshold
                points.add(Point(float(threshold), frames, float(clear), int(clear_frames)))
        if self == SearchSpace():  # so that tuning never does worse than what is set
            points.add(now)
        return sorted(points)


def sign_of(confirm: Confirm) -> int:
    return 1 if confirm.direction == "above" else -1


class _Sample:
    """A bounded sample of scores that does not depend on their order, and the greatest."""

    def __init__(self) -> None:
        self.top, self.count = -math.inf, 0
        self._keys, self._scores = [np.empty(0, np.uint64)], [np.empty(0)]
        self._kept, self._bar = 0, np.uint64(2**64 - 1)

    @property
    def scores(self) -> Floats:
        self._scores = [np.concatenate(self._scores)]
        return self._scores[0]

    def add(self, t: Ints, scores: Floats) -> None:
        if not len(scores):
            return
        self.count += len(scores)
        self.top = max(self.top, float(scores.max()))
        keys = (t.view(np.uint64) ^ scores.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        self._keep((keys ^ (keys >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93), scores)
        while self._kept > _SAMPLE:
            keys, scores = np.concatenate(self._keys), self.scores
            self._keys, self._scores, self._kept = [], [], 0
            self._bar >>= np.uint64(1)
            self._keep(keys, scores)

    def _keep(self, keys: NDArray[np.uint64], scores: Floats) -> None:
        rows = np.flatnonzero(keys <= self._bar)
        self._keys.append(keys[rows])
        self._scores.append(scores[rows])
        self._kept += len(rows)


class ScoreSamples:
    """One model's scores in healthy and in faulty time. `sign` turns them toward alarm."""

    def __init__(self, sign: int) -> None:
        self.sign, self.healthy, self.faulty, self.faults = sign, _Sample(), _Sample(), 0

    def thresholds(self, frames: int) -> list[float]:
        # Were frames independent, a share p over the threshold would give about p ** N alarms each.
        allowed = (_MOST_ALARMS + 20 * self.faults) / max(self.healthy.count, 1)
        loosest = min(_LOOSEST, allowed ** (1 / frames))
        return [self.sign * t + 0.0 for t in _thresholds(self.healthy, self.faulty, loosest)]


def read_scores(study: Study, signs: dict[str, int], portion: Portion) -> dict[str, ScoreSamples]:
    """For each model, from the tuning part alone: nothing held out may shape the choice."""
    found = {model: ScoreSamples(sign) for model, sign in signs.items()}
    earlier, assets = portion.span, set(portion.assets)
    times: dict[StreamKey, list[tuple[ScoreSamples, Ints, Ints]]] = {}
    for model, scores in found.items():
        for view, stream in study.streams(model):
            if view.name not in assets:
                continue
            faults = [fault for fault in view.faults if stream.cls in (ANY, fault.cls)]
            scores.faults += sum(earlier[0] <= fault.onset < earlier[1] for fault in faults)
            seen = watched.observed(view, [model], earlier)
            calm = spans.subtract(seen, watched.zones(faults))
            key = study.scored_by(view.name, stream)
            times.setdefault(key, []).append((scores, calm, spans.subtract(seen, calm)))
    for key, t, score in study.scores(before=earlier[1]):
        finite = np.isfinite(score)
        for scores, calm, faulty in times.get(key, ()):
            for sample, within in ((scores.healthy, calm), (scores.faulty, faulty)):
                rows = _within(within, t) & finite
                sample.add(t[rows], scores.sign * score[rows])
    return found


def _within(rows: Ints, t: Ints) -> NDArray[np.bool_]:
    """Like `contains`, but quick for many times that are in order."""
    edges = np.concatenate(([0], t.searchsorted(rows.ravel()), [len(t)]))
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, edges[1:] - edges[:-1])


def _thresholds(healthy: _Sample, faulty: _Sample, loosest: float) -> list[float]:
    """Along the tail of the healthy scores, through the faulty ones, and evenly between."""
    calm = (healthy if healthy.count else faulty).scores
    if not len(calm):
        return []
    tail = np.quantile(
        calm, 1 - np.geomspace(loosest, min(0.5 / len(calm), loosest), THRESHOLDS // 2)
    )
    top = max(healthy.top, faulty.top)
    above = faulty.scores[faulty.scores > tail[0]]
    found = {*tail.tolist(), top}
    if len(above):
        found.update(np.quantile(above, np.linspace(0.1, 0.95, THRESHOLDS // 5)).tolist())
    if top > calm.min():  # a threshold at the least score always alarms
        found.discard(float(calm.min()))
    even = np.linspace(min(tail[0], top), top, THRESHOLDS - len(found) + 2)[1:-1]
    return _rounded(sorted(found | set(even.tolist())))


def _rounded(values: list[float]) -> list[float]:
    """Each with the fewest digits that keep it near, and not above, its place among the others."""
    rounded = []
    for value, before in zip(values, [None, *values], strict=False):
        room = (values[min(1, len(values) - 1)] - value if before is None else value - before) / 4
        step = 10.0 ** math.floor(math.log10(room)) if 1e-300 < room < math.inf else 0
        near = float(f"{math.floor(value / step + 1e-9) * step:.15g}") if step else value
        rounded.append(min(near, value))
    return sorted(set(rounded))
