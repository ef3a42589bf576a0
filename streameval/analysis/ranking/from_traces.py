"""Makes the results table from traces. Every count in it is the engine's, but for the measures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from streameval.analysis import gates
from streameval.analysis.measuring.catalogue import FIGURES, Chosen
from streameval.analysis.ranking.frame_metrics import FrameMetrics
from streameval.analysis.ranking.results import (
    SAMPLES,
    SHARED_RUNS,
    Gathered,
    Results,
    metric_columns,
)
from streameval.analysis.ranking.run_measures import RunMeasures
from streameval.analysis.ranking.runs import Needs, Piece, RunPlan, Task, run_name
from streameval.analysis.ranking.scoring import Scoring
from streameval.analysis.study import Study
from streameval.core import spans
from streameval.core.confidence.evidence import without_faults
from streameval.core.confidence.gate import gates_of
from streameval.core.results.notices import Notice
from streameval.core.results.tally import (
    Tallies,
    Tally,
    by_model,
    figures,
    merge_tallies,
    ratio,
    total,
)
from streameval.records import ANY
from streameval.settings import Settings
from streameval.times import SECOND

F1_MACRO, ECE, QPS, LATENCY = "F1_macro", "ECE", "QPS", "latency_ms.p99"
_DEFINED_WITHOUT_FAULTS = {
    *(f"{level}.{name}" for level in ("events", "seconds") for name in ("fp", "tn", "fpr")),
    *("events.accuracy", "seconds.accuracy", "cost.loss", "cost.score"),
    *("false_alarms_per_hour", "coverage", ECE, QPS, LATENCY),
}
_LEAST_COVERAGE = 0.9  # of the best model's


def from_traces(
    study: Study,
    scoring: Scoring,
    names: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    block: int | None,
    measures: Chosen,
) -> Gathered:
    settings, evaluation = study.settings, study.evaluation
    models = sorted(study.named_models(names) or study.models)
    for model in models:
        study.refuse_leakage(model)
    offered = _offered(sorted({cls for _, cls in evaluation.tallies}), settings)
    wanted = {q.name for found in metric_columns(offered, scoring, "traces") for q in found}

    plan = RunPlan(study, models, groups)
    results = Results(scoring, offered, "traces")
    results.left_out |= plan.left_out
    if not plan.models:
        return Gathered(results, [], study.sources)
    by_class = any(name.startswith("classes.") for name in wanted)
    needs = Needs(
        faults=not wanted <= _DEFINED_WITHOUT_FAULTS,
        every_class=by_class or F1_MACRO in wanted,
        runs=max(2, scoring.gating.min_runs),
    )
    plan.cut(block, needs)
    frames = None
    if wanted & {ECE, QPS, LATENCY}:
        frames = FrameMetrics(plan, keep_latencies=LATENCY in wanted)
        frames.read(study.frame_batches())
    warnings = [*study.notes, *study.warnings, *plan.warnings]
    warnings += _said_once(evaluation.warnings(), models)
    measured = RunMeasures(study, plan.models, measures, scoring.gating.seed) if measures else None
    rows = [
        row
        for task in plan.tasks
        for row in _rows(plan, task, frames, measured, by_class, warnings)
    ]
    if measured is not None:
        warnings += measured.warnings(rows, wanted)
    for row in rows:
        results.add(row, "traces")
    if frames is not None:
        warnings += _why_undefined(frames, wanted, plan.models)
    for model in plan.models if gates_of(settings) else ():
        judged = gates.judge(study.evidence(model))
        if judged["verdict"] == gates.NO_GO:
            results.no_go[model] = judged["reasons"][0]
        elif judged["verdict"] == gates.SHORT:
            warnings.append(f"{model}: its report says too little evidence. {judged['reasons'][0]}")
    return Gathered(results, warnings, study.sources, rows)


def _said_once(notices: list[Notice], models: list[str]) -> Iterator[str]:
    """The engine's warnings. What is true of several models is said once."""
    about: dict[str, list[str | None]] = defaultdict(list)
    for notice in notices:
        # Runs hold only what all models watched, and the plan says what that leaves out.
        if notice.model in (None, *models) and notice.code != "unequal_watch":
            about[notice.text].append(notice.model)
    for text, names in about.items():
        yield text if None in names else f"{', '.join(map(str, names))}: {text}"


def _offered(classes: list[str], settings: Settings) -> list[str]:
    names = list(_flat(figures({}, settings)))
    narrower = [f"classes.{cls}.{name}" for cls in classes for name in names]
    return [*names, F1_MACRO, ECE, QPS, LATENCY, *FIGURES, *narrower]


