"""ROC and precision-recall curves, averaged over the series with a fault as their areas are."""

from collections.abc import Iterable

import numpy as np

from streameval.analysis.measuring.series import Series
from streameval.records import Ints

POINTS = 201


def mean_curves(corpus: Iterable[Series]) -> dict[str, list[float] | None]:
    """At even steps from 0 to 1, the recall by FPR (`roc`) and the precision by recall (`pr`)."""
    steps, recalls, precisions = np.linspace(0, 1, POINTS), [], []
    for series in corpus:
        if series.faulty.any():
            tp, fp = _counts_by_threshold(series)
            reached = np.searchsorted(tp, np.maximum(steps * tp[-1] - 1e-9, 0.5))
            precisions.append((tp / (tp + fp))[reached])
            if fp[-1]:
                recalls.append(np.interp(steps, np.r_[0, fp / fp[-1]], np.r_[0, tp / tp[-1]]))
    return {
        name: np.mean(rows, axis=0).round(5).tolist() if rows else None
        for name, rows in (("roc", recalls), ("pr", precisions))
    }


def _counts_by_threshold(series: Series) -> tuple[Ints, Ints]:
    """The faulty and the healthy frames that fire at each distinct score, from the highest down."""
    distinct = np.unique(series.scores)[::-1]
    faulty, healthy = np.sort(series.scores[series.faulty]), np.sort(series.scores[~series.faulty])
    tp, fp = (len(scores) - scores.searchsorted(distinct) for scores in (faulty, healthy))
    return tp, fp
