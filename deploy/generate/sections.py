"""What both dashboards show. No query reads a recording rule, so a backfilled trace shows too."""

from typing import Any

from deploy.generate.panels import graph, number, variable
from deploy.generate.queries import Figures, defined, selector

MODELS = 'model=~"$model"'
WINDOW = 'window="$window"'
CLASSES = 'class=~"$class"'
MODEL = "{{model}}"
REACH = "streameval_asset_judged_until_timestamp_seconds"


def or_zero(count: str, instance: str) -> str:
    """Zero only while a sidecar reports: with none, nothing is known."""
    return f"{count} or 0 * count(streameval_build_info{selector(instance)})"


def common_variables(instance: str, *, many: bool) -> list[Any]:
    counts = f"streameval_class_true_positives{selector(instance)}"
    return [
        variable("instance", "streameval_build_info", "instance", many=many),
        variable("model", counts, "model", many=True),
        variable("class", counts, "class", many=True),
        variable("window", counts, "window", first="30d"),
    ]


def health_numbers(instance: str) -> list[Any]:
    here, models = selector(instance), selector(instance, MODELS)

    def assets(metric: str) -> str:
        return f"sum(max by (instance, asset) (streameval_{metric}{models}))"

    def unjudged(verdict: str) -> str:
        matchers = selector(instance, MODELS, f'verdict="{verdict}"')
        return f"max(sum by (model) (streameval_unjudged_faults{matchers}))"

    return [
        number(
            "Silent assets",
            "Assets on which a model on duty sends nothing. It misses every fault there.",
            "short",
            {"assets": assets("asset_model_silent")},
            4,
            "red",
        ),
        number(
            "Assets in alarm",
            "Assets on which an alarm is on now, true or false.",
            "short",
            {"assets": assets("asset_alarm_on")},
            4,
            "orange",
        ),
        number(
            "Verdicts reach",
            "The earliest time up to which an asset is judged. Nothing later is in its figures.",
            "dateTimeFromNow",
            {"oldest": f"1000 * min({defined(REACH + here)})"},
            4,
        ),
        number(
            "Pending faults",
            "Faults that wait for labels or for time, for the model with the most.",
            "short",
            {"faults": unjudged("pending")},
            4,
        ),
        number(
            "Unwatched faults",
            "Faults that a model was not there to see, for the model with the most.",
            "short",
            {"faults": unjudged("unwatched")},
            4,
            "orange",
        ),
        number(
            "Warnings",
            "Reasons why a figure may mislead. The sidecar's status page spells them out.",
            "short",
            {"warnings": or_zero(f"sum(streameval_warnings{here})", instance)},
            4,
            "orange",
        ),
    ]


def left_out(instance: str, span: int) -> Any:
    here = selector(instance)
    return graph(
        "Records left out",
        "Totals since the start. Any rise is data that the figures lack.",
        "short",
        {
            "rejected: {{reason}}": f"sum by (reason) (streameval_records_rejected_total{here})",
            "late frames": f"sum(streameval_late_frames_total{here})",
            "past the horizon": f"sum(streameval_records_past_horizon_total{here})",
            "lost messages": f"sum(streameval_sequence_gaps_total{here})",
        },
        span,
    )


def quality_graphs(figures: Figures, median: str, p95: str, delay_note: str) -> list[Any]:
    return [
        graph(
            "Recall",
            "Faults detected over faults judged. Read it beside their number.",
            "percentunit",
            {MODEL: defined(figures.recall())},
            8,
        ).axis_soft_max(1),
        graph(
            "Faults judged",
            "The denominator of recall, and how many of them were missed.",
            "short",
            {
                f"{MODEL} judged": figures.faults(),
                f"{MODEL} missed": figures.count("false_negatives"),
            },
            8,
        ),
        graph(
            "Delay",
            f"From onset to alarm, over the detections of all classes. {delay_note}",
            "s",
            {f"{MODEL} median": defined(median), f"{MODEL} P95": defined(p95)},
            8,
        ),
        graph(
            "False positive rate",
            "False pieces over negatives. A negative is one `sample` of healthy running.",
            "percentunit",
            {MODEL: defined(figures.fpr())},
            8,
        ),
        graph(
            "False alarms per hour",
            "For each healthy hour of one stream: one asset, model and class.",
            "short",
            {MODEL: defined(figures.false_alarms_per_hour())},
            8,
        ),
        graph(
            "Cost score",
            "1 is best. A model below its own never line is worse than silence.",
            "none",
            {
                MODEL: defined(figures.cost_score()),
                f"{MODEL} never": defined(figures.cost_score_never()),
            },
            8,
        ).axis_soft_min(1),
    ]


def furthest_behind(here: str) -> str:
    lag = f"time() - {REACH}{here}"
    return f"sort_desc(topk(10, {defined(f'clamp_min({lag}, 0)')}))"
