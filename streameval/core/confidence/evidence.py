"""A model's tallies cut by asset and time block, and the intervals that follow from them."""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import structs

from streameval.core.confidence import intervals
from streameval.core.confidence.intervals import Clustering, Interval, Units
from streameval.core.results import watched
from streameval.core.results.tally import FAULT_FIELDS, Tally, fault_free_time, figures, total
from streameval.core.results.views import AssetView
from streameval.core.spans import Span
from streameval.records import ANY, Floats
from streameval.settings import Settings
from streameval.times import DAY, NEVER, SECOND

if TYPE_CHECKING:
    from streameval.core.engine import Engine

BLOCKS = 20
STUCK = 0.5  # an alarm that is on for more than this share of the healthy time is stuck on
METRICS = ("recall", "fpr", "false_alarms_per_day", "delay_median", "delay_p95", "score")
_NO_FAULTS = {name: getattr(Tally(), name) for name in FAULT_FIELDS}


class Cell(NamedTuple):
    asset: str
    block: int
    cls: str
    tally: Tally
    twice: bool = False  # its faults are judged by a stream of their class and by one of `any`


def without_faults(tally: Tally) -> Tally:
    """Its false alarms and time alone."""
    return structs.replace(tally, **_NO_FAULTS)


def block_edges(views: Iterable[AssetView], models: Sequence[str], between: Span) -> list[int]:
    """The times that cut the observed time into blocks of equal size, for all assets at once."""
    parts = [watched.observed(view, models, between) for view in views]
    return sorted(set(watched.time_quantiles(parts, np.arange(1, BLOCKS) / BLOCKS)))


def cut(
    engine: "Engine",
    views: Iterable[AssetView],
    within: Iterable[Span],
    edges: list[int],
    model: str,
) -> list[Cell]:
    """What `model` did on these assets `within` some spans, by asset and time block."""
    # Blocks in which an asset has no data are not worth a tally of their own.
    alike: dict[tuple[int, int], list[str]] = {}
    twice: dict[str, set[str]] = {}
    for view in views:
        reach = bisect_right(edges, view.begins), bisect_left(edges, view.clock)
        alike.setdefault(reach, []).append(view.name)
        classes = {stream.cls for stream in view.streams if stream.model == model}
        twice[view.name] = classes - {ANY} if ANY in classes else set()
    cells: dict[str, list[Cell]] = {asset: [] for asset in twice}
    within = list(within)
    for (first, last), assets in alike.items():
        pieces = [
            piece
            for start, end in within
            for piece in pairwise([start, *(t for t in edges[first:last] if start < t < end), end])
        ]
        found = engine.judge_assets(assets, pieces, model, apart=True).tallies()
        for (start, _), tallies in zip(pieces, found, strict=True):
            block = max(first, bisect_right(edges, start))
            for (asset, cls), tally in tallies.items():
                cells[asset].append(Cell(asset, block, cls, tally, cls in twice[asset]))
    return [cell for each in cells.values() for cell in each]


