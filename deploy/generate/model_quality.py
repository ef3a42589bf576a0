"""The dashboard of one sidecar's models."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from deploy.generate.panels import bars, board, graph, variable
from deploy.generate.queries import Figures, defined, selector, top_ten
from deploy.generate.sections import (
    CLASSES,
    MODEL,
    MODELS,
    WINDOW,
    by_asset,
    common_variables,
    events,
    furthest_behind,
    health_numbers,
    left_out,
    quality_graphs,
    reviews,
    sureness,
)

ASSET_MODEL = "{{asset}} {{model}}"


def _comparison(figures: Figures, p95: Callable[[Figures], str]) -> list[Any]:
    sides = {
        f"{side}: {MODEL}": replace(figures, model=f'model="${side}"')
        for side in ("incumbent", "candidate")
    }
    compared: list[tuple[str, str, Callable[[Figures], str]]] = [
        ("Recall", "percentunit", Figures.recall),
        ("Faults judged", "short", Figures.faults),
        ("P95 delay", "s", p95),
        ("False positive rate", "percentunit", Figures.fpr),
        ("False alarms per hour", "short", Figures.false_alarms_per_hour),
        ("Cost score", "none", Figures.cost_score),
    ]
    about = "The two compare fairly only if both judged the same faults over the same time."
    return [
        bars(
            f"{title}, side by side",
            about,
            unit,
            {name: defined(figure(side)) for name, side in sides.items()},
            8,
            height=4,
        )
        for title, unit, figure in compared
    ]


def model_quality() -> Any:
    instance = 'instance="$instance"'
    here, models = selector(instance), selector(instance, MODELS)
    figures = Figures("model", instance, MODELS, WINDOW, CLASSES)
    counts = f"streameval_class_true_positives{here}"
    others = "streameval_class_true_positives" + selector(instance, 'model!="$incumbent"')

    def exact(name: str, of: Figures = figures) -> str:
        return f"streameval_{name}{selector(instance, of.model, WINDOW)}"

    health = [
        *health_numbers(instance),
        bars(
            "Silent now",
            "No data: none is silent.",
            "bool_yes_no",
            {ASSET_MODEL: f"streameval_asset_model_silent{models} == 1"},
            6,
        ),
        bars(
            "In alarm now",
            "No data: no alarm is on.",
            "bool_yes_no",
            {ASSET_MODEL: f"streameval_asset_alarm_on{models} == 1"},
            6,
        ),
        bars(
            "Most gaps",
            "Steps longer than max_gap, since the start.",
            "short",
            {"{{asset}}": top_ten(f"streameval_asset_gaps{here} > 0")},
            6,
        ),
        bars(
            "Furthest behind",
            "How long ago each asset's verdicts end.",
            "s",
            {"{{asset}}": furthest_behind(here)},
            6,
        ),
        graph(
            "Coverage",
            "The share of elapsed time with readings. The figures say nothing of the rest.",
            "percentunit",
            {MODEL: defined(exact("coverage_ratio"))},
            8,
        ).axis_soft_max(1),
        graph(
            "Alarms raised in 10 minutes",
            "True or false: this needs no labels.",
            "short",
            {MODEL: f"increase(streameval_alarms_raised_total{models}[10m])"},
            8,
        ),
        left_out(instance, 8),
    ]
    quality = quality_graphs(
        figures, exact("delay_median_seconds"), exact("delay_p95_seconds"), "Exact."
    )
    return board(
        "streameval: model quality",
        "streameval-model",
        [
            *common_variables(instance, many=False),
            variable("incumbent", counts, "model"),
            variable("candidate", others, "model"),
        ],
        events(instance),
        {
            "Data health": health,
            "Quality over $window": quality,
            "How sure that is": sureness(figures),
            "What the alarms were worth": reviews(instance),
            "Which asset": by_asset(instance, ASSET_MODEL),
            "Candidate beside incumbent": _comparison(
                figures, lambda of: exact("delay_p95_seconds", of)
            ),
        },
        console="http://$instance/",
    )
