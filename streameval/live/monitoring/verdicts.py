"""One page of the ledger, newest first, for /verdicts."""

import io
from typing import Any, NamedTuple
from urllib.parse import urlencode

from streameval.core.engine import Engine
from streameval.core.results.ledger import RowFilter
from streameval.core.results.views import Verdict
from streameval.core.spans import ALL_TIME, Span
from streameval.live.web import parameters
from streameval.live.web.exchange import Query, Response, json_response
from streameval.replay.ledger_file import ledger_row, write_table
from streameval.times import FOREVER, format_duration, format_time

PARAMETERS = (
    *("asset", "search", "model", "class", "kind", "verdict"),
    *("from", "until", "limit", "skip", "format"),
)
DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
MAX_CSV_LIMIT = 10_000
MAX_SKIP = 100_000  # `next` skips only rows of one time, and a stream has few of those
KINDS = ("fault", "alarm")

_VERDICTS = (
    *("detected", "missed", "pending", "excluded", "unwatched"),
    *("true_alarm", "false_alarm", "excused"),
)
_REASONS = {
    "late": "late: an alarm came, but after the fault's window had ended",
    "no_data": "no data: the model had no readings in the fault's window",
    "silent": "no alarm: the model was running and raised none",
    "already_on": "already on: the alarm had begun before the fault's window, and `fresh` is set",
    "evicted": "it lies in time whose alarms were frozen to stay within `max_intervals`",
    "review": "a review found it real",
    "awaiting_labels": "labels are not yet complete at this time",
    "not_due": "the fault's window has not ended yet",
    "exclusion": "it starts in an exclusion",
    "began_late": "the model began after the onset",
    "off_duty": "the model was retired at the time",
    "other_class": "the model has no stream of this class",
    "other_asset": "the model sent nothing for this asset",
    "detected": "it detected a fault",
    "no_fault": "no fault or exclusion accounts for it",
    "fault": "it lies in a fault's zone, but detected nothing",
}


class VerdictPage(NamedTuple):
    rows: list[Verdict]
    next: str | None  # it names the page after this one by time, so new verdicts do not shift it
    is_csv: bool

    def response(self) -> Response:
        if not self.is_csv:
            return json_response({"verdicts": list(map(verdict_row, self.rows)), "next": self.next})
        write_table(self.rows, text := io.StringIO())
        headers = {"Content-Disposition": 'attachment; filename="verdicts.csv"'}
        headers |= {"Link": f'<{self.next}>; rel="next"'} if self.next else {}
        return Response(text.getvalue().encode(), "text/csv; charset=utf-8", headers=headers)


def verdict_page(engine: Engine, query: Query, within: Span = ALL_TIME) -> VerdictPage:
    """`within` is the range where the query gives none."""
    is_csv = parameters.one_of(query, "format", ("json", "csv")) == "csv"
    default, most = (MAX_CSV_LIMIT, MAX_CSV_LIMIT) if is_csv else (DEFAULT_LIMIT, MAX_LIMIT)
    limit = parameters.whole_number(query, "limit", default, 1, most)
    skip = parameters.whole_number(query, "skip", 0, 0, MAX_SKIP)
    between = (
        parameters.moment(query, "from", within[0]),
        parameters.moment(query, "until", within[1]),
    )
    asset, search = searched(engine, query)
    only = RowFilter(
        kind=parameters.one_of(query, "kind", KINDS),
        verdict=parameters.one_of(query, "verdict", _VERDICTS),
        cls=query.get("class"),
        search=search,
    )
    ledger = engine.ledger(
        asset=asset, model=query.get("model"), between=between, newest_first=True, only=only
    )
    rows: list[Verdict] = []
    last, ties = FOREVER, 0  # the time reached, and how many rows at that time are behind us
    for position, verdict in enumerate(ledger):
        if len(rows) == limit:
            rest = {**query, "until": format_time(last + 1), "skip": ties}
            return VerdictPage(rows, f"verdicts?{urlencode(rest)}", is_csv)
        last, ties = verdict.t, ties + 1 if verdict.t == last else 1
        if position >= skip:
            rows.append(verdict)
    return VerdictPage(rows, None, is_csv)


def searched(engine: Engine, query: Query) -> tuple[str | None, str]:
    """The one asset that is meant, if any, and the text that names must hold."""
    search = query.get("search", "")
    if "asset" in query or not search:
        return query.get("asset"), search
    return exact_name(search, [*engine.assets(), *engine.settings.live.assets]), search


def exact_name(search: str, names: list[str]) -> str | None:
    """The name that was typed in full, though perhaps in another letter case."""
    alike = {name for name in names if name.casefold() == search.casefold()}
    return search if search in alike else alike.pop() if len(alike) == 1 else None


def verdict_row(verdict: Verdict) -> dict[str, Any]:
    return ledger_row(verdict) | {"why": why(verdict)}


def why(verdict: Verdict) -> str:
    """The verdict's reason, for people."""
    if verdict.verdict == "detected":
        if verdict.lead:
            return f"raised {format_duration(verdict.lead)} before the onset"
        return f"raised {format_duration(verdict.delay or 0)} after the onset"
    text, pieces = _REASONS.get(verdict.reason or "", verdict.reason or ""), verdict.false_alarms
    if pieces and (pieces > 1 or verdict.verdict != "false_alarm"):
        return f"{text}; it stayed on, and counts as {pieces} FP"
    return text
