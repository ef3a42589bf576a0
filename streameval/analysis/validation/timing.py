"""Where the delay goes, and how it stands against deadlines and the design bound."""

from typing import Any

import numpy as np

from streameval.analysis.study import Case, Study
from streameval.core.results.views import StreamView
from streameval.times import FOREVER, SECOND

PARTS = ("window", "confirmation", "transport", "inference")


def operating_points(study: Study, model: str) -> list[dict[str, Any]]:
    """The distinct ways in which the model's streams confirm an alarm, the commonest first."""
    groups: dict[tuple[Any, ...], list[tuple[str, StreamView]]] = {}
    for view, stream in study.streams(model):
        ends = [*(t for t, _ in stream.points[1:]), FOREVER]
        first, last = max(study.between[0], stream.start), min(study.between[1], view.clock)
        used = [
            c for (t, c), end in zip(stream.points, ends, strict=True) if t < last and end > first
        ]
        for c in dict.fromkeys(used or [stream.confirm]):
            keys = c.threshold, c.direction, c.frames, c.clears_at, c.clear_frames
            groups.setdefault((stream.has_frames, *keys), []).append((view.name, stream))
    names = ("scored", "threshold", "direction", "frames", "clear_threshold", "clear_frames")
    points = []
    for key, members in sorted(groups.items(), key=lambda group: -len(group[1])):
        periods = [s.period / SECOND for _, s in members if s.period is not None]
        points.append(
            dict(zip(names, key, strict=True))
            | {
                "period": [min(periods), max(periods)] if periods else None,
                "assets": sorted({asset for asset, _ in members}),
                "classes": sorted({stream.cls for _, stream in members}),
            }
        )
    return points


def delay_by_class(study: Study, model: str) -> dict[str, Any]:
    groups: dict[str, list[Case]] = {}
    for case in study.casebook(model).judged:
        groups.setdefault(case.row.cls, []).append(case)
    found = {}
    for cls, cases in sorted(groups.items()):
        deadline = study.settings.match(cls).deadline
        judges = [stream for case in cases for stream in study.judges(case.row)]
        found[cls] = {
            "deadline": None if deadline is None else deadline / SECOND,
            "late": sum(case.row.reason == "late" for case in cases),
            "parts": _parts(cases),
            "design_bound": _design_bound(study.settings.model(model).feature_window, judges),
        }
    return found


def _parts(cases: list[Case]) -> dict[str, Any] | None:
    """Means, since only they add up to the mean of `raised - onset`."""
    rows = [c.row for c in cases if c.row.verdict == "detected" and c.row.window is not None]
    if not rows:
        return None
    means = {part: float(np.mean([getattr(row, part) for row in rows])) / SECOND for part in PARTS}
    return {"count": len(rows), **means}


def _design_bound(feature_window: int | None, streams: list[StreamView]) -> dict[str, Any] | None:
    """`feature_window + N * period`, for the slowest of the streams."""
    steps = [
        (c.frames, s.period) for s in streams if s.has_frames and s.period for _, c in s.points
    ]
    if feature_window is None or not steps:
        return None
    frames, period = max(steps, key=lambda step: step[0] * step[1])
    return {
        "feature_window": feature_window / SECOND,
        "frames": frames,
        "period": period / SECOND,
        "bound": (feature_window + frames * period) / SECOND,
    }
