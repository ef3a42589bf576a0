"""`rank` and `lint` for Python, and the one path that the commands take too."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streameval import arguments
from streameval.arguments import Moment, Paths, SettingsLike
from streameval.errors import require_extra
from streameval.times import flag_duration

if TYPE_CHECKING:
    from streameval.analysis.ranking.leaderboard import Leaderboard
    from streameval.analysis.ranking.lint_findings import Finding


def lint(scoring: arguments.Path) -> "list[Finding]":
    """All that is wrong with a scoring file. It passes if no finding's severity is `error`."""
    require_extra("report", "Checking a scoring file", "yaml")
    from streameval.analysis.ranking.lint import check

    return check(Path(scoring))[1]


def rank(
    traces: Paths = (),
    settings: SettingsLike = None,
    *,
    scoring: arguments.Path,
    results: arguments.Path | arguments.DataFrame | Iterable[Mapping[str, object]] | None = None,
    baseline: str | None = None,
    out: arguments.Path | None = None,
    seed: int | None = None,
    faults: Paths = (),
    alarms: Paths = (),
    exclusions: Paths = (),
    models: str | Sequence[str] = (),
    groups: Mapping[str, str | Sequence[str]] | None = None,
    block: str | float | None = None,
    start: Moment = None,
    until: Moment = None,
    measures: str | Sequence[str] = (),
) -> "Leaderboard":
    """Rank the models in `traces`, or in `results`: a table's path, or its rows as maps.

    The arguments are the flags of `streameval rank`; `start` is --from, and `groups` maps each
    task to its patterns of asset names. Files are written only if `out` is given.
    """
    require_rank_extra()
    from streameval.analysis.measuring.choosing import choose_measures
    from streameval.analysis.ranking.job import Job, Scope, run

    job = Job(
        scoring=Path(scoring),
        results=arguments.rows_from(results),
        inputs=arguments.inputs_from(traces, faults, alarms, exclusions),
        settings=arguments.settings_from(settings),
        scope=Scope(
            models=arguments.texts(models),
            groups={name: arguments.texts(patterns) for name, patterns in (groups or {}).items()},
            block=None if block is None else flag_duration(block, "--block", positive=True),
            measures=choose_measures(arguments.texts(measures)),
            between=arguments.between(start, until),
        ),
        baseline=baseline,
        seed=seed,
    )
    return run(job, None if out is None else Path(out), write=out is not None)[0]


def require_rank_extra() -> None:
    require_extra("report", "Ranking", "yaml", "scipy", "jinja2", "matplotlib")
