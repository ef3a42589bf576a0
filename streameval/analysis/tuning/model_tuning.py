"""One model's points: their figures, the choice among them, and what that gains."""

import functools
from typing import Any

from streameval.analysis import gates
from streameval.analysis.study import Study
from streameval.analysis.tuning import by_group, choice
from streameval.analysis.tuning.advice import advise
from streameval.analysis.tuning.holdout import Portion, Totals
from streameval.analysis.tuning.paste import settings_text
from streameval.analysis.tuning.points import Point
from streameval.core.confidence.evidence import Evidence
from streameval.core.confidence.gate import gates_of
from streameval.core.engine import Engine
from streameval.core.results.tally import figures
from streameval.live.heap import return_free_pages
from streameval.replay.feeding import ReplayEngine
from streameval.replay.progress import counted, progress_bar

PARTS = ("earlier", "held_out")  # the first is the tuning part, also in a split by asset


class ModelTuning:
    """Every pair and list of two holds the tuning part, and then the held-out one."""

    def __init__(
        self,
        study: Study,
        engine: ReplayEngine,
        model: str,
        stand_in: str,
        points: list[Point],
        portions: tuple[Portion, Portion],
        by: str | None,
    ) -> None:
        self.model, self._study, self._engine, self._by = model, study, engine, by
        self._stand_in, self._numbers = stand_in, {point: n for n, point in enumerate(points)}
        self._portions, settings = portions, study.settings
        self._edges = [portion.edges(study, model) for portion in portions]
        in_all, totals, groups = Totals(engine, portions, stand_in), {}, {}
        apart = by and by_group.group_tallies(study, engine, portions[0], by, model, stand_in)
        # Neighbouring thresholds give most streams the same alarms, which are judged only once.
        in_turn = sorted(points, key=lambda p: (p.frames, p.clear_frames, round(p.margin, 9)))
        for point in counted(in_turn, "Judging points", study.progress):
            self._at(point)
            totals[point], groups[point] = in_all.now(), apart() if apart else {}
        return_free_pages()  # of the trials' rows, before the cells below take their own
        self._figures = {p: [figures(each, settings) for each in totals[p]] for p in points}
        self._losses = {point: pair[0]["cost"]["loss"] for point, pair in self._figures.items()}
        with progress_bar("Choosing", None, study.progress):
            earlier = functools.lru_cache(2)(lambda point: self._cut(0, engine, self._at(point)))
            self.common, self._meets = choice.choose(
                self._losses,
                lambda point: Evidence.pooled(totals[point][0], settings),
                earlier,
                gates_of(settings),
            )
            self._of_common = [earlier(self.common), self._cut(1, engine, self._at(self.common))]
            self.chosen, self._present = self._of_common, self.evidence(engine, model)
            self._groups = dict(by_group.choose_by_group(groups, self.common, settings))

    def _at(self, point: Point) -> str:
        """The name of the model that, until the next call, has this point's alarms."""
        assert self._engine.trials is not None
        self._engine.trials.stand_in(self._stand_in, self._numbers[point])
        return self._stand_in

    def _cut(self, part: int, engine: Engine, name: str) -> Evidence:
        return self._portions[part].cut(self._study, engine, self._edges[part], name)

    def evidence(self, engine: Engine, name: str) -> list[Evidence]:
        return [self._cut(part, engine, name) for part in range(len(PARTS))]

    def as_json(self) -> dict[str, Any]:
        present = self._present
        own = {f"by_{self._by}": self.own()} if self._by else {}
        return {
            "point": self.common._asdict(),
            "meets_gates": self._meets,
            "advice": advise(present[1], self.chosen[1]),
            "settings": settings_text(self._study.settings, self.model, self.common, own),
            **_judged(self.chosen),
            "present": _judged(present),
            "by": self._by and self._by_json(),
            "warnings": _edge_warnings(self.common, self._losses),
            "points": [
                point._asdict() | dict(zip(PARTS, pair, strict=True))
                for point, pair in self._figures.items()
            ],
        }

    def own(self) -> dict[str, Point]:
        """The points of those assets or classes that do not take the common one."""
        return {name: g.point for name, g in self._groups.items() if g.why == by_group.OWN}

    def _by_json(self) -> dict[str, Any]:
        groups = {
            name: group._asdict()
            | {"point": group.point._asdict(), "own": group.why == by_group.OWN}
            for name, group in self._groups.items()
        }
        return {
            "kind": self._by,
            "groups": groups,
            "common": _judged(self._of_common),
            "advice": advise(self._of_common[1], self.chosen[1]),
        }


def _judged(pair: list[Evidence]) -> dict[str, Any]:
    return {part: gates.judge(one) | one.as_json() for part, one in zip(PARTS, pair, strict=True)}


def _edge_warnings(chosen: Point, losses: dict[Point, float]) -> list[str]:
    """A choice at the end of a range may have a better neighbour that was not tried."""
    thresholds = {p.threshold for p in losses if p.frames == chosen.frames}
    frames = {p.frames for p in losses}
    found = []
    if len(thresholds) > 2 and chosen.threshold in (min(thresholds), max(thresholds)):
        found.append("The threshold is at the end of those tried; --try-thresholds tries others.")
    if len(frames) > 2 and chosen.frames == max(frames):
        found.append("The frame count is the greatest of those tried; --try-frames tries others.")
    return found if losses[chosen] else []
