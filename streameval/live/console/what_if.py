"""What the kept frames of an asset would have given under another threshold or frame count.

A scratch engine judges them twice, as the model and as a shadow, so both sides rest on the same
frames, and the shadow that it offers to paste is the one that it ran.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streameval.batch import StreamKey
from streameval.core.engine import Engine
from streameval.core.results.ledger import RowFilter
from streameval.core.results.tally import by_model, total
from streameval.errors import SettingsError
from streameval.live.console.kept_frames import MAX_FRAMES, KeptFrames
from streameval.live.console.timeline import drawn_spans
from streameval.live.monitoring.verdicts import verdict_row
from streameval.names import toml_key, toml_text
from streameval.records import Record
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER, SECOND

MAX_CHANGED = 20


def what_if(
    settings: Settings,
    streams: Sequence[KeptFrames],
    truth: Sequence[Record],
    keys: Mapping[str, float],
    shown: tuple[int, int],
) -> dict[str, Any]:
    """`truth` has the asset's labels and clock. Alarms are given for the range that is `shown`."""
    asset, model, _ = streams[0].stream
    name, keys, scratch = _with_shadow(settings, model, keys)
    start, end = _affordable(streams, shown[1])
    engine, count, times = Engine(scratch), 0, list[int]()
    for record in truth:
        engine.add(record)
    for kept in streams:
        if len((frames := kept.read(start, end)).t):
            engine.add(frames)
            count, times = count + len(frames.t), [*times, *frames.t[[0, -1]].tolist()]
    lines = [f"[shadows.{toml_key(name)}]", f"model = {toml_text(model)}"]
    lines += [f"{key} = {value!r}" for key, value in keys.items()]
    between, only = (start, end), RowFilter(kind="fault")
    tallies = by_model(engine.evaluate(between=between).tallies) if count else {}
    counts = {}
    for side, who in (("now", model), ("tried", name)):
        tally = total(tallies.get(who, {}).values())
        counts[side] = {key: getattr(tally, key) for key in ("detected", "missed", "false_alarms")}
    changed, views = [], []
    if count:
        now, tried = (engine.ledger(model=who, between=between, only=only) for who in (model, name))
        changed = [(a, b) for a, b in zip(now, tried, strict=True) if a.verdict != b.verdict]
        views = engine.asset(asset).streams
    return counts | {
        "frames": count,
        "from": min(times, default=0) / SECOND,
        "until": max(times, default=0) / SECOND,
        "is_cut": between != (NEVER, FOREVER),
        "changed": [verdict_row(a) | {"would_be": b.verdict} for a, b in changed[-MAX_CHANGED:]],
        "changed_left_out": max(0, len(changed) - MAX_CHANGED),
        "alarms": {s.cls: drawn_spans(s.alarms, *shown) for s in views if s.model == name},
        "shadow": "\n".join(lines) + "\n",
    }


def _with_shadow(
    settings: Settings, model: str, given: Mapping[str, float]
) -> tuple[str, dict[str, float], Settings]:
    """The shadow's name and keys, and settings in which it is the only shadow."""
    name = f"{model[:240]}-what-if"
    while name in settings.shadows or name in settings.models:
        name += "+"
    keys, present = dict(given), settings.confirm(StreamKey("", model, ""))

    def scratch() -> Settings:
        return Settings(settings.raw | {"shadows": {name: {"model": model, **keys}}})

    if "threshold" in keys and present.clear_threshold is not None:
        old, clear, new = map(
            Decimal, map(repr, (present.threshold, present.clear_threshold, keys["threshold"]))
        )
        keys["clear_threshold"] = float(new + clear - old)
    try:
        return name, keys, scratch()
    except SettingsError:  # some asset's or class's own clear_threshold is past the new threshold
        if "threshold" not in keys:
            raise
        keys["clear_threshold"] = keys["threshold"]
        return name, keys, scratch()


def _affordable(streams: Sequence[KeptFrames], wanted_end: int) -> tuple[int, int]:
    """All of time or, if that has too many frames, as much as ends with the range that is shown."""
    blocks = np.concatenate([kept.blocks(NEVER, FOREVER) for kept in streams])
    if blocks["count"].sum() <= MAX_FRAMES:
        return NEVER, FOREVER
    blocks = blocks[blocks["first"] < wanted_end]
    blocks = blocks[np.argsort(-blocks["last"])]
    left_out = blocks[blocks["count"].cumsum() > MAX_FRAMES]
    return int(left_out["last"][0]) + 1 if len(left_out) else NEVER, wanted_end
