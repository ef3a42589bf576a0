"""streameval rank"""

import dataclasses
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from streameval.cli.flags import AsJson, DashedText, Texts, TraceArgument, refuse_flags
from streameval.cli.remarks import remark
from streameval.cli.replay_options import NO_OPTIONS, ReplayOptions
from streameval.errors import StreamevalError, shown
from streameval.times import flag_duration
from streameval.traces.wording import printable

if TYPE_CHECKING:
    from streameval.analysis.ranking.leaderboard import Leaderboard


def run(
    *traces: TraceArgument,
    scoring: Path,
    results: DashedText = None,
    baseline: str | None = None,
    out: Path | None = None,
    seed: int | None = None,
    model: Texts = (),
    group: Texts = (),
    block: str | None = None,
    measure: Texts = (),
    as_json: AsJson = False,
    options: ReplayOptions = NO_OPTIONS,
) -> int | None:
    """Rank models under a scoring file, from traces or from a table of results.

    Args:
        traces: Files, folders, globs or URIs; - for standard input; or a sidecar's state folder.
        scoring: The scoring file, in YAML.
        results: Instead of traces: a table with model_id, task, run, samples and the metrics.
        baseline: The model that the others must beat to be promoted.
        out: The folder to write to. Default: that of audit.export in the scoring file.
        seed: The bootstrap's seed. Default: that of the scoring file, or 0.
        model: Rank only the models named so. May be repeated.
        group: TASK=PATTERN, as in 'pumps=P-*': tasks are groups of assets. Default: fault classes.
        block: Runs are blocks of time of this length, such as 7d. Default: assets, if enough.
        measure: Parameters of a measure in the scoring file, as in vus:window=50. May be repeated.
        as_json: Print the leaderboard as JSON instead of a table.
    """
    from streameval.analysis.ranking.api import require_rank_extra

    refuse_flags(traces, run)
    require_rank_extra()
    from streameval.analysis.measuring.choosing import choose_measures
    from streameval.analysis.ranking import job
    from streameval.analysis.ranking.lint_findings import LintError

    inputs, settings, between = options.load(traces)
    asked = job.Job(
        scoring=scoring,
        results=results,
        inputs=inputs,
        settings=settings,
        scope=job.Scope(
            models=model,
            groups=_groups(group),
            block=None if block is None else flag_duration(block, "--block", positive=True),
            measures=choose_measures(measure),
            between=between,
        ),
        baseline=baseline,
        seed=seed,
    )
    try:
        board, written = job.run(asked, out, progress=True)
    except LintError as error:
        print(*map(printable, str(error).split("\n")), sep="\n", file=sys.stderr)
        return 1
    if as_json:
        rows = [dataclasses.asdict(row) for row in board.rows]
        rest = {"unranked": board.unranked, "warnings": board.warnings}
        print(json.dumps({"baseline": baseline, "leaderboard": rows, **rest}, indent=2))
    else:
        _print_table(board)
    remark("warning", (f"{name} is unranked: it {why}." for name, why in board.unranked.items()))
    remark("warning", board.warnings)
    print(printable(f"Wrote {', '.join(map(str, written))}"), file=sys.stderr)
    return None


def _groups(texts: tuple[str, ...]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, pattern = text.partition("=")
        if not name.strip() or not pattern:
            raise StreamevalError(f"--group {shown(text)}: write it like --group 'pumps=P-*'")
        groups.setdefault(name.strip(), []).append(pattern)
    return groups


def _print_table(board: "Leaderboard") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from streameval.analysis.ranking.page import fixed, p_value

    objective = board.breakdown["objective"]
    headers = ["#", "model", objective, "bucket"]
    headers += ["delta", "95% interval", "p (Holm)"] * (board.baseline is not None)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        is_name = header in ("model", "bucket")
        table.add_column(header, justify="left" if is_name else "right", overflow="fold")
    for row in board.rows:
        interval = f"{fixed(row.ci_low, '+')} to {fixed(row.ci_high, '+')}"
        cells = [str(row.rank), row.model_id, fixed(getattr(row, objective)), row.bucket]
        if row.model_id == board.baseline:
            cells.append("baseline")
        elif board.baseline is not None:
            cells += [fixed(row.delta, "+"), interval * (row.ci_low is not None)]
            cells.append(p_value(row.p_holm))
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console().print(table)
    for name, entry in board.breakdown["models"].items():
        if comparison := entry["comparison"]:
            why = "; ".join(comparison["why_not"])
            outcome = f"not promoted: {why}" if why else f"promoted over {board.baseline}"
            print(printable(f"{name} is {outcome}."))
