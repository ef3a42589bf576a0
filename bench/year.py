"""A simulated year of a plant, played through a live engine and the real Prometheus rules.

Pumps are sampled every 5 minutes and stand at weekends, when half of them send zeros and the rest
nothing. Labels come 10 days late. The engine is scraped every hour, and promtool evaluates the
shipped rules on those scrapes. At mid-year copies of the engine go on with a model that went bad.
"""

import itertools
import math
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import yaml

from bench.harness import Figure, check
from streameval.core.engine import Engine
from streameval.live.monitor import Health
from streameval.live.monitoring.metric_list import METRICS, PREFIX, Series
from streameval.live.monitoring.metrics import all_series
from streameval.live.monitoring.scrape import take_scrape
from streameval.records import Clock, Fault, Regime, StreamKey
from streameval.settings import Settings
from streameval.times import DAY, HOUR, SECOND
from tests.support import ROOT

RULES = [ROOT / "deploy" / "prometheus" / name for name in ("recording.yml", "alerts.yml")]
START, STEP = 20_094 * DAY, 300 * SECOND  # a Monday
SPREAD = 0.03
SETTINGS = Settings(
    {
        "label_delay": "14d",
        "exclude_regimes": ["off"],
        "confirm": {"frames": 3},
        "match": {"early": "2h", "grace": "1h"},
        "gates": {"min_recall": 0.8, "max_false_alarms_per_day": 0.2},
    }
)
Change = Callable[[np.ndarray], np.ndarray]
CHANGES: dict[str, tuple[Change, str]] = {
    "a constant score": (lambda scores: np.full_like(scores, 0.2), "StreamevalScoreFlat"),
    "an alarm stuck on": (lambda scores: scores + 0.6, "StreamevalAlarmStuck"),
    "scores 3 deviations up": (lambda scores: scores + 3 * SPREAD, "StreamevalScoreShifted"),
}
CHANGED = ("pump-0", "pump-1")  # one of each kind of weekend


def is_running(hour: int) -> bool:
    return hour // 24 % 7 < 5


