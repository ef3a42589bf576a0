"""The summary for a terminal. A model takes a row, so any number of them fit 80 columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from streameval.times import SECOND, format_duration
from streameval.traces.wording import printable

Block = Mapping[str, Any]  # of one model, or of one class of it
_RATIOS = {
    "recall": "recall",
    "precision": "precision",
    "F1": "f1",
    "FPR": "fpr",
    "FNR": "fnr",
    "accuracy": "accuracy",
}
_MISSES = {"silent": "no alarm"}  # on screen, "silent" is a stream that sends nothing
_UNDEFINED = "-"
_WIDTH, _NAME_WIDTH = 80, 18


def summary_table(
    summary: Mapping[str, Any],
    operating_points: Mapping[str, str] | None = None,
    unjudged: Sequence[str] = (),
) -> RenderableType:
    """`operating_points` has a text for each model; `unjudged` says why faults were not judged."""
    models: Mapping[str, Block] = summary["models"]
    if not models:
        return Text("No model has sent a frame, an alarm or a heartbeat.")
    sample = format_duration(summary["sample"] * SECOND)
    negative = f"a negative is {sample} of healthy time (sample)"
    sections = [
        _models(models, operating_points) if operating_points else None,
        _section("Events", negative, models, _counts),
        _section("Event ratios", negative, models, lambda block: _ratios(block["events"])),
        _section("95% intervals", "if events are independent", models, _intervals)
        if all("plain_intervals" in block for block in models.values())  # a 0.1.0 sidecar has none
        else None,
        _section("Time ratios", "each second counts", models, lambda b: _ratios(b["seconds"])),
        _section("Delay", "from onset to alarm, over the faults detected", models, _delay),
        _section(
            "Cost score",
            f"1 is best; it should beat both baselines (sample: {sample})",
            models,
            _cost,
        ),
        _not_detected(models, unjudged),
        _reviews(models),
        _diagnosis(models),
    ]
    spaced = [part for section in sections if section for part in (Text(), section)]
    return Constrain(Group(*spaced[1:]), _WIDTH)


def _rows(models: Mapping[str, Block]) -> Iterator[tuple[Text, Block]]:
    for name, block in models.items():
        yield Text(printable(name), "cyan"), block
        if len(classes := block.get("classes", {})) > 1:
            for cls, inner in classes.items():
                yield Text(f"  {printable(cls)}", "dim"), inner


def _table(models: Mapping[str, Block]) -> Table:
    """All are equally wide, and so are their first columns."""
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), header_style="", expand=True
    )
    longest = max(name.cell_len for name, _ in _rows(models))
    table.add_column("model", overflow="fold", width=min(max(longest, 8), _NAME_WIDTH))
    return table


def _titled(title: str, remark: str, *body: RenderableType) -> RenderableType:
    return Group(Text.assemble((title, "bold"), (f"  {remark}" if remark else "", "dim")), *body)


def _section(
    title: str,
    remark: str,
    models: Mapping[str, Block],
    cells: Callable[[Block], Mapping[str, str | Text]],
) -> RenderableType:
    table, rows = _table(models), [(name, cells(block)) for name, block in _rows(models)]
    for heading in rows[0][1]:
        least = max(map(len, [*heading.split("\n"), *(row[heading] for _, row in rows)]))
        table.add_column(heading, justify="right", overflow="fold", ratio=1, width=least)
    for name, row in rows:
        table.add_row(name, *row.values())
    return _titled(title, remark, table)


def _models(models: Mapping[str, Block], points: Mapping[str, str]) -> RenderableType:
    table = _table(models)
    table.add_column("coverage", justify="right", no_wrap=True)
    table.add_column(" alarms come from", overflow="fold", ratio=1)
    for name, block in models.items():
        point = Padding.indent(Text(printable(points.get(name, ""))), 1)
        table.add_row(Text(printable(name), "cyan"), _percent(block["coverage"]), point)
    return _titled("Operating point", "", table)


def _counts(block: Block) -> dict[str, str]:
    events = block["events"]
    return {
        "TP\ndetected": f"{events['tp']:,}",
        "FN\nmissed": f"{events['fn']:,}",
        "FP\nfalse": f"{events['fp']:,}",
        "TN\nquiet": f"{events['tn']:,}",
        "FP\nper hour": _number(block["false_alarms_per_hour"]),
    }


def _ratios(matrix: Block) -> dict[str, str]:
    return {heading: _percent(matrix[key]) for heading, key in _RATIOS.items()}


def _intervals(block: Block) -> dict[str, str]:
    def ends(figure: str, show: Callable[[float | None], str]) -> str:
        found = block["plain_intervals"][figure]
        is_defined = found["estimate"] is not None
        return f"{show(found['low'])} to {show(found['high'])}" if is_defined else _UNDEFINED

    return {
        "recall": ends("recall", _percent),
        "FP per hour": ends("false_alarms_per_hour", _number),
    }


def _delay(block: Block) -> dict[str, str]:
    delay = block["delay"]
    seconds = {"median": delay["median"], "P95": delay["p95"], "max": delay["max"]}
    seconds["median lead"] = block["lead"]["median"]
    return {
        heading: _UNDEFINED if value is None else format_duration(value * SECOND)
        for heading, value in seconds.items()
    }


def _cost(block: Block) -> dict[str, str | Text]:
    cost = block["cost"]
    score, never, always = cost["score"], cost["score_never"], cost["score_always"]
    beaten = score is not None and score < max(never, always)
    return {
        "score": Text(_score(score), "bold red" if beaten else "bold"),
        "never alarms": _score(never),
        "always alarms": _score(always),
        "loss": f"{cost['loss']:,.10g}",
    }


def _not_detected(models: Mapping[str, Block], unjudged: Sequence[str]) -> RenderableType | None:
    def counts(block: Block) -> dict[str, int]:
        missed, events = block["missed"], block["events"]
        return {
            **{
                f"missed\n{_MISSES.get(key, key).replace('_', ' ')}": count
                for key, count in missed.items()
            },
            **{key: events[key] for key in ("pending", "unwatched", "excluded")},
        }

    if not any(any(counts(block).values()) for block in models.values()):
        return None
    table = _section(
        "Faults not detected",
        "only those missed count against a model",
        models,
        lambda block: {heading: f"{count:,}" for heading, count in counts(block).items()},
    )
    reasons = Table.grid(padding=(0, 0, 0, 1), pad_edge=True)
    reasons.add_column(overflow="fold")
    for line in unjudged:
        reasons.add_row(Text(printable(line), "yellow"))
    return Group(table, reasons) if unjudged else table


def _reviews(models: Mapping[str, Block]) -> RenderableType | None:
    alarms = [block["alarms"] for block in models.values() if "alarms" in block]
    if not any(each["real"] + each["nuisance"] + each["unsure"] for each in alarms):
        return None
    worth = _section("Worth raising", "in a fault's zone, or found real", models, _worth)
    return Group(_section("Alarms", "", models, _alarm_counts), Text(), worth)


def _alarm_counts(block: Block) -> dict[str, str]:
    keys = {kind: kind for kind in ("raised", "explained", "real", "nuisance", "unsure")}
    keys["not\nreviewed"] = "unreviewed"
    return {heading: f"{block['alarms'][key]:,}" for heading, key in keys.items()}


def _worth(block: Block) -> dict[str, str]:
    bounds, sample = block["alarms"]["worth_raising"], block["alarms"]["sample"]
    interval = f"{_percent(sample['low'])}-{_percent(sample['high'])}"
    return {
        "at least": _percent(bounds["low"]),
        "at most": _percent(bounds["high"]),
        "sampled": f"{sample['reviewed']:,}",
        "estimate": _percent(sample["estimate"]),
        "95% interval": interval if sample["reviewed"] else _UNDEFINED,
    }


def _diagnosis(models: Mapping[str, Block]) -> RenderableType | None:
    lines = [
        Text(printable(f" {model}: {count:,} of class {true} taken for {named}"))
        for model, block in models.items()
        for true, row in (block.get("diagnosis") or {"confusion": {}})["confusion"].items()
        for named, count in row.items()
        if named != true
    ]
    return _titled("Wrong class", "faults named as another class", *lines) if lines else None


def _percent(value: float | None) -> str:
    """Never 0% or 100% unless it is exactly so."""
    if value is None:
        return _UNDEFINED
    if value in (0, 1):
        return f"{value:.0%}"
    if value < 0.000005:
        return "<0.001%"
    if value >= 0.99995:
        return ">99.99%"
    return f"{value:.{3 if value < 0.001 else 2 if value < 0.1 or value > 0.999 else 1}%}"


def _score(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:.5f}"


def _number(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
