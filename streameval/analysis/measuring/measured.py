"""The measures of some series, each beside what three detectors without skill get on them."""

from collections.abc import Callable, Sequence

from streameval import measures
from streameval.analysis.measuring.catalogue import (
    MEASURES,
    Chosen,
    Values,
    pooled,
)
from streameval.analysis.measuring.series import Series
from streameval.errors import StreamevalError, shown
from streameval.measures.nab_score import PROFILES

BASELINES: dict[str, Callable[[Series, int], Series]] = {
    "random": Series.shuffled,
    "always": lambda series, seed: series.constant(firing=True),
    "silence": lambda series, seed: series.constant(firing=False),
}


class Measured:
    """The values of some series and of their baselines, to be pooled over any part of them."""

    def __init__(
        self,
        corpus: Sequence[Series],
        chosen: Chosen,
        seed: int,
        optimise: bool = False,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self._chosen = chosen
        corpus = [series for series in corpus if len(series.t)]
        self._has_fault = {series: bool(series.faulty.any()) for series in corpus}
        self._values: dict[str | None, dict[Series, Values]] = {}
        for baseline in (None, *BASELINES):
            scored = [s if baseline is None else BASELINES[baseline](s, seed) for s in corpus]
            parameters = dict(chosen)
            # Chance gets the same search as the model, or the model would look the better for it.
            if optimise and corpus and baseline in (None, "random"):
                best = _best_thresholds(scored, **chosen["nab"])
                parameters["nab"] = chosen["nab"] | {"best": best}
            own = self._values[baseline] = {}
            for series, each in zip(corpus, scored, strict=True):
                own[series] = {}
                for name in chosen:
                    own[series][name] = MEASURES[name].of(each, **parameters[name])
                    tick()
                if baseline in ("always", "silence"):  # a constant score has no threshold
                    for values in own[series].get("nab", {}).values():
                        values["threshold"] = None

    def over(self, part: Sequence[Series], *, alone: bool = False) -> Values:
        """With `alone`, a single series keeps its own values, which a mean might leave out."""
        part = [series for series in part if series in self._has_fault]
        has_fault = [self._has_fault[series] for series in part]

        def of(baseline: str | None) -> Values:
            values = [self._values[baseline][series] for series in part]
            if alone and len(values) == 1:
                return values[0]
            return {n: pooled(n, [each[n] for each in values], has_fault) for n in self._chosen}

        return of(None) | {"baselines": {name: of(name) for name in BASELINES}}


def _best_thresholds(corpus: Sequence[Series], probation: float) -> dict[str, float | None]:
    if len({series.sign for series in corpus}) > 1:
        raise StreamevalError(
            f"--optimise finds one threshold for a model, but {shown(corpus[0].stream.model)} "
            "has streams with both values of `direction`"
        )
    labels, scores = [each.faulty for each in corpus], [each.scores for each in corpus]
    return {
        profile: measures.nab(labels, scores, None, profile, probation, optimise=True).threshold
        for profile in PROFILES
    }
