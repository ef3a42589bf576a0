"""From intervals to a verdict: go, no-go, or too little evidence."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from streameval.analysis import pages
from streameval.core.confidence import intervals
from streameval.core.confidence.evidence import STUCK, Evidence
from streameval.core.confidence.gate import (
    FAIL,
    GATE_METRICS,
    OPEN,
    PASS,
    Gate,
    gates_of,
    has_class_streams,
)
from streameval.core.confidence.intervals import Interval
from streameval.errors import plural
from streameval.settings import Settings
from streameval.times import HOUR

GO, NO_GO, SHORT = "go", "no-go", "too little evidence"
_MAX_SCALE = 1000.0  # past this many times the data, "collect more" is no advice

_TITLES = {
    "min_recall": "Recall",
    "max_fpr": "False positive rate",
    "max_false_alarms_per_day": "False alarms per asset-day",
    "max_delay_p95": "P95 delay",
    "min_score": "Cost score",
}


def judge(evidence: Evidence) -> dict[str, Any]:
    """One model's verdict (None without gates), its reasons, and each gate's result."""
    results = [_result(gate, evidence) for gate in gates_of(evidence.settings)]
    silence = against_silence(evidence)
    statuses = {result["status"] for result in results}
    verdict = None
    if results and (FAIL in statuses or silence["cheaper"] is False):
        verdict = NO_GO
    elif results:
        verdict = SHORT if OPEN in statuses or silence["cheaper"] is None else GO
    reasons = list(_reasons(verdict, results, silence))
    if verdict == GO and (unjudged := evidence.total.pending + evidence.total.unwatched):
        faults = evidence.faults + unjudged
        reasons[-1] += f" But {unjudged:,} of {faults:,} faults were not judged: see the warnings."
    # Where misses are dear, a model that is stuck on beats silence, and passes a gate on recall.
    if silence["cheaper"] and (on := evidence.ringing_share) > STUCK:
        reasons.append(f"Its alarm is on for {pages.percent(on)} of the healthy time.")
    return {"verdict": verdict, "reasons": reasons, "gates": results, "silence": silence}


def against_silence(evidence: Evidence) -> dict[str, Any]:
    """`cheaper` is None without a judged fault: silence is then free, which proves nothing."""
    loss = evidence.figures["cost"]["loss"]
    never = sum(
        evidence.settings.cost(cls).miss * (tally.detected + tally.missed)
        for cls, tally in evidence.classes.items()
    )
    cheaper = loss < never and not math.isclose(loss, never) if evidence.faults else None
    return {"loss": loss, "loss_never": never, "cheaper": cheaper}


def worst_verdict(verdicts: Iterable[str | None]) -> str | None:
    given = set(verdicts)
    return next((verdict for verdict in (NO_GO, SHORT, GO) if verdict in given), None)


def exit_status(verdict: str | None, require_verdict: bool) -> int:
    return {GO: 0, NO_GO: 1, SHORT: 3, None: 3 if require_verdict else 0}[verdict]


def _result(gate: Gate, whole: Evidence) -> dict[str, Any]:
    evidence = gate.scope(whole)
    interval, status = gate.interval(evidence), gate.status(evidence)
    needs, notes = None, []
    if status == OPEN and gate.cls is not None and gate.cls not in whole.classes:
        known = ", ".join(list(whole.classes)[:12])
        notes.append(f"No fault or stream has this class. The classes are: {known}.")
    elif interval.estimate is None and evidence.total.unwatched and not evidence.faults:
        notes.append("The model watched none of these faults: see the warnings.")
    elif status == OPEN:
        needs = _needs(gate, evidence)
        notes.append(_advice(gate, evidence, interval, needs))
    uses_alarms = gate.metric in ("fpr", "false_alarms_per_day", "score")
    if gate.cls is not None and uses_alarms and whole.shares_false_alarms(gate.cls):
        notes.append("The model does not name classes, so all of its false alarms count here.")
    notes += _how_it_counts(gate, evidence, status)
    return {
        "gate": gate.name,
        "class": gate.cls,
        "title": _TITLES[gate.name] + ("" if gate.cls is None else f" of {gate.cls}"),
        "limit": gate.limit,
        **interval.as_json(),
        "status": status,
        "stuck": gate.is_stuck(evidence),
        "needs": needs,
        "note": " ".join(notes),
    }


def _how_it_counts(gate: Gate, evidence: Evidence, status: str) -> Iterator[str]:
    """Where a gate's figure is not simply that of the summary."""
    plain, held = evidence.interval(gate.metric), gate.interval(evidence)
    if has_class_streams(evidence) and held.estimate != plain.estimate:
        yield (
            "It counts an asset's healthy time once. Counted for each class stream, the figure "
            f"is {pages.figure(gate.metric, plain.estimate)}."
        )
    if status == OPEN and held.low < plain.low and (not_due := evidence.total.not_due):
        yield (
            "The low end takes for missed the undetected faults whose window had not ended when "
            f"the data stopped, {not_due:,} in all. "
            "Shorten `grace` or `deadline`, or add a `clock` record, to have them judged."
        )
    since = evidence.figures["fault_free"]["since"]
    if since and gate.metric == "false_alarms_per_day":
        yield f"It holds from {pages.moment(since)}: older history lacks these counts."


