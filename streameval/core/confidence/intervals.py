"""Two-sided 95% intervals. `python -m bench calibration` measures how often they hold the truth.

A bootstrap alone gives a single point when nothing was seen, and is too narrow with few units.
So each interval starts from one that is right for independent events, and the bootstrap only
measures the *clustering*: how many events carry the information of one independent event.
"""

import functools
import math
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.core.confidence import distributions
from streameval.records import Floats
from streameval.times import HOUR

if TYPE_CHECKING:
    from streameval.core.results.tally import Tally

TAIL = 0.025
Z = NormalDist().inv_cdf(1 - TAIL)
FEW_FAULTS = 10  # a ratio over fewer gets a warning
RESAMPLES = 2000
MIN_ASSETS = 5  # fewer say too little of how assets differ
# The levels at which outcomes of faults are taken to cluster. Assets often do differ.
_EVIDENT = {"assets": 0.1, "time blocks": 0.001}
_MAX_UNITS = 200  # more are pooled, which keeps them independent and bounds the work


class Interval(NamedTuple):
    """An end that the data cannot bound is infinite."""

    estimate: float | None
    low: float
    high: float

    def scaled(self, factor: float, most: float = math.inf) -> "Interval":
        estimate = None if self.estimate is None else min(self.estimate * factor, most)
        return Interval(estimate, min(self.low * factor, most), min(self.high * factor, most))

    def as_json(self) -> dict[str, float | None]:
        return {
            key: float(value) if value is not None and math.isfinite(value) else None
            for key, value in self._asdict().items()
        }


class Clustering(NamedTuple):
    """`factor` events count as one. `over` names the units whose resampling showed it."""

    factor: float = 1.0
    over: str | None = None


class Spread(NamedTuple):
    """The variance of a total, from resampling `units` independent units."""

    variance: float
    units: int
    busy: float  # how many equal units would hold the total (Kish's effective number)
    over: str

    def widened(self, independent: float) -> float:
        """By Student's t, since the variance is itself an estimate. What it has beyond that of
        `independent` events is known only from the few units in which they gather."""
        freedom = max(self.units, MIN_ASSETS) - 1  # a short-lived asset lies in few time blocks
        excess = (self.variance - independent) * _student(min(freedom, self.busy + 1))
        return max(self.variance * _student(freedom), independent + excess)


def _student(freedom: float) -> float:
    return (distributions.student_quantile(freedom, 1 - TAIL) / Z) ** 2


class Units(NamedTuple):
    """The asset and the time block of each row of a table of counts."""

    assets: NDArray[np.intp]
    blocks: NDArray[np.intp]

    def spreads(self, counts: Floats, exposure: Floats) -> list[Spread]:
        """How the total of `counts` varies at this `exposure`, by each way of resampling."""
        found = []
        for over, labels, least in (
            ("assets", self.assets % _MAX_UNITS, MIN_ASSETS),
            ("time blocks", self.blocks, 2),
        ):
            top, bottom = np.bincount(labels, counts), np.bincount(labels, exposure)
            used = (bottom > 0) | (top != 0)
            if (n := int(used.sum())) >= least and bottom.any():
                drawn_top, drawn_bottom = _draws(n) @ top[used], _draws(n) @ bottom[used]
                rates = drawn_top[drawn_bottom > 0] / drawn_bottom[drawn_bottom > 0]
                variance = float(rates.var() * bottom.sum() ** 2) * n / (n - 1)
                busy = float(np.abs(top).sum() ** 2 / ((top @ top) or 1))
                found.append(Spread(variance, n, busy, over))
        return found

    def count_clustering(self, counts: Floats, exposure: Floats) -> Clustering:
        """Of events in time, such as false alarms, which as a rule come in bursts."""
        total = float(counts.sum())
        return _largest(self.spreads(counts, exposure), total) if total else Clustering()

    def share_clustering(self, hits: Floats, trials: Floats, over: str = "assets") -> Clustering:
        """Of outcomes of faults, which count as independent unless a test says otherwise."""
        n, k = float(trials.sum()), float(hits.sum())
        if k in (0, n):
            return Clustering()
        binomial, evident = k * (n - k) / n, []
        for spread in self.spreads(hits, trials):
            freedom = spread.units - 1
            chi_squared = freedom * spread.variance / binomial
            p = 1 - distributions.gamma_below(freedom / 2, chi_squared / 2)
            if spread.over == over and p < _EVIDENT[over]:
                evident.append(spread)
        clustering = _largest(evident, binomial)
        return clustering._replace(factor=min(clustering.factor, n))

    def paired_total(self, differences: Floats, exposure: Floats, step: Floats) -> Interval:
        """The total of paired differences, of which each row is made of events of size `step`."""
        total = float(differences.sum())
        # Models that agreed so far may still differ: allow for Z² differences not yet seen.
        independent = float(np.abs(differences) @ step + (Z * step.max(initial=0)) ** 2)
        resampled = (each.widened(independent) for each in self.spreads(differences, exposure))
        margin = Z * math.sqrt(max([independent, *resampled]))
        return Interval(total, total - margin, total + margin)


