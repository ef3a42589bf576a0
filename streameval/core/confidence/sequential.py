"""Tests of a limit that stay valid however often they are looked at (rule 11).

An interval that is checked after every fault leaves its limit sooner or later by chance alone.
These tests instead ask for so much evidence that a whole run seldom gives it by chance. Each
returns its evidence as a share of what it asks for, so 1 or more is failing.
`python -m bench gates` measures how often that happens at the limit, and how soon beyond it.
"""

import math
from collections.abc import Callable

import numpy as np

from streameval.records import Floats
from streameval.times import DAY, HOUR

# The odds of a bad outcome, over those at the limit: a collapse, and a slight but lasting excess.
ODDS = (6.0, 1.5)
ENOUGH_FOR_SHARES = 6.6  # as the logarithm of a likelihood ratio
ENOUGH_FOR_COUNTS = 12.0
DEFAULT_RECALL = 0.8  # what a model is held to where no `min_recall` is set
COUNT_WINDOWS = (DAY, 7 * DAY, 30 * DAY, 90 * DAY)
# The ages at which the longest window is cut into stretches. A stretch may hold a single burst.
STRETCH_ENDS = (
    *range(6 * HOUR, 3 * DAY, 6 * HOUR),
    *range(3 * DAY, 30 * DAY, DAY),
    *range(30 * DAY, 91 * DAY, 6 * DAY),
)
LARGEST_BURST = 10  # false pieces; the test keeps its level up to here
_STAKES = 4.0 ** np.arange(-3, 2)[:, np.newaxis]  # the small ones suit large bursts
_WORTH_A_LOOK = 0.5  # less evidence is shown as it is, which spares a scrape the stretches


def share_evidence(bad: Floats, trials: Floats, allowed: float) -> float:
    """Against "at most `allowed` of the trials are bad", by a CUSUM over steps in time order."""
    if allowed <= 0:
        return min(2.0, 2 * float(bad.sum()))
    steps = (bad * math.log(odds) - trials * math.log1p((odds - 1) * allowed) for odds in ODDS)
    # The ceiling lets a model that was mended recover, however long it had been failing.
    return max(_bounded_sum(each / ENOUGH_FOR_SHARES, 2.0) for each in steps)


def _bounded_sum(steps: Floats, ceiling: float) -> float:
    """Where a running sum ends that is kept between 0 and `ceiling` after each step."""
    # It last touched 0 some steps ago. Since then it is their sum, unless it touched the ceiling.
    tails = np.concatenate(([0.0], np.cumsum(steps[::-1])))
    return float(np.minimum(tails, ceiling + np.minimum.accumulate(tails)).max())


def count_evidence(count: float, allowed: float) -> float:
    """Against "at most `allowed` independent events are to be expected", in one window."""
    return count_surprise(count, allowed) / ENOUGH_FOR_COUNTS if count > allowed else 0.0


def allowing_for_bursts(evidence: float, totals: Callable[[], tuple[Floats, Floats]]) -> float:
    """What stands of `count_evidence` if the events of a stretch may have come as one burst.

    `totals` gives the count and what is allowed in the window of each of STRETCH_ENDS. Each
    stretch is a bet that pays (1 + c n) / (1 + c m). At the limit that is 1 on average, however
    the count `n` is distributed, so only an excess in many stretches wins much.
    """
    if evidence <= _WORTH_A_LOOK:
        return evidence
    counts, allowed = np.diff(totals(), prepend=0).clip(0)
    won = (np.log1p(_STAKES * counts) - np.log1p(_STAKES * allowed)).cumsum(axis=1).max()
    lasting = min(evidence, float(won) / ENOUGH_FOR_COUNTS)
    return max(lasting, evidence / LARGEST_BURST, _WORTH_A_LOOK)


def count_surprise(count: float, expected: float) -> float:
    """The logarithm of how much likelier a Poisson count is at its own mean than at `expected`."""
    if not count or not expected:
        return math.inf if count else expected
    return count * math.log(count / expected) - count + expected