def _flat(block: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in block.items():
        name = prefix + key
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _rows(
    plan: RunPlan,
    task: Task,
    frames: FrameMetrics | None,
    measured: RunMeasures | None,
    by_class: bool,
    warnings: list[str],
) -> Iterator[dict[str, object]]:
    settings, tallies = plan.engine.settings, _tallies(plan, task)
    assets = [{piece.asset for run in one.runs for piece in run} for one in plan.tasks]
    shared = sum(map(len, assets)) > len(set().union(*assets))
    for number, run in enumerate(task.runs):
        models = by_model(tallies[number])
        for model in plan.models:
            classes = models.get(model, {})
            row: dict[str, object] = {
                "model_id": model,
                "task": task.name,
                "run": run_name(run),
                SAMPLES: _samples(run, settings),
                SHARED_RUNS: shared,
                F1_MACRO: _f1_macro(classes, task, settings),
            }
            if frames is not None:
                sums = frames.sums[model, task.name, number]
                elapsed = total(classes.values()).elapsed
                row[ECE] = None if model in frames.not_probabilities else sums.ece()
                row[QPS] = ratio(sums.frames * SECOND, elapsed)
                row[LATENCY] = sums.latency_p99_ms()
            if measured is not None:
                row |= measured.columns(model, task, run)
            row |= _flat(figures(classes, settings))
            for cls in classes if by_class else ():
                row |= _flat(figures({cls: classes[cls]}, settings), f"classes.{cls}.")
            yield row
    warnings += _outages(task, merge_tallies(tallies), plan.models)


def _tallies(plan: RunPlan, task: Task) -> list[Tallies]:
    """For each run, what the engine counted in its spans, less what is another task's."""
    asked: dict[str, list[tuple[int, spans.Span]]] = defaultdict(list)
    for number, run in enumerate(task.runs):
        for piece in run:
            asked[piece.asset] += [(number, (start, end)) for start, end in piece.spans.tolist()]
    parts: list[list[Tallies]] = [[] for _ in task.runs]
    for asset, places in asked.items():
        counted = plan.engine.tally_spans(asset, [span for _, span in places])
        for (number, _), tallies in zip(places, counted, strict=True):
            parts[number].append(tallies)
    return [
        {
            (model, cls): tally if cls in task.classes else without_faults(tally)
            for (model, cls), tally in merge_tallies(run).items()
            if task.takes_stream(cls)
        }
        for run in parts
    ]


def _samples(run: list[Piece], settings: Settings) -> int:
    """The run's faults and negatives, by ground truth."""
    healthy = Tally(healthy_off=sum(piece.healthy for piece in run))
    return sum(piece.faults.total() for piece in run) + healthy.negatives(settings.sample)


def _f1_macro(classes: dict[str, Tally], task: Task, settings: Settings) -> float | None:
    """Each class's event F1 is charged the false alarms that no other class answers for."""
    judged = [c for c in task.classes if c in classes and classes[c].detected + classes[c].missed]
    scores = []
    for cls in judged:
        others = [c for c in classes if c != cls and (c == ANY or c not in judged)]
        charged = {c: without_faults(classes[c]) for c in others}
        scores.append(figures(charged | {cls: classes[cls]}, settings)["events"]["f1"])
    return fmean(scores) if scores else None


def _outages(task: Task, tallies: Tallies, models: list[str]) -> Iterator[str]:
    totals = {m: total(own.values()) for m, own in by_model(tallies).items() if m in models}
    shares = {model: one.covered / one.elapsed for model, one in totals.items() if one.elapsed}
    for model, share in shares.items():
        if share < _LEAST_COVERAGE * max(shares.values()):
            yield (
                f"{task.name}: {model} covered only {share:.0%} of its time on duty. Faults in its "
                "outages are misses; if it was stopped on purpose, add a `retire` record, or give "
                "--until."
            )


def _why_undefined(frames: FrameMetrics, wanted: set[str], models: list[str]) -> Iterator[str]:
    timed = {model for (model, _, _), sums in frames.sums.items() if any(map(len, sums.latencies))}
    for model in models:
        if ECE in wanted and model in frames.not_probabilities:
            yield f"{model} has scores outside 0..1, so it has no ECE."
        if LATENCY in wanted and model not in timed:
            yield f"{model} has no frame with `emitted`, so it has no {LATENCY}."
