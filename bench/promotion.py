"""How often `rank` promotes a model that is no better, on simulated results."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from bench.harness import Figure
from streameval.analysis.ranking.lint import check
from streameval.analysis.ranking.promotion import compare
from streameval.analysis.ranking.results import from_rows
from streameval.analysis.ranking.scores import score
from streameval.analysis.ranking.scoring import Scoring

ALPHA = 0.05
RUNS = (3, 5, 10, 30)
TRIALS = 2000
_ANCHOR = {"F1_macro": 0.7, "latency_ms.p99": 100}
_DIRECTIONS = {"F1_macro": "max", "latency_ms.p99": "min"}

# Values by model, task and run. The first model is the baseline.
Shape = tuple[int, int, int]
Draw = Callable[[np.random.Generator, Shape], np.ndarray]


def normal(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Some runs are harder for every model, and each model has noise of its own."""
    return 0.7 + rng.normal(0, 0.05, shape[1:]) + rng.normal(0, 0.02, shape)


def unequal(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """The candidate is noisier than the baseline, and one task than the other."""
    return 0.7 + rng.normal(0, 0.005, shape) * np.array([[1, 3], [4, 12]])[..., None]


def few_faults(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.binomial(2, 0.5, shape) / 2


def skewed(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return 100 * rng.lognormal(0, 1, shape)


def same_in_each_task(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return normal(rng, (shape[0], 1, shape[2])) + rng.normal(0, 0.002, shape)


def rare_failures(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Equal means, but the candidate is a little ahead until it fails, in one run of ten."""
    values = normal(rng, shape)
    values[1:] += 0.03 - 0.3 * (rng.random(values[1:].shape) < 0.1)
    return values


def ahead(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    values = normal(rng, shape)
    values[1:] += 0.15
    return values


@dataclass(frozen=True)
class Scenario:
    name: str
    f1: Draw | None = normal
    latency: Draw | None = None
    tasks: int = 1
    candidates: int = 1
    scheme: str = "fixed-anchor"
    combine: str = "weighted_mean"
    shared_runs: bool = False


EQUAL = (
    Scenario("normal noise"),
    Scenario("two tasks of unequal noise", unequal, tasks=2),
    Scenario("two faults a run", few_faults),
    Scenario("log-normal latency", None, skewed),
    Scenario("four candidates, any promoted", candidates=4),
    Scenario("three tasks that share runs", same_in_each_task, tasks=3, shared_runs=True),
    Scenario("zscore, two metrics", latency=skewed, scheme="zscore"),
    Scenario("minmax and geomean, two metrics", latency=skewed, scheme="minmax", combine="geomean"),
)
# No test of means can see a failure that is in none of the runs. This shows how much that costs.
HIDDEN = Scenario("equal means, but the candidate fails in 1 run of 10", rare_failures)
CLEAR_WIN = Scenario("F1 higher by 0.15, noise 0.02", ahead)


def promotion_rate(scenario: Scenario, runs: int, trials: int, seed: int = 0) -> float:
    """The share of trials in which any candidate is promoted."""
    draws = dict(zip(_DIRECTIONS, (scenario.f1, scenario.latency), strict=True))
    draws = {name: draw for name, draw in draws.items() if draw}
    scoring, rng = _scoring(scenario, list(draws)), np.random.default_rng([seed, runs])
    shape, promoted = (1 + scenario.candidates, scenario.tasks, runs), 0
    for _ in range(trials):
        values = {name: draw(rng, shape) for name, draw in draws.items()}
        rows = [
            dict(zip(("model_id", "task", "run"), at, strict=True))
            | {name: float(drawn[at]) for name, drawn in values.items()}
            | {"shared_runs": scenario.shared_runs}
            for at in np.ndindex(shape)
        ]
        results = from_rows(rows, scoring)
        found = compare(results, score(results, results.models, scoring, []), scoring, "0")
        promoted += any(one.promoted for one in found.values())
    return promoted / trials


def percentile_rate(runs: int, trials: int) -> float:
    """The same for a plain percentile bootstrap, which is what the correction is there for."""
    rng = np.random.default_rng([0, runs])
    picks, promoted = rng.integers(runs, size=(10_000, runs)), 0
    for _ in range(trials):
        baseline, candidate = normal(rng, (2, 1, runs))[:, 0]
        promoted += np.quantile((candidate - baseline)[picks].mean(axis=1), ALPHA / 2) > 0
    return promoted / trials


def _scoring(scenario: Scenario, metrics: list[str]) -> Scoring:
    directions = {name: _DIRECTIONS[name] for name in metrics}
    anchors = {"anchors": ["a"], "anchor_scores": {"a": _ANCHOR}}
    significance = {"method": "bootstrap", "B": 10_000, "alpha": ALPHA}
    scoring = {
        "aggregation": {
            "metrics": {"include": metrics, "directions": directions, "combine": scenario.combine}
        },
        "normalization": {"scheme": scenario.scheme, "params": {"fixed_anchor": anchors}},
        "ranking": {"objective": "score_norm"},
        "stability": {"gating": {"min_runs": 3, "significance": significance}},
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scoring.yaml"
        metrology = {"units": "SI", "check_dim": True}
        path.write_text(yaml.safe_dump({"scoring": scoring, "metrology": metrology}))
        checked, findings = check(path)
    assert checked is not None, findings
    return checked


def run() -> Iterator[Figure]:
    for scenario in (*EQUAL, HIDDEN, CLEAR_WIN):
        for runs in RUNS:
            rate = promotion_rate(scenario, runs, TRIALS)
            limit = 100 * ALPHA if scenario in EQUAL else None
            yield Figure(f"promoted, {scenario.name}, {runs} runs", 100 * rate, "%", limit)
    for runs in RUNS:
        work = f"promoted by a plain percentile bootstrap, normal noise, {runs} runs"
        yield Figure(work, 100 * percentile_rate(runs, TRIALS), "%")
