"""A candidate against the baseline, on the faults and the time that both of them watched."""

from collections import defaultdict
from typing import Any

import numpy as np

from streameval.analysis.study import Study
from streameval.core import spans
from streameval.core.confidence import intervals
from streameval.core.confidence.evidence import Evidence, block_edges, cut
from streameval.core.confidence.intervals import Interval, Units
from streameval.core.results import watched
from streameval.core.results.views import Verdict
from streameval.records import Floats
from streameval.times import DAY, SECOND, format_time

_UNDEFINED = Interval(None, -np.inf, np.inf)


def compare(study: Study, model: str, baseline: str) -> dict[str, Any]:
    """Each difference is the candidate's figure less the baseline's."""
    ours, theirs = _watched(study, model), _watched(study, baseline)
    pairs = [(ours[key], theirs[key]) for key in ours if key in theirs]
    edges = block_edges(study.views.values(), [model, baseline], study.between)
    table = _Table(study, edges)
    for own, other in pairs:
        table.add_fault(own, _caught(own) - _caught(other))
    sides = _common_time(study, (model, baseline), edges)
    days = table.add_false_alarms(*sides)
    gaps = [(a.delay or 0) - (b.delay or 0) for a, b in pairs if _caught(a) and _caught(b)]
    recall, alarms, loss = table.totals()
    recall = recall.scaled(1 / len(pairs), 1.0) if pairs else _UNDEFINED
    differences = {
        "recall": recall._replace(low=max(recall.low, -1.0)),
        "false_alarms_per_day": alarms.scaled(1 / days) if days else _UNDEFINED,
        "loss": loss if pairs or days else _UNDEFINED,
        "delay": intervals.quantile(np.array(gaps, np.float64) / SECOND, 0.5),
    }
    return {
        "faults": len(pairs),
        "faults_left_out": len(ours.keys() ^ theirs.keys()),
        "healthy_days": days,
        "caught_by_both": len(gaps),
        "caught_by_neither": sum(not _caught(a) and not _caught(b) for a, b in pairs),
        "only_candidate": [_fault(a) for a, b in pairs if _caught(a) and not _caught(b)],
        "only_baseline": [_fault(b) for a, b in pairs if _caught(b) and not _caught(a)],
        "false_alarms": [side.total.false_alarms for side in sides],
        "differences": {name: found.as_json() for name, found in differences.items()},
    }


def _caught(row: Verdict) -> bool:
    return row.verdict == "detected"


def _fault(row: Verdict) -> dict[str, Any]:
    delay = (row.delay or 0) / SECOND
    return {
        "asset": row.asset,
        "class": row.cls,
        "id": row.id,
        "t": format_time(row.t),
        "delay": delay,
    }


def _watched(study: Study, model: str) -> dict[tuple[str, str, int], Verdict]:
    """The model's best verdict on each judged fault of whose window it covered something."""
    rows = [case.row for case in study.casebook(model).judged if case.row.reason != "no_data"]
    rows.sort(key=lambda row: (_caught(row), -(row.delay or 0)))
    return dict(sorted({(row.asset, row.cls, row.t): row for row in rows}.items()))


def _common_time(study: Study, models: tuple[str, str], edges: list[int]) -> list[Evidence]:
    common = {}
    for asset, view in study.views.items():
        a, b = (watched.covered(view, [model]) for model in models)
        # Time that neither covered holds nothing, and leaving it in makes far fewer spans.
        one_sided = spans.union(spans.subtract(a, b), spans.subtract(b, a))
        common[asset] = spans.clipped(spans.complement(one_sided), study.between).tolist()
    return [
        Evidence(
            [
                cell
                for asset, view in study.views.items()
                for cell in cut(study.engine, [view], common[asset], edges, model)
            ],
            study.settings,
        )
        for model in models
    ]


class _Table:
    """Paired differences by asset and time block."""

    def __init__(self, study: Study, edges: list[int]) -> None:
        self.cost, self.edges = study.settings.cost, edges
        self.number = {asset: number for number, asset in enumerate(study.views)}
        # A row is: asset, block; the candidate's excess of detections, of false alarms and of
        # fault-free false alarms; the price of one such event; the faults and healthy days seen.
        self.rows: list[tuple[float, ...]] = []

    def add_fault(self, row: Verdict, gain: int) -> None:
        block = int(np.searchsorted(self.edges, row.t, "right"))
        self.rows.append(
            (self.number[row.asset], block, gain, 0, 0, self.cost(row.cls).miss, 1, 0.0)
        )

    def add_false_alarms(self, ours: Evidence, theirs: Evidence) -> float:
        """Returns the healthy asset-days, which differ a little between the two: their mean."""
        cells: dict[tuple[int, int, float], Floats] = defaultdict(lambda: np.zeros(3))
        for sign, side in ((1, ours), (-1, theirs)):
            for asset, block, cls, tally, _ in side.cells:
                if tally.healthy or tally.false_alarms:
                    key = self.number[asset], block, self.cost(cls).false_alarm
                    false = sign * tally.false_alarms, sign * tally.fault_free_false
                    cells[key] += (*false, tally.healthy / DAY)
        self.rows += [
            (asset, block, 0, false, free, price, 0, days)
            for (asset, block, price), (false, free, days) in cells.items()
        ]
        return (ours.healthy_days + theirs.healthy_days) / 2

    def totals(self) -> tuple[Interval, Interval, Interval]:
        """The differences in detections, fault-free false alarms and loss."""
        columns = np.array(self.rows, np.float64).reshape(-1, 8).T
        assets, blocks, detections, alarms, free, price, faults, days = columns
        units, ones = Units(assets.astype(np.intp), blocks.astype(np.intp)), np.ones_like(price)
        return (
            units.paired_total(detections, faults, ones),
            units.paired_total(free, days, ones),
            units.paired_total(
                (alarms - detections) * price, days if days.any() else faults, price
            ),
        )