class Plant:
    """The good model misses one fault in twelve, and has a false alarm a month on each pump."""

    def __init__(self, pumps: int, days: int, faults: int) -> None:
        rng = np.random.default_rng(12)
        self.names = [f"pump-{number}" for number in range(pumps)]
        self.scores = 0.2 + SPREAD * rng.normal(size=(pumps, days * 24, 12))
        self.scores[rng.random((pumps, days * 24)) < 1 / 720, :4] = 0.8
        self.labels: dict[int, list[Fault]] = defaultdict(list)  # by the hour in which they come
        for number in range(faults):
            pump, week = int(rng.integers(pumps)), number * (days // 7 - 2) // faults
            onset, hours = week * 168 + int(rng.integers(8, 80)), int(rng.integers(4, 30))
            if number % 12 != 7:
                self.scores[pump, onset + 1 : onset + hours] += 0.6
            t, end = START + onset * HOUR, START + (onset + hours) * HOUR
            self.labels[onset + hours + 240].append(Fault(asset=self.names[pump], t=t, end=end))

    def play(
        self, engine: Engine, hours: range, change: Change | None = None
    ) -> Iterator[list[Series]]:
        """A scrape after each hour."""
        for hour in hours:
            start = START + hour * HOUR
            t = start + STEP * np.arange(12)
            for number, name in enumerate(self.names):
                if not hour or is_running(hour) != is_running(hour - 1):
                    engine.add(Regime(name, start, "running" if is_running(hour) else "off"))
                stream, scores = engine.stream_id(StreamKey(name, "m")), self.scores[number, hour]
                if is_running(hour):
                    changed = change is not None and name in CHANGED
                    engine.add_frames(stream, t, change(scores) if changed else scores)
                elif number % 2:
                    engine.add_frames(stream, t, np.zeros(12))
                else:
                    engine.add(Clock(name, start + HOUR))  # as the sidecar's idle clock does
            for fault in self.labels.get(hour, ()):
                engine.add(fault)
            if hour % 24 == 0:
                engine.fold()
            came = max((each for each in self.labels if each <= hour), default=0)
            health = Health(started=START, last_label=START + came * HOUR)
            yield all_series(take_scrape(engine, health), start + HOUR)


def assert_alerts(sidecars: dict[str, list[list[Series]]], query: str, expected: list[str]) -> None:
    """After each sidecar's hourly scrapes, `query` gives 1 for just the `expected` label sets."""
    used = set(re.findall(rf"{PREFIX}(\w+)", "".join(path.read_text() for path in RULES)))
    hours = max(map(len, sidecars.values()))
    values: dict[str, list[str]] = defaultdict(lambda: ["_"] * hours)
    for instance, scrapes in sidecars.items():
        target = f'job="streameval", instance="{instance}"'
        for at, scrape in enumerate(scrapes):
            values[f"up{{{target}}}"][at] = "1"
            for name, labels, value in scrape:
                if name in used or name.endswith("_total"):
                    pairs = zip(METRICS[name].labels, labels, strict=True)
                    named = "".join(f', {key}="{text}"' for key, text in pairs if text)
                    number = "NaN" if value is None else repr(float(value))
                    values[f"{PREFIX}{name}{{{target}{named}}}"][at] = number
    samples = [{"labels": labels, "value": 1} for labels in expected]
    test = {
        "interval": "1h",
        "input_series": [{"series": key, "values": " ".join(v)} for key, v in values.items()],
        "promql_expr_test": [{"expr": query, "eval_time": f"{hours - 1}h", "exp_samples": samples}],
    }
    tests = {"rule_files": list(map(str, RULES)), "evaluation_interval": "1h", "tests": [test]}
    # Recording comes first, since what was recorded an hour ago is stale.
    groups = (group for path in RULES for group in yaml.safe_load(path.read_text())["groups"])
    tests["group_eval_order"] = [group["name"] for group in groups]
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        yaml.dump(tests, file, getattr(yaml, "CSafeDumper", yaml.SafeDumper), width=2**30)
        file.flush()
        command = ["promtool", "test", "rules", file.name]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise AssertionError(result.stdout + result.stderr)


def simulate(pumps: int, days: int, faults: int) -> Iterator[Figure]:
    plant, engine = Plant(pumps, days, faults), Engine(SETTINGS, live=True)
    middle = days // 14 * 168 + 3 * 24  # a Thursday, so that a weekend interrupts each change
    scrapes = list(plant.play(engine, range(middle)))
    stored = engine.dump()
    scrapes += plant.play(engine, range(middle, days * 24))
    events = engine.evaluate().summary()["models"]["m"]["events"]
    check("faults judged", events["tp"] + events["fn"], faults)
    assert_alerts({"plant": scrapes}, "present_over_time(ALERTS[2y])", [])
    what = f"a good model, {pumps} pumps, {days} days, {faults} faults, {events['fp']} false pieces"
    yield Figure(what, 0, "alerts, firing or pending", 0)

    running = list(itertools.islice(filter(is_running, itertools.count(middle)), 72))
    for name, (change, alert) in CHANGES.items():
        copy = Engine.restore(SETTINGS, stored)
        scrapes = list(plant.play(copy, range(middle, running[-1] + 1), change))
        query = 'group by (alertname, asset) (ALERTS{alertstate="firing"})'
        assert_alerts(
            {"plant": scrapes}, query, [f'{{alertname="{alert}", asset="{a}"}}' for a in CHANGED]
        )
        shown = [sum(row[0] == "asset_symptom" for row in scrapes[h - middle]) for h in running]
        hours = next((at + 1 for at, n in enumerate(shown) if n == len(CHANGED)), math.inf)
        yield Figure(f"{name}: {alert}", hours / 24, "running days to show", 3)


def run() -> Iterator[Figure]:
    return simulate(pumps=20, days=364, faults=12)
