"""Labels as the console lists and edits them: records that it can send back, changed."""

from collections.abc import Iterable
from typing import Any

from streameval.core.engine import Engine
from streameval.core.results.views import AssetView
from streameval.live.web import parameters
from streameval.live.web.exchange import Query
from streameval.parsing import parse_record
from streameval.records import (
    Amendable,
    Record,
    SpanRecord,
    identity,
    own_identity,
    to_map,
    type_of,
)
from streameval.times import SECOND, format_time

MAX_LABELS = 500
_EDITED = ("fault", "exclude", "review")


def _row(label: Amendable) -> dict[str, Any]:
    """Times and `rev` are text, since JavaScript's numbers would round them."""
    row: dict[str, Any] = to_map(label) | {"rev": str(label.rev)}
    del row["unit"]
    return row | {key: format_time(row[key]) for key in ("t", "end") if key in row}


def in_range(labels: Iterable[Record], asset: AssetView, shown: tuple[int, int]) -> dict[str, Any]:
    """The latest labels that overlap the range, each with the `span` to draw."""
    found = []
    for label in labels:
        if (
            isinstance(label, SpanRecord)
            and label.t is not None
            and type_of(label).name in _EDITED
            and not label.retracted
        ):
            end = max(asset.clock, label.t) if label.open else label.end or label.t
            if label.t < shown[1] and end >= shown[0]:
                found.append((label.t, end, label))
    found.sort(key=lambda each: each[:2])
    rows = [
        _row(label) | {"key": repr(identity(label)), "span": [t / SECOND, end / SECOND]}
        for t, end, label in found[-MAX_LABELS:]
    ]
    return {"labels": rows, "labels_left_out": len(found) - len(rows)}


def standing(engine: Engine, query: Query) -> dict[str, Any]:
    """The highest revision of a label, even a retraction: the next one has to outrank it."""
    asset, kind = parameters.required(query, "asset"), parameters.required(query, "type")
    parameters.one_of(query, "type", _EDITED)
    named = parse_record({**query, "retracted": True})
    assert isinstance(named, Amendable)
    label, limit = engine.standing(asset, kind, own_identity(named)), engine.revisable_from(asset)
    return {
        "label": None if label is None else _row(label),
        "revisable_from": None if limit is None else limit / SECOND,
    }
