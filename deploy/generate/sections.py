"""What both dashboards show. No query reads a recording rule, so a backfilled trace shows too."""

from collections.abc import Callable
from typing import Any

from deploy.generate.panels import annotation, bars, graph, linked, number, variable
from deploy.generate.queries import Figures, defined, selector, top_ten
from streameval.core.confidence.intervals import FEW_FAULTS

MODELS = 'model=~"$model"'
WINDOW = 'window="$window"'
CLASSES = 'class=~"$class"'
MODEL = "{{model}}"
ASSET_PAGE = "view=asset&asset={{asset}}&model={{model}}"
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
        variable("window", counts, "window", first="all"),
    ]


def events(instance: str) -> list[Any]:
    faults = f"streameval_asset_last_fault_timestamp_seconds{selector(instance)}"
    alarms = f"streameval_asset_last_alarm_timestamp_seconds{selector(instance, MODELS)}"
    return [
        annotation("Faults", faults, "{{asset}}", "red"),
        annotation("Alarms", alarms, "{{asset}} {{model}}", "orange"),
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
            "Reasons why a figure may mislead. The sidecar's console spells them out.",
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


def sureness(figures: Figures) -> list[Any]:
    def bounds(figure: Callable[[str], str]) -> dict[str, str]:
        return {f"{MODEL} {bound}": defined(figure(bound)) for bound in ("low", "high")}

    def gates(status: str) -> str:
        matchers = selector(figures.instance, MODELS, f'status="{status}"')
        return f"sum by (model, gate) (streameval_gate_status{matchers}) > 0"

    return [
        graph(
            "Recall, 95% interval",
            "Where the true recall lies, if faults are detected independently of each other.",
            "percentunit",
            bounds(figures.recall_bound),
            6,
        ).axis_soft_max(1),
        graph(
            "False alarms per hour, 95% interval",
            "Too narrow where false alarms come in bursts; the report allows for those.",
            "short",
            bounds(figures.false_alarms_bound),
            6,
        ),
        bars(
            "Too few faults to go by",
            f"These models' ratios rest on fewer than {FEW_FAULTS} faults. No data: none does.",
            "short",
            {MODEL: f"{figures.faults()} < {FEW_FAULTS}"},
            6,
            colour="orange",
        ),
        bars(
            "Gates",
            "How many of each kind, over sidecars and classes. They take no window.",
            "short",
            {
                f"{status}: {MODEL} {{{{gate}}}}": gates(status)
                for status in ("failing", "undecided", "passing")
            },
            6,
        ),
    ]


def reviews(instance: str) -> list[Any]:
    def alarms(kinds: str, by: str = "model") -> str:
        matchers = selector(instance, MODELS, WINDOW, f'review=~"{kinds}"')
        return f"sum by ({by}) (streameval_alarms_by_review{matchers})"

    here = selector(instance, MODELS, WINDOW)
    in_zone = f"sum by (model) (streameval_alarms_in_zone{here})"
    counted = f"({in_zone} + {alarms('real|nuisance|unsure|unreviewed')})"
    shares = {
        f"{MODEL} at least": defined(f"({in_zone} + {alarms('real')}) / {counted}"),
        f"{MODEL} at most": defined(f"1 - {alarms('nuisance')} / {counted}"),
    }
    by_review = {MODEL + " {{review}}": f"{alarms('.+', 'model, review')} > 0"}
    sampled = {
        "{{instance}} {{model}} {{bound}}": defined(f"streameval_sampled_worth_raising_ratio{here}")
    }
    named = f"sum by (model, class, named) (streameval_diagnosed_faults{here})"
    return [
        bars("Alarms, by review", "Over all classes.", "short", by_review, 6),
        graph(
            "Share worth raising",
            "Alarms in a fault's zone or reviewed as real. Reviews narrow the bounds.",
            "percentunit",
            shares,
            6,
        ).axis_soft_max(1),
        bars(
            "Share worth raising, by the sample",
            "Each sidecar's estimate, with its 95% interval. No data: no sample was reviewed.",
            "percentunit",
            sampled,
            6,
        ).max(1),
        bars(
            "Faults, by the class named",
            "The model, the fault's class, and the class that it named.",
            "short",
            {MODEL + " {{class}} as {{named}}": named},
            6,
        ),
    ]


def by_asset(instance: str, legend: str) -> list[Any]:
    def most(name: str) -> str:
        series = f"streameval_asset_{name}{selector(instance, MODELS, WINDOW)}"
        return top_ten(f"{series} > 0")

    about = "Over all classes. Assets that max_series left out are not here."
    panels = [
        bars("Faults missed, by asset", about, "short", {legend: most("false_negatives")}, 6),
        bars("False alarms, by asset", about, "short", {legend: most("false_positives")}, 6),
        bars("Faults detected, by asset", about, "short", {legend: most("true_positives")}, 6),
        bars(
            "Symptoms",
            "What a stream's own past says against it, without labels. No data: nothing.",
            "bool_yes_no",
            {
                legend + " {{class}}: {{symptom}}": (
                    f"streameval_asset_symptom{selector(instance, MODELS)}"
                )
            },
            6,
            colour="red",
        ),
    ]
    return [linked(panel, "Open the asset", ASSET_PAGE) for panel in panels]


def furthest_behind(here: str) -> str:
    return top_ten(defined(f"clamp_min(time() - {REACH}{here}, 0)"))
