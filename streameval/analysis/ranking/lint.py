"""The lint rules. Checking a scoring file and reading it are one pass, so they cannot differ."""

import math
import re
from fractions import Fraction
from pathlib import Path, PurePosixPath

from streameval.analysis.ranking import compact_yaml
from streameval.analysis.ranking.lint_findings import SCHEMA, Finding, Place, as_number
from streameval.analysis.ranking.scoring import (
    OBJECTIVES,
    Bucket,
    Gating,
    Normalization,
    ScoredMetric,
    Scoring,
    TaskWeights,
    why_no_raw_score,
)
from streameval.analysis.ranking.units import (
    PATH_METRIC,
    TIME,
    UNITS,
    Quantity,
    quantity,
    usual_direction,
)
from streameval.errors import shown

DIRECTIONS = "SCORE.METRICS_DIRECTIONS"
COMBINE = "SCORE.COMBINE_ALLOWED"
WEIGHTS = "SCORE.WEIGHTS"
SCHEME = "NORM.SCHEME_ALLOWED"
ANCHORS = "NORM.ANCHORS_REQUIRED"
OBJECTIVE = "RANK.OBJECTIVE_ALLOWED"
BUCKETS = "RANK.BUCKETS"
BOOTSTRAP = "STABILITY.BOOTSTRAP_PARAMS"
METROLOGY = "METROLOGY.SI_AND_CHECKDIM"
AUDIT = "AUDIT.EXPORT_AND_REFERENCES"

MAX_SEED = 2**32 - 1
_PATH_KEYS = ("delta_form", "path", "measure")
# The Greek letter and the micro sign look alike, and keyboards give either.
_MU = ("μ_ref", "\N{MICRO SIGN}_ref", "mu_ref")
_SIGMA = ("σ_ref", "sigma_ref")


def check(path: Path) -> tuple[Scoring | None, list[Finding]]:
    """The findings in the order of the file, and the scoring if none of them is an error."""
    root = Place(compact_yaml.load(path), "", 1, [])
    root.block("scoring", "metrology", "references", "export_manifest")
    top = root["scoring"].block("aggregation", "normalization", "ranking", "stability", "audit")
    aggregation = top["aggregation"].block("levels", "weights", "metrics")
    ranking = top["ranking"].block("objective", "reason", "tie_break", "buckets")
    stability = top["stability"].block("stability_line", "gating")
    audit = top["audit"].block("export", "references")
    manifest = root["export_manifest"].block("references", "version", "artifacts")

    if aggregation["levels"].texts() not in ([], ["task", "suite"]):
        aggregation["levels"].fail(SCHEMA, "there are no other levels", "write [task, suite]")
    units = _metrology(root["metrology"])
    metrics = _metrics(aggregation["metrics"], units)
    _check_dimensions(root["metrology"]["metrics"], metrics)
    normalization = _normalization(top["normalization"], metrics, units)
    combine = _combine(aggregation["metrics"]["combine"], normalization)
    scoring = Scoring(
        metrics=metrics,
        combine=combine,
        task_weights=_task_weights(aggregation["weights"]),
        normalization=normalization,
        objective=_objective(ranking, metrics, combine),
        reason=ranking["reason"].text(),
        tie_break=_tie_break(ranking["tie_break"], metrics, combine),
        buckets=_buckets(ranking["buckets"]),
        stability_line=stability["stability_line"].text(),
        gating=_gating(stability["gating"]),
        export=_export(audit["export"]),
        references=[one for at in (root, audit, manifest) for one in _references(at["references"])],
        units=units,
    )
    findings = sorted(dict.fromkeys(root.findings), key=lambda finding: finding.line)
    return (None if any(f.severity == "error" for f in findings) else scoring), findings


