"""The same counts under other costs, and the composite of recall, FPR and timeliness."""

from statistics import fmean
from typing import Any

from streameval.analysis.gates import against_silence
from streameval.analysis.study import Case
from streameval.core.confidence.evidence import Evidence
from streameval.core.results.tally import ratio
from streameval.errors import StreamevalError
from streameval.setting_keys import Cost

ILLUSTRATIVE = {"critical": Cost(10, 1), "balanced": Cost(1, 1), "auxiliary": Cost(1, 5)}
DELAY_WEIGHTS = (0.05, 0.25)


def check_delay_weight(weight: float) -> None:
    low, high = DELAY_WEIGHTS
    if not low <= weight <= high:
        raise StreamevalError(f"--delay-weight must be from {low} to {high}, not {weight}")


def timeliness(judged: list[Case]) -> float | None:
    """The mean share of its window that a fault had left when it was detected."""
    if not judged:
        return None
    return sum(
        1 - row.delay / (fault.window_end - fault.onset)
        for row, fault in judged
        if row.verdict == "detected" and row.delay is not None
    ) / len(judged)


def scenarios(evidence: Evidence, timely: float | None, weight: float) -> list[dict[str, Any]]:
    """The costs of the settings, the user's scenarios, then the illustrative ones."""
    settings = evidence.settings
    costs = {settings.cost(cls) for cls in evidence.classes}
    found = [_scenario("your costs", "settings", costs, evidence, timely, weight)]
    others = {name: cost for name, cost in ILLUSTRATIVE.items() if name not in settings.scenarios}
    for kind, table in (("own", settings.scenarios), ("illustrative", others)):
        for name, cost in table.items():
            priced = settings.overridden("cost", miss=cost.miss, false_alarm=cost.false_alarm)
            repriced = Evidence(evidence.cells, priced)
            found.append(_scenario(name, kind, {cost}, repriced, timely, weight))
    return found


def _scenario(
    name: str, kind: str, costs: set[Cost], evidence: Evidence, timely: float | None, weight: float
) -> dict[str, Any]:
    cost, events = evidence.figures["cost"], evidence.figures["events"]
    only = next(iter(costs)) if len(costs) == 1 else None  # else they differ by class

    def weights(w_delay: float, of_recall: float) -> dict[str, float]:
        rest = 1 - w_delay
        return {"recall": rest * of_recall, "fpr": rest * (1 - of_recall), "delay": w_delay}

    def composite(w_delay: float, of_recall: float) -> float:
        terms = {"recall": events["recall"], "fpr": 1 - events["fpr"], "delay": timely}
        return float(sum(w * terms[term] for term, w in weights(w_delay, of_recall).items()))

    found = {
        "name": name,
        "kind": kind,
        "miss": None if only is None else only.miss,
        "false_alarm": None if only is None else only.false_alarm,
        **cost,
        "score_interval": evidence.interval("score").as_json(),
        "cheaper_than_silence": against_silence(evidence)["cheaper"],
        **dict.fromkeys(("weights", "composite", "composite_range")),
        **dict.fromkeys(("weights_by_cost", "composite_by_cost")),
    }
    if None in (events["recall"], events["fpr"], cost["score"], timely):
        return found
    by_count = cost["score_always"]  # the faults' share of the worst loss, which follows the counts
    found |= {"weights": weights(weight, by_count), "composite": composite(weight, by_count)}
    found["composite_range"] = sorted(composite(w, by_count) for w in DELAY_WEIGHTS)
    if (by_cost := _miss_share(evidence)) is not None:
        found["weights_by_cost"] = weights(weight, by_cost)
        found["composite_by_cost"] = composite(weight, by_cost)
    return found


def _miss_share(evidence: Evidence) -> float | None:
    """The judged faults' mean `miss`, over that plus the negatives' mean `false_alarm`."""
    settings, tallies = evidence.settings, evidence.classes.values()
    costs = [settings.cost(cls) for cls in evidence.classes]
    faults = [tally.detected + tally.missed for tally in tallies]
    negatives = [tally.false_alarms + tally.true_negatives(settings.sample) for tally in tallies]
    miss = fmean([cost.miss for cost in costs], faults)
    return ratio(miss, miss + fmean([cost.false_alarm for cost in costs], negatives))
