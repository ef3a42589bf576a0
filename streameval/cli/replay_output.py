"""What `replay` shows: the figures on standard output, notes and warnings on standard error."""

import sys
from collections import defaultdict
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streameval.cli.summary_table import summary_table
from streameval.core.results.evaluation import Evaluation
from streameval.core.results.input_counts import InputCounts
from streameval.core.results.notices import Notice
from streameval.errors import plural
from streameval.records import StreamKey
from streameval.replay.loading import Answer, Query
from streameval.setting_keys import Confirm
from streameval.times import FOREVER, NEVER, format_duration, format_time
from streameval.traces.wording import printable

# The warnings that say why a fault is pending or unwatched, in the table's few words.
_UNJUDGED = {
    "classes_do_not_meet": "unwatched where it has no stream of the fault's class",
    "assets_do_not_meet": "unwatched on assets for which it sent nothing",
    "began_late": "unwatched before it began",
    "off_duty": "unwatched while it was retired",
    "awaiting_labels": "pending until labels are marked complete",
    "not_due": "pending where the data stops before the window ends",
}


def print_table(answer: Answer, query: Query) -> None:
    evaluation, console = answer.evaluation, Console()
    summary = evaluation.summary()
    points = {model: _operating_points(model, evaluation) for model in summary["models"]}
    console.print(Text(f"Read {_counted(evaluation.input)}.{_scope(query)}\n"))
    console.print(summary_table(summary, points, _unjudged(evaluation.warnings())))


def print_notes(answer: Answer) -> None:
    sys.stdout.flush()
    console = Console(stderr=True)
    lines = [("note:", "dim", note) for note in answer.notes]
    lines += [("warning:", "yellow", text) for text in _gathered(answer.evaluation.warnings())]
    if not console.is_terminal:  # a line each, for logs and grep
        console.file.writelines(f"{kind} {printable(text)}\n" for kind, _, text in lines)
    elif lines:
        table = Table.grid(padding=(0, 1))
        table.add_column(no_wrap=True)
        table.add_column(overflow="fold")
        for kind, style, text in lines:
            table.add_row(Text(kind, style), Text(printable(text)))
        console.print("", table)


def _gathered(warnings: Iterable[Notice]) -> list[str]:
    """What is true of several models in the same words is said once."""
    alike = defaultdict[str, list[Notice]](list)
    for warning in warnings:
        alike[warning.text].append(warning)
    return [
        f"Models {', '.join(str(each.model) for each in group)}: {text}"
        if group[1:]
        else str(group[0])
        for text, group in alike.items()
    ]


def _counted(counts: InputCounts) -> str:
    kinds = {"frame": counts.frames} | {
        kind if kind in ("fault", "alarm", "heartbeat") else f"{kind} record": count
        for kind, count in counts.records.items()
        if kind != "frame"
    }
    kinds |= {"duplicate": counts.duplicates, "rejected record": sum(counts.rejected.values())}
    parts = [plural(count, kind) for kind, count in kinds.items() if count]
    return ", ".join(parts) or "no records"


def _scope(query: Query) -> str:
    if query.window is not None:
        return f"\nThe figures are of each asset's last {format_duration(query.window)}."
    start, until = query.between
    limits = [f"from {format_time(start)}"] if start != NEVER else []
    limits += [f"until {format_time(until)}"] if until != FOREVER else []
    return f"\nThe figures are {' '.join(limits)}." if limits else ""


def _operating_points(model: str, evaluation: Evaluation) -> str:
    settings = evaluation.settings
    points = {
        cls: _operating_point(settings.confirm(StreamKey("", model, cls)))
        for name, cls in sorted(evaluation.tallies)
        if name == model and evaluation.has_scores(model, cls)
    }
    if not points:
        return "its alarm records; no scores were read"
    text = next(iter(points.values()))
    if len(set(points.values())) > 1:
        text = "; ".join(f"{cls}: {point}" for cls, point in points.items())
    declared = settings.model_as_written(model)
    if count := sum(map(bool, declared.get("by_asset", {}).values())):
        text += f"; {plural(count, 'asset')} with other settings"
    if evaluation.findings and evaluation.findings.seen("follows_points", model).count:
        text += "; then as its operating_point records say"
    return text


def _operating_point(confirm: Confirm) -> str:
    over, back = (">=", "<") if confirm.direction == "above" else ("<=", ">")
    text = f"score {over} {confirm.threshold:.10g}"
    text += f" for {confirm.frames} frames" * (confirm.frames > 1)
    clear = confirm.clears_at
    if clear != confirm.threshold or confirm.clear_frames > 1:
        text += f", until {back} {clear:.10g}"
        text += f" for {confirm.clear_frames} frames" * (confirm.clear_frames > 1)
    return text


def _unjudged(warnings: Iterable[Notice]) -> list[str]:
    models = defaultdict[str, list[str]](list)
    for warning in warnings:
        if warning.code in _UNJUDGED and warning.model is not None:
            models[warning.code].append(warning.model)
    return [f"{', '.join(names)}: {_UNJUDGED[code]}" for code, names in models.items()]
