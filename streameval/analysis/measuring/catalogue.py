"""The table of measures: each one's variant, parameters and figures, and how it is pooled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streameval import measures
from streameval.measures import checks, nab_score
from streameval.measures.onsets import match_onsets
from streameval.measures.span_arithmetic import Flags, runs_of
from streameval.records import Floats
from streameval.times import MAX_TIME, SECOND

if TYPE_CHECKING:
    from streameval.analysis.measuring.series import Series

Values = dict[str, Any]
Chosen = Mapping[str, Values]  # the measures asked for, each with all of its parameters


class MeasureFigure(NamedTuple):
    title: str
    better: str = "max"
    unit: str = "1"


@dataclass(frozen=True, kw_only=True)
class Measure:
    title: str
    variant: str
    parameters: Values  # the defaults
    in_seconds: tuple[str, ...] = ()  # the parameters that are durations
    figures: dict[str, MeasureFigure]  # by their path in the values
    of: Callable[..., Values]  # a series and the parameters give its values
    summed: Callable[[Sequence[Values]], Values] | None = None  # None: the mean is taken
    over_assets: str = "the mean over those with a fault"


def _affiliation(series: "Series") -> Values:
    found = measures.affiliation(series.faulty, series.alarms)
    return {"precision": found.precision, "recall": found.recall, "f1": found.f1}


def _pa_k_f1(series: "Series", k: float) -> Values:
    variants, alarms = {"f1": k, "point_adjusted": 0, "unadjusted": 100}, series.alarms
    return {name: measures.pa_k_f1(series.faulty, alarms, each) for name, each in variants.items()}


def _nab(series: "Series", probation: float, best: Mapping[str, float] | None = None) -> Values:
    """`best` has a threshold for each profile, in place of the series' own."""
    values = {}
    for profile in nab_score.PROFILES:
        threshold = series.threshold if best is None else best[profile]
        found = measures.nab(series.faulty, series.scores, threshold, profile, probation)
        values[profile] = asdict(replace(found, threshold=series.sign * threshold + 0.0))
    return values


def _nab_summed(parts: Sequence[Values]) -> Values:
    values = {}
    for profile, weights in nab_score.PROFILES.items():
        own = [part[profile] for part in parts]
        keys = ("raw", "windows", "tp", "fp", "fn", "tn")
        sums = {key: sum(each[key] for each in own) for key in keys}
        thresholds = {each["threshold"] for each in own}
        values[profile] = {
            "score": nab_score.normalised(sums["raw"], sums["windows"], weights),
            "threshold": thresholds.pop() if len(thresholds) == 1 else None,
            **sums,
        }
    return values


def _szcore(series: "Series", **parameters: float) -> Values:
    """On the real clock, where the time of a gap or of a dropped frame holds no event."""

    def seconds(flags: Flags) -> Floats:
        joined = flags[:-1] & flags[1:] & (series.end[:-1] == series.t[1:])
        firsts, lasts = flags & np.r_[True, ~joined], flags & np.r_[~joined, True]
        covered = np.column_stack((series.t[firsts], series.end[lasts]))
        rows: Floats = (covered - series.t[0]) / SECOND
        return rows.compress(rows[:, 0] < rows[:, 1], axis=0)  # a float can lose a nanosecond

    length = (series.end[-1] - series.t[0]) / SECOND
    found = measures.szcore(
        seconds(series.faulty), seconds(series.alarms), length=length, **parameters
    )
    covered = int((series.end - series.t).sum()) / SECOND
    return asdict(measures.Szcore.of(found.faults, found.tp, found.fp, covered))


def _one_to_one(series: "Series", collar: float) -> Values:
    faults, alarms = (series.t[runs_of(flags)[:, 0]] for flags in (series.faulty, series.alarms))
    reach = min(round(checks.number("collar", collar, 0) * SECOND), MAX_TIME)
    return asdict(match_onsets(faults, alarms, reach))


def _added(nothing: Any) -> Callable[[Sequence[Values]], Values]:
    """Pools the values of a result that adds up, given its result for no series."""
    return lambda parts: asdict(sum((type(nothing)(**part) for part in parts), nothing))