def _metrology(place: Place) -> dict[str, str]:
    place.block("units", "check_dim", "metrics")
    place["units"].choice(["SI"], METROLOGY)
    if not place["check_dim"].flag(place["check_dim"].given, METROLOGY):
        place["check_dim"].wrong(METROLOGY, "write check_dim: true")
    units = {}
    for name, declared in place["metrics"].entries().items():
        if unit := declared.block("unit", *_PATH_KEYS)["unit"].text():
            units[name], named = unit, quantity(name, {})
            if named.unit and UNITS.get(unit) != UNITS[named.unit]:
                problem = f"the metric's name says that it is in {named.unit}"
                declared["unit"].fail(METROLOGY, problem, "remove the unit, or rename the metric")
    return units


def _check_dimensions(declarations: Place, metrics: list[ScoredMetric]) -> None:
    for metric in metrics:
        declared = declarations[metric.name]
        missing = [key for key in _PATH_KEYS if not declared[key].text()]
        on_path = metric.name.lower().startswith(PATH_METRIC.lower())
        if missing and (len(missing) < 3 or (on_path and metric.quantity.dimension == TIME)):
            problem = f"a path metric must declare {', '.join(missing)}"
            example = '{delta_form: general, path: "gamma(ell)", measure: "d ell"}'
            declared.fail(METROLOGY, problem, f"write it here as in {example}")
        elif metric.quantity.unit is None:
            problem = "its dimension is unknown, so it is never added to another metric"
            declared.fail(METROLOGY, problem, "declare it here, as in {unit: ms}", "warning")


def _by_key(place: Place, units: dict[str, str], rule: str) -> dict[str, tuple[Quantity, Place]]:
    """Reads a map whose keys are metrics in any unit, and gives it by `Quantity.key`."""
    found: dict[str, tuple[Quantity, Place]] = {}
    for name, inner in place.entries(rule).items():
        named = quantity(name, units)
        if name.isdigit() and not inner.given:  # {a: 0,72} is YAML for {a: 0, 72: null}
            inner.fail(rule, "a decimal comma has split a number", "write a point")
        elif named.key in found:
            inner.fail(rule, f"it is the same metric as {found[named.key][0].name}", "remove one")
        else:
            found[named.key] = named, inner
    return found


def _metrics(place: Place, units: dict[str, str]) -> list[ScoredMetric]:
    place.block("include", "directions", "combine", "weights")
    included: dict[str, Quantity] = {}
    for name in place["include"].texts(DIRECTIONS):
        named = quantity(name, units)
        if named.key in included:
            problem = f"{included[named.key].name} and {name} are one metric"
            place["include"].fail(DIRECTIONS, problem, "remove one")
        included[named.key] = named
    if not included:
        place["include"].fail(DIRECTIONS, "it names no metric", "list them, as in [F1_macro]")

    def each(key: str, rule: str) -> list[Place]:
        given = _by_key(place[key], units, rule)
        for named, inner in given.values():
            if named.key not in included:
                inner.fail(rule, "the metric is not in `include`", "add it there, or remove it")
        return [given[k][1] if k in given else place[key][q.name] for k, q in included.items()]

    directions = list(map(_direction, included.values(), each("directions", DIRECTIONS)))
    weights = [1.0] * len(included)
    if place["weights"].given:
        weights = _shares(place["weights"], each("weights", WEIGHTS))
    return [
        ScoredMetric(named, -1 if direction == "min" else 1, weight / math.fsum(weights))
        for named, direction, weight in zip(included.values(), directions, weights, strict=True)
    ]


def _direction(metric: Quantity, place: Place) -> str:
    direction, usual = place.choice(["max", "min"], DIRECTIONS), usual_direction(metric.name)
    if direction and usual not in (None, direction):
        problem = f"{direction} rewards the worse {metric.name}"
        place.fail(DIRECTIONS, problem, f"write {usual}, unless that is meant", "warning")
    return direction


def _shares(whole: Place, parts: list[Place]) -> list[float]:
    weights = [part.number(WEIGHTS, least=0) for part in parts]
    if all(weight == 0 for weight in weights):
        whole.fail(WEIGHTS, "no weight is above zero", "give weights, as in {a: 3, b: 1}")
    return [weight or 0.0 for weight in weights] if any(weights) else [1.0] * len(parts)


