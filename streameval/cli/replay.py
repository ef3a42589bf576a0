"""streameval replay"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streameval.cli.flags import AsJson, TraceArgument, refuse_flags
from streameval.cli.replay_options import NO_OPTIONS, ReplayOptions
from streameval.errors import StreamevalError
from streameval.times import flag_duration


def run(
    *traces: TraceArgument,
    window: str | None = None,
    as_json: AsJson = False,
    verdicts: Path | None = None,
    openmetrics: Path | None = None,
    step: str | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    options: ReplayOptions = NO_OPTIONS,
) -> None:
    """Evaluate recorded traces, or a sidecar's journal.

    Args:
        traces: Files, folders, globs or URIs; - for standard input; or a sidecar's state folder.
        window: Count only the last stretch of this length, such as 24h, of each asset.
        as_json: Print the summary as JSON instead of a table.
        verdicts: Write a row for each fault and alarm to this .csv, .tsv, .jsonl or .json file.
        openmetrics: Write a sidecar's metrics to this file, for promtool to backfill.
        step: The time between two samples of --openmetrics. Default 5m.
        jobs: Read on this many cores.
        scheduler: Run on the Dask cluster whose scheduler has this address.
    """
    from streameval.cli.replay_output import print_notes, print_table
    from streameval.replay.ledger_file import check_ledger_path, write_ledger
    from streameval.replay.loading import Query, ask, load

    refuse_flags(traces, run)
    inputs, settings, between = options.load(traces)
    query = Query(options.window_length(window), between, bool(verdicts))
    if not inputs.paths:
        raise StreamevalError("name a trace to replay, or give --alarms and --faults")
    if jobs < 1:
        raise StreamevalError(f"--jobs {jobs}: it must be 1 or more")
    if scheduler is not None and (jobs > 1 or openmetrics is not None):
        flag = "--jobs" if jobs > 1 else "--openmetrics"
        raise StreamevalError(f"{flag} runs on this machine, so it does not go with --scheduler")
    if step is not None and openmetrics is None:
        raise StreamevalError("--step goes with --openmetrics")
    step_ns = flag_duration("5m" if step is None else step, "--step", positive=True)
    for output in filter(None, (verdicts, openmetrics)):
        _check_output(output, inputs.paths)
    if verdicts is not None:
        check_ledger_path(verdicts)

    if scheduler is None:
        replay = load(inputs, settings, progress=True, jobs=jobs)
        for output in filter(None, (verdicts, openmetrics)):
            _check_output(output, tuple(source.path for source in replay.sources))
        answer = ask(replay.engine, query)._replace(notes=replay.notes)
    else:
        from streameval.replay.cluster import replay_on_cluster

        answer = replay_on_cluster(scheduler, inputs, settings, query, progress=True)

    if verdicts is not None:
        write_ledger(answer.verdicts, verdicts)
    if openmetrics is not None:
        from streameval.live.monitoring.backfill import write_openmetrics

        write_openmetrics(inputs, settings, openmetrics, step_ns, between)
    if as_json:
        summary = _with_damage(answer.evaluation.summary(), answer.notes)
        print(json.dumps(summary, indent=2, allow_nan=False))
    else:
        print_table(answer, query)
    print_notes(answer)


def _with_damage(summary: dict[str, Any], notes: Sequence[str]) -> dict[str, Any]:
    """As in a sidecar's /summary, since a program that reads the JSON sees no notes."""
    for note in notes:
        if re.search(r" (is|are|was) damaged", note):
            summary["warnings"].append(note)
            summary["warning_codes"].append("sidecar")
    return summary


def _check_output(path: Path, inputs: tuple[str, ...]) -> None:
    """Fail before a long run, and never write over an input."""
    if path.is_dir():
        raise StreamevalError(f"{path} is a folder; name a file")
    if not path.parent.is_dir():
        raise StreamevalError(f"{path}: there is no folder {path.parent}")
    if path.is_file() and any(os.path.isfile(name) and path.samefile(name) for name in inputs):
        raise StreamevalError(f"{path} is one of the inputs; write to another file")
