"""How often the live gates fail by chance, and how soon they fail for a reason. All simulated."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from bench.harness import Figure
from streameval.core.confidence.sequential import (
    COUNT_WINDOWS,
    ENOUGH_FOR_SHARES,
    ODDS,
    STRETCH_ENDS,
    allowing_for_bursts,
    count_evidence,
    share_evidence,
)
from streameval.times import HOUR

FAULTS = 180
HOURS = 365 * 24
YEARS = 1000  # a share of 3% is then known to 1 point
_AGES = np.array(STRETCH_ENDS) // HOUR
# How many false alarms come together, and over how many hours.
BURSTS = {
    "one at a time": (1, 0),
    "3 at a time": (3, 0),
    "3 within 3 hours": (3, 3),
    "10 within an hour": (10, 1),
}


def first_failing(bad: np.ndarray, allowed: float, start: int = 0) -> float:
    """After how many faults past `start`, looking after each. Infinite if never."""
    bad = bad.astype(float)
    # The evidence rises only with a bad outcome.
    for at in start + np.flatnonzero(bad[start:]):
        if share_evidence(bad[: at + 1], np.ones(at + 1), allowed) >= 1:
            return at + 1 - start
    return np.inf


def share_false_pages(allowed: float, true: float, runs: int) -> float:
    rng = np.random.default_rng(1)
    waits = [first_failing(rng.random(FAULTS) < true, allowed) for _ in range(runs)]
    return 100 * float(np.isfinite(waits).mean())


def share_risk(allowed: float, true: float) -> float:
    """A bound of `share_false_pages`: each sum's exact chance of reaching enough, added up."""
    bad, steps = np.ogrid[: FAULTS + 1, : FAULTS + 1]  # since the sum was last 0
    risk = 0.0
    for odds in ODDS:
        sums = bad * math.log(odds) - steps * math.log1p((odds - 1) * allowed)
        fails, restarts = sums >= ENOUGH_FOR_SHARES, sums <= 0
        chances = ((bad == 0) & (steps == 0)).astype(float)
        for _ in range(FAULTS):
            moved = np.roll(chances, 1, axis=1)
            moved = moved * (1 - true) + np.roll(moved, 1, axis=0) * true
            risk += moved[fails].sum()
            chances = np.where(fails | restarts, 0, moved)
            chances[0, 0] = moved[restarts].sum()
    return 100 * risk


def share_wait(allowed: float, before: float, after: float, runs: int) -> float:
    """The median number of faults from a change to failing."""
    rng = np.random.default_rng(2)
    chances = np.repeat([before, after], [60, 600])
    waits = [first_failing(rng.random(660) < chances, allowed, 60) for _ in range(runs)]
    return float(np.median(waits))


def _least_failing(allowed: float) -> int:
    low, high = int(allowed), int(2 * allowed + 100)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if count_evidence(middle, allowed) >= 1 else (middle, high)
    return high


@functools.cache
def _least_by_hour(limit: float, hours: int) -> np.ndarray:
    least = np.array([_least_failing(limit * hour / 24) for hour in range(1, hours + 1)])
    return least[np.minimum(np.arange(HOURS), hours - 1)]


def _fails(totals: np.ndarray, limit: float, hour: int) -> bool:
    """`totals` is the count up to each hour, and `limit` what a day allows."""

    def within(ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ages = np.minimum(ages, hour)
        return totals[hour] - totals[hour - ages], limit * ages / 24

    evidence = max(map(count_evidence, *within(np.array(COUNT_WINDOWS) // HOUR)))
    return allowing_for_bursts(evidence, lambda: within(_AGES)) >= 1


def count_waits(
    limit: float, rates: np.ndarray, burst: tuple[int, int], runs: int, start: int = 0
) -> np.ndarray:
    """For each year, the days from hour `start` to failing. Rates are false alarms a day."""
    rng, (size, spread), waits = np.random.default_rng(3), burst, []
    for _ in range(runs):
        t = np.arange(HOURS).repeat(rng.poisson(rates / 24 / size))
        t = (t + rng.random(len(t))).repeat(size)
        totals = np.sort(t + spread * rng.random(len(t))).searchsorted(np.arange(HOURS + 1))
        # It can fail only in the hours in which it would for independent false alarms.
        may_fail = np.zeros(HOURS, np.bool_)
        for hours in (window // HOUR for window in COUNT_WINDOWS):
            counts = totals - np.pad(totals, (hours, 0))[:-hours]
            may_fail |= counts[1:] >= _least_by_hour(limit, hours)
        looks = start + 1 + np.flatnonzero(may_fail[start:])
        waits.append(next((hour for hour in looks if _fails(totals, limit, hour)), np.inf))
    return (np.array(waits) - start) / 24


def _score_false_pages() -> float:
    """A fault a day at recall 0.8 and a cost of 10, and two false alarms a day at a cost of 1."""
    rng, failing = np.random.default_rng(4), 0
    for _ in range(YEARS):
        loss = rng.poisson(0.2 / 24, HOURS) + rng.poisson(2 / 24 / 3, HOURS) * 3 / 10
        totals = np.r_[0, loss.cumsum()]
        failing += any(_fails(totals, 0.4, hour) for hour in range(24, HOURS + 1, 24))
    return 100 * failing / YEARS


def run() -> Iterator[Figure]:
    pages = f"% of runs of {FAULTS} faults, at most"
    risks = {recall / 100: share_risk(*[1 - recall / 100] * 2) for recall in range(5, 100)}
    for limit in (0.8, 0.5, 0.7, 0.9, 0.95):
        yield Figure(f"min_recall {limit}: failing at the limit", risks[limit], pages, 5)
    yield Figure("min_recall 0.05 to 0.99: the worst", max(risks.values()), pages, 5)
    yield Figure("min_recall 0.8: failing at recall 0.9", share_risk(0.2, 0.1), pages, 5)
    for after, most in ((0.4, 16), (0.6, None), (0.7, None)):
        wait = share_wait(0.2, 0.1, 1 - after, 4000 if most else 500)
        yield Figure(f"min_recall 0.8: from 0.9 to {after}", wait, "faults, median", most)
    yield Figure("max_delay_p95: failing at the limit", share_risk(0.05, 0.05), pages, 5)
    wait = share_wait(0.05, 0.02, 0.5, 500)
    yield Figure("max_delay_p95: half are too slow", wait, "detections, median")
    for limit in (0.1, 1, 20):
        allowed = f"{limit} false alarms a day allowed"
        for share, name in (*((1, name) for name in BURSTS), (0.5, "3 at a time")):
            waits = count_waits(limit, np.full(HOURS, limit * share), BURSTS[name], YEARS)
            what = f"{allowed}: at {share:.0%} of that, {name}"
            yield Figure(what, 100 * np.isfinite(waits).mean(), "% of years failing", 5)
        for factor in (3, 10):
            rates = np.repeat([limit / 2, limit * factor], [90 * 24, HOURS - 90 * 24])
            wait = float(np.median(count_waits(limit, rates, (1, 0), 300, 90 * 24)))
            yield Figure(f"{allowed}: from half to {factor} times that", wait, "days, median")
    yield Figure("min_score: failing at the limit", _score_false_pages(), "% of years", 5)
