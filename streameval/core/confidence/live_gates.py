"""`[gates]` on a sidecar: failing by a sequential test, passing by the report's rule (rule 11)."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.core import matching as m
from streameval.core.confidence.evidence import Evidence, block_edges, cut
from streameval.core.confidence.gate import PASS, Gate, gates_of
from streameval.core.confidence.sequential import (
    COUNT_WINDOWS,
    DEFAULT_RECALL,
    STRETCH_ENDS,
    allowing_for_bursts,
    count_evidence,
    share_evidence,
)
from streameval.core.results.evaluation import Evaluation
from streameval.core.results.judgement import Judgement, Selection
from streameval.core.results.tally import Tally, by_model
from streameval.core.spans import ALL_TIME
from streameval.records import Floats, Ints
from streameval.settings import Settings
from streameval.times import SECOND

if TYPE_CHECKING:
    from streameval.core.engine import Engine

STATUSES = PASSING, FAILING, UNDECIDED = "passing", "failing", "undecided"
_BY_FAULT = ("min_recall", "max_delay_p95")
_MOVED = math.log(1.01)
_WINDOWS_AT_ONCE = 13  # each takes memory for every stream


class GateState(NamedTuple):
    gate: Gate
    status: str
    shortfall: float  # the evidence against it, as a share of what makes it failing


def recall_gate(settings: Settings) -> Gate:
    """Recall is watched whether or not a gate is set."""
    limit = settings.gates.min_recall
    return Gate("min_recall", DEFAULT_RECALL if limit is None else limit, None)


def gate_windows(settings: Settings) -> tuple[int, ...]:
    """The rolling windows that `LiveGates.states` needs, beside all of time."""
    return COUNT_WINDOWS if any(gate.name not in _BY_FAULT for gate in gates_of(settings)) else ()


def fault_shortfall(gate: Gate, judgement: Judgement, model: str) -> float:
    """For a gate on recall or delay: over the model's faults, in the order of their onsets."""
    context, columns = judgement.context, judgement.judged.T
    last = m.SILENT if gate.name == "min_recall" else m.DETECTED
    chosen = (columns[m.VERDICT] <= last) & (columns[m.OF_MODEL] == context.models.number(model))
    if gate.cls is not None:
        names = context.classes.names
        chosen &= columns[m.OF_CLASS] == (names.index(gate.cls) if gate.cls in names else -1)
    rows = np.flatnonzero(chosen)
    if not len(rows):
        return 0.0
    if gate.name == "min_recall":
        bad, allowed = columns[m.VERDICT, rows] != m.DETECTED, 1 - gate.limit
    else:
        bad, allowed = columns[m.DELAY, rows] / SECOND > gate.limit, 0.05
    return share_evidence(*_trials_by_step(judgement, rows, bad), allowed)


