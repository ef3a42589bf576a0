"""`report` and `tune` for Python. The commands of the same names go through here too."""

import pathlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from streameval import arguments
from streameval.analysis import DELAY_WEIGHT, HOLDOUT, MAX_PICTURES
from streameval.arguments import (
    Moment,
    Path,
    Paths,
    SettingsLike,
    inputs_from,
    settings_from,
)
from streameval.errors import StreamevalError, require_extra
from streameval.settings import Settings
from streameval.traces.inputs import Inputs

if TYPE_CHECKING:
    from streameval.analysis.notebook import ReportResult, TuneResult
    from streameval.analysis.tuning.points import SearchSpace


def report(
    traces: Paths = (),
    settings: SettingsLike = None,
    *,
    faults: Paths = (),
    alarms: Paths = (),
    exclusions: Paths = (),
    out: Path | None = None,
    start: Moment = None,
    until: Moment = None,
    models: str | Sequence[str] = (),
    baseline: str | None = None,
    delay_weight: float = DELAY_WEIGHT,
    max_pictures: int = MAX_PICTURES,
    measures: str | Sequence[str] = (),
) -> "ReportResult":
    """Judge models against the gates, and return the content of report.json.

    Its `verdict` is "go", "no-go", "too little evidence", or None without gates. `settings` is
    a TOML file, a mapping shaped like one, or `Settings`. With `out`, that folder gets
    report.html, report.json and ledger.csv. `measures` are written as for --measure, such as
    "vus:window=50". The result is a dict whose `.ledger` is an Arrow table. Bad input
    raises StreamevalError.
    """
    return run_report(
        inputs_from(traces, faults, alarms, exclusions),
        settings_from(settings),
        arguments.between(start, until),
        out=out,
        models=arguments.texts(models),
        baseline=baseline,
        delay_weight=delay_weight,
        max_pictures=max_pictures,
        measures=arguments.texts(measures),
    )


def tune(
    traces: Paths,
    settings: SettingsLike = None,
    *,
    faults: Paths = (),
    alarms: Paths = (),
    exclusions: Paths = (),
    out: Path | None = None,
    start: Moment = None,
    until: Moment = None,
    models: str | Sequence[str] = (),
    holdout: float = HOLDOUT,
    thresholds: float | Iterable[float] = (),
    frames: int | Iterable[int] = (),
    clear_frames: int | Iterable[int] = (),
    clear_margins: float | Iterable[float] = (),
    holdout_by: Literal["time", "asset"] = "time",
    by: Literal["asset", "class"] | None = None,
) -> "TuneResult":
    """Choose each model's operating point on a part of the data, and judge it on the rest.

    Returns the content of tune.json, where `["models"][NAME]["point"]` is the choice, and
    `.points` is an Arrow table. `by` gives assets or classes points of their own. With `out`,
    that folder gets tune.html, tune.json and points.csv.
    """
    from streameval.analysis.tuning.points import SearchSpace

    return run_tune(
        inputs_from(traces, faults, alarms, exclusions),
        settings_from(settings),
        arguments.between(start, until),
        out=out,
        models=arguments.texts(models),
        grid=SearchSpace(*map(_values, (thresholds, frames, clear_frames, clear_margins))),
        holdout=holdout,
        holdout_by=holdout_by,
        by=by,
    )


def _values(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,)


def _outputs(out: Path | None, names: Sequence[str]) -> list[pathlib.Path]:
    return [] if out is None else [pathlib.Path(out, name) for name in names]


def run_report(
    inputs: Inputs,
    settings: Settings,
    between: tuple[int, int],
    *,
    out: Path | None,
    models: Sequence[str],
    baseline: str | None,
    delay_weight: float,
    max_pictures: int,
    measures: Sequence[str] = (),
    progress: bool = False,
) -> "ReportResult":
    require_extra("report", "The report", "jinja2", "matplotlib")
    from streameval.analysis.measuring.choosing import choose_measures
    from streameval.analysis.measuring.scoreboard import scoreboard
    from streameval.analysis.notebook import ReportResult
    from streameval.analysis.study import Study
    from streameval.analysis.validation.build import build_report
    from streameval.analysis.validation.report_files import FILES, write_report
    from streameval.analysis.validation.scenarios import check_delay_weight

    check_delay_weight(delay_weight)
    if max_pictures < 0:
        raise StreamevalError(f"--max-pictures must be 0 or more, not {max_pictures}")
    chosen = choose_measures(measures)
    study = Study(inputs, settings, between, progress, _outputs(out, FILES))
    result = build_report(study, models, baseline, delay_weight)
    if chosen:
        names = list(result["models"])
        result["measures"] = scoreboard(study, names, chosen, curves=True, progress=progress)
    if out is not None:
        write_report(result, study, pathlib.Path(out), max_pictures)
    return ReportResult(result, study.engine, between)


def run_tune(
    inputs: Inputs,
    settings: Settings,
    between: tuple[int, int],
    *,
    out: Path | None,
    models: Sequence[str],
    grid: "SearchSpace",
    holdout: float,
    holdout_by: str,
    by: str | None,
    progress: bool = False,
) -> "TuneResult":
    require_extra("report", "Tuning", "jinja2", "matplotlib")
    from streameval.analysis.notebook import TuneResult
    from streameval.analysis.study import Study
    from streameval.analysis.tuning.holdout import check_holdout
    from streameval.analysis.tuning.sweep import sweep
    from streameval.analysis.tuning.tune_files import FILES, write_tuning
    from streameval.replay.progress import progress_bar

    check_holdout(holdout, holdout_by)
    study = Study(inputs, settings, between, progress, _outputs(out, FILES))
    result = sweep(study, models, grid, holdout, holdout_by, by)
    if out is not None:
        with progress_bar("Drawing", None, progress):
            write_tuning(result, pathlib.Path(out))
    return TuneResult(result)
