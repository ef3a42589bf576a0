"""The time that an asset's exclusions, regimes and reviews set apart (rule 6)."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from streameval.core import matching as m
from streameval.core.assets.revisions import span_of
from streameval.core.assets.targets import Layers
from streameval.core.spans import NO_SPANS, rows_of, union
from streameval.records import Ints, Review, SpanRecord
from streameval.times import FOREVER

_FOUND = {"real": m.FOUND_REAL, "nuisance": m.FOUND_NUISANCE, "unsure": m.FOUND_UNSURE}


def time_of(records: Iterable[SpanRecord]) -> Ints:
    return union(rows_of(map(span_of, records), 2))


def time_in_regimes(regimes: Mapping[int, str], names: Collection[str]) -> Ints:
    """The last regime lasts FOREVER."""
    if not names:
        return NO_SPANS
    changes = pairwise([*sorted(regimes), FOREVER])
    return union(rows_of((span for span in changes if regimes[span[0]] in names), 2))


def review_layers(reviews: list[Review]) -> Layers:
    if not reviews:
        return {}
    layers = {flag: time_of(r for r in reviews if r.verdict == v) for v, flag in _FOUND.items()}
    return layers | {m.SAMPLED: time_of(review for review in reviews if review.sampled)}
