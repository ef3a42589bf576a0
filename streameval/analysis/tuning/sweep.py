"""One replay confirms every point, and a shadow of its model is judged on each in turn."""

import copy
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streameval.analysis import gates
from streameval.analysis.study import Study, notice_texts
from streameval.analysis.tuning import by_group
from streameval.analysis.tuning.holdout import hold_out
from streameval.analysis.tuning.model_tuning import ModelTuning
from streameval.analysis.tuning.points import Point, ScoreSamples, SearchSpace, read_scores, sign_of
from streameval.core.results.watched import time_text
from streameval.errors import StreamevalError, shown
from streameval.records import StreamKey
from streameval.setting_keys import Confirm
from streameval.settings import Settings
from streameval.state.replay import frames_begin
from streameval.times import NEVER, format_time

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
            name: ModelTuning(study, engine, name, stand_ins[name], points[name], portions, by)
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
    names = study.named_models(wanted)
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
