"""The geometry of one timeline or close-up.

These are plain SVG paths, not matplotlib charts: there are hundreds, and they stretch to the
width of a phone while their labels stay readable.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streameval.analysis.study import Case
from streameval.core import spans
from streameval.core.results.views import AssetView, StreamView
from streameval.core.spans import Span
from streameval.records import Floats, Ints

HEIGHT = 60  # of the score's plot; the alarms lie below it
_MARKS = {"missed": "✕", "detected": "✓", "pending": "?", "unwatched": "○", "excluded": "○"}
_FINITE = 1e300  # an infinite score is drawn at the edge


@dataclass(eq=False)
class Strip:
    """One stream over one span of time."""

    view: AssetView
    stream: StreamView
    span: Span
    columns: int
    cases: list[Case]
    false_alarms: Ints
    low: Floats = field(init=False)  # the extremes of the score in each column
    high: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.low, self.high = np.full(self.columns, np.inf), np.full(self.columns, -np.inf)

    def add(self, t: Ints, score: Floats) -> None:
        """Take in frames, in time order."""
        first, last = np.searchsorted(t, self.span)
        column = np.minimum(self._x(t[first:last]).astype(np.intp), self.columns - 1)
        score = np.clip(score[first:last], -_FINITE, _FINITE)
        np.fmin.at(self.low, column, score)
        np.fmax.at(self.high, column, score)

    def geometry(self) -> dict[str, Any]:
        since, thresholds = self._thresholds()
        values = np.r_[self.low, self.high, thresholds]
        values = values[np.abs(values) < _FINITE]
        bottom, top = float(values.min()), float(values.max())
        scored = bool((self.low <= self.high).any())

        def y(score: Floats) -> Ints:
            share = np.clip((score - bottom) / ((top - bottom) or 1), 0, 1)
            return np.round((HEIGHT - 3) - share * (HEIGHT - 6)).astype(np.int64)

        alarms = self.stream.alarms[:, :2]
        false = np.isin(alarms[:, 0], self.false_alarms[:, 0])
        gaps = spans.complement(self.stream.covered)
        bands = {"gap": gaps, "excluded": self.view.exclusions}
        for verdict in _MARKS:
            rows = [(f.onset, f.end) for row, f in self.cases if row.verdict == verdict]
            bands[f"fault {verdict}"] = spans.rows_of(rows, 2)
        return {
            "columns": self.columns,
            "score": self._score_path(y(self.low), y(self.high), gaps),
            "threshold": self._steps(since, y(thresholds)),
            "range": (bottom, top) if scored else None,
            "bands": self._paths(bands, 0, HEIGHT),
            "alarms": self._paths({"alarm": alarms[~false], "false": alarms[false]}, HEIGHT + 2, 9),
            "marks": self._marks(),
        }

    def _thresholds(self) -> tuple[Ints, Floats]:
        """Those in force during the span, and from when."""
        since = np.array([t for t, _ in self.stream.points])
        first, end = np.searchsorted(since, self.span[0], "right") - 1, (since < self.span[1]).sum()
        values = [confirm.threshold for _, confirm in self.stream.points[first:end]]
        return np.maximum(since[first:end], self.span[0]), np.array(values)

    def _steps(self, since: Ints, heights: Ints) -> str:
        steps = dict(
            zip(self._x(since).round().astype(int).tolist(), heights.tolist(), strict=True)
        )
        later = "".join(f"H{x}V{height}" for x, height in steps.items() if x)
        return f"M0 {steps[0]}{later}H{self.columns}"

    def _x(self, t: Ints) -> Floats:
        return (t - self.span[0]).astype(np.float64) * (
            self.columns / (self.span[1] - self.span[0])
        )

    def _paths(self, sets: dict[str, Ints], y: int, height: int) -> dict[str, str]:
        """Boxes on whole columns, so that an instant shows and a million alarms stay small."""
        paths = {}
        for name, rows in sets.items():
            x = self._x(spans.clipped(rows, self.span))
            if name == "gap":  # short gaps, widened, would hide the coverage between them
                x = np.round(x)
            boxes = np.column_stack([np.floor(x[:, 0]), np.ceil(x[:, 1])]).astype(np.int64)
            if name != "gap":
                boxes[:, 1] = np.maximum(boxes[:, 1], boxes[:, 0] + 1)
            merged = spans.union(boxes).tolist()
            if merged:
                paths[name] = "".join(f"M{a} {y}h{b - a}v{height}H{a}" for a, b in merged)
        return paths

    def _score_path(self, low: Ints, high: Ints, gaps: Ints) -> str:
        """A line through each column's extremes, lifted where a gap lies between columns."""
        filled = np.flatnonzero(self.low <= self.high)
        gap_ends = self._x(spans.clipped(gaps, self.span)[:, 1]).astype(np.intp)
        lifted = np.isin(filled, gap_ends) & (np.diff(filled, prepend=0) > 1)
        parts: list[str] = []
        x = y = 0
        for column, lift in zip(filled.tolist(), lifted.tolist(), strict=True):
            near, far = sorted((int(low[column]), int(high[column])), key=lambda to: abs(to - y))
            if lift or not parts:
                parts.append(f"M{column + 0.5} {near}h0")
            else:
                parts.append(f"l{column - x} {near - y}" if near != y else f"h{column - x}")
            parts.append(f"V{far}" if far != near else "")
            x, y = column, far
        return "".join(parts)

    def _marks(self) -> list[dict[str, Any]]:
        """A sign over each onset. Where they crowd, a miss hides the others."""
        slots: dict[int, dict[str, Any]] = {}
        for verdict, sign in _MARKS.items():
            for row, _ in self.cases:
                if row.verdict == verdict and self.span[0] <= row.t < self.span[1]:
                    share = (row.t - self.span[0]) / (self.span[1] - self.span[0])
                    mark = {"left": round(share * 100, 1), "verdict": verdict, "sign": sign}
                    slots.setdefault(int(share * self.columns / 8), mark)
        return list(slots.values())