class Evidence:
    """One model's cells. `scale` asks what so many times the data, at the same rates, would say."""

    def __init__(self, cells: Sequence[Cell], settings: Settings) -> None:
        self.cells, self.settings = cells, settings
        grouped: dict[str, list[Tally]] = {}
        for cell in cells:
            grouped.setdefault(cell.cls, []).append(cell.tally)
        self.classes = {cls: total(grouped[cls]) for cls in sorted(grouped)}
        self.total = total(self.classes.values())
        self.faults = self.total.detected + self.total.missed
        # A fault that two streams judged counts twice in the figures.
        self.repeats = sum(c.tally.judged for c in cells if c.twice) // 2

    @functools.cached_property
    def figures(self) -> dict[str, Any]:
        return figures(self.classes, self.settings)

    @functools.cached_property
    def units(self) -> Units:
        return Units(
            np.unique([cell.asset for cell in self.cells], return_inverse=True)[1],
            np.array([cell.block for cell in self.cells], np.intp),
        )

    @classmethod
    def pooled(cls, classes: Mapping[str, Tally], settings: Settings) -> "Evidence":
        """From totals alone, which are cheap. They show no clustering, so they flatter a model."""
        return cls([Cell("", 0, name, tally) for name, tally in classes.items()], settings)

    def changed(self, change: Callable[[Cell], Cell]) -> "Evidence":
        return Evidence([change(cell) for cell in self.cells], self.settings)

    def of_class(self, cls: str) -> "Evidence":
        return Evidence([cell for cell in self.cells if cell.cls == cls], self.settings)

    def shares_false_alarms(self, cls: str) -> bool:
        """Whether only a stream of class `any` watches for this class."""
        own, shared = self.classes.get(cls), self.classes.get(ANY)
        return own is not None and shared is not None and not own.elapsed and shared.elapsed > 0

    def for_class_gates(self, cls: str) -> "Evidence":
        """A class without a stream of its own answers for all false alarms of class `any`."""
        cells = [cell for cell in self.cells if cell.cls == cls]
        if self.shares_false_alarms(cls):
            cells += [
                cell._replace(tally=without_faults(cell.tally))
                for cell in self.cells
                if cell.cls == ANY
            ]
        return Evidence(cells, self.settings)

    def column(self, name: str) -> Floats:
        return np.fromiter(map(attrgetter(f"tally.{name}"), self.cells), np.float64)

    @functools.cached_property
    def healthy_days(self) -> float:
        """Asset-days outside every fault's zone. Three class streams do not make three of one."""
        return fault_free_time(self.classes) / DAY

    @functools.cached_property
    def ringing_share(self) -> float:
        """The share of its healthy time for which the worst class's alarm is on."""
        shares = (t.healthy_on / t.healthy for t in self.classes.values() if t.healthy)
        return max(shares, default=0.0)

    @functools.cached_property
    def miss_clustering(self) -> Clustering:
        return self._share_clustering(self.column("missed"), self.column("judged"))

    def _share_clustering(self, hits: Floats, trials: Floats) -> Clustering:
        """The largest of the clustering over assets and two known kinds of repetition.

        Two streams' verdicts on one fault count as one. So do the faults that one alarm detects,
        which as a rule are one event that was logged many times, unless the alarm is stuck on.
        """
        found = self.units.share_clustering(hits, trials)
        twice = trials[[cell.twice for cell in self.cells]].sum()
        least = float(1 + twice / trials.sum()) if twice else 1.0
        factors, all_ = [found, Clustering(least, "streams")], self.total
        if all_.in_zone and all_.since == NEVER and self.ringing_share <= STUCK:
            factors.append(Clustering(all_.detected / all_.in_zone, "alarms"))
        return max(factors, key=lambda clustering: clustering.factor)

    def misses_cluster_in_time(self) -> bool:
        """A sign of drift, which no interval around one recall can stand for."""
        missed, faults = self.column("missed"), self.column("judged")
        return self.units.share_clustering(missed, faults, "time blocks").over is not None

    @functools.cached_property
    def alarm_clustering(self) -> Clustering:
        return self.units.count_clustering(self.column("false_alarms"), self.column("healthy"))

    @functools.cached_property
    def fault_free_clustering(self) -> Clustering:
        counts, time = self.column("fault_free_false"), self.column("fault_free_time")
        return self.units.count_clustering(counts, time)

    @functools.cached_property
    def delay_clustering(self) -> dict[float, Clustering]:
        """For each quantile, how the delays above it cluster (Woodruff's method)."""
        found, each = {}, [cell.tally.delays for cell in self.cells]
        delays = np.concatenate([Tally().delays, *each])
        owners = np.arange(len(each)).repeat(np.fromiter(map(len, each), np.intp))
        for share in (0.5, 0.95):
            bar = np.quantile(self.total.delays, share) if self.total.detected else 0
            slow = np.bincount(owners[delays > bar], minlength=len(each)).astype(np.float64)
            found[share] = self._share_clustering(slow, self.column("detected"))
        return found

    def interval(self, metric: str, scale: float = 1.0) -> Interval:
        if metric == "recall":
            return self._share(self.total.detected, self.faults, scale)
        if metric in ("delay_median", "delay_p95"):
            share = 0.5 if metric == "delay_median" else 0.95
            worth = scale / self.delay_clustering[share].factor
            found = intervals.quantile(self.total.delays / SECOND, share, worth)
            return found._replace(low=max(found.low, 0.0))
        if metric == "score":
            return self._score(scale)
        if metric == "fpr":
            negatives = self.figures["events"]["fp"] + self.figures["events"]["tn"]
            # With no healthy time, FP / (FP + TN) is 1 by construction and says nothing.
            if not (negatives and self.total.healthy):
                return Interval(None, 0.0, 1.0)
            return self._count(self.total.false_alarms, scale).scaled(1 / negatives, 1.0)
        if not self.healthy_days:
            return Interval(None, 0.0, math.inf)
        count, factor = self.total.fault_free_false, self.fault_free_clustering.factor
        return intervals.poisson(count * scale, factor).scaled(1 / scale / self.healthy_days)

    def as_json(self) -> dict[str, Any]:
        """The figures of the summary, with their intervals."""
        found = {metric: self.interval(metric).as_json() for metric in METRICS}
        return self.figures | {"healthy_days": self.healthy_days, "intervals": found}

    def _share(self, hits: int, trials: int, scale: float) -> Interval:
        worth = scale / self.miss_clustering.factor
        found = intervals.wilson(hits * worth, trials * worth)
        return found._replace(estimate=hits / trials if trials else None)

    def _count(self, count: int, scale: float) -> Interval:
        return intervals.poisson(count * scale, self.alarm_clustering.factor).scaled(1 / scale)

    def _score(self, scale: float) -> Interval:
        """For this mix of faults and healthy time. Classes of equal cost are pooled."""
        by_miss: dict[float, list[Tally]] = {}
        by_alarm: dict[float, int] = {}
        worst = 0.0
        for cls, tally in self.classes.items():
            cost = self.settings.cost(cls)
            by_miss.setdefault(cost.miss, []).append(tally)
            negatives = tally.chances(self.settings.sample)
            if negatives and cost.false_alarm:
                by_alarm[cost.false_alarm] = by_alarm.get(cost.false_alarm, 0) + tally.false_alarms
            worst += cost.miss * tally.judged + cost.false_alarm * negatives
        if not worst:
            return Interval(None, 0.0, 1.0)
        parts = [self._count(count, scale).scaled(price) for price, count in by_alarm.items()]
        for price, tallies in by_miss.items():
            pooled = total(tallies)
            share = self._share(pooled.missed, pooled.judged, scale)
            parts.append(share.scaled(price * pooled.judged))
        loss = intervals.added(parts)
        low, high = max(0.0, 1 - loss.high / worst), min(1.0, 1 - loss.low / worst)
        return Interval(self.figures["cost"]["score"], low, high)