def _largest(spreads: list[Spread], independent: float) -> Clustering:
    found = [Clustering(each.widened(independent) / independent, each.over) for each in spreads]
    return max([Clustering(), *found], key=lambda clustering: clustering.factor)


@functools.lru_cache(maxsize=32)
def _draws(units: int) -> Floats:
    """How often each resample holds each unit. Seeded: the same input gives the same report."""
    rng = np.random.default_rng(units)
    return rng.multinomial(units, np.full(units, 1 / units), RESAMPLES).astype(np.float64)


def wilson(hits: float, trials: float) -> Interval:
    if not trials:
        return Interval(None, 0.0, 1.0)
    share, pull = hits / trials, Z * Z / trials
    middle = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    low, high = middle - margin if hits else 0.0, middle + margin if hits < trials else 1.0
    return Interval(share, low, high)


def poisson(count: float, clustering: float = 1.0) -> Interval:
    """Garwood's exact interval, for `count / clustering` independent bursts."""
    bursts = count / clustering
    low = distributions.gamma_quantile(bursts, TAIL) if count else 0.0
    high = distributions.gamma_quantile(bursts + 1, 1 - TAIL)
    return Interval(count, low * clustering, high * clustering)


def quantile(samples: Floats, share: float, worth: float = 1.0) -> Interval:
    """Between two order statistics, whatever the distribution. A sample counts `worth` times."""
    if not len(samples):
        return Interval(None, -math.inf, math.inf)
    ordered, n = np.sort(samples), max(1, round(len(samples) * worth))
    estimate = float(np.quantile(ordered, share))
    lower, upper = _binomial_rank(TAIL, n, share), _binomial_rank(1 - TAIL, n, share) + 1
    low = ordered[(lower - 1) * len(ordered) // n] if lower else -math.inf
    high = ordered[-(-upper * len(ordered) // n) - 1] if upper <= n else math.inf
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))


def _binomial_rank(probability: float, n: int, share: float) -> int:
    """The least k with P(at most k of n samples lie below the quantile) >= `probability`."""
    low, high = 0, n
    while low < high:
        k = (low + high) // 2
        if distributions.beta_below(n - k, k + 1, 1 - share) >= probability:
            high = k
        else:
            low = k + 1
    return low


def added(parts: list[Interval]) -> Interval:
    """The sum of independent estimates, keeping the skew of each (Zou and Donner's MOVER)."""
    known = [(part.estimate, part) for part in parts if part.estimate is not None]
    total = sum(estimate for estimate, _ in known)
    below = math.hypot(*(estimate - part.low for estimate, part in known))
    above = math.hypot(*(part.high - estimate for estimate, part in known))
    return Interval(total, total - below, total + above)


def tally_intervals(tally: "Tally") -> dict[str, dict[str, float | None]]:
    """Those of a summary. A tally does not show clustering, so events count as independent."""
    rate = Interval(None, 0.0, math.inf)
    if tally.healthy:
        rate = poisson(tally.false_alarms).scaled(HOUR / tally.healthy)
    recall = wilson(tally.detected, tally.judged)
    return {"recall": recall.as_json(), "false_alarms_per_hour": rate.as_json()}


def rests_on_few_faults(tally: "Tally") -> bool:
    return 0 < tally.judged < FEW_FAULTS
