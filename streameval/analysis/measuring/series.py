"""Turns each stream's frames into a series: a score and a label for each frame, in time order."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streameval.analysis.study import Study
from streameval.core.frames.bank import without_duplicates
from streameval.core.results.views import AssetView, FaultView, StreamView
from streameval.core.spans import contains, rows_of, union
from streameval.measures.span_arithmetic import Flags
from streameval.records import ANY, Floats, FrameBatch, Ints, StreamKey
from streameval.times import FOREVER

DROPPED = {
    "no_reading": "without a reading",
    "duplicate": "at the time of another",
    "stray": "far from all others",
    "excluded": "excluded",
    "unlabelled": "awaiting labels",
}
_FINITE = 1e300  # stands for an infinite score, so that a threshold can lie beyond it


@dataclass(frozen=True, eq=False)
class Series:
    """Scores and the threshold are multiplied by `sign`, so that higher means more alarming."""

    stream: StreamKey
    t: Ints
    end: Ints  # of the time that each frame covers
    faulty: Flags
    scores: Floats
    threshold: float
    sign: int

    @property
    def alarms(self) -> Flags:
        return self.scores >= self.threshold

    def only(self, kept: Flags | slice) -> Self:
        t, end, faulty, scores = self.t[kept], self.end[kept], self.faulty[kept], self.scores[kept]
        return replace(self, t=t, end=end, faulty=faulty, scores=scores)

    def shuffled(self, seed: int) -> Self:
        """Its own scores in a random order, which fire on the same share at every threshold."""
        place = zlib.crc32(ascii((self.stream.asset, self.stream.cls)).encode())
        return replace(self, scores=np.random.default_rng([seed, place]).permutation(self.scores))

    def constant(self, *, firing: bool) -> Self:
        return replace(self, scores=np.full(len(self.t), float(firing)), threshold=0.5)


class SeriesReader:
    """Holds the times and scores of some models' frames, and makes one model's series at a time."""

    def __init__(self, study: Study, models: Collection[str]) -> None:
        self._study = study
        self.dropped: dict[StreamKey, dict[str, int]] = {}
        self.frameless_faults = Counter[str]()  # by model: faults in which no frame lies
        self._faults = _unjoined_faults(study)
        wanted = {study.settings.shadows.get(model, model) for model in models}
        self._parts: dict[StreamKey, list[tuple[Ints, Floats]]] = defaultdict(list)
        start, until = study.between
        for stream, t, scores in study.scores(until):
            if stream.model in wanted:
                rows = slice(*np.searchsorted(t, [start, until]))
                self._parts[stream].append((t[rows], scores[rows]))

    def series(self, model: str) -> Iterator[Series]:
        streams = sorted(self._study.streams(model), key=lambda each: (each[0].name, each[1].cls))
        for view, stream in streams:
            if parts := self._parts.get(self._study.scored_by(view.name, stream)):
                t, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
                yield self._series(view, stream, t, scores)

    def faults(self, stream: StreamKey) -> list[FaultView]:
        return [fault for fault in self._faults[stream.asset] if stream.cls in (ANY, fault.cls)]

    def _series(self, view: AssetView, stream: StreamView, t: Ints, scores: Floats) -> Series:
        key, unread = StreamKey(view.name, stream.model, stream.cls), np.isnan(scores)
        above = stream.confirm.direction == "above"
        if unread.any() or (t[1:] < t[:-1]).any():
            order = np.flatnonzero(~unread)[np.argsort(t[~unread], kind="stable")]
            t, scores = t[order], scores[order]
        frames = without_duplicates(FrameBatch((key,), t, scores), above=above)
        dropped = {"no_reading": int(unread.sum()), "duplicate": len(t) - len(frames.t)}

        t, kept = frames.t, np.ones(len(frames.t), np.bool_)
        mark = view.cutoff + self._study.settings.largest_early  # `early` does not apply here
        for reason, unfit in (
            ("stray", ~contains(stream.covered, t)),
            ("excluded", contains(view.exclusions, t)),
            ("unlabelled", t >= mark),
        ):
            dropped[reason] = int((kept & unfit).sum())
            kept &= ~unfit
        self.dropped[key] = dropped

        end, t = np.append(t, FOREVER)[1:][kept], t[kept]
        np.minimum(end, stream.covered[stream.covered[:, 1].searchsorted(t, "right"), 1], out=end)
        faults, sign = self.faults(key), 1 if above else -1
        start, until = self._study.between
        start, until = max(start, stream.start), min(until, view.clock, mark)
        due = rows_of([(f.onset, f.end) for f in faults if not f.excluded], 2)
        due = due[
            (due[:, 0] >= start) & (due[:, 0] < until) & ~contains(stream.off_duty, due[:, 0])
        ]
        self.frameless_faults[stream.model] += int((np.diff(np.searchsorted(t, due)) == 0).sum())
        return Series(
            key,
            t,
            end,
            in_faults(faults, t),
            np.clip(sign * frames.score[kept], -_FINITE, _FINITE),
            sign * stream.confirm.threshold,
            sign,
        )


def in_faults(faults: Iterable[FaultView], t: Ints) -> Flags:
    return contains(union(rows_of([(fault.onset, fault.end) for fault in faults], 2)), t)


def _unjoined_faults(study: Study) -> dict[str, list[FaultView]]:
    """By asset. The time between two faults is healthy here, whatever `merge_gap` says."""
    classes = {fault.cls for view in study.views.values() for fault in view.faults}
    if not any(study.settings.match(cls).merge_gap for cls in classes):
        return {name: view.faults for name, view in study.views.items()}
    engine = study.replayed(study.settings.overridden("match", merge_gap=0))
    return {name: engine.asset(name).faults for name in study.views}
