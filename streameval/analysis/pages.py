"""Self-contained HTML pages: templates that escape all text, and charts as inline SVG."""

import functools
import hashlib
import io
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from streameval import __version__
from streameval.core.confidence.gate import GATE_METRICS
from streameval.errors import first_few, plural
from streameval.times import SECOND, format_duration, format_time, parse_time

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup
    from matplotlib.axes import Axes

UNDEFINED = "–"
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")

_CHART_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "streameval",  # the same chart gives the same bytes
    "text.parse_math": False,  # a name may hold `$`
    "font.size": 9,
    "text.color": "#1c2430",
    "axes.edgecolor": "#98a2b0",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "xtick.color": "#566170",
    "ytick.color": "#566170",
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def render(template: str, **values: object) -> str:
    """Fill a template, named by its path under `streameval/analysis`."""
    return _environment().get_template(template).render(**values)


def chart(
    draw: Callable[["Axes"], object], label: str, size: tuple[float, float] = (4.4, 3.0)
) -> "Markup":
    """What `draw` puts on fresh axes, as SVG. `label` is for screen readers; `size` in inches.

    The default size stays readable on a phone. The user's own matplotlib style is not used.
    """
    from markupsafe import Markup, escape
    from matplotlib import style
    from matplotlib.figure import Figure

    out = io.StringIO()
    with style.context(["default", _CHART_STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawing = Figure(figsize=size, layout="constrained")
        draw(drawing.add_subplot())
        unset = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        drawing.savefig(out, format="svg", metadata=unset, transparent=True)
    svg = out.getvalue()
    box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = svg[svg.index("</defs>") + len("</defs>") :]  # less a style rule for the whole page
    prefix = "c" + hashlib.sha256((label + body).encode()).hexdigest()[:6]
    body = re.sub(r"<[^>]*>", lambda tag: _compact(tag[0], prefix), re.sub(r">\s+<", "><", body))
    return Markup(f'<svg class="chart" role="img" aria-label="{escape(label)}" {box}>{body}')


def _compact(tag: str, prefix: str) -> str:
    """Shorten a tag, and keep its ids apart from those of the page's other charts."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", tag)
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag)
    tag = re.sub(r"font-family:[^;\"]*;?", "", tag)
    return re.sub(r"\s+", " ", re.sub(r"(\d\.\d\d)\d+", r"\1", tag))


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant digits, but all of the whole part."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is neither."""
    if share is None:
        return UNDEFINED
    margin = min(abs(share), abs(1 - share)) * 100
    if margin < 1e-9:
        return f"{abs(share):.0%}"
    return f"{share:.{max(1, 1 - math.floor(math.log10(margin)))}%}"


def score(value: float | None) -> str:
    """Three decimals, or as many as show that it is not 1."""
    if value is None:
        return UNDEFINED
    lack = abs(1 - value)
    return f"{value:.{1 - math.floor(math.log10(lack)) if 1e-12 < lack < 0.005 else 3}f}"


def duration(seconds: float | None) -> str:
    """With `min` for minutes, and a space that does not break."""
    if seconds is None:
        return UNDEFINED
    if math.isinf(seconds):
        return "∞"
    amount, unit = re.findall(r"(.*\d)(\D+)", format_duration(seconds * SECOND))[0]
    return f"{number(float(amount))}\u00a0{'min' if unit == 'm' else unit}"


def figure(metric: str, value: float | None) -> str:
    """A value of one of the metrics that have an interval, in that metric's form."""
    if metric in ("recall", "fpr"):
        return percent(value)
    if metric.startswith("delay"):
        return duration(value)
    return score(value) if metric == "score" else number(value)


def moment(text: str | None) -> str:
    """An RFC 3339 time for people. One in 1970 is taken for seconds since the start of a run."""
    if text is None:
        return UNDEFINED
    if text.startswith(("1969", "1970")):
        return f"{parse_time(text) / SECOND:,.10g}\u00a0s"
    return re.sub(r"(\.\d{3})\d+", r"\1", text).replace("T", " ").removesuffix("Z")


def with_code(text: str) -> "Markup":
    """A message, escaped, with the `settings` that it names set as code."""
    from markupsafe import Markup, escape

    # As plain text: Markup would escape the tags that are put into it.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def time_unit(seconds: float) -> tuple[str, float]:
    """A unit for an axis that reaches `seconds`, and its size in seconds."""
    units = (("d", 86400.0), ("h", 3600.0), ("min", 60.0), ("s", 1.0))
    small = ("ms", 1e-3) if 0 < seconds < 1 else ("s", 1.0)
    return next((unit for unit in units if seconds >= 3 * unit[1]), small)


def short(name: str) -> str:
    """A name that fits a chart's legend."""
    return name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}"


@functools.cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("streameval.analysis", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (number, percent, score, duration, moment)}
    environment.filters |= {"time": format_time, "with_code": with_code}
    environment.filters["getitem"] = lambda key, table: table[key]
    environment.tests["containing"] = operator.contains
    environment.globals |= {f.__name__: f for f in (figure, plural, first_few)}
    environment.globals |= {"version": __version__, "gate_metrics": GATE_METRICS}
    return environment
