"""One page of the ledger, newest first, for /verdicts."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from streameval.core.engine import Engine
from streameval.core.results.views import Verdict
from streameval.errors import StreamevalError, shown, suggest
from streameval.replay.ledger_file import ledger_row
from streameval.setting_keys import parse_moment
from streameval.times import FOREVER, NEVER, format_duration, format_time

PARAMETERS = ("asset", "model", "class", "kind", "verdict", "from", "until", "limit", "skip")
DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
# Records wait while a page is made, so a filter that finds little gives a short page instead.
MAX_SCANNED = 2000

_CHOICES = {
    "kind": ("fault", "alarm"),
    "verdict": (
        *("detected", "missed", "pending", "excluded", "unwatched"),
        *("true_alarm", "false_alarm", "excused"),
    ),
}
_REASONS = {
    "late": "late: an alarm came, but after the fault's window had ended",
    "no_data": "no data: the model had no readings in the fault's window",
    "silent": "silent: the model was running and raised no alarm",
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


def verdict_page(engine: Engine, query: Mapping[str, str]) -> dict[str, Any]:
    """`next` names the page after this one by time, so that new verdicts do not shift it."""
    for key, choices in _CHOICES.items():
        if query.get(key, choices[0]) not in choices:
            raise StreamevalError(f"{key} = {shown(query[key])}: {suggest(query[key], choices)}")
    limit = _count(query, "limit", DEFAULT_LIMIT, 1, MAX_LIMIT)
    skip = _count(query, "skip", 0, 0, 10**9)
    between = (_moment(query, "from", NEVER), _moment(query, "until", FOREVER))
    ledger = engine.ledger(
        asset=query.get("asset"), model=query.get("model"), between=between, newest_first=True
    )
    rows: list[dict[str, Any]] = []
    last, ties = FOREVER, 0  # the time reached, and how many rows at that time are behind us
    for scanned, verdict in enumerate(ledger, -skip):
        if len(rows) == limit or scanned == MAX_SCANNED:
            rest = {**query, "until": format_time(last + 1), "skip": ties}
            return {"verdicts": rows, "next": f"verdicts?{urlencode(rest)}"}
        last, ties = verdict.t, ties + 1 if verdict.t == last else 1
        found = {"class": verdict.cls, "kind": verdict.kind, "verdict": verdict.verdict}
        if scanned >= 0 and all(query.get(key, value) == value for key, value in found.items()):
            rows.append(ledger_row(verdict) | {"why": why(verdict)})
    return {"verdicts": rows, "next": None}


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


def _count(query: Mapping[str, str], key: str, default: int, least: int, most: int) -> int:
    text = query.get(key, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 12 and least <= int(text) <= most):
        raise StreamevalError(f"{key} = {shown(text)}: give a whole number from {least} to {most}")
    return int(text)


def _moment(query: Mapping[str, str], key: str, default: int) -> int:
    try:
        return parse_moment(query[key]) if key in query else default
    except ValueError as error:
        raise StreamevalError(f"{key}: {error}") from None
