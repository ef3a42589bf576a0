"""A model's figures by class, operating regime and asset, each worst first."""

from collections.abc import Iterable
from typing import Any

from streameval.analysis.study import Study
from streameval.core.confidence.evidence import Cell, Evidence, cut
from streameval.core.results.tally import COUNTS, model_figures, ratio
from streameval.core.results.views import AssetView
from streameval.core.spans import Span
from streameval.records import ANY
from streameval.times import FOREVER, NEVER

NO_REGIME = "(no regime)"


def by_class(evidence: Evidence) -> dict[str, Any]:
    # Only the model's block as a whole knows for which classes precision is undefined.
    summary = model_figures(evidence.classes, evidence.settings)["classes"]
    return _worst_first(
        (
            cls,
            evidence.of_class(cls).as_json() | own | {"shared": evidence.shares_false_alarms(cls)},
        )
        for cls, own in summary.items()
    )


def over_classes(classes: dict[str, Any]) -> dict[str, Any]:
    """Each macro average is over the classes for which its figure is defined."""
    events = [block["events"] for cls, block in classes.items() if cls != ANY]
    known = {
        key: [each[key] for each in events if each[key] is not None]
        for key in ("recall", "precision", "f1")
    }
    losses = {cls: block["cost"]["loss"] for cls, block in classes.items()}
    macro = {key: ratio(sum(values), len(values)) for key, values in known.items()}
    return {"macro": macro, "losses": losses, "loss": sum(losses.values())}


def by_asset(evidence: Evidence) -> dict[str, Any]:
    groups: dict[str, list[Cell]] = {}
    for cell in evidence.cells:
        groups.setdefault(cell.asset, []).append(cell)
    return _figures_of(groups, evidence)


def by_regime(study: Study, model: str, evidence: Evidence) -> dict[str, Any]:
    if not any(view.regimes for view in study.views.values()):
        return {}
    groups: dict[str, list[Cell]] = {}
    for view in study.views.values():
        for name, within in _regime_spans(view, study.between).items():
            groups.setdefault(name, []).extend(
                cut(study.engine, [view], within, study.edges(model), model)
            )
    return _figures_of(groups, evidence)


def _regime_spans(view: AssetView, between: Span) -> dict[str, list[Span]]:
    changes = [(NEVER, NO_REGIME), *view.regimes]
    ends = [*(t for t, _ in view.regimes), FOREVER]
    found: dict[str, list[Span]] = {}
    for (start, name), end in zip(changes, ends, strict=True):
        start, end = max(start, between[0]), min(end, between[1])
        if start < end:
            own = found.setdefault(name, [])
            # A gateway may repeat its regime with every message.
            own.append((own.pop()[0] if own and own[-1][1] == start else start, end))
    return found


def _figures_of(groups: dict[str, list[Cell]], whole: Evidence) -> dict[str, Any]:
    return _worst_first(
        (name, Evidence(cells, whole.settings).as_json())
        for name, cells in groups.items()
        if any(getattr(cell.tally, count) for cell in cells for count in COUNTS)
    )


def _worst_first(blocks: Iterable[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    def order(item: tuple[str, dict[str, Any]]) -> tuple[float, int, str]:
        return -item[1]["cost"]["loss"], -item[1]["events"]["fn"], item[0]

    return dict(sorted(blocks, key=order))
