"""The alarms that wait for a review."""

from typing import Any

from streameval.core.engine import Engine
from streameval.core.results.ledger import RowFilter
from streameval.core.spans import ALL_TIME
from streameval.live.monitoring.status import Recording
from streameval.live.monitoring.verdicts import searched, verdict_row
from streameval.live.web import parameters
from streameval.live.web.exchange import Query

PARAMETERS = ("asset", "search", "model", "order")
LENGTH = 50


def queue(engine: Engine, query: Query, recording: Recording | None) -> dict[str, Any]:
    """A shadow's alarms were never raised to anybody, so they come only when it is named."""
    is_sample = parameters.one_of(query, "order", ("newest", "sample")) == "sample"
    asset, search = searched(engine, query)
    model = query.get("model")
    only = RowFilter(
        kind="alarm",
        awaits="sample" if is_sample else "review",
        search=search,
        without_models=frozenset(engine.settings.shadows) - {model},
    )
    between = recording.between if recording else ALL_TIME
    rows, count = engine.to_review(asset, model, between, only, LENGTH)
    return {"alarms": list(map(verdict_row, rows)), "unreviewed": count}
