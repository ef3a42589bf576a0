"""Everything that the report says, as the data of report.json."""

from collections.abc import Sequence
from typing import Any

from streameval.analysis import gates
from streameval.analysis.study import Study, notice_texts
from streameval.analysis.validation import breakdown, opening, scenarios, timing, validity
from streameval.analysis.validation.comparison import compare
from streameval.analysis.validation.operator_load import operator_load
from streameval.core.results.tally import diagnosis
from streameval.core.results.watched import time_text
from streameval.times import SECOND


def build_report(
    study: Study, models: Sequence[str], baseline: str | None, delay_weight: float
) -> dict[str, Any]:
    """The verdict is the worst of the candidates': `models`, or else all but the baseline."""
    baselines = study.named_models([] if baseline is None else [baseline], "--baseline")
    others = [name for name in study.models if name != baseline]
    candidates = study.named_models(models) or others or baselines
    names = list(dict.fromkeys([*candidates, *baselines]))
    for name in names:
        study.refuse_leakage(name)
    evaluation = study.evaluation
    # The verdict speaks of silence, and a baseline is compared like with like.
    answered = ("worse_than_silence", *["unequal_watch"] * (bool(baselines) or len(names) == 1))
    notices = [notice for notice in evaluation.warnings() if notice.code not in answered]
    blocks = {name: _model(study, name, delay_weight) for name in names}
    for name, block in blocks.items():
        block["warnings"] = notice_texts(notices, name)
        block["warnings"] += validity.cautions(block)
        block["missing_evidence"] = list(opening.missing_evidence(block))
    report = {
        "verdict": gates.worst_verdict(blocks[name]["verdict"] for name in candidates),
        "candidates": candidates,
        "baseline": baseline,
        "from": time_text(study.between[0]),
        "until": time_text(study.between[1]),
        "sample": study.settings.sample / SECOND,
        "models": blocks,
        "comparisons": {
            name: compare(study, name, other)
            for other in baselines
            for name in candidates
            if name != other
        },
        "warnings": [*study.warnings, *notice_texts(notices, None)],
        "notes": study.notes,
        "input": evaluation.summary()["input"],
        **study.provenance(),
    }
    return {"headline": opening.headline(report)} | report


def _model(study: Study, name: str, delay_weight: float) -> dict[str, Any]:
    evidence = study.evidence(name)
    timely = scenarios.timeliness(study.casebook(name).judged)
    regimes = breakdown.by_regime(study, name, evidence)
    classes = breakdown.by_class(evidence)
    return {
        **gates.judge(evidence),
        **evidence.as_json(),
        "operating_points": timing.operating_points(study, name),
        "timing": timing.delay_by_class(study, name),
        "timeliness": timely,
        "scenarios": scenarios.scenarios(evidence, timely, delay_weight),
        "operator_load": operator_load(study, name),
        "validity": validity.validity(study, name, evidence, regimes),
        "diagnosis": diagnosis(evidence.classes),
        "classes": classes,
        "over_classes": breakdown.over_classes(classes),
        "regimes": regimes,
        "assets": breakdown.by_asset(evidence),
    }
