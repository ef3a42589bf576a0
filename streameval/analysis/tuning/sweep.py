"""One replay confirms every point, and a shadow of its model is judged on each in turn."""

import copy
import functools
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streameval.analysis import gates
from streameval.analysis.study import Study, choose_models, notice_texts
from streameval.analysis.tuning import by_group, choice
from streameval.analysis.tuning.advice import advise
from streameval.analysis.tuning.holdout import Portion, Totals, hold_out
from streameval.analysis.tuning.paste import settings_text
from streameval.analysis.tuning.points import Point, ScoreSamples, SearchSpace, read_scores, sign_of
from streameval.core.confidence.evidence import Evidence
from streameval.core.confidence.gate import gates_of
from streameval.core.engine import Engine
from streameval.core.results.tally import figures
from streameval.core.results.watched import time_text
from streameval.errors import StreamevalError, shown
from streameval.live.heap import return_free_pages
from streameval.records import StreamKey
from streameval.replay.feeding import ReplayEngine
from streameval.replay.progress import counted, progress_bar
from streameval.setting_keys import Confirm
from streameval.settings import Settings
from streameval.state.replay import frames_begin
from streameval.times import NEVER, format_time

PARTS = ("earlier", "held_out")  # the first is the tuning part, also in a split by asset
# Warnings about the operating point that is being replaced, or about comparing models.
_BESIDE_THE_POINT = (
    "threshold_outside",
    "worse_than_silence",
    "chatter",
    "short_window",
    "unequal_watch",
)


def sweep(
    study: Study,
    models: Sequence[str],
    grid: SearchSpace,
    holdout: float,
    holdout_by: str = "time",
    by: str | None = None,
) -> dict[str, Any]:
    names = _tunable(study, models)
    _begin_with_the_frames(study, names)
    present = {name: _present(study, name) for name in names}
    by_group.check_grouping(study, names, by, holdout_by)
    portions = hold_out(study, names, holdout, holdout_by)
    scores: dict[str, ScoreSamples] = {}
    if not grid.thresholds:
        signs = {name: sign_of(confirm) for name, confirm in present.items()}
        scores = read_scores(study, signs, portions[0])
    points = {name: grid.points(present[name], scores.get(name)) for name in names}
    swept, stand_ins = _with_stand_ins(study, points, present)
    keys = {stand_ins[name]: [point._asdict() for point in points[name]] for name in names}
    engine = study.replayed(swept, keys)
    if by is None:  # else the choice is replayed too
        study.let_frames_go()
    with _without_collections():
        tunings = {
            name: _Tuning(study, engine, name, stand_ins[name], points[name], portions, by)
            for name in names
        }
    if by is not None:
        pasted = {name: (each.common, each.own()) for name, each in tunings.items()}
        # Judged by a replay of what the user would paste, since one model's classes interact.
        together = study.replayed(by_group.with_points(study.settings, by, pasted))
        for tuning in tunings.values():
            tuning.chosen = tuning.evidence(together, tuning.model)
    notices = study.evaluation.warnings()
    notices = [notice for notice in notices if notice.code not in _BESIDE_THE_POINT]
    blocks = {name: tuning.as_json() for name, tuning in tunings.items()}
    for name, block in blocks.items():
        block["direction"] = present[name].direction
        block["warnings"] += notice_texts(notices, name)
        block["warnings"] += _held_out_warnings(block)
    warnings = [*study.warnings, *notice_texts(notices, None)]
    if study.evaluation.input.records.get("operating_point"):
        warnings.append(
            "The input has `operating_point` records, which overrule pasted settings. Send the "
            "choice as a new such record."
        )
    by_time = holdout_by == "time"
    return {
        "verdict": gates.worst_verdict(block["held_out"]["verdict"] for block in blocks.values()),
        "from": time_text(study.between[0]),
        "split": format_time(portions[0].span[1]) if by_time else None,
        "held_out_assets": None if by_time else portions[1].assets,
        "until": time_text(study.between[1]),
        "models": blocks,
        "warnings": warnings,
        "notes": study.notes,
        **study.provenance(),
    }


@contextmanager
def _without_collections() -> Iterator[None]:
    """A fleet's tallies are many and hold no cycles, and each collection walks numba's objects."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _tunable(study: Study, wanted: Sequence[str]) -> list[str]:
    scored = [m for m in study.models if any(s.has_frames for _, s in study.streams(m))]
    names = choose_models(wanted, study.models, "--model")
    names = names or [name for name in scored if name not in study.settings.shadows] or study.models
    for name in names:
        if name not in scored:
            raise StreamevalError(
                f"model {shown(name)} has no frames, and alarms that a device confirmed "
                "cannot be tuned; record its scores"
            )
        study.refuse_leakage(name)
    return names


def _begin_with_the_frames(study: Study, models: list[str]) -> None:
    """Where a sidecar's cap took frames, the present settings have verdicts and no point has."""
    scoring = {study.settings.shadows.get(model, model) for model in models}
    folders = (source.path for source in study.sources if source.is_state)
    start = max((frames_begin(Path(folder), scoring) for folder in folders), default=NEVER)
    if start > study.between[0]:
        study.between = start, study.between[1]
        study.notes.append(f"Tuning starts at {format_time(start)}, where the frames do.")


def _present(study: Study, model: str) -> Confirm:
    """The model's own settings, without those narrowed to a class or an asset."""
    confirm = study.settings.confirm(StreamKey("", model, ""))
    if any(
        s.has_frames and s.confirm.direction != confirm.direction for _, s in study.streams(model)
    ):
        raise StreamevalError(
            f"model {shown(model)} has a `direction` that differs by class or asset, "
            "so one threshold cannot serve it"
        )
    return confirm


def _with_stand_ins(
    study: Study, points: dict[str, list[Point]], present: dict[str, Confirm]
) -> tuple[Settings, dict[str, str]]:
    """The settings with one more shadow for each model, and the names of those."""
    raw, prefix = copy.deepcopy(study.settings.raw), "point "
    while any(name.startswith(prefix) for name in (*study.models, *study.settings.models)):
        prefix = "_" + prefix
    tables = raw.setdefault("shadows", {})
    names = {}
    for model, each in points.items():
        base = tables.get(model, {"model": model})  # a shadow of the user's keeps its other keys
        name = names[model] = f"{prefix}{len(tables)}"
        tables[name] = base | each[-1]._asdict() | {"direction": present[model].direction}
    return Settings(raw), names


class _Tuning:
    """One model's points, and the choice among them. Pairs hold the tuning part, then the rest."""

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


def _held_out_warnings(block: dict[str, Any]) -> list[str]:
    chosen, present = block["held_out"], block["present"]["held_out"]
    if not chosen["events"]["tp"] + chosen["events"]["fn"]:
        return [
            "The held-out part has no judged fault, so it does not check recall. If the labels "
            "end before the frames do, give --until; else a larger --holdout, or for runs to "
            "failure --holdout-by asset."
        ]
    cheaper = present["cost"]["loss"] < chosen["cost"]["loss"]
    return ["On the held-out part, the present settings are cheaper."] * cheaper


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