def _needs(gate: Gate, evidence: Evidence) -> dict[str, Any] | None:
    """The further faults and healthy asset-hours that would settle a gate at the present rates."""
    if gate.interval(evidence).estimate is None:
        return _needs_from_nothing(gate, evidence.settings)

    def status(scale: float) -> str:
        return gate.status(evidence, scale)

    if status(_MAX_SCALE) == OPEN:
        return None
    low, high = 1.0, _MAX_SCALE
    while high > low * 1.0001:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if status(middle) == OPEN else (low, middle)
    more = high - 1
    by_faults = gate.metric in ("recall", "delay_p95", "score")
    by_time = gate.metric in ("fpr", "false_alarms_per_day", "score")
    return {
        "faults": math.ceil((evidence.faults - evidence.repeats) * more) if by_faults else 0,
        "hours": evidence.healthy_days * 24 * more if by_time else 0,
        "outcome": status(high),
    }


def _needs_from_nothing(gate: Gate, settings: Settings) -> dict[str, Any] | None:
    """With no rate to go by: what a flawless model would need."""
    faults, hours, unseen = 0, 0.0, intervals.poisson(0).high
    if gate.metric == "recall" and gate.limit < 1:
        faults = max(1, math.ceil(intervals.Z**2 * gate.limit / (1 - gate.limit)))
    elif gate.metric == "delay_p95":
        faults = math.ceil(math.log(intervals.TAIL) / math.log(0.95))
    elif gate.metric == "fpr" and gate.limit:
        hours = unseen / gate.limit * settings.sample / HOUR
    elif gate.metric == "false_alarms_per_day" and gate.limit:
        hours = unseen / gate.limit * 24
    return {"faults": faults, "hours": hours, "outcome": PASS} if faults or hours else None


def _advice(
    gate: Gate, evidence: Evidence, interval: Interval, needs: dict[str, Any] | None
) -> str:
    if gate.limit == (1 if gate.name.startswith("min") else 0) and gate.metric != "delay_p95":
        return "No amount of data can show perfection: loosen the limit."
    if needs is None and interval.estimate is None:
        return "Nothing was judged that bears on it."
    if needs is None and interval.low < evidence.interval(gate.metric).low:
        return "More data of this kind is unlikely to settle it."
    if needs is None:
        return "The estimate lies so near the limit that more data is unlikely to settle it."
    amounts = []
    if needs["faults"]:
        amounts.append(plural(needs["faults"], "more fault"))
    if needs["hours"]:
        amounts.append(f"{pages.number(needs['hours'], 2)} more healthy asset-hours")
    amount = " and ".join(amounts)
    if interval.estimate is None:
        return f"Nothing was judged that bears on it. A flawless model would need {amount}."
    clustering = {
        "recall": evidence.miss_clustering,
        "delay_p95": evidence.delay_clustering[0.95],
        "false_alarms_per_day": evidence.fault_free_clustering,
    }.get(gate.metric, evidence.alarm_clustering)
    differ = clustering.over == "assets" and clustering.factor > 2
    where = ", on further assets since these differ," if differ else ""
    return f"At the same rates, about {amount}{where} would make it {needs['outcome']}."


def _reasons(
    verdict: str | None, results: list[dict[str, Any]], silence: dict[str, Any]
) -> Iterator[str]:
    if silence["cheaper"] is False:
        loss, never = pages.number(silence["loss"], 4), pages.number(silence["loss_never"], 4)
        how = "No cheaper than" if loss == never else "Worse than"
        yield f"{how} silence: its loss is {loss}, and never alarming would cost {never}."
    for result in results:
        show = partial(pages.figure, GATE_METRICS[result["gate"]])
        side = "at least" if result["gate"].startswith("min") else "at most"
        wanted = f"{side} {show(result['limit'])}"
        if result["stuck"]:
            yield f"{result['title']} is low only because the alarm hardly ever ends."
        elif result["status"] == FAIL:
            yield f"{result['title']} is {show(result['estimate'])}; it must be {wanted}."
        elif result["status"] == OPEN and verdict == SHORT:
            yield f"{result['title']} is not yet shown to be {wanted}. {result['note']}"
    if verdict == SHORT and silence["cheaper"] is None:
        yield "No fault was judged, so nothing shows that the model beats silence."
    if verdict == GO:
        yield "Every gate passes with its whole 95% interval, and the model beats silence."
