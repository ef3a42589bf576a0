"""What tuning costs in replays, and how long the three commands take on the NAB detectors."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.harness import Figure, Ratio, alternate, check, timed
from streameval.analysis.api import tune
from streameval.analysis.tuning.points import Point
from streameval.core.engine import warm_up
from streameval.replay.loading import load
from streameval.setting_keys import parse_moment
from streameval.settings import Settings
from streameval.times import FOREVER
from streameval.traces.inputs import Inputs
from tests.support import PUBLIC_DATA, ROOT, STREAMEVAL

NAB = PUBLIC_DATA / "nab"
SETTINGS = {"cost": {"miss": 10}, "gates": {"min_recall": 0.9, "max_false_alarms_per_day": 5}}


def simulate(folder: Path, assets: int = 10, frames: int = 200_000, every: int = 5000) -> None:
    """A frame each second, with noise, spikes, and a fault of a minute `every` so many seconds."""
    rng, start = np.random.default_rng(1), 1_767_225_600
    score = rng.normal(0.2, 0.06, (frames, assets))
    score[rng.random(score.shape) < 1e-3] = 0.95
    faults = ["asset,t,end"]
    for asset in range(assets):
        for t in range((1000 + 100 * asset) % every, frames - 100, every):
            score[t + 3 : t + 60, asset] += rng.uniform(0.2, 0.6)
            faults.append(f"pump-{asset},{start + t},{start + t + 60}")
    columns = {
        "asset": np.tile([f"pump-{asset}" for asset in range(assets)], frames),
        "t": np.repeat(start + np.arange(frames), assets),
        "score": score.ravel().round(4),
    }
    pyarrow.csv.write_csv(pa.table(columns), folder / "frames.csv")
    pyarrow.parquet.write_table(pa.table(columns), folder / "frames.parquet")
    (folder / "faults.csv").write_text("\n".join(faults))


def tuning_cost(what: str, inputs: Inputs, raw: dict[str, Any]) -> Ratio:
    """Both in this process, so that starting Python does not flatter the ratio."""
    result: dict[str, Any] = {}
    tuning, replaying = alternate(
        timed(lambda: result.update(tune(inputs.traces, raw, faults=inputs.faults))),
        timed(lambda: load(inputs, Settings(raw)).engine.evaluate().summary()),
        rounds=3,
    )
    [(model, block)] = result["models"].items()
    for point in block["points"][::66]:
        settings = Settings(raw).overridden("confirm", **{key: point[key] for key in Point._fields})
        later = parse_moment(result["split"]), FOREVER
        replayed = load(inputs, settings).engine.evaluate(between=later).summary()["models"][model]
        check(f"{what}: a point's counts", point["held_out"]["events"], replayed["events"])
    work = f"tune, {len(block['points'])} points, {what}"
    detail = f"{tuning:.2f} s against {replaying:.2f} s"
    return Ratio(work, "one replay", tuning / replaying, 10, 5, detail, at_most=True)


def nab_commands(folder: Path) -> Iterator[Figure]:
    inputs = [NAB / "scores", "--faults", NAB / "faults.csv", "--config", NAB / "settings.toml"]
    commands = {
        "report": ["--baseline", "numenta"],
        "tune": [],
        "rank": ["--scoring", ROOT / "docs" / "examples" / "scoring.yaml"],
    }
    for name, flags in commands.items():
        command = [*STREAMEVAL, name, *inputs, *flags, "--out", folder / name]
        start = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        check(f"{name}: exit status, after {done.stderr[-500:]}", done.returncode, 0)
        yield Figure(f"{name} on the five NAB detectors", seconds, "s", 60)
    found = json.loads((folder / "report" / "report.json").read_text())["models"]
    for model, expected in json.loads((NAB / "expected.json").read_text())["models"].items():
        check(f"the loss of {model}", found[model]["cost"]["loss"], expected["cost"]["loss"])
    size = (folder / "report" / "report.html").stat().st_size
    yield Figure("report.html of the five NAB detectors", size / 1e6, "MB", 2.5)


def run() -> Iterator[Ratio | Figure]:
    warm_up()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder)
        for kind in ("CSV", "Parquet"):
            inputs = Inputs(
                (str(folder / f"frames.{kind.lower()}"),), (str(folder / "faults.csv"),)
            )
            yield tuning_cost(f"2 million simulated frames in {kind}", inputs, SETTINGS)
        if not NAB.exists():
            print("No NAB data, so no NAB figures; set STREAMEVAL_DATA.", file=sys.stderr)
            return
        inputs = Inputs((str(NAB / "scores" / "numenta.csv.gz"),), (str(NAB / "faults.csv"),))
        yield tuning_cost("NAB's numenta", inputs, Settings.load(NAB / "settings.toml").raw)
        yield from nab_commands(folder)
