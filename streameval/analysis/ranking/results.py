"""The results: one row for each model, task and run, checked and in the scoring file's units."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from streameval.analysis.ranking.lint_findings import LARGEST
from streameval.analysis.ranking.scoring import Scoring
from streameval.analysis.ranking.units import Quantity, quantity
from streameval.errors import StreamevalError, shown, suggest
from streameval.records import Floats
from streameval.traces.source import Source

KEYS = ("model_id", "task", "run")
SAMPLES, VERSION, SHARED_RUNS = "samples", "version", "shared_runs"

Row = Mapping[str, object]


class Run(NamedTuple):
    samples: float | None
    values: Floats  # one for each column; NaN where it is undefined
    place: str


class Results:
    def __init__(self, scoring: Scoring, header: Iterable[str], source: str) -> None:
        self.columns = scoring.columns()
        self.shared_runs = False  # whether the tasks' runs come from the same recordings
        self.left_out: dict[str, str] = {}  # models that cannot be ranked, and why
        self.no_go: dict[str, str] = {}  # models that their report holds back, and why
        self._scoring = scoring
        self._runs: dict[tuple[str, str], dict[str, Run]] = {}
        self._sources = metric_columns(list(header), scoring, source)

    @property
    def models(self) -> list[str]:
        return sorted({model for model, _ in self._runs} | set(self.left_out))

    @property
    def tasks(self) -> list[str]:
        return sorted({task for _, task in self._runs})

    def add(self, row: Row, place: str) -> None:
        """`place` starts any message about this row."""
        try:
            model, task, run = (_name(row.get(key), key) for key in KEYS)
            _check_version(row.get(VERSION), self._scoring.stability_line)
            samples = self._samples(row.get(SAMPLES))
            values = [_value(row, *pair) for pair in zip(self.columns, self._sources, strict=True)]
            self.shared_runs |= _flag(row.get(SHARED_RUNS))
        except StreamevalError as error:
            raise StreamevalError(f"{place}: {error}") from None
        runs = self._runs.setdefault((model, task), {})
        if run in runs:
            raise StreamevalError(
                f"{place}: run {run} of {model} on {task} is also at {runs[run].place}; "
                "remove one, or give each run its own name"
            )
        runs[run] = Run(samples, np.array(values), place)

    def keep(self, models: Sequence[str]) -> None:
        """Forget all other models, unless none is named."""
        for model in models:
            if model not in self.models:
                raise StreamevalError(
                    f"--model {model} has no results; {suggest(model, self.models)}"
                )
        self._runs = {
            key: runs for key, runs in self._runs.items() if key[0] in models or not models
        }

    def runs(self, model: str, task: str) -> dict[str, Run]:
        """In the order of their names, so that the order of rows changes nothing."""
        return dict(sorted(self._runs.get((model, task), {}).items()))

    def defined(self, model: str, task: str) -> list[int]:
        """For each column, the number of runs that have a value."""
        return [int(count) for count in (~np.isnan(self._values(model, task))).sum(axis=0)]

    def mean(self, model: str, task: str) -> Floats:
        values = self._values(model, task)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(values, axis=0) / self.defined(model, task))

    def paired(self, first: str, second: str, task: str) -> Floats:
        """The runs that both models have: by run, model and column."""
        ones, others = self.runs(first, task), self.runs(second, task)
        pairs = [(run.values, others[name].values) for name, run in ones.items() if name in others]
        return np.array(pairs).reshape(-1, 2, len(self.columns))

    def task_samples(self, task: str, models: Sequence[str]) -> float | None:
        """The sum over runs. Where models disagree their mean counts, so all get one weight."""
        counts: dict[str, list[float]] = {}
        for model in models:
            for name, run in self.runs(model, task).items():
                if run.samples is None:
                    return None
                counts.setdefault(name, []).append(run.samples)
        return math.fsum(math.fsum(given) / len(given) for given in counts.values())

    def warnings(self) -> Iterator[str]:
        """Of shares above 1: a model that gives them in percent would win every ranking."""
        for at, column in enumerate(self.columns):
            if column.unit == "1" and column.name not in self._scoring.units:
                over = {
                    model
                    for model, task in self._runs
                    if (self._values(model, task)[:, at] > 1).any()
                }
                if over:
                    yield (
                        f"{column.name} is a share, but is above 1 for {', '.join(sorted(over))}; "
                        f"percentages belong in a column {column.name}_pct"
                    )

    def _values(self, model: str, task: str) -> Floats:
        values = [run.values for run in self.runs(model, task).values()]
        return np.array(values).reshape(-1, len(self.columns))

    def _samples(self, cell: object) -> float | None:
        samples = _number(cell, SAMPLES)
        if samples < 0:
            raise StreamevalError(f"samples = {samples:g} is negative")
        if math.isnan(samples) and self._scoring.task_weights.scheme == "sample_share":
            raise StreamevalError("`samples` is missing, and sample_share weighs tasks by it")
        return None if math.isnan(samples) else samples


class Gathered(NamedTuple):
    """The results, and where they came from."""

    results: Results
    warnings: list[str]
    sources: list[Source]
    rows: Sequence[Row] = ()  # unless they are a file's


def from_rows(rows: Sequence[Row], scoring: Scoring) -> Results:
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise StreamevalError("results: give a map for each model, task and run")
    header = dict.fromkeys(key for row in rows for key in row if isinstance(key, str))
    results = Results(scoring, header, "results")
    for number, row in enumerate(rows, 1):
        results.add(row, f"results, row {number}")
    return results


def metric_columns(header: Sequence[str], scoring: Scoring, source: str) -> list[list[Quantity]]:
    """For each column that the scoring file wants, those of `header` that hold it in any unit."""
    offered = [quantity(name, scoring.units) for name in header]
    found = []
    for wanted in scoring.columns():
        found.append([column for column in offered if column.key == wanted.key])
        if not found[-1]:
            near = difflib.get_close_matches(wanted.name, header, n=3)
            near += [name for name in header if name.endswith(f".{wanted.name.lower()}")]
            hint = f"did you mean {' or '.join(dict.fromkeys(near))}?" if near else ""
            raise StreamevalError(
                f"{source}: the scoring file names {wanted.name}, and there is no such column; "
                + (hint or f"there are: {', '.join(header)}")
            )
    return found


def _name(cell: object, key: str) -> str:
    if isinstance(cell, float) and math.isnan(cell):
        cell = None
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    name = "" if cell is None else str(cell).strip()
    if not name:
        raise StreamevalError(f"`{key}` is missing")
    return name


def _number(cell: object, column: str) -> float:
    if cell is None:
        return math.nan
    if isinstance(cell, bool) or not isinstance(cell, Real):
        raise StreamevalError(f"{column} = {shown(cell)} is not a number")
    if abs(cell) > LARGEST:  # type: ignore[operator]
        raise StreamevalError(f"{column} = {shown(cell)} is too large; leave it empty if undefined")
    return float(cell)


def _flag(cell: object) -> bool:
    text = "" if cell is None else str(cell).strip().lower()
    if text not in ("", "false", "0", "no", "true", "1", "yes"):
        raise StreamevalError(f"{SHARED_RUNS} = {shown(cell)} is neither true nor false")
    return text in ("true", "1", "yes")


def _value(row: Row, wanted: Quantity, sources: list[Quantity]) -> float:
    values = {q.name: _number(row.get(q.name), q.name) * (q.size / wanted.size) for q in sources}
    given = [value for value in values.values() if not math.isnan(value)]
    if given and not math.isclose(min(given), max(given), rel_tol=1e-6):
        raise StreamevalError(f"{' and '.join(values)} are one metric, and they disagree")
    return given[0] if given else math.nan


def _check_version(cell: object, line: str | None) -> None:
    if line is None or cell is None or cell != cell or not str(cell).strip():
        return
    version, pattern = (re.sub("^[vV]", "", str(text).strip()).split(".") for text in (cell, line))
    # `v1` is in `v1.*`, and so is `v1.2.3`; `v10.1` is not.
    parts = zip([*version, *["0"] * len(pattern)], pattern, strict=False)
    if not all(wanted in (part, "*", "x") for part, wanted in parts):
        raise StreamevalError(
            f"version {shown(cell)} is outside the stability_line {line}, so its figures cannot "
            "be compared; measure again, or rename the column if it is the model's own version"
        )
