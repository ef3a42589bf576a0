"""The leaderboard as a page, with the intervals drawn."""

from typing import TYPE_CHECKING

from streameval.analysis.pages import UNDEFINED, chart, render, short
from streameval.analysis.ranking.leaderboard import Leaderboard, Standing
from streameval.analysis.ranking.scoring import Scoring
from streameval.traces.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PROMOTED, _OTHER, _BAR = "#0b6e46", "#566170", "#0072b2"
_MOST_DRAWN = 40


def render_page(board: Leaderboard, scoring: Scoring, inputs: list[dict[str, str]]) -> str:
    ranked = board.rows[:_MOST_DRAWN]
    compared = [row for row in ranked if row.delta is not None]
    size = (4.4, 0.9 + 0.3 * len(ranked))
    label = "Each candidate's difference from the baseline, with its 95% interval"
    return render(
        "ranking/leaderboard.html.j2",
        board=board,
        method=board.breakdown,
        scoring=scoring,
        inputs=inputs,
        drawn=len(ranked),
        scores=chart(lambda axes: _bars(axes, ranked, scoring.objective), "The scores", size),
        intervals=compared and chart(lambda axes: _intervals(axes, compared), label, size),
        fixed=fixed,
        p_value=p_value,
    )


def fixed(value: float | None, sign: str = "") -> str:
    """Four decimals, unless they would hide a small value."""
    if value is None:
        return UNDEFINED
    return f"{value:{sign}.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:{sign}.2e}"


def p_value(p: float | None) -> str:
    return UNDEFINED if p is None else f"{p:.3g}" if p >= 1e-3 else "<0.001"


def _name_rows(axes: "Axes", rows: list[Standing]) -> None:
    axes.set_yticks(range(len(rows)), [short(printable(row.model_id)) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=5)


def _bars(axes: "Axes", rows: list[Standing], objective: str) -> None:
    axes.barh(range(len(rows)), [getattr(row, objective) for row in rows], 0.55, color=_BAR)
    axes.set_xlabel(objective)
    _name_rows(axes, rows)


def _intervals(axes: "Axes", rows: list[Standing]) -> None:
    axes.axvline(0, color="#1c2430", linewidth=1)
    for y, row in enumerate(rows):
        colour = _PROMOTED if row.promoted else _OTHER
        if row.ci_low is not None and row.ci_high is not None:
            axes.plot([row.ci_low, row.ci_high], [y, y], "|-", color=colour)
        fill = colour if row.promoted else "white"
        axes.plot([row.delta or 0], [y], "o", color=colour, markerfacecolor=fill, markersize=5)
    axes.set_xlabel("difference from the baseline")
    _name_rows(axes, rows)
