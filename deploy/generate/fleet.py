"""The dashboard of sums over sidecars."""

from dataclasses import replace
from typing import Any

from deploy.generate.panels import bars, board, number
from deploy.generate.queries import Figures, defined, selector, top_ten
from deploy.generate.sections import (
    CLASSES,
    MODELS,
    WINDOW,
    by_asset,
    common_variables,
    events,
    furthest_behind,
    health_numbers,
    left_out,
    or_zero,
    quality_graphs,
    reviews,
    sureness,
)

SIDECAR_MODEL = "{{instance}} {{model}}"


def fleet() -> Any:
    instance = 'instance=~"$instance"'
    here = selector(instance)
    figures = Figures("model", instance, MODELS, WINDOW, CLASSES)
    each = replace(figures, by="instance, model")
    down = selector('job="streameval"', instance)
    missing = f"present_over_time(up{down}[4d]) unless on (instance) up{down} == 1"
    silent = f"sum by (instance, model) (streameval_asset_model_silent{selector(instance, MODELS)})"

    def highest(figure: str) -> str:
        return top_ten(defined(figure))

    health = [
        number(
            "Sidecars reporting",
            "The figures below are sums over these.",
            "short",
            {"sidecars": f"count(streameval_build_info{here})"},
            6,
        ),
        number(
            "Sidecars down",
            "Or not heard of, after they were within 4 days. Their assets are missing here.",
            "short",
            {"sidecars": or_zero(f"count({missing})", instance)},
            6,
            "red",
        ),
        number(
            "Sidecars not ready",
            "Their /readyz says why.",
            "short",
            {"sidecars": f"sum(1 - streameval_ready{here})"},
            6,
            "red",
        ),
        number(
            "Series dropped",
            "Past max_series. The sums here may lack models, classes or assets.",
            "short",
            {"series": f"sum(streameval_series_dropped{here})"},
            6,
            "red",
        ),
        *health_numbers(instance),
        left_out(instance, 24),
    ]
    worst = [
        bars(
            "Lowest recall",
            "By sidecar. Few faults make a ratio extreme.",
            "percentunit",
            {SIDECAR_MODEL: f"sort(bottomk(10, {defined(each.recall())}))"},
            8,
        ).max(1),
        bars(
            "Most faults missed",
            "By sidecar.",
            "short",
            {SIDECAR_MODEL: highest(each.count("false_negatives"))},
            8,
        ),
        bars(
            "Most false alarms per hour",
            "By sidecar, for each healthy hour of one stream.",
            "short",
            {SIDECAR_MODEL: highest(each.false_alarms_per_hour())},
            8,
        ),
        bars(
            "Longest P95 delay",
            "By sidecar, exact, over all classes.",
            "s",
            {
                SIDECAR_MODEL: highest(
                    f"streameval_delay_p95_seconds{selector(instance, MODELS, WINDOW)}"
                )
            },
            8,
        ),
        bars(
            "Most silent assets",
            "By sidecar. No data: none is silent.",
            "short",
            {SIDECAR_MODEL: highest(f"{silent} > 0")},
            8,
        ),
        bars(
            "Furthest behind",
            "How long ago each asset's verdicts end.",
            "s",
            {"{{instance}} {{asset}}": furthest_behind(here)},
            8,
        ),
    ]
    quality = quality_graphs(
        figures, figures.delay(0.5), figures.delay(0.95), "Estimated within a bucket."
    )
    return board(
        "streameval: fleet",
        "streameval-fleet",
        common_variables(instance, many=True),
        events(instance),
        {
            "Data health": health,
            "The fleet over $window": quality,
            "How sure that is": sureness(figures),
            "The worst ten": worst,
            "What the alarms were worth": reviews(instance),
            "Which asset": by_asset(instance, "{{instance}} {{asset}} {{model}}"),
        },
    )