def _combine(place: Place, normalization: Normalization) -> str:
    combine = place.choice(["weighted_mean", "geomean", "harmonic"], COMBINE, "weighted_mean")
    if combine != "weighted_mean" and normalization.scheme == "zscore":
        problem = f"{combine} cannot take z-scores, which are negative below the mean"
        place.fail(COMBINE, problem, "use weighted_mean, or another normalization")
    return combine


def _task_weights(place: Place) -> TaskWeights:
    place.block("scheme", "w_i", "source", "owner")
    scheme = place["scheme"].choice(["uniform", "sample_share", "expert"], WEIGHTS, "uniform")
    source, owner, w_i = place["source"].text(), place["owner"].text(), {}
    if scheme == "expert":
        tasks = place["w_i"].entries(WEIGHTS)
        w_i = dict(zip(tasks, _shares(place["w_i"], list(tasks.values())), strict=True))
        if not source:
            place["source"].wrong(WEIGHTS, "say where the expert weights come from")
        if not owner:
            place["owner"].wrong(WEIGHTS, "say who answers for the expert weights")
    elif place["w_i"].given:
        place["w_i"].fail(WEIGHTS, f"{scheme} would ignore it", "write scheme: expert")
    return TaskWeights(scheme, w_i, source, owner)


def _normalization(
    place: Place, metrics: list[ScoredMetric], units: dict[str, str]
) -> Normalization:
    place.block("scheme", "params")
    scheme = place["scheme"].choice(["zscore", "minmax", "fixed-anchor"], SCHEME)
    params = place["params"].block("zscore", "minmax", "fixed_anchor", "fixed-anchor")
    fixed = params.spelled("fixed_anchor", "fixed-anchor").block("anchors", "anchor_scores")
    references = ["anchors", "anchors"]
    if scheme in ("zscore", "minmax"):
        keys = (_MU, _SIGMA) if scheme == "zscore" else (("min_ref",), ("max_ref",))
        own = params[scheme].block(*keys[0], *keys[1])
        choices = ["suite", "task", "anchors"]
        references = [own.spelled(*key).choice(choices, SCHEME, "task") for key in keys]
    anchors = _anchors(fixed, metrics, units) if scheme and "anchors" in references else {}
    for metric in metrics if scheme == "fixed-anchor" and anchors else ():
        values = [scores.get(metric.name, math.nan) for scores in anchors.values()]
        if abs(math.fsum(values)) <= 1e-12 * max(map(abs, values)):
            problem = f"the anchors' mean of {metric.name} is 0, and fixed-anchor divides by it"
            fixed["anchor_scores"].fail(ANCHORS, problem, "choose other anchors, or use minmax")
    return Normalization(scheme, (references[0], references[1]), anchors)


def _anchors(
    place: Place, metrics: list[ScoredMetric], units: dict[str, str]
) -> dict[str, dict[str, float]]:
    anchors: dict[str, dict[str, float]] = {name: {} for name in place["anchors"].texts(ANCHORS)}
    if not anchors:
        mend = "list at least one, and give its metrics under anchor_scores"
        place["anchors"].fail(ANCHORS, "the scheme uses anchors and there is none", mend)
    for name, scores in anchors.items():
        anchor = place["anchor_scores"][name]
        given = _by_key(anchor, units, ANCHORS)
        for metric in metrics:
            named, at = given.get(metric.quantity.key, (metric.quantity, anchor[metric.name]))
            if (value := at.number(ANCHORS)) is not None:
                scores[metric.name] = value * (named.size / metric.quantity.size)
    return anchors


def _objective(ranking: Place, metrics: list[ScoredMetric], combine: str) -> str:
    objective = ranking["objective"].choice(OBJECTIVES, OBJECTIVE)
    if objective == "score_raw":
        if not ranking["reason"].text():
            ranking["reason"].wrong(OBJECTIVE, "say why models are ranked by score_raw")
        if why := why_no_raw_score(metrics, combine):
            rule = METROLOGY if why_no_raw_score(metrics, "weighted_mean") else COMBINE
            ranking["objective"].fail(rule, f"score_raw is empty, as {why}", "use score_norm")
    return objective


