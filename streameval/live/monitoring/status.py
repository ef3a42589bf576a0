"""What the console's overview and `streameval status` show, as JSON. Times are RFC 3339 text."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from streameval import __version__
from streameval.core.confidence.live_gates import gate_windows
from streameval.core.engine import Engine
from streameval.core.results.evaluation import Evaluation
from streameval.core.results.findings import Findings
from streameval.core.results.views import AssetStatus, AssetView, StreamStatus
from streameval.core.spans import rows_of
from streameval.core.symptoms import SYMPTOMS
from streameval.errors import first_few
from streameval.live.monitor import Health
from streameval.live.monitoring.verdicts import exact_name
from streameval.records import ANY, Ints
from streameval.setting_keys import parse_window
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER, SECOND, format_time

MAX_STREAMS = 200
TIMELINE_ASSETS = 6
TIMELINE_STREAMS = 12
TIMELINE_SLOTS = 600
STATES = ("alarm", "silent", "running", "assumed", "retired")  # the most urgent first
_TIMES = ("last_seen", "judged_until")  # of a row; only those of the rows shown are made text


class Recording(NamedTuple):
    """What `view` was asked to show of a trace."""

    window: str
    between: tuple[int, int]


def status(
    engine: Engine, health: Health, window: str | None, search: str, recording: Recording | None
) -> dict[str, Any]:
    """The figures are those of /metrics or, for a recording, those of a replay.

    `search` narrows the streams and the timeline.
    """
    settings = engine.settings
    window = window or (recording.window if recording else default_window(settings))
    length = parse_window(window)
    lengths = list(dict.fromkeys([length, None, *gate_windows(settings)]))
    snapshot = engine.snapshot(lengths)
    evaluations = dict(zip(lengths, snapshot.evaluations, strict=True))
    figures, whole = evaluations[length], evaluations[None]
    gates = {} if recording else engine.gates.states(engine, snapshot.judgement, evaluations)
    if recording:
        figures = whole = engine.evaluate(length, between=recording.between)
    summary = figures.summary()
    rows = [_stream_row(asset, stream) for asset in snapshot.assets for stream in asset.streams]
    rows += _never_heard(engine, snapshot.assets)
    states = Counter(row["state"] for row in rows)
    names = list(
        dict.fromkeys([*(asset.name for asset in snapshot.assets), *(row["asset"] for row in rows)])
    )
    found = {name for name in names if search.casefold() in name.casefold()}
    exact = exact_name(search, names)
    rows = [row for row in rows if row["asset"] in found]
    rows.sort(key=lambda r: (r["asset"] != exact, STATES.index(r["state"]), r["asset"], r["model"]))
    has_streams = {asset.name for asset in snapshot.assets if asset.streams}
    drawn = [name for name in dict.fromkeys(row["asset"] for row in rows) if name in has_streams]
    return {
        "version": __version__,
        "problems": health.problems,
        "window": window,
        "windows": list(settings.live.window_lengths()),
        "range": recording and _range_text(*recording.between),
        "sample": settings.sample / SECOND,
        "shadows": settings.shadows,
        "models": summary["models"],
        "input": summary["input"],
        "warnings": [
            *health.notes,
            *_warnings(whole, figures),
            *(() if recording else _symptoms(engine)),
        ],
        "gates": [
            {"model": model, "name": gate.name + f" of {gate.cls}" * bool(gate.cls), "state": state}
            for model, states_of_model in gates.items()
            for gate, state, _ in states_of_model
        ],
        "asset": exact or (min(found) if search and len(found) == 1 else None),
        "assets": len(names),
        "assets_found": len(found),
        "states": {state: states[state] for state in STATES},
        "streams_found": len(rows),
        "streams": [row | {key: _time(row[key]) for key in _TIMES} for row in rows[:MAX_STREAMS]],
        "timeline": [timeline(engine.asset(name), length) for name in drawn[:TIMELINE_ASSETS]],
    }


def _range_text(start: int, end: int) -> str:
    ends = (("from", start, NEVER), ("until", end, FOREVER))
    return " ".join(f"{word} {format_time(t)}" for word, t, none in ends if t != none)


def _never_heard(engine: Engine, assets: list[AssetStatus]) -> Iterator[dict[str, Any]]:
    """Rows for the listed assets that have sent nothing: one for each model that should have."""
    heard = {asset.name for asset in assets if asset.present is not None}
    has_rows = {asset.name for asset in assets if asset.streams}
    roster = engine.roster()
    models = [model for model, listing in roster.items() if listing.has_coverage]
    # A model that sends alarms alone has nothing to send while all is well.
    state = "silent" if models or not roster else "assumed"
    for name in sorted(set(engine.settings.live.assets) - heard):
        for model in models or ([] if name in has_rows else list(roster) or [""]):
            where = {"asset": name, "model": model, "class": ANY, "state": state}
            yield where | {"last_seen": None, "judged_until": None, "gaps": 0, "alarms": 0}


def _warnings(whole: Evaluation, shown: Evaluation) -> list[str]:
    """Those of all time, but whether faults are few goes by the window that is shown."""
    of_window = structs.replace(shown, findings=Findings()).warnings()
    found = [notice for notice in whole.warnings() if notice.code != "few_faults"]
    return [*map(str, found), *(str(n) for n in of_window if n.code == "few_faults")]


def _symptoms(engine: Engine) -> Iterator[str]:
    assets: dict[tuple[str, str], dict[str, None]] = {}
    for name, activity in engine.activity().items():
        for model, _, symptom in activity.symptoms:
            assets.setdefault((model, symptom), {})[f"'{name}'"] = None
    for (model, symptom), names in sorted(assets.items()):
        yield f"Model {model}: for two running days on {first_few(names, 5)}, {SYMPTOMS[symptom]}."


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
        "last_seen": stream.last_seen,
        "judged_until": asset.reach,
        "gaps": stream.gaps,
        "alarms": stream.alarms,
    }


def _time(t: int | None) -> str | None:
    return None if t is None or t <= NEVER else format_time(t)


def timeline(asset: AssetView, length: int | None) -> dict[str, Any]:
    """The window up to the asset's clock. Each span is [from, to] in shares of the width."""
    end = asset.clock
    start = min(asset.begins if length is None else max(asset.begins, end - length), end - 1)
    faults = rows_of(((fault.onset, fault.end) for fault in asset.faults), 2)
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