_OF_ALARMS = {
    "precision": MeasureFigure("precision"),
    "recall": MeasureFigure("recall"),
    "f1": MeasureFigure("F1"),
}
MEASURES = {
    "auc": Measure(
        title="AUC",
        variant="scikit-learn's, by frame",
        parameters={},
        figures={
            "roc": MeasureFigure("ROC area"),
            "average_precision": MeasureFigure("average precision"),
        },
        of=lambda series: asdict(measures.auc(series.faulty, series.scores)),
    ),
    "vus": Measure(
        title="VUS",
        variant="that of TSB-AD 1.5, with the window in frames",
        parameters={"window": 100, "thresholds": 250},
        figures={"roc": MeasureFigure("VUS-ROC"), "pr": MeasureFigure("VUS-PR")},
        of=lambda series, **given: asdict(measures.vus(series.faulty, series.scores, **given)),
    ),
    "affiliation": Measure(
        title="Affiliation",
        variant="that of Huet et al., with distances in frames",
        parameters={},
        figures=_OF_ALARMS,
        of=_affiliation,
    ),
    "range_based": Measure(
        title="Range-based",
        variant="that of Tatbul et al., as in prts",
        parameters={"recall_alpha": 0, "cardinality": "one", "bias": "flat"},
        figures=_OF_ALARMS,
        of=lambda series, **given: asdict(
            measures.range_based(series.faulty, series.alarms, **given)
        ),
    ),
    "nab": Measure(
        title="NAB",
        variant="that of numenta/NAB, with the faults as its windows",
        parameters={"probation": 0.15},
        figures={f"{name}.score": MeasureFigure(name, unit="%") for name in nab_score.PROFILES},
        of=_nab,
        summed=_nab_summed,
        over_assets="raw scores are summed",
    ),
    "pa_k_f1": Measure(
        title="PA%K",
        variant="tadpak's, but firing at the threshold too",
        parameters={"k": 20},
        figures={
            "f1": MeasureFigure("F1 at k"),
            "point_adjusted": MeasureFigure("F1 point-adjusted"),
            "unadjusted": MeasureFigure("F1 unadjusted"),
        },
        of=_pa_k_f1,
    ),
    "szcore": Measure(
        title="SzCORE",
        variant="the event scoring of timescoring 0.0.7, in seconds",
        parameters={
            "toleranceStart": 30,
            "toleranceEnd": 60,
            "minOverlap": 0,
            "maxEventDuration": 300,
            "minDurationBetweenEvents": 90,
        },
        in_seconds=(
            "toleranceStart",
            "toleranceEnd",
            "maxEventDuration",
            "minDurationBetweenEvents",
        ),
        figures={
            "sensitivity": MeasureFigure("sensitivity"),
            "precision": MeasureFigure("precision"),
            "f1": MeasureFigure("F1"),
            "fp_per_day": MeasureFigure("FP per day", "min", "1/d"),
        },
        of=_szcore,
        summed=_added(measures.Szcore.of(0, 0, 0, 0.0)),
        over_assets="counts are pooled",
    ),
    "one_to_one": Measure(
        title="One to one",
        variant="mir_eval's matching of onsets, with the collar in seconds",
        parameters={"collar": 60},
        in_seconds=("collar",),
        figures=_OF_ALARMS,
        of=_one_to_one,
        summed=_added(measures.OneToOne.of(0, 0, 0)),
        over_assets="counts are pooled",
    ),
}
# Each figure by the name that `rank` knows it under, such as vus.pr.
FIGURES = {
    f"{name}.{path}": figure
    for name, measure in MEASURES.items()
    for path, figure in measure.figures.items()
}


def known_figure(metric: str) -> str | None:
    """The key of FIGURES that a metric's name spells, in any case."""
    return next((name for name in FIGURES if name.casefold() == metric.casefold()), None)


def described(chosen: Chosen, optimise: bool = False) -> Values:
    return {
        name: {
            "variant": MEASURES[name].variant,
            "parameters": parameters | ({"optimise": optimise} if name == "nab" else {}),
            "over_assets": MEASURES[name].over_assets,
        }
        for name, parameters in chosen.items()
    }


def pooled(name: str, parts: Sequence[Values], has_fault: Sequence[bool]) -> Values:
    """One measure over several series. A mean says how many it is of, and how many it is not."""
    measure = MEASURES[name]
    if measure.summed is not None:
        return measure.summed(parts)
    counted = [part for part, counts in zip(parts, has_fault, strict=True) if counts]
    defined = {key: [p[key] for p in counted if p[key] is not None] for key in measure.figures}
    return {
        **{key: fmean(values) if values else None for key, values in defined.items()},
        "averaged": len(counted),
        "left_out": len(parts) - len(counted),
        "undefined": {
            k: len(counted) - len(v) for k, v in defined.items() if len(v) < len(counted)
        },
    }
