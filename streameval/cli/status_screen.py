"""The console's overview, for a terminal."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from streameval.cli.summary_table import summary_table
from streameval.traces.wording import printable

Json = Mapping[str, Any]

_STREAMS = 12
_NAME_WIDTH = 20
_UNBROKEN = ("state", "verdict", "time", "last seen", "judged until", "gaps")
_STYLES = {
    **dict.fromkeys(("running", "detected", "true_alarm", "passing"), "green"),
    **dict.fromkeys(("alarm", "false_alarm"), "yellow"),
    **dict.fromkeys(("silent", "missed", "failing"), "red"),
}
# What a lane can hold, each drawn over those before it: its name, mark, mark in ASCII and style.
_MARKS = {
    "covered": ("covered", "─", "-", "blue"),
    "exclusions": ("excluded", "░", ":", "dim"),
    "faults": ("fault", "▓", "F", "magenta"),
    "alarms": ("alarm", "█", "#", "yellow"),
}


def status_screen(status: Json, width: int, ascii_only: bool) -> RenderableType:
    sections = [
        Group(*_heading(status)),
        summary_table(status),
    ]
    if gates := status.get("gates"):
        rows = ((gate["state"], gate["model"], gate["name"]) for gate in gates)
        sections.append(Group(Text("Gates", "bold"), _table(("state", "model", "gate"), rows)))
    if status["streams"]:
        sections.append(Group(*_streams(status)))
        sections.append(Group(*_timeline(status, max(10, width - _NAME_WIDTH - 1), ascii_only)))
    if status["verdicts"]:
        sections.append(Group(Text("Latest verdicts", "bold"), _verdicts(status["verdicts"])))
    if status.get("sources"):
        sections.append(Group(*_sources(status["sources"])))
    if topics := status.get("unmatched"):
        text = f"These topics fit no source, and had no records of ours: {', '.join(topics)}"
        sections.append(Text(printable(text), "yellow"))
    # Last, where they stay on the screen.
    remarks = [Text(f"warning: {printable(text)}", "yellow") for text in status["warnings"]]
    remarks += [Text(f"not ready: {printable(text)}", "red") for text in status["problems"]]
    if remarks:
        sections.append(Group(*remarks))
    return Group(*[part for section in sections for part in (Text(), section)][1:])


def _heading(status: Json) -> Iterator[Text]:
    counts = status["input"]
    yield Text.assemble(
        ("not ready", "bold red") if status["problems"] else ("ready", "bold green"),
        f"  window {printable(status['window'])}; assets {status['assets']:,}; ",
        f"frames {counts['frames']:,}; late {counts['late']:,}; ",
        f"rejected {sum(counts['rejected'].values()):,}",
    )
    for name, model in status["shadows"].items():
        yield Text(printable(f"{name} is a shadow of {model}"), "dim")


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """The first cell of a row is a state or a verdict."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), header_style="none")
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading in _UNBROKEN)
    for word, *cells in (map(str, row) for row in rows):
        first = Text(printable(word).replace("_", " "), _STYLES.get(word, "dim"))
        table.add_row(first, *(Text(printable(cell)) for cell in cells))
    return table


def _time(text: str | None) -> str:
    return "never" if text is None else text[:19].replace("T", " ")


def _stream_name(row: Json) -> str:
    return str(row["model"]) if row["class"] == "any" else f"{row['model']} / {row['class']}"


def _streams(status: Json) -> Iterator[RenderableType]:
    states = ", ".join(f"{count:,} {state}" for state, count in status["states"].items() if count)
    yield Text.assemble(("Streams", "bold"), (f"  {states}; times are UTC", "dim"))
    rows = [
        (
            s["state"],
            s["asset"],
            _stream_name(s),
            _time(s["last_seen"]),
            _time(s["judged_until"]),
            s["gaps"],
        )
        for s in status["streams"][:_STREAMS]
    ]
    yield _table(("state", "asset", "model", "last seen", "judged until", "gaps"), rows)
    if more := status["streams_found"] - len(rows):
        yield Text(f" {more:,} more; find them with --search", "dim")


def _timeline(status: Json, width: int, ascii_only: bool) -> Iterator[Text]:
    legend = Text.assemble(("Timeline", "bold"))
    for name, mark, plain, style in _MARKS.values():
        legend.append(f"  {plain if ascii_only else mark}", style).append(f" {name}", "dim")
    yield legend
    for asset in status["timeline"]:
        span = f"  {_time(asset['from'])} to {_time(asset['until'])}"
        yield Text.assemble((printable(asset["asset"]), "cyan"), (span, "dim"))
        yield _lane("ground truth", asset, width, ascii_only)
        yield from (_lane(_stream_name(s), s, width, ascii_only) for s in asset["streams"])


def _lane(name: str, spans: Json, width: int, ascii_only: bool) -> Text:
    cells = [(" ", "")] * width
    for kind, (_, mark, plain, style) in _MARKS.items():
        for start, end in spans.get(kind, ()):
            for cell in range(int(start * width), math.ceil(end * width)):
                cells[cell] = (plain if ascii_only else mark, style)
    label = Text(f" {printable(name)}")
    label.truncate(_NAME_WIDTH, overflow="crop", pad=True)
    return Text.assemble(label, " ", *cells)


def _sources(sources: list[Json]) -> Iterator[RenderableType]:
    yield Text("Sources", "bold")
    counts = ("messages", "accepted", "rejected", "skipped", "repeated")
    yield _table(
        ("source", *counts), ((s["name"], *(f"{s[c]:,}" for c in counts)) for s in sources)
    )
    for source in sources:
        name = source["name"]
        if source["last_at"]:
            place = f" on {source['last_topic']}" if source["last_topic"] else ""
            message = " ".join(source["last_message"].split())
            yield Text(printable(f"{name}, last message at {source['last_at']}{place}:"))
            yield Text(f"  {printable(message)}", "dim", no_wrap=True, overflow="ellipsis")
        if source["last_refusal"]:
            text = f"{name}, last refusal at {source['last_refusal_at']}: {source['last_refusal']}"
            yield Text(printable(text), "yellow")
        yield from (Text(printable(f"{name}, note: {note}"), "dim") for note in source["notes"])


def _verdicts(verdicts: Iterable[Json]) -> Table:
    rows = ((v["verdict"], _time(v["t"]), v["asset"], _stream_name(v), v["why"]) for v in verdicts)
    return _table(("verdict", "time", "asset", "model", "reason"), rows)
