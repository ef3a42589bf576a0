"""One ranking, from its inputs to its files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from streameval.analysis.hashes import json_sha256, reading_flags, sha256_of, source_sha256
from streameval.analysis.measuring.catalogue import Chosen, described
from streameval.analysis.measuring.choosing import scored_measures
from streameval.analysis.outputs import refuse_overwriting
from streameval.analysis.ranking import leaderboard, ranking_files
from streameval.analysis.ranking.leaderboard import Leaderboard
from streameval.analysis.ranking.lint import MAX_SEED, check
from streameval.analysis.ranking.lint_findings import LintError
from streameval.analysis.ranking.results import Gathered, Row, from_rows
from streameval.analysis.ranking.scoring import Scoring
from streameval.core import spans
from streameval.core.results import watched
from streameval.errors import StreamevalError
from streameval.settings import Settings
from streameval.times import SECOND
from streameval.traces.inputs import Inputs
from streameval.traces.source import Source


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which models are ranked, and how traces are cut and measured."""

    models: Sequence[str] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    block: int | None = None
    between: spans.Span = spans.ALL_TIME
    measures: Chosen = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Job:
    scoring: Path
    results: str | Iterable[Row] | None
    inputs: Inputs  # with `results`, only its options: how to read that table
    settings: Settings
    scope: Scope
    baseline: str | None
    seed: int | None


def run(
    job: Job, out: Path | None, *, write: bool = True, progress: bool = False
) -> tuple[Leaderboard, list[Path]]:
    """The leaderboard, and the files written."""
    _check_usage(job)
    scoring, warnings = _load_scoring(job)
    if job.results is None:
        measures = scored_measures(
            [column.name for column in scoring.columns()], job.scope.measures
        )
        job = replace(job, scope=replace(job.scope, measures=measures))
    paths = ranking_files.output_paths(scoring, out) if write else {}
    if job.results is not None:
        paths.pop("results", None)
    found = _gather(job, scoring, list(paths.values()), progress)
    if job.results is not None:
        found.results.keep(job.scope.models)
    warnings += [_without_folders(text, found.sources) for text in found.warnings]
    warnings += found.results.warnings()
    board = leaderboard.build(found.results, scoring, job.baseline, warnings)
    if write:
        inputs = [str(job.scoring), *(source.path for source in found.sources)]
        refuse_overwriting(paths.values(), inputs)
        earlier = ranking_files.earlier_outputs(paths["manifest"])
        trace_rows = found.rows if job.results is None else None
        ranking_files.write(
            board, scoring, paths, _provenance(job, found), _options(job), trace_rows
        )
        # Left beside the new files, an earlier run's would pass for this one's.
        in_use = [*paths.values(), *map(Path, filter(os.path.exists, inputs))]
        for path in earlier:
            if not any(map(path.samefile, in_use)):
                path.unlink()
    return board, list(paths.values())


def _check_usage(job: Job) -> None:
    inputs, scope = job.inputs, job.scope
    for_traces = {
        "a trace": inputs.traces,
        "--faults": inputs.faults,
        "--alarms": inputs.alarms,
        "--exclusions": inputs.exclusions,
        "--config or a setting": job.settings.raw,
        "--group": scope.groups,
        "--block": scope.block,
        "--measure": scope.measures,
        "--from or --until": scope.between != spans.ALL_TIME,
    }
    given = [name for name, value in for_traces.items() if value]
    if job.results is not None and given:
        raise StreamevalError(f"--results holds figures already, so it does not go with {given[0]}")
    if job.results is None and not (inputs.traces or inputs.alarms):
        raise StreamevalError("name the traces to rank, or give --results")
    if scope.models and job.baseline not in (None, *scope.models):
        raise StreamevalError(f"the baseline is left out; add --model {job.baseline}")


def _load_scoring(job: Job) -> tuple[Scoring, list[str]]:
    scoring, findings = check(job.scoring)
    if scoring is None:
        raise LintError("\n".join(f"{job.scoring}:{finding}" for finding in findings))
    if job.seed is not None:
        if not 0 <= job.seed <= MAX_SEED:
            raise StreamevalError(f"--seed {job.seed}: it must be from 0 to {MAX_SEED}")
        scoring = structs.replace(scoring, gating=structs.replace(scoring.gating, seed=job.seed))
    return scoring, [f"{job.scoring.name}:{finding}" for finding in findings]


def _gather(job: Job, scoring: Scoring, outputs: list[Path], progress: bool) -> Gathered:
    # Each way in has heavy imports of its own.
    if job.results is None:
        from streameval.analysis.ranking.from_traces import from_traces
        from streameval.analysis.study import Study

        study = Study(job.inputs, job.settings, job.scope.between, progress, outputs)
        scope = job.scope
        return from_traces(study, scoring, scope.models, scope.groups, scope.block, scope.measures)
    if isinstance(job.results, str):
        from streameval.analysis.ranking.from_table import from_table

        return from_table(job.results, job.inputs.options, scoring)
    rows = list(job.results)
    return Gathered(from_rows(rows, scoring), [], [], rows)


def _without_folders(text: str, sources: list[Source]) -> str:
    """So that a moved copy of the inputs gives the same bytes."""
    for source in sources:
        text = text.replace(source.name, Path(source.name).name or source.name)
    return text


def _options(job: Job) -> dict[str, object]:
    """The flags that shape the results, beside the inputs and the settings."""
    scope = job.scope
    return {
        "models": scope.models,
        "groups": scope.groups,
        "block": scope.block and scope.block / SECOND,
        "from": watched.time_text(scope.between[0]),
        "until": watched.time_text(scope.between[1]),
        "reading": reading_flags(job.inputs.options),
        **({"measures": described(scope.measures)} if scope.measures else {}),
    }


def _provenance(job: Job, found: Gathered) -> list[dict[str, str]]:
    inputs = [("scoring", job.scoring.name, sha256_of(job.scoring))]
    for source in found.sources:
        role = "results" if job.results is not None else "trace"
        inputs.append((role, Path(source.name).name, source_sha256(source)))
    if job.results is None:
        inputs.append(("settings", "settings in force", json_sha256(job.settings.raw)))
    elif not found.sources:
        inputs.append(("results", "rows from Python", json_sha256(found.rows)))
    return [dict(zip(("role", "name", "sha256"), one, strict=True)) for one in inputs]
