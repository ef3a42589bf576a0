"""streameval measure"""

from collections.abc import Iterator
from typing import Annotated, Any

from cyclopts import Parameter

from streameval.cli.flags import AsJson, Texts, TraceArgument, refuse_flags
from streameval.cli.remarks import remark
from streameval.cli.replay_options import NO_OPTIONS, ReplayOptions
from streameval.errors import StreamevalError
from streameval.traces.wording import printable

# The engine's warnings that are about the input. The others are about figures of its own.
_ABOUT_INPUT = (
    *("low_coverage", "clock_jump", "classes_do_not_meet", "assets_do_not_meet", "began_late"),
    *("no_mark", "max_open", "threshold_outside", "no_faults", "unused_settings", "duplicates"),
    "rejected",
)


def run(
    *traces: TraceArgument,
    measure: Texts = (),
    optimise: Annotated[bool, Parameter(name=["--optimise", "--optimize"])] = False,
    model: Texts = (),
    by_asset: bool = False,
    seed: int = 0,
    as_json: AsJson = False,
    options: ReplayOptions = NO_OPTIONS,
) -> None:
    """Give the field's measures (NAB, VUS, affiliation, ...) beside what chance would get.

    Of the settings, only the threshold and the direction decide what fires: confirmation and the
    tolerances of [match] do not apply.

    Args:
        traces: Files, folders, globs or URIs; - for standard input; or a sidecar's state folder.
        measure: auc, vus, affiliation, range_based, nab, pa_k_f1, szcore, one_to_one or all.
            Parameters follow a colon, as in vus:window=50,thresholds=100.
            May be repeated. Default: all.
        optimise: Score NAB at the best threshold for each model and profile, like its scoreboard.
        model: Measure only this model. May be repeated.
        by_asset: Show each asset in the tables too. The JSON always has them.
        seed: The seed of the random baseline.
        as_json: Print JSON instead of tables.
    """
    from streameval.analysis.measuring.choosing import choose_measures
    from streameval.analysis.measuring.scoreboard import scoreboard
    from streameval.analysis.outputs import json_text
    from streameval.analysis.study import Study

    refuse_flags(traces, run)
    chosen = choose_measures(measure or ["all"])
    inputs, settings, between = options.load(traces)
    if not inputs.traces:
        raise StreamevalError("name a trace to measure: a file or folder with the models' scores")
    if optimise and "nab" not in chosen:
        raise StreamevalError("--optimise searches NAB's threshold, so it needs --measure nab")
    if seed < 0:
        raise StreamevalError(f"--seed {seed}: it must be 0 or more")
    # No measure joins faults, and unjoining them would take a second reading.
    study = Study(inputs, settings.overridden("match", merge_gap=0), between, True, [])
    models = study.named_models(model) or study.models
    board = scoreboard(study, models, chosen, seed=seed, optimise=optimise, progress=True)
    if not any(block["frames"] for block in board["models"].values()):
        raise StreamevalError(_why_no_frames(board))
    board["warnings"] += [
        str(notice)
        for notice in study.evaluation.warnings()
        if notice.code in _ABOUT_INPUT and notice.model in (None, *models)
    ]
    if as_json:
        print(json_text(board | {"notes": study.notes}), end="")
    else:
        _print_tables(board, by_asset)
    remark("note", study.notes)
    remark("warning", board["warnings"])


def _why_no_frames(board: dict[str, Any]) -> str:
    from streameval.analysis.measuring.series import DROPPED

    dropped = [block["dropped"] for block in board["models"].values()]
    if reasons := [text for why, text in DROPPED.items() if any(each[why] for each in dropped)]:
        return f"no frame is left to measure: each is {' or '.join(reasons)}"
    return (
        "there are no frames to measure: alarm records have no scores, and --from and --until "
        "leave out all that lies outside them; `streameval inspect` shows how the files were read"
    )


def _print_tables(board: dict[str, Any], by_asset: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from streameval.analysis.measuring import scoreboard
    from streameval.analysis.measuring.catalogue import MEASURES
    from streameval.analysis.measuring.measured import BASELINES

    console = Console()
    console.print("Frames fire at the threshold alone: no confirmation, no tolerances.")
    for model, block in board["models"].items():
        console.print(Text(printable(f"{model}: {scoreboard.frames_text(block)}")))
    for name, entry in board["measures"].items():
        console.print(Text.assemble("\n", (f"{name}. ", "bold"), scoreboard.description(entry)))
        searched = entry["parameters"].get("optimise", False)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.add_column(overflow="fold")
        for header in ("value ", *BASELINES, *["threshold"] * searched):
            table.add_column(header, justify="right", no_wrap=True)
        for path, figure in MEASURES[name].figures.items():
            table.add_row(Text(figure.title, "bold"))
            for label, block in _blocks(board, by_asset):
                values = scoreboard.beside_baselines(block, name, path)
                cells = ["-" if value is None else f"{value:.3f}" for value in values]
                cells[0] += " *"[scoreboard.no_better_than_random(figure.better, *values[:2])]
                if searched:
                    best = block[name][path.partition(".")[0]]["threshold"]
                    cells.append("-" if best is None else repr(best))
                table.add_row(*(Text(printable(cell)) for cell in (f"  {label}", *cells)))
        console.print(table)
    legend = (
        f"\nrandom: the model's own scores, shuffled (seed {board['seed']}). always: an alarm that "
        "is always on. silence: none. *: no better than random. -: undefined."
    )
    console.print(Text(legend + " --by-asset shows each asset." * (not by_asset)))


def _blocks(board: dict[str, Any], by_asset: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    for model, block in board["models"].items():
        yield model, block
        for asset, own in block["assets"].items() if by_asset else ():
            yield f"  {asset}", own
            yield from ((f"    {cls}", each) for cls, each in own.get("classes", {}).items())
