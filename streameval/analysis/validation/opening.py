"""What the report's first page says, for a reader who decides and does not study the figures."""

from collections.abc import Iterator
from typing import Any

from streameval.analysis import pages
from streameval.analysis.gates import GO
from streameval.core.confidence.gate import OPEN
from streameval.core.confidence.intervals import FEW_FAULTS, MIN_ASSETS
from streameval.errors import plural


def headline(report: dict[str, Any]) -> str:
    """The overall verdict is the worst, which alone would hide a candidate that may go live."""
    verdicts = [report["models"][name]["verdict"] for name in report["candidates"]]
    if len(verdicts) == 1 or report["verdict"] is None:
        return str(report["verdict"] or "no verdict")
    return f"{verdicts.count(GO)} of {len(verdicts)} may go live"


def missing_evidence(block: dict[str, Any]) -> Iterator[str]:
    """What one model's figures do not show, and what would show it."""
    events, validity = block["events"], block["validity"]
    needs = [gate["needs"] for gate in block["gates"] if gate["status"] == OPEN and gate["needs"]]
    if faults := max((each["faults"] for each in needs), default=0):
        yield f"About {plural(faults, 'more fault')}, to settle its gates."
    if hours := max((each["hours"] for each in needs), default=0):
        yield f"About {pages.duration(hours * 3600)} more of healthy running, to settle its gates."
    judged = events["tp"] + events["fn"]
    if not faults and judged < FEW_FAULTS:
        yield f"More faults: it was judged on {judged or 'none'}."
    if unjudged := events["pending"] + events["unwatched"]:
        yield f"A verdict on {plural(unjudged, 'fault')} that it did not watch to the end."
    if unreviewed := block["alarms"]["unreviewed"]:
        yield f"Reviews of {plural(unreviewed, 'alarm')} that no recorded fault explains."
    if validity["assets"] < MIN_ASSETS:
        yield f"More assets: what holds on {validity['assets']} need not hold on others."
    if validity["trained"] is None:
        yield "Its training period, to check that it has not seen this data."
