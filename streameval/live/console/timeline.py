"""An asset's intervals in a range, thinned to what a screen can show. Times are epoch seconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.batch import ANY, Ints
from streameval.core.results.views import AssetView, FaultView, StreamView
from streameval.core.spans import rows_of, subtract
from streameval.settings import Settings
from streameval.times import FOREVER, MAX_TIME, NEVER, SECOND

MAX_STREAMS = 12
MAX_REGIMES = 500
MAX_POINTS = 200
SLOTS = 2000  # spans closer than this share of the range are drawn as one
_POINT_KEYS = ("threshold", "clear_threshold", "frames")


def latest_range(asset: AssetView, length: int | None, start: int, end: int) -> tuple[int, int]:
    """Fills in the ends that were not given: up to the clock, and `length` or all of it."""
    if end == FOREVER:
        end = max(min(asset.clock, MAX_TIME), start + SECOND)
    if start == NEVER:
        start = min(max(asset.begins, end - (length or FOREVER), -MAX_TIME), end - SECOND)
    return start, end


def drawn_spans(spans: Ints, start: int, end: int) -> list[list[float]]:
    """Those that overlap the range, cut a little beyond it, so that no cut looks like an end."""
    start, end = max(start, -MAX_TIME), min(end, MAX_TIME)
    margin = (end - start) // 50
    inside = spans[(spans[:, 0] < end) & (spans[:, 1] > start), :2]
    if not len(inside):
        return []
    inside = np.clip(inside[np.argsort(inside[:, 0])], start - margin, end + margin)
    ends = np.maximum.accumulate(inside[:, 1])
    is_apart = inside[1:, 0] - ends[:-1] > (end - start) // SLOTS
    merged = np.column_stack(
        (inside[np.append(True, is_apart), 0], ends[np.append(is_apart, True)])
    )
    result: list[list[float]] = (merged / SECOND).tolist()
    return result


def timeline(
    asset: AssetView,
    settings: Settings,
    shown: tuple[int, int],
    only: str | None,
    first: str | None,
) -> dict[str, Any]:
    """With `only`, that model and its shadows. The model `first` is drawn on top."""
    follows = settings.shadows
    streams = [s for s in asset.streams if only in (None, s.model, follows.get(s.model))]
    streams.sort(key=lambda stream: (stream.model != first, stream.model in follows))
    faults = [f for f in asset.faults if f.window_start < shown[1] and f.zone_end > shown[0]]
    classes = {fault.cls for fault in asset.faults} | {stream.cls for stream in asset.streams}
    return {
        "asset": asset.name,
        "clock": asset.clock / SECOND,
        "from": shown[0] / SECOND,
        "until": shown[1] / SECOND,
        "models": sorted({stream.model for stream in asset.streams}),
        "classes": sorted(classes - {ANY})[:100],
        "exclusions": drawn_spans(asset.exclusions, *shown),
        "regimes": _regimes(asset, *shown),
        **_faults(faults, shown),
        "streams": [
            _stream(stream, asset.clock, faults, shown) | {"shadow_of": follows.get(stream.model)}
            for stream in streams[:MAX_STREAMS]
        ],
        "streams_left_out": max(0, len(streams) - MAX_STREAMS),
    }


def _faults(faults: Sequence[FaultView], shown: tuple[int, int]) -> dict[str, Any]:
    rows = rows_of(((f.onset, f.end, f.window_start, f.window_end) for f in faults), 4)
    return {"faults": drawn_spans(rows, *shown), "windows": drawn_spans(rows[:, 2:], *shown)}


def _regimes(asset: AssetView, start: int, end: int) -> list[tuple[float, float, str]]:
    ends = [*(t for t, _ in asset.regimes[1:]), asset.clock]
    spans = [(t, until, name) for (t, name), until in zip(asset.regimes, ends, strict=False)]
    spans = [span for span in spans if span[0] < min(end, span[1]) and span[1] > start]
    longest = sorted(spans, key=lambda span: span[0] - span[1])[:MAX_REGIMES]
    return [(t / SECOND, until / SECOND, name) for t, until, name in sorted(longest)]


def _stream(
    stream: StreamView, clock: int, faults: Sequence[FaultView], shown: tuple[int, int]
) -> dict[str, Any]:
    known = rows_of([(min(max(stream.start, stream.known_from), clock), clock)], 2)
    ends = [*(since for since, _ in stream.points[1:]), FOREVER]
    points = [
        {"from": since / SECOND} | {key: getattr(confirm, key) for key in _POINT_KEYS}
        for (since, confirm), until in zip(stream.points, ends, strict=True)
        if since < shown[1] and until > shown[0]
    ]
    return {
        "model": stream.model,
        "class": stream.cls,
        "has_frames": stream.has_frames,
        "assumed": stream.assumed,
        "start": stream.start / SECOND,
        "known_from": stream.known_from / SECOND,
        "period": stream.period and stream.period / SECOND,
        "direction": stream.confirm.direction,
        "points": points[-MAX_POINTS:],
        "alarms": drawn_spans(stream.alarms, *shown),
        "gaps": drawn_spans(subtract(known, stream.covered), *shown),
        **_faults([fault for fault in faults if stream.cls in (ANY, fault.cls)], shown),
    }