def _tie_break(place: Place, metrics: list[ScoredMetric], combine: str) -> list[tuple[str, int]]:
    keys = [(key.lstrip("+-"), -1 if key.startswith("-") else 1) for key in place.texts()]
    names = [name for name, _ in keys]
    if "score_raw" in names and (why := why_no_raw_score(metrics, combine)):
        place.fail(METROLOGY, f"score_raw breaks no tie, as {why}", "remove it", "warning")
    if "model_id" in names[:-1]:
        place.fail(SCHEMA, "no tie is left after model_id", "put model_id last", "warning")
    return keys[: names.index("model_id")] if "model_id" in names else keys


def _buckets(place: Place) -> list[Bucket]:
    buckets = []
    for name, at in place.entries(BUCKETS).items():
        rule = at.value.strip() if isinstance(at.value, str) else ""
        top = re.fullmatch(r"top\s*(\d{1,3}(?:\.\d{1,9})?)\s*%", rule, re.IGNORECASE)
        threshold = as_number(re.sub(r"^(>=|≥)", "", rule))
        if top and 0 < Fraction(top[1]) <= 100:
            buckets.append(Bucket(name, rule, percent=Fraction(top[1])))
        elif threshold is not None:
            buckets.append(Bucket(name, rule, threshold=threshold))
        else:
            at.wrong(BUCKETS, "write top5% (up to top100%), or the least score, as in 1.2")
    # The stricter is the better. Between a share and a threshold, the file's order decides.
    shares = iter(sorted((b for b in buckets if b.percent), key=lambda b: b.percent or 0))
    fixed = iter(sorted((b for b in buckets if not b.percent), key=lambda b: -(b.threshold or 0)))
    return [next(shares if bucket.percent else fixed) for bucket in buckets]


def _gating(place: Place) -> Gating:
    place.block("require_ci", "min_runs", "significance")
    test = place["significance"].block("method", "B", "alpha", "correction", "seed")
    test["method"].choice(["bootstrap"], BOOTSTRAP)
    test["correction"].choice(["Holm-Bonferroni", "Holm", "holm"], BOOTSTRAP, "Holm")
    alpha = as_number(test["alpha"].value) or 0
    if not 0 < alpha < 1:
        test["alpha"].wrong(BOOTSTRAP, "write a number between 0 and 1, as in 0.05")
    elif alpha >= 0.5:
        mend = f"for {alpha:.0%} confidence, write {1 - alpha:g}"
        test["alpha"].fail(BOOTSTRAP, "it is the risk of a false promotion", mend, "warning")
    return Gating(
        require_ci=place["require_ci"].flag(True),
        min_runs=place["min_runs"].whole(1, 1_000_000, default=3),
        resamples=test["B"].whole(10_000, 10_000_000, BOOTSTRAP),
        alpha=alpha,
        seed=test["seed"].whole(0, MAX_SEED, default=0),
    )


def _export(place: Place) -> dict[str, str]:
    export: dict[str, str] = {}
    for text in place.texts(AUDIT):
        path = PurePosixPath(text.replace("\\", "/"))
        kinds = {".csv": "leaderboard", ".html": "page"}
        kinds[".json"] = "manifest" if "manifest" in path.name.lower() else "breakdown"
        kind = kinds.get(path.suffix.lower())
        if kind is None or not text.isprintable():
            mend = "name a .csv (leaderboard), .json (breakdown, or manifest) or .html (page)"
            place.fail(AUDIT, f"{shown(text)} is none of the outputs", mend)
        elif kind in export:
            place.fail(AUDIT, f"{shown(text)} is a second {kind}", "remove one")
        else:
            export[kind] = str(path)
    return export


def _references(place: Place) -> list[str]:
    references = place.texts(AUDIT)
    for text in references:
        if not re.fullmatch(r"\S.* v\d+\.\d+:\S.*", text):
            place.fail(AUDIT, f"{shown(text)} is not a reference", 'write "Title v1.0:anchor"')
    return references