def _trials_by_step(
    judgement: Judgement, rows: Ints, bad: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """The bad trials and all trials. Faults at one time are one step."""
    columns, classes = judgement.judged.T, len(judgement.context.classes.names)
    keys = (
        columns[m.OF_ASSET, rows] * classes + columns[m.OF_CLASS, rows],
        columns[m.AT_ONSET, rows],
    )
    order = np.lexsort(keys)
    is_elsewhere, is_later = (np.append(False, np.diff(key[order]) != 0) for key in keys)
    bad = bad[order]
    del keys, order  # this is a scrape's peak of memory
    # Two streams' verdicts on one fault are half a trial each.
    fault, step = (is_later | is_elsewhere).cumsum(), is_later.cumsum()
    weights = (1 / np.bincount(fault))[fault]
    bad_trials, trials = np.bincount(step, weights * bad), np.bincount(step, weights)
    return bad_trials.astype(float, copy=False), trials.astype(float, copy=False)


def _count_shortfall(
    gate: Gate, windows: list[Evidence], stretches: Callable[[], list[Evidence]]
) -> float:
    """For a gate on false alarms or cost."""

    def totals() -> tuple[Floats, Floats]:
        counts, allowed, units = np.array([_spent(gate, each) for each in stretches()]).T
        return counts / units[-1], allowed / units[-1]

    spent = (_spent(gate, window) for window in windows)
    evidence = max(count_evidence(n / unit, allowed / unit) for n, allowed, unit in spent)
    return allowing_for_bursts(evidence, totals)


def _spent(gate: Gate, window: Evidence) -> tuple[float, float, float]:
    """A window's false alarms or loss, what the limit allows, and the size of one event."""
    evidence = gate.scope(window)
    if gate.name == "max_false_alarms_per_day":
        return evidence.total.fault_free_false, gate.limit * evidence.healthy_days, 1
    settings, tallies = evidence.settings, evidence.classes
    if gate.name == "max_fpr":
        chances = sum(tally.chances(settings.sample) for tally in tallies.values())
        return evidence.total.false_alarms, gate.limit * chances, 1
    worst = dearest = 0.0
    for cls, tally in tallies.items():
        cost, chances = settings.cost(cls), tally.chances(settings.sample)
        for price, count in ((cost.miss, tally.judged), (cost.false_alarm, chances)):
            worst, dearest = worst + price * count, max(dearest, price * bool(count))
    # In units of the dearest mistake, a loss varies no more than a Poisson count.
    return evidence.figures["cost"]["loss"], (1 - gate.limit) * worst, dearest or 1


def _to_stretch_ends(judgement: Judgement, model: str) -> list[Evidence]:
    """The rolling window of each of STRETCH_ENDS."""
    context, found = judgement.context, []
    for at in range(0, len(STRETCH_ENDS), _WINDOWS_AT_ONCE):
        windows = [Selection(window=age) for age in STRETCH_ENDS[at : at + _WINDOWS_AT_ONCE]]
        again = Judgement(context, judgement.assets, windows, settled=True, model=model)
        found += [Evidence.pooled(by_model(t)[model], context.settings) for t in again.tallies()]
    return found


class LiveGates:
    """The report's rule cuts all history into cells, which is too much work for each scrape."""

    def __init__(self) -> None:
        self._passed: dict[str, tuple[object, set[Gate]]] = {}  # by model: with what it rests on

    def states(
        self, engine: "Engine", judgement: Judgement, windows: Mapping[int | None, Evaluation]
    ) -> dict[str, list[GateState]]:
        """By model. `windows` are the tallies of `judgement`, by their lengths."""
        settings, gates = engine.settings, gates_of(engine.settings)
        if not gates:
            return {}
        rolling = [by_model(windows[length].tallies) for length in gate_windows(settings)]
        found: dict[str, list[GateState]] = {}
        for model, classes in by_model(windows[None].tallies).items():
            whole = Evidence.pooled(classes, settings)
            recent = [Evidence.pooled(window[model], settings) for window in rolling]
            stretches = functools.cache(functools.partial(_to_stretch_ends, judgement, model))
            for gate in gates:
                if gate.name in _BY_FAULT:
                    shortfall = fault_shortfall(gate, judgement, model)
                else:
                    shortfall = _count_shortfall(gate, recent, stretches)
                status = FAILING if shortfall >= 1 else UNDECIDED
                # Clustering only widens an interval, so the pooled one has to pass first.
                if status == UNDECIDED and _passes(gate, whole):
                    status = PASSING if gate in self._passing(engine, model, whole) else UNDECIDED
                found.setdefault(model, []).append(GateState(gate, status, shortfall))
        return found

    def _passing(self, engine: "Engine", model: str, whole: Evidence) -> set[Gate]:
        """Worked out again when a count or the healthy time has moved by 1%."""
        basis = (
            engine.settings,
            {
                cls: [math.log1p(n) // _MOVED for n in _counts(t)]
                for cls, t in whole.classes.items()
            },
        )
        if model not in self._passed or self._passed[model][0] != basis:
            views = [engine.asset(name) for name in engine.assets()]
            edges = block_edges(views, [model], ALL_TIME)
            cells = cut(engine, views, [ALL_TIME], edges, model)
            evidence = Evidence(cells, engine.settings)
            passed = {gate for gate in gates_of(engine.settings) if _passes(gate, evidence)}
            self._passed[model] = basis, passed
        return self._passed[model][1]


def _counts(tally: Tally) -> tuple[int, ...]:
    return tally.detected, tally.missed, tally.false_alarms, tally.fault_free_false, tally.healthy


def _passes(gate: Gate, evidence: Evidence) -> bool:
    return gate.status(gate.scope(evidence)) == PASS
