"""A scoring file that has passed lint."""

from fractions import Fraction

from msgspec import Struct

from streameval.analysis.ranking.units import Quantity, quantity

OBJECTIVES = ("score_norm", "score_raw")


class ScoredMetric(Struct, frozen=True):
    quantity: Quantity
    sign: int  # +1 for direction max, -1 for min
    weight: float  # the weights sum to 1

    @property
    def name(self) -> str:
        return self.quantity.name


class TaskWeights(Struct, frozen=True):
    scheme: str
    w_i: dict[str, float]
    source: str | None
    owner: str | None


class Normalization(Struct, frozen=True):
    scheme: str
    references: tuple[str, str]  # of the mean and sd, or of the minimum and maximum
    anchors: dict[str, dict[str, float]]  # by anchor and metric, in the metric's unit


class Bucket(Struct, frozen=True):
    """Either the top `percent` of ranks, or scores from `threshold` up."""

    name: str
    rule: str
    percent: Fraction | None = None
    threshold: float | None = None


class Gating(Struct, frozen=True):
    require_ci: bool
    min_runs: int
    resamples: int
    alpha: float
    seed: int


class Scoring(Struct, frozen=True, kw_only=True):
    metrics: list[ScoredMetric]
    combine: str
    task_weights: TaskWeights
    normalization: Normalization
    objective: str
    reason: str | None
    tie_break: list[tuple[str, int]]  # a name, with +1 for higher first; without model_id
    buckets: list[Bucket]  # best first
    stability_line: str | None
    gating: Gating
    export: dict[str, str]  # paths, by the kind of output
    references: list[str]
    units: dict[str, str]  # as declared, by metric

    def columns(self) -> list[Quantity]:
        """What the results must hold: the metrics, then those that only break ties."""
        wanted = {metric.quantity.key: metric.quantity for metric in self.metrics}
        for name, _ in self.tie_break:
            if name not in OBJECTIVES:
                other = quantity(name, self.units)
                wanted.setdefault(other.key, other)
        return list(wanted.values())


def why_no_raw_score(metrics: list[ScoredMetric], combine: str) -> str | None:
    """Why the raw values cannot be combined into one score, or None if they can."""
    if len({metric.quantity.dimension for metric in metrics}) > 1:
        listed = ", ".join(
            f"{m.name} ({m.quantity.dimension if m.quantity.unit else 'unknown'})" for m in metrics
        )
        return f"it would add unlike dimensions: {listed}"
    negated = [metric.name for metric in metrics if metric.sign < 0]
    if negated and combine != "weighted_mean":
        return f"{combine} cannot take the negative that direction min makes of {negated[0]}"
    return None
