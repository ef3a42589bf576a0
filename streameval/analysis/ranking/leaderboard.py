"""Puts the scored models in order, with their buckets and promotions."""

import math
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from streameval.analysis import pages
from streameval.analysis.ranking.promotion import DECIMALS, Comparison, compare
from streameval.analysis.ranking.results import Results
from streameval.analysis.ranking.scores import Scores, score
from streameval.analysis.ranking.scoring import OBJECTIVES, Scoring
from streameval.analysis.ranking.units import quantity
from streameval.errors import StreamevalError, suggest

_NO_COMPARISON = Comparison(tasks={})


@dataclass(frozen=True)
class Standing:
    """A row of leaderboard.csv. `delta` and what follows it are against the baseline."""

    rank: int
    model_id: str
    score_norm: float
    score_raw: float | None
    bucket: str
    delta: float | None
    ci_low: float | None
    ci_high: float | None
    p: float | None
    p_holm: float | None
    promoted: bool


@dataclass(frozen=True)
class Leaderboard:
    """`unranked` says what each other model lacks. `breakdown` is score_breakdown.json."""

    rows: list[Standing]
    baseline: str | None
    unranked: dict[str, str]
    warnings: list[str]
    breakdown: dict[str, Any] = field(repr=False)

    def _repr_html_(self) -> str:
        return pages.render("ranking/board_table.html.j2", board=self)


def build(
    results: Results, scoring: Scoring, baseline: str | None, warnings: list[str]
) -> Leaderboard:
    unranked = {name: why for name in results.models if (why := _lacks(results, name, scoring))}
    models = [model for model in results.models if model not in unranked]
    if not models:
        listed = "; ".join(f"{model} {why}" for model, why in unranked.items())
        raise StreamevalError(f"no model can be ranked: {listed or 'the results have no rows'}")
    if baseline in unranked:
        raise StreamevalError(f"the baseline cannot be ranked: {baseline} {unranked[baseline]}")
    if baseline is not None and baseline not in models:
        raise StreamevalError(
            f"the baseline {baseline} has no results; {suggest(baseline, models)}"
        )
    warnings = [*warnings, *_uneven_runs(results, models)]
    scores = score(results, models, scoring, warnings)
    comparisons = {} if baseline is None else compare(results, scores, scoring, baseline)
    ties = _tie_values(results, scores, scoring)
    objective = dict(zip(models, scores.kinds[scoring.objective].suite.tolist(), strict=True))

    def order(model: str) -> tuple[object, ...]:
        keys = [objective[model], *(sign * ties[model][name] for name, sign in scoring.tie_break)]
        return *(math.inf if math.isnan(key) else -round(key, DECIMALS) for key in keys), model

    ranked = sorted(models, key=order)
    buckets = _buckets([round(objective[model], DECIMALS) for model in ranked], scoring)
    rows = []
    for rank, model in enumerate(ranked, 1):
        suite = {k: _for_json(kind.suite[models.index(model)]) for k, kind in scores.kinds.items()}
        bucket = next((one["name"] for one in buckets if rank <= one["last_rank"]), "")
        found = comparisons.get(model, _NO_COMPARISON)
        test = _for_json([found.delta, found.ci_low, found.ci_high, found.p, found.p_holm])
        scored = suite["score_norm"], suite.get("score_raw")
        rows.append(Standing(rank, model, *scored, bucket, *test, promoted=found.promoted))  # type: ignore[misc]
    breakdown = {
        **_method(results, scores, scoring),
        "baseline": baseline,
        "model_count": len(models),
        "buckets": buckets,
        "models": {
            row.model_id: {
                **{key: getattr(row, key) for key in ("rank", "bucket", *OBJECTIVES)},
                "tie_break": ties[row.model_id],
                "tasks": _model_tasks(results, scores, scoring, row.model_id),
                "comparison": to_builtins(comparisons.get(row.model_id)),
            }
            for row in rows
        },
        "unranked": unranked,
        "warnings": warnings,
    }
    return Leaderboard(rows, baseline, unranked, warnings, _for_json(breakdown))


