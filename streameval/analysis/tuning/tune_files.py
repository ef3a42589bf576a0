"""The sweep as a page, as JSON and as a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from streameval.analysis import outputs, pages
from streameval.analysis.tuning import advice, choice
from streameval.analysis.tuning.model_tuning import PARTS
from streameval.analysis.tuning.points import Point

if TYPE_CHECKING:
    from markupsafe import Markup
    from matplotlib.axes import Axes

FILES = ("tune.html", "tune.json", "points.csv")
WHY = {
    choice.PASSES: "It is the cheapest point that passes every gate on the tuning part.",
    choice.ESTIMATES: (
        "No point passes every gate with its whole interval on the tuning part. "
        "This is the cheapest whose estimates meet them."
    ),
    choice.NONE: (
        "No point both meets the gates and beats silence on the tuning part. "
        "This is merely the cheapest."
    ),
    choice.NO_GATES: "It is the cheapest point on the tuning part. No gates are set.",
}
ACTIONS = {
    advice.CHANGE: "Change the settings",
    advice.UNCLEAR: "A change may pay, but this data does not show it",
    advice.KEEP: "Keep the present settings",
}
WORTH = {
    advice.CHANGE: "Points of their own are worth it.",
    advice.UNCLEAR: "Points of their own are not shown to be worth it.",
    advice.KEEP: "Points of their own gain nothing: take the common point alone.",
}
_WORDS = {"why": WHY, "actions": ACTIONS, "worth": WORTH}
_COLUMNS = {  # of points.csv, each with its path in a point's figures
    **{key: f"events.{key}" for key in ("tp", "fn", "fp", "tn", "recall", "fpr")},
    "false_alarms_per_hour": "false_alarms_per_hour",
    "delay_median": "delay.median",
    "delay_p95": "delay.p95",
    "loss": "cost.loss",
    "score": "cost.score",
}


def write_tuning(result: dict[str, Any], out: Path) -> None:
    charts = {
        name: [_chart(name, block, column) for column in ("false_alarms_per_hour", "delay_p95")]
        for name, block in result["models"].items()
    }
    page = pages.render("templates/tune.html.j2", result=result, charts=charts, **_WORDS)
    texts = page, outputs.json_text(result), outputs.csv_text(point_rows(result))
    for name, text in zip(FILES, texts, strict=True):
        outputs.save(out / name, text)


def tuning_opening(result: dict[str, Any]) -> str:
    return pages.render("templates/tune_opening.html.j2", result=result, **_WORDS)


def point_rows(result: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"model": name, **{key: point[key] for key in Point._fields}, "part": part}
        | {column: _value(point[part], column) for column in _COLUMNS}
        for name, block in result["models"].items()
        for point in block["points"]
        for part in PARTS
    ]


def _value(figures: dict[str, Any], column: str) -> Any:
    return outputs.at_path(figures, _COLUMNS[column])


def _chart(name: str, block: dict[str, Any], column: str) -> "Markup":
    """Recall against `column`: a line for each frame count, along the threshold."""
    chosen = Point(**block["point"])
    lines: dict[int, list[dict[str, Any]]] = {}
    for row in block["points"]:
        point = Point(*(row[key] for key in Point._fields))
        if point.clear_frames == chosen.clear_frames and abs(point.margin - chosen.margin) < 1e-9:
            lines.setdefault(point.frames, []).append(row["earlier"])
    nearest = sorted(lines, key=lambda frames: abs(frames - chosen.frames))[: len(pages.COLOURS)]
    values = [_value(figures, column) or 0 for line in lines.values() for figures in line]
    unit, size = pages.time_unit(max(values)) if column == "delay_p95" else ("", 1.0)

    def plot(axes: "Axes", rows: list[dict[str, Any]], style: str, **look: Any) -> None:
        pairs = [(_value(row, column), _value(row, "recall")) for row in rows]
        known = [(x / size, 100 * y) for x, y in pairs if x is not None and y is not None]
        if known:
            axes.plot(*zip(*known, strict=True), style, **look)

    def draw(axes: "Axes") -> None:
        for colour, frames in zip(pages.COLOURS, sorted(nearest), strict=False):
            look = {"color": colour, "linewidth": 1, "markersize": 3.5}
            plot(axes, lines[frames], ".-", label=f"N = {frames}", **look)
        plot(axes, [block["earlier"]], "k*", markersize=12, label="Chosen")
        plot(axes, [block["held_out"]], "ko", markersize=9, fillstyle="none", label="Held out")
        if unit:
            axes.set_xlabel(f"P95 delay ({unit})")
        else:
            least = min((value for value in values if value), default=1.0)
            axes.set_xscale("symlog", linthresh=10.0 ** int(f"{least:e}".partition("e")[2]))
            axes.xaxis.set_major_formatter(lambda value, _: pages.number(value))
            axes.set_xlabel("False alarms per hour")
        axes.set(ylabel="Recall (%)", ylim=(-3, 105))
        if axes.lines:  # without a detection, no point has a delay
            axes.figure.legend(loc="outside lower center", ncols=4, columnspacing=1.2)

    return pages.chart(draw, f"Recall against {column.replace('_', ' ')} of {name}", (4.4, 3.4))
