"""What the status page and `streameval status` show, as JSON. Times are RFC 3339 text."""

from typing import Any

import numpy as np

from streameval import __version__
from streameval.core.engine import Engine
from streameval.core.results.views import AssetStatus, AssetView, StreamStatus
from streameval.live.monitor import Health
from streameval.records import Ints
from streameval.setting_keys import parse_window
from streameval.settings import Settings
from streameval.times import NEVER, SECOND, format_time

MAX_STREAMS = 200
TIMELINE_ASSETS = 6
TIMELINE_STREAMS = 12
TIMELINE_SLOTS = 600
STATES = ("alarm", "silent", "running", "assumed", "retired")  # the most urgent first


def status(engine: Engine, health: Health, window: str | None, search: str) -> dict[str, Any]:
    """The figures are those of /metrics. `search` narrows the streams and the timeline."""
    settings = engine.settings
    window = window or default_window(settings)
    length = parse_window(window)
    snapshot = engine.snapshot([length, None] if length is not None else [None])
    summary = snapshot.evaluations[0].summary()
    found = [asset for asset in snapshot.assets if search.casefold() in asset.name.casefold()]
    streams = sorted(
        ((asset, stream) for asset in found for stream in asset.streams),
        key=lambda pair: (STATES.index(stream_state(pair[1])), pair[0].name, pair[1].model),
    )
    states = [stream_state(stream) for asset in snapshot.assets for stream in asset.streams]
    drawn = list(dict.fromkeys(asset.name for asset, _ in streams))[:TIMELINE_ASSETS]
    return {
        "version": __version__,
        "problems": health.problems,
        "window": window,
        "windows": list(settings.live.window_lengths()),
        "sample": settings.sample / SECOND,
        "shadows": settings.shadows,
        "models": summary["models"],
        "input": summary["input"],
        "warnings": [*health.notes, *snapshot.evaluations[-1].summary()["warnings"]],
        "assets": len(snapshot.assets),
        "assets_found": len(found),
        "states": {state: states.count(state) for state in STATES},
        "streams_found": len(streams),
        "streams": [_stream_row(*pair) for pair in streams[:MAX_STREAMS]],
        "timeline": [timeline(engine.asset(name), length) for name in drawn],
    }


def default_window(settings: Settings) -> str:
    """The longest that rolls: with labels that come late, the short ones hold few verdicts."""
    lengths = settings.live.window_lengths()
    return max(lengths, key=lambda name: lengths[name] or 0, default="all")


def stream_state(stream: StreamStatus) -> str:
    if stream.retired:
        return "retired"
    if stream.silent:
        return "silent"
    return "alarm" if stream.alarm_on else "assumed" if stream.assumed else "running"


def _stream_row(asset: AssetStatus, stream: StreamStatus) -> dict[str, Any]:
    return {
        "asset": asset.name,
        "model": stream.model,
        "class": stream.cls,
        "state": stream_state(stream),
        "last_seen": _time(stream.last_seen),
        "judged_until": _time(asset.reach),
        "gaps": stream.gaps,
        "alarms": stream.alarms,
    }


def _time(t: int | None) -> str | None:
    return None if t is None or t <= NEVER else format_time(t)


def timeline(asset: AssetView, length: int | None) -> dict[str, Any]:
    """The window up to the asset's clock. Each span is [from, to] in shares of the width."""
    end = asset.clock
    start = min(asset.begins if length is None else max(asset.begins, end - length), end - 1)
    faults = np.array([(f.onset, f.end) for f in asset.faults], np.int64).reshape(-1, 2)
    return {
        "asset": asset.name,
        "from": _time(start),
        "until": _time(end),
        "faults": shares(faults, start, end),
        "exclusions": shares(asset.exclusions, start, end),
        "streams": [
            {
                "model": stream.model,
                "class": stream.cls,
                "covered": shares(stream.covered, start, end),
                "alarms": shares(stream.alarms, start, end),
            }
            for stream in asset.streams[:TIMELINE_STREAMS]
        ],
        "streams_left_out": max(0, len(asset.streams) - TIMELINE_STREAMS),
    }


def shares(spans: Ints, start: int, end: int) -> list[list[float]]:
    """Spans widened to whole slots and merged, so an instant shows and the answer stays small."""
    inside = spans[(spans[:, 0] < end) & (spans[:, 1] > start), :2]
    slots = (np.clip(inside, start, end) - start) / (end - start) * TIMELINE_SLOTS
    first = np.minimum(np.floor(slots[:, 0]), TIMELINE_SLOTS - 1).astype(np.intp)
    last = np.maximum(np.ceil(slots[:, 1]).astype(np.intp), first + 1)
    size = TIMELINE_SLOTS + 1
    depth = np.cumsum(np.bincount(first, minlength=size) - np.bincount(last, minlength=size))
    edges = np.flatnonzero(np.diff(depth > 0, prepend=False))
    result: list[list[float]] = np.round(edges.reshape(-1, 2) / TIMELINE_SLOTS, 4).tolist()
    return result