def _for_json(value: Any) -> Any:
    """NaN becomes null, and floats lose the last digits, in which machines may differ."""
    if isinstance(value, dict):
        return {key: _for_json(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(inner) for inner in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.12g}") + 0.0
    return value


def _lacks(results: Results, model: str, scoring: Scoring) -> str | None:
    if model in results.left_out:
        return results.left_out[model]
    lacking = []
    for task in results.tasks:
        counts = zip(scoring.metrics, results.defined(model, task), strict=False)
        if not results.runs(model, task):
            having = [other for other in results.models if results.runs(other, task)]
            # Most often a misspelling in one row.
            stray = f" (only {having[0]} has it)" if len(having) == 1 else ""
            lacking.append(f"task {task}{stray}")
        elif metrics := [metric.name for metric, count in counts if not count]:
            lacking.append(f"{' and '.join(metrics)} on {task}")
    return f"lacks {', '.join(lacking)}" if lacking else None


def _uneven_runs(results: Results, models: list[str]) -> list[str]:
    warnings = []
    for task in results.tasks:
        every = {run for model in models for run in results.runs(model, task)}
        for model in models:
            counts = zip(results.columns, results.defined(model, task), strict=True)
            own = len(results.runs(model, task))
            short = [f"{column.name} in {count}" for column, count in counts if count < own]
            if own < len(every) or short:
                what = ", ".join(["results in " + str(own)] * (own < len(every)) + short)
                warnings.append(
                    f"Of the {len(every)} runs of {task}, {model} has {what}. Its score is the "
                    "mean of those, and it is compared on the runs that the baseline has too."
                )
    return warnings


def _tie_values(results: Results, scores: Scores, scoring: Scoring) -> dict[str, dict[str, float]]:
    """A metric breaks ties by its mean over tasks, under the tasks' weights."""
    keys = [column.key for column in results.columns]
    means = (scores.means * scores.task_weights[:, None]).sum(axis=1)

    def value(at: int, name: str) -> float:
        if name in OBJECTIVES:
            return float(scores.kinds[name].suite[at]) if name in scores.kinds else math.nan
        named = quantity(name, scoring.units)
        column = keys.index(named.key)
        return float(means[at, column]) * (results.columns[column].size / named.size)

    return {
        model: {name: value(at, name) for name, _ in scoring.tie_break}
        for at, model in enumerate(scores.models)
    }


def _buckets(ranked_scores: list[float], scoring: Scoring) -> list[dict[str, Any]]:
    """Each bucket's boundary: the last rank that fits it, and the score there."""
    boundaries = []
    for bucket in scoring.buckets:
        if bucket.threshold is not None:
            last = sum(value >= bucket.threshold for value in ranked_scores)
            least = bucket.threshold
        else:
            # In fractions: with floats, 28% of 25 models would be a little over 7.
            last = math.ceil((bucket.percent or 0) * len(ranked_scores) / 100)
            least = ranked_scores[last - 1]
        boundaries.append(
            {"name": bucket.name, "rule": bucket.rule, "last_rank": last, "least_score": least}
        )
    return boundaries


def _method(results: Results, scores: Scores, scoring: Scoring) -> dict[str, Any]:
    scale, gating = scores.kinds["score_norm"].scale, scoring.gating
    return {
        "objective": scoring.objective,
        "reason": scoring.reason,
        "why_no_score_raw": scores.no_raw_score,
        "metrics": {
            metric.name: {
                "direction": "max" if metric.sign > 0 else "min",
                "weight": metric.weight,
                "unit": metric.quantity.unit,
                "dimension": metric.quantity.dimension,
            }
            for metric in scoring.metrics
        },
        "combine": scoring.combine,
        "normalization": to_builtins(scoring.normalization),
        "task_weights": to_builtins(scoring.task_weights),
        "tasks": {
            task: {
                "weight": scores.task_weights[t],
                "samples": scores.samples[t],
                "references": {
                    metric.name: {name: value[t, k] for name, value in scale.reference.items()}
                    for k, metric in enumerate(scoring.metrics)
                },
            }
            for t, task in enumerate(scores.tasks)
        },
        "tie_break": [*("-" * (sign < 0) + name for name, sign in scoring.tie_break), "model_id"],
        "stability_line": scoring.stability_line,
        "gating": {**to_builtins(gating), "shared_runs": results.shared_runs},
    }


def _model_tasks(results: Results, scores: Scores, scoring: Scoring, model: str) -> dict[str, Any]:
    m = scores.models.index(model)
    names = [metric.name for metric in scoring.metrics]
    return {
        task: {
            "runs": {
                name: {"samples": run.samples, **dict(zip(names, run.values, strict=False))}
                for name, run in results.runs(model, task).items()
            },
            "raw": dict(zip(names, scores.means[m, t], strict=False)),
            "normalized": dict(zip(names, scores.kinds["score_norm"].metrics[m, t], strict=True)),
            **{k: scores.kinds[k].tasks[m, t] if k in scores.kinds else None for k in OBJECTIVES},
        }
        for t, task in enumerate(scores.tasks)
    }
