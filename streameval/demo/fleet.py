"""The simulated fleet as records: frames at once, and labels when somebody gets to them."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from streameval.demo.pump import HOP, LIMITS, SHIFT, Episode, Pump, high_load

_SEEDS = (2, 3, 4, 5, 6, 8, 10, 11)  # with these, the end of the first hour cuts no fault short
PUMPS = len(_SEEDS)
SETTINGS = """\
# For the simulated pump fleet of `streameval demo`.
sample = "30s"     # this much healthy running counts as one negative

[confirm]
threshold = 0.5
frames = 3         # consecutive frames confirm an alarm

[match]
grace = "5s"       # the 2 s RMS window still holds a fault just after its end

[cost]
miss = 10
false_alarm = 1

[gates]
min_recall = 0.85
max_fpr = 0.03

[live]
windows = ["5m", "15m", "1h", "24h", "30d", "all"]
"""

Record = dict[str, Any]  # as on the wire, with times in seconds


class Fleet:
    """Its time starts at `epoch` and has run for `elapsed` seconds."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.elapsed = 0.0
        self.frames = self.faults = 0
        self.news: list[tuple[float, str]] = []  # the latest, each with its time
        self.scores = {f"pump-{n}": dict.fromkeys(LIMITS, 0.0) for n in range(1, PUMPS + 1)}
        self._pumps = {name: Pump(seed) for name, seed in zip(self.scores, _SEEDS, strict=True)}
        self._labels: list[tuple[float, int, Record, str]] = []  # a heap, by when each is due
        self._order = itertools.count()

    def advance(self, until: float) -> Iterator[Record]:
        """Run until `until` seconds have elapsed, to the last whole hop."""
        while (hops := min(int((until - self.elapsed) / HOP), 120)) > 0:
            start, self.elapsed = self.elapsed, self.elapsed + hops * HOP
            for asset, pump in self._pumps.items():
                began, scores = pump.advance(hops)
                yield from self._regimes(asset, start)
                for episode in began:
                    self._plan_labels(asset, episode)
                for model, values in scores.items():
                    yield from self._frames(asset, model, values.tolist())
            yield from self._due(self.elapsed)

    def remaining_labels(self) -> Iterator[Record]:
        """The work orders that nobody has filed yet."""
        return self._due(float("inf"))

    def _frames(self, asset: str, model: str, scores: list[float]) -> Iterator[Record]:
        for hop, score in enumerate(scores, 1 - len(scores)):
            t = self.epoch + self.elapsed + hop * HOP
            self.scores[asset][model] = score
            self.frames += 1
            yield {"type": "frame", "asset": asset, "model": model, "t": t, "score": score}

    def _regimes(self, asset: str, start: float) -> Iterator[Record]:
        change = -(-start // SHIFT) * SHIFT
        if change < self.elapsed:
            name = "high load" if high_load(change) else "normal load"
            yield {"type": "regime", "asset": asset, "t": self.epoch + change, "name": name}

    def _plan_labels(self, asset: str, episode: Episode) -> None:
        t, end = round(self.epoch + episode.start, 1), round(self.epoch + episode.end, 1)
        if episode.kind == "service":
            record = {"type": "exclude", "asset": asset, "t": t, "end": end, "reason": "service"}
            self._plan(episode.start, record, f"{asset}: service, which is not scored")
        if not episode.is_fault:
            return
        self.faults += 1
        record = {
            "type": "fault",
            "asset": asset,
            "class": episode.kind,
            "t": t,
            "id": f"WO-{t:.0f}",
        }
        if episode.label_delay:
            late = f"{episode.label_delay / 60:.0f} min late"
            news = f"{asset}: {episode.kind} fault labelled {late}; its verdicts are revised"
            self._plan(episode.end + episode.label_delay, record | {"end": end}, news)
        else:
            self._plan(episode.start + 2, record | {"open": True}, f"{asset}: {episode.kind} fault")
            self._plan(episode.end, record | {"end": end, "rev": 1}, "")

    def _plan(self, due: float, record: Record, news: str) -> None:
        heapq.heappush(self._labels, (due, next(self._order), record, news))

    def _due(self, until: float) -> Iterator[Record]:
        while self._labels and self._labels[0][0] <= until:
            due, _, record, news = heapq.heappop(self._labels)
            if news:
                self.news = [*self.news[-2:], (min(due, self.elapsed), news)]
            yield record
