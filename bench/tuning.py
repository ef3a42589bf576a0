"""`tune` on a fleet of short streams, where the cost for each stream and point shows."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.analysis import SETTINGS, simulate, tuning_cost
from bench.harness import Figure, Ratio, check
from bench.usage import json_and_peak
from streameval.core.engine import warm_up
from streameval.settings_text import to_toml
from streameval.traces.inputs import Inputs

ASSETS, FRAMES = 500, 4000


def peak_of_command(folder: Path) -> Figure:
    (folder / "settings.toml").write_text(to_toml(SETTINGS))
    flags = "--faults", folder / "faults.csv", "--config", folder / "settings.toml"
    result, peak = json_and_peak("tune", folder / "frames.csv", *flags)
    check("points", len(result["models"]["default"]["points"]), 201)
    return Figure(f"peak RSS of `tune`, 201 points, {ASSETS} assets", peak / 1e6, "MB", 400)


def run() -> Iterator[Ratio | Figure]:
    warm_up()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder, ASSETS, FRAMES, every=2000)
        inputs = Inputs((str(folder / "frames.csv"),), (str(folder / "faults.csv"),))
        yield tuning_cost(
            f"{ASSETS} assets of {FRAMES:,} simulated frames in CSV", inputs, SETTINGS
        )
        yield peak_of_command(folder)
