"""Sets of time as rows of (start, end), and the time blocks that are resampled."""

from collections.abc import Iterable

import numpy as np

from streameval.core import spans as core_spans
from streameval.core.results.views import AssetView, FaultView
from streameval.core.spans import NO_SPANS, rows_of, subtract
from streameval.records import Ints
from streameval.times import FOREVER, MAX_TIME, NEVER, format_time

Span = tuple[int, int]
ALWAYS: Span = (NEVER, FOREVER)


def time_text(t: int) -> str | None:
    """None for an open end."""
    return None if abs(t) > MAX_TIME else format_time(t)


def union(parts: Iterable[Ints]) -> Ints:
    """Disjoint rows in time order."""
    return core_spans.union(NO_SPANS, *parts)


def complement(rows: Ints) -> Ints:
    return clipped(np.r_[NEVER, rows.ravel(), FOREVER].reshape(-1, 2), ALWAYS)


def clipped(rows: Ints, span: Span) -> Ints:
    if span[0] >= span[1]:
        return rows[:0]
    rows = np.clip(rows, *span)
    return rows[rows[:, 0] < rows[:, 1]]


def length(rows: Ints) -> int:
    return sum((rows[:, 1] - rows[:, 0]).tolist())  # a fleet's total may not fit an int64


def zones(faults: Iterable[FaultView]) -> Ints:
    return union([rows_of([(fault.window_start, fault.zone_end) for fault in faults], 2)])


def covered(view: AssetView, models: Iterable[str]) -> Ints:
    """The time that any stream of `models` covered on this asset."""
    names = set(models)
    return union(stream.covered for stream in view.streams if stream.model in names)


def observed(view: AssetView, models: Iterable[str], between: Span) -> Ints:
    """The covered time that was judged: in range, before the cutoff and not excluded."""
    rows = subtract(covered(view, models), view.exclusions)
    return clipped(rows, (between[0], min(between[1], view.cutoff)))


def time_quantiles(parts: Iterable[Ints], shares: Iterable[float]) -> list[int]:
    """The times before which each share of the asset time in `parts` has passed.

    Unlike shares of the calendar, these are not thrown by a year without data.
    """
    rows = np.concatenate([NO_SPANS, *parts])
    if not len(rows):
        return []
    order = np.argsort(rows.ravel(), kind="stable")
    times = rows.ravel()[order]
    running = np.cumsum(np.where(order % 2, -1, 1))[:-1]
    passed = np.r_[0, np.cumsum(running * np.diff(times).astype(np.float64))]
    targets = np.fromiter(shares, np.float64) * passed[-1]
    return [int(times[0]) + round(t) for t in np.interp(targets, passed, times - times[0])]
