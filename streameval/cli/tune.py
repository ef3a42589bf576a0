"""streameval tune"""

import sys
from pathlib import Path
from typing import Any, Literal

from streameval.analysis import HOLDOUT
from streameval.cli.flags import AsJson, DashedText, Texts, TraceArgument, refuse_flags
from streameval.cli.replay_options import NO_OPTIONS, ReplayOptions
from streameval.cli.report import figures_line, for_terminal, print_warnings
from streameval.errors import StreamevalError, shown


def run(
    *traces: TraceArgument,
    out: Path | None = None,
    model: Texts = (),
    by: Literal["asset", "class"] | None = None,
    holdout: float = HOLDOUT,
    holdout_by: Literal["time", "asset"] = "time",
    try_thresholds: DashedText = None,
    try_frames: DashedText = None,
    try_clear_frames: DashedText = None,
    try_clear_margins: DashedText = None,
    require_verdict: bool = False,
    as_json: AsJson = False,
    options: ReplayOptions = NO_OPTIONS,
) -> int:
    """Find the cheapest threshold and frame count that meet the gates.

    The point is chosen on a part of the data and judged on the held-out rest. Exit
    status 1: no point meets the gates, or the chosen one is a no-go on the held-out part.

    Args:
        traces: Files, folders, or a sidecar's state folder.
        out: A folder for tune.html with the trade-off drawn, tune.json and points.csv.
        model: Tune only this model. May be repeated.
        by: Give each asset or class a point of its own, where its data calls for one.
        holdout: The share that is held out: of the observed time, at its end, or of the assets.
        holdout_by: Hold out by asset where each fails once, at the end of its run.
        try_thresholds: As 0.5,0.7,0.9 or FIRST:LAST:COUNT. Default: 40, going by the scores.
        try_frames: Frames that confirm an alarm. Default 1,2,3,5,8.
        try_clear_frames: Frames that end an alarm. Default: as in the settings.
        try_clear_margins: Distances from threshold to clear_threshold. Default: as set.
        require_verdict: Exit with 3 unless the held-out part gives a go or a no-go.
        as_json: Print every point as JSON.
    """
    from streameval.analysis import api, gates, outputs
    from streameval.analysis.tuning.choice import NONE
    from streameval.analysis.tuning.points import SearchSpace

    refuse_flags(traces, run)
    grid = SearchSpace(
        _numbers(try_thresholds, "--try-thresholds"),
        _numbers(try_frames, "--try-frames"),
        _numbers(try_clear_frames, "--try-clear-frames"),
        _numbers(try_clear_margins, "--try-clear-margins"),
    )
    result = api.run_tune(
        *options.load(traces),
        out=out,
        models=model,
        grid=grid,
        holdout=holdout,
        holdout_by=holdout_by,
        by=by,
        progress=True,
    )
    print_warnings(result)
    print(outputs.json_text(result) if as_json else _choice_text(result), end="")
    if out is None:
        print("Add --out DIR to see recall drawn against false alarms and delay.", file=sys.stderr)
    else:
        print(f"Wrote {out / 'tune.html'}, tune.json and points.csv.", file=sys.stderr)
    hopeless = any(block["meets_gates"] == NONE for block in result["models"].values())
    if hopeless or result["verdict"] == gates.NO_GO:
        return 1
    return gates.exit_status(result["verdict"], require_verdict) if require_verdict else 0


def _numbers(text: str | None, flag: str) -> tuple[Any, ...]:
    from streameval.analysis.tuning.points import MAX_POINTS

    if text is None:
        return ()
    try:
        if ":" not in text:
            return tuple(float(part) for part in text.split(","))
        first, last, count = (float(part) for part in text.split(":"))
        if count.is_integer() and 2 <= count <= MAX_POINTS:
            step = (last - first) / (count - 1)
            return tuple(float(f"{first + i * step:.12g}") for i in range(int(count)))
    except ValueError:
        pass
    raise StreamevalError(
        f"{flag} {shown(text)}: write a list such as 1,2,3, or FIRST:LAST:COUNT such as 0.1:0.9:9"
    )


def _choice_text(result: dict[str, Any]) -> str:
    """The whole output is TOML, with the findings as comments."""
    from streameval.analysis.tuning.tune_files import ACTIONS, WHY, WORTH

    lines = [f"# Chosen on the time before {result['split']}; the rest is held out."]
    if result["split"] is None:
        lines = [f"# Held out: {', '.join(result['held_out_assets'])}. Chosen on the other assets."]
    for name, block in result["models"].items():
        held_out, by = block["held_out"], block["by"]
        findings = [
            f"{name}: {ACTIONS[block['advice']['action']]}. {block['advice']['gain']}",
            *([f"{WORTH[by['advice']['action']]} {by['advice']['gain']}"] if by else []),
            f"{len(block['points'])} points tried. {WHY[block['meets_gates']]}",
            f"  tuning:   {figures_line(block['earlier'])}",
            f"  held out: {figures_line(held_out)}",
            f"  held out, present settings: {figures_line(block['present']['held_out'])}",
            f"Verdict on the held-out part: {held_out['verdict'] or 'none'}",
            *(f"  {reason}" for reason in held_out["reasons"]),
        ]
        lines += ["", *(f"# {line}" for line in findings), *block["settings"].splitlines()]
    return for_terminal(lines)
