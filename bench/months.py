"""90 simulated days of 40 streams at 1 Hz go into a sidecar with the default cap; then a shadow."""

import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Figure, check
from bench.usage import take_peak
from streameval.state.info import DEFAULT_CAP, describe_folder
from streameval.state.tiers import Stored
from streameval.times import DAY, HOUR, SECOND
from tests.sidecar.process import Served, serve, wait_for

DAYS, STREAMS = 90, 40
_SETTINGS = '[confirm]\nframes = 3\n\n[live]\nidle = "off"\n'
_SHADOW = '\n[shadows.alike]\nmodel = "default"\nthreshold = 0.55\n'
_STEPS = 3600  # in a message


def run(days: int = DAYS) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, config = Path(scratch, "state"), Path(scratch, "settings.toml")
        config.write_text(_SETTINGS)
        with serve("--state", folder, "--config", config) as served:
            start = time.time_ns() - (days + 1) * DAY
            events = _send(served, start, days)
            before = served.summary()["models"]["default"]
            check("the verdicts", _counts(before), _expected(events, {}))
            began = time.monotonic()
            config.write_text(_SETTINGS + _SHADOW)
            served.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "the new settings hold" in served.log(), "the shadow", 1800)
            seconds, after = time.monotonic() - began, served.summary()["models"]
            peak = take_peak(served)
        for key in ("events", "seconds", "missed", "delay", "alarms"):
            check(f"the model's {key} beside the new shadow", after["default"][key], before[key])
        info, damage = describe_folder(folder)
        check("damage", damage, [])
        since = info.tiers["archive"].since or start
        # A file of the archive ends within an hour, so the streams' reaches differ by one.
        reaches = {key.asset: t for (_, key), t in Stored(folder).archive.reaches.items()}
    what = f"{days} days of {STREAMS} streams at 1 Hz"
    yield Figure(f"{what}: verdicts kept through a new shadow", sum(_counts(before)), "")
    yield Figure(f"{what}: peak RSS", peak / 1e6, "MB", 200)
    yield Figure(f"{what}: state folder", info.bytes / 1e6, "MB", DEFAULT_CAP / 1e6)
    yield Figure(f"{what}: frames kept", (start + days * DAY - since) / DAY, "days")
    yield Figure(f"{what}: time until the shadow is there", seconds, "s")
    check("the shadow's verdicts", _counts(after["alike"]), _expected(events, reaches))


def _send(served: Served, start: int, days: int) -> list[tuple[str, int, str]]:
    """About once a day a stream has a fault with an alarm, one without, or a false alarm."""
    rng, events = np.random.default_rng(0), []
    for hour in range(24 * days):
        first, faults = start + hour * HOUR, []
        for asset in (f"pump-{number}" for number in range(STREAMS)):
            t = first + np.arange(_STEPS) * SECOND + rng.integers(-10_000, 10_001, _STEPS) * 1000
            score = rng.random(_STEPS, np.float32) * np.float32(0.4)
            if rng.random() < 1 / 24:
                kind = str(rng.choice(["tp", "fn", "fp"], p=[0.6, 0.2, 0.2]))
                events.append((asset, onset := first + 1800 * SECOND, kind))
                score[1810:1900] += 0.6 * (kind != "fn")
                span = {"t": onset, "end": onset + 120 * SECOND, "unit": "ns"}
                faults += [{"type": "fault", "asset": asset, **span}] * (kind != "fp")
            columns = {"t": t.tobytes(), "score": score.astype(float).tobytes()}
            served.send({"type": "frame", "asset": asset, **columns})
        served.send(*faults)
        if hour % 3 == 2:  # so that no long queue counts as its memory
            served.wait_frames((hour + 1) * STREAMS * _STEPS)
    return events


def _counts(model: dict[str, Any]) -> list[int]:
    return [model["events"][kind] for kind in ("tp", "fn", "fp")]


def _expected(events: list[tuple[str, int, str]], reaches: dict[str, int]) -> list[int]:
    kinds = [kind for asset, onset, kind in events if onset >= reaches.get(asset, onset)]
    return [kinds.count(kind) for kind in ("tp", "fn", "fp")]
