"""What every part of a report reads: the fed engine, the time range and the models."""

import functools
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streameval.analysis import evidence
from streameval.analysis.spans import Span
from streameval.core.engine import Engine
from streameval.core.results.views import AssetView, FaultView, StreamView, Verdict
from streameval.errors import StreamevalError, shown, suggest
from streameval.records import Ints
from streameval.settings import Settings

JUDGED = ("detected", "missed")


class Case(NamedTuple):
    """A fault with one stream's verdict on it."""

    row: Verdict
    fault: FaultView


class Findings(NamedTuple):
    """The part of a model's ledger that the report speaks of."""

    cases: list[Case]
    false_alarms: dict[str, Ints]  # by asset: rows of (start, end, pieces)

    @property
    def judged(self) -> list[Case]:
        return [case for case in self.cases if case.row.verdict in JUDGED]


def choose_models(wanted: Iterable[str], known: Sequence[str], flag: str) -> list[str]:
    chosen = list(dict.fromkeys(wanted))
    for name in chosen:
        if name not in known:
            raise StreamevalError(
                f"{flag}: there is no model {shown(name)}; {suggest(name, known)}"
            )
    return chosen


class Study:
    def __init__(self, engine: Engine, settings: Settings, between: Span) -> None:
        self.engine, self.settings, self.between = engine, settings, between
        self.views: dict[str, AssetView] = {name: engine.asset(name) for name in engine.assets()}
        self.models = sorted({s.model for view in self.views.values() for s in view.streams})
        if not self.models:
            raise StreamevalError(
                "the input holds no frame, heartbeat or alarm, so there is no model to judge; "
                "`streameval inspect` shows how the files were read"
            )
        self.edges = functools.cache(self._edges)
        self.findings = functools.cache(self._findings)

    def streams(self, model: str) -> list[tuple[AssetView, StreamView]]:
        views = self.views.values()
        return [(view, s) for view in views for s in view.streams if s.model == model]

    def cells(self, model: str, asset: str, within: Iterable[Span]) -> list[evidence.Cell]:
        return evidence.cut(self.engine, self.views[asset], within, self.edges(model), model)

    def evidence(self, model: str) -> evidence.Evidence:
        cells = [cell for asset in self.views for cell in self.cells(model, asset, [self.between])]
        return evidence.Evidence(cells, self.settings)

    def _edges(self, model: str) -> list[int]:
        return evidence.block_edges(self.views.values(), [model], self.between)

    def _findings(self, model: str) -> Findings:
        found = Findings([], {})
        for asset, view in self.views.items():
            faults = {(fault.cls, fault.onset): fault for fault in view.faults}
            false = array("q")  # a chattering model has millions
            for row in self.engine.ledger(asset=asset, model=model, between=self.between):
                if row.kind == "fault":
                    found.cases.append(Case(row, faults[row.cls, row.t]))
                elif row.false_alarms:
                    false.extend((row.t, row.end, row.false_alarms))
            found.false_alarms[asset] = np.array(false, np.int64).reshape(-1, 3)
        return found
