"""From runs to suite scores: average, normalise, combine metrics, combine tasks."""

import math

import numpy as np
from msgspec import Struct

from streameval.analysis.ranking.results import Results
from streameval.analysis.ranking.scoring import Scoring, why_no_raw_score
from streameval.errors import StreamevalError
from streameval.records import Floats

# Differences below this share of the values are rounding error.
NOISE = 1e-12


class Scale(Struct, frozen=True, eq=False):
    """Every scheme is `offset + slope * (x - origin)`. Arrays are by task and metric."""

    offset: Floats
    origin: Floats
    slope: Floats  # 0 where the reference has no spread
    reference: dict[str, Floats]  # by the scheme's own names

    def apply(self, raw: Floats, task: int | slice = slice(None)) -> Floats:
        normal: Floats = self.offset[task] + self.slope[task] * (raw - self.origin[task])
        normal[np.abs(normal) < NOISE] = 0  # or the worst model might be a hair below zero
        return normal


class Scored(Struct, frozen=True, eq=False):
    """One kind of score. Arrays are by model, task and metric."""

    scale: Scale
    metrics: Floats
    tasks: Floats
    suite: Floats


class Scores(Struct, frozen=True, eq=False):
    models: list[str]
    tasks: list[str]
    means: Floats  # by model, task and column of the results
    samples: list[float | None]  # by task
    task_weights: Floats
    kinds: dict[str, Scored]  # score_norm, and score_raw where it exists
    no_raw_score: str | None


def score(results: Results, models: list[str], scoring: Scoring, warnings: list[str]) -> Scores:
    """Each of `models` has every task and metric."""
    tasks = results.tasks
    means = np.array([[results.mean(model, task) for task in tasks] for model in models])
    raw = means[..., : len(scoring.metrics)]
    samples = [results.task_samples(task, models) for task in tasks]
    weights = _task_weights(tasks, samples, scoring)
    scales = {"score_norm": _normal_scale(raw, tasks, scoring, warnings)}
    no_raw_score = why_no_raw_score(scoring.metrics, scoring.combine)
    if no_raw_score is None:
        in_si = [metric.sign * metric.quantity.size for metric in scoring.metrics]
        slope = np.broadcast_to(np.array(in_si, float), raw.shape[1:])
        scales["score_raw"] = Scale(np.zeros(slope.shape), np.zeros(slope.shape), slope, {})
    kinds = {}
    for kind, scale in scales.items():
        normal = scale.apply(raw)
        if problem := _negative_value(normal, models, tasks, scoring):
            if kind in ("score_norm", scoring.objective):
                raise StreamevalError(f"{kind}: {problem}; use weighted_mean, or other references")
            no_raw_score = problem
            continue
        by_task = combine(normal, scoring)
        kinds[kind] = Scored(scale, normal, by_task, (by_task * weights).sum(axis=1))
        if not np.isfinite(kinds[kind].suite).all():
            raise StreamevalError(f"{kind} overflows; look for a huge value in the results")
    return Scores(models, tasks, means, samples, weights, kinds, no_raw_score)


def combine(normal: Floats, scoring: Scoring) -> Floats:
    """Over the last axis, which holds the metrics."""
    weights = np.array([metric.weight for metric in scoring.metrics])
    normal, weights = normal[..., weights > 0], weights[weights > 0]
    if scoring.combine == "weighted_mean":
        return np.asarray((normal * weights).sum(axis=-1))
    # A resample can dip below zero where the mean did not. Both means are 0 at that edge.
    normal = np.maximum(normal, 0)
    with np.errstate(divide="ignore"):
        if scoring.combine == "geomean":
            return np.asarray(np.exp((np.log(normal) * weights).sum(axis=-1)))
        return np.asarray(1 / (weights / normal).sum(axis=-1))


def _negative_value(
    normal: Floats, models: list[str], tasks: list[str], scoring: Scoring
) -> str | None:
    counted = np.array([metric.weight > 0 for metric in scoring.metrics])
    negatives = [
        f"{scoring.metrics[k].name} of {models[m]} on {tasks[t]} is {normal[m, t, k]:.6g}"
        for m, t, k in np.argwhere((normal < 0) & counted)
    ]
    if scoring.combine == "weighted_mean" or not negatives:
        return None
    return f"{scoring.combine} cannot take a negative value: {', '.join(negatives)}"


def _normal_scale(raw: Floats, tasks: list[str], scoring: Scoring, warnings: list[str]) -> Scale:
    normalization, shape = scoring.normalization, raw.shape[1:]
    names = [metric.name for metric in scoring.metrics]
    anchors = [[scores[name] for name in names] for scores in normalization.anchors.values()]
    # Each pool lists its values along the first axis.
    pools = {
        "task": raw,
        "suite": raw.reshape(-1, 1, len(names)),
        "anchors": np.array(anchors).reshape(-1, 1, len(names)),
    }
    signs = np.array([metric.sign for metric in scoring.metrics])
    first, second = (pools[reference] for reference in normalization.references)
    if normalization.scheme == "zscore":
        neutral, origin, spread = 0.0, first.mean(axis=0), second.std(axis=0)
        reference = {"mean": origin, "sd": spread}
    elif normalization.scheme == "minmax":
        low, high = first.min(axis=0), second.max(axis=0)
        # Measured from the worse end, so that the model which sits there gets exactly 0.
        neutral, origin, spread = 0.5, np.where(signs > 0, low, high), high - low
        reference = {"lo": low, "hi": high}
    else:
        neutral, origin = 1.0, first.mean(axis=0)
        spread, reference = np.abs(origin), {"anchor_mean": origin}
    spread, origin = np.broadcast_to(spread, shape), np.broadcast_to(origin, shape)
    flat = np.abs(spread) <= NOISE * np.abs(second).max(axis=0)
    for t, k in np.argwhere((spread < 0) & ~flat)[:1]:
        raise StreamevalError(
            f"minmax: for {names[k]} on {tasks[t]}, the maximum of max_ref is below the minimum "
            "of min_ref, which would turn the order round; use one reference for both"
        )
    for k in np.flatnonzero(flat.any(axis=0)):
        where = ", ".join(tasks[t] for t in np.flatnonzero(flat[:, k]))
        warnings.append(
            f"{names[k]} has no spread in its reference on {where}, "
            f"so every model gets the neutral value {neutral:g} for it."
        )
    slope = np.where(flat, 0, signs / np.where(flat, 1, spread))
    reference = {name: np.broadcast_to(value, shape) for name, value in reference.items()}
    offset = np.where(flat, neutral, 0.0 if normalization.scheme == "minmax" else neutral)
    return Scale(offset, origin, slope, reference)


def _task_weights(tasks: list[str], samples: list[float | None], scoring: Scoring) -> Floats:
    scheme, w_i = scoring.task_weights.scheme, scoring.task_weights.w_i
    weights = [1.0] * len(tasks)
    if scheme == "sample_share":
        weights = [count or 0 for count in samples]
        if not any(weights):
            raise StreamevalError("sample_share needs samples, and every task has 0")
    elif scheme == "expert":
        if set(w_i) != set(tasks):
            raise StreamevalError(
                f"scoring.aggregation.weights.w_i weighs {', '.join(sorted(w_i))}, but the tasks "
                f"are {', '.join(tasks)}; give each task one weight"
            )
        weights = [w_i[task] for task in tasks]
    return np.divide(weights, math.fsum(weights))
