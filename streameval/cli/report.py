"""streameval report"""

import sys
from pathlib import Path
from typing import Any

from streameval.analysis import DELAY_WEIGHT, MAX_PICTURES
from streameval.cli.flags import AsJson, Texts, TraceArgument, refuse_flags
from streameval.cli.remarks import remark
from streameval.cli.replay_options import NO_OPTIONS, ReplayOptions
from streameval.traces.wording import printable


def run(
    *traces: TraceArgument,
    out: Path,
    model: Texts = (),
    baseline: str | None = None,
    require_verdict: bool = False,
    delay_weight: float = DELAY_WEIGHT,
    max_pictures: int = MAX_PICTURES,
    measure: Texts = (),
    as_json: AsJson = False,
    options: ReplayOptions = NO_OPTIONS,
) -> int:
    """Write the validation report: may this model go live?

    Exit status: 0 go, or no gates; 1 no-go; 3 too little evidence. With several models, the
    worst verdict counts; the baseline's does not.

    Args:
        traces: Files, folders, or a sidecar's state folder.
        out: The folder for report.html, report.json and ledger.csv.
        model: Judge only this model. May be repeated.
        baseline: The model in service, with which the others are compared.
        require_verdict: Exit with 3 when no gates are set.
        delay_weight: The weight of timeliness in the composite, from 0.05 to 0.25.
        max_pictures: The most timeline strips, and the most close-ups, on the page.
        measure: Add a measure, written as for `streameval measure`, and curves. May be repeated.
        as_json: Print report.json instead of the verdict.
    """
    from streameval.analysis import api, gates, outputs

    refuse_flags(traces, run)
    result = api.run_report(
        *options.load(traces),
        out=out,
        models=model,
        baseline=baseline,
        delay_weight=delay_weight,
        max_pictures=max_pictures,
        measures=measure,
        progress=True,
    )
    print_warnings(result)
    print(outputs.json_text(result) if as_json else _verdict_text(result), end="")
    print(f"Wrote {out / 'report.html'}, report.json and ledger.csv.", file=sys.stderr)
    return gates.exit_status(result["verdict"], require_verdict)


def print_warnings(result: dict[str, Any]) -> None:
    remark("note", result["notes"])
    remark("warning", result["warnings"])
    for name, block in result["models"].items():
        remark("warning", (f"{name}: {text}" for text in block["warnings"]))
    remark("warning", result.get("measures", {}).get("warnings", []))


def figures_line(block: dict[str, Any]) -> str:
    from streameval.analysis import pages

    events, per_day = block["events"], block["intervals"]["false_alarms_per_day"]["estimate"]
    line = (
        f"caught {events['tp']} of {events['tp'] + events['fn']}, "
        f"false alarms {events['fp']} ({pages.number(per_day)} per asset-day), "
        f"P95 delay {pages.duration(block['delay']['p95'])}, "
        f"loss {pages.number(block['cost']['loss'], 4)}, "
        f"score {pages.score(block['cost']['score'])}"
    )
    return line.replace(pages.UNDEFINED, "-")


def for_terminal(lines: list[str]) -> str:

    return "".join(printable(line.replace("\u00a0", " ")) + "\n" for line in lines)


def _verdict_text(result: dict[str, Any]) -> str:
    lines = [f"Verdict: {result['verdict'] or 'none, since the settings have no [gates]'}"]
    if result["verdict"] and result["candidates"][1:]:
        lines.append(f"{result['headline']}; the verdict is the worst of theirs.")
    for name, block in result["models"].items():
        role = " (baseline)" if name == result["baseline"] else ""
        lines += ["", f"{name}{role}: {block['verdict'] or 'no verdict'}"]
        lines += [f"  {line}" for line in (figures_line(block), *block["reasons"])]
    return for_terminal(lines)
