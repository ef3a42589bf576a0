"""The field's measures as metrics. In a run, each stream's frames on an asset are one series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from streameval.analysis.measuring.catalogue import FIGURES, Chosen, Values
from streameval.analysis.measuring.measured import Measured
from streameval.analysis.measuring.scoreboard import no_better_than_random
from streameval.analysis.measuring.series import Series, SeriesReader, in_faults
from streameval.analysis.outputs import at_path
from streameval.analysis.ranking.runs import Piece, Task
from streameval.analysis.study import Study
from streameval.core.spans import contains, union


class RunMeasures:
    def __init__(self, study: Study, models: Sequence[str], chosen: Chosen, seed: int) -> None:
        self._reader, self._chosen, self._seed = SeriesReader(study, models), chosen, seed
        self._series: dict[tuple[str, str], list[Series]] = defaultdict(list)
        for model in models:
            for series in self._reader.series(model):
                self._series[model, series.stream.asset].append(series)

    def columns(self, model: str, task: Task, run: list[Piece]) -> Values:
        """Each figure, and each baseline's as baselines.NAME.FIGURE. All None without frames."""
        corpus = [series for series in self._in_run(model, task, run) if len(series.t)]
        values = Measured(corpus, self._chosen, self._seed).over(corpus)
        paths = [path for path in FIGURES if path.partition(".")[0] in self._chosen]
        paths += [f"baselines.{name}.{path}" for path in paths for name in values["baselines"]]
        return {path: at_path(values, path) if corpus else None for path in paths}

    def _in_run(self, model: str, task: Task, run: list[Piece]) -> Iterator[Series]:
        for asset in dict.fromkeys(piece.asset for piece in run):
            rows = union(*(piece.spans for piece in run if piece.asset == asset))
            for whole in self._series[model, asset]:
                if task.takes_stream(whole.stream.cls):
                    series = whole.only(slice(*whole.t.searchsorted([rows[0, 0], rows[-1, 1]])))
                    own = [f for f in self._reader.faults(series.stream) if f.cls in task.classes]
                    # A frame in another task's fault is neither faulty nor healthy in this one.
                    labelled = ~series.faulty | in_faults(own, series.t)
                    yield series.only(labelled & contains(rows, series.t))

    def warnings(self, rows: Sequence[Mapping[str, Any]], metrics: Iterable[str]) -> Iterator[str]:
        for model in dict.fromkeys(row["model_id"] for row in rows):
            if count := self._reader.frameless_faults[model]:
                yield f"{model} has no frame in {count} fault(s), which the measures do not see."
            for metric in sorted(set(metrics) & set(FIGURES)):
                pairs = [
                    (row[metric], row[f"baselines.random.{metric}"])
                    for row in rows
                    if row["model_id"] == model
                ]
                if pairs := [pair for pair in pairs if None not in pair]:
                    own, random = map(fmean, zip(*pairs, strict=True))
                    if no_better_than_random(FIGURES[metric].better, own, random):
                        yield (
                            f"{model} does no better on {metric} than a random score: "
                            f"{own:.3g} against {random:.3g}."
                        )
