"""The command line. Each command is the `run` of a module here, imported on demand."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from streameval import __version__
from streameval.cli.interrupts import quiet_interrupts
from streameval.errors import StreamevalError

if TYPE_CHECKING:
    from cyclopts import App

COMMANDS = {
    "demo": "Watch a sidecar judge two models on a simulated pump fleet.",
    "serve": "Run the sidecar: records in, Prometheus metrics out.",
    "replay": "Evaluate recorded traces, or a sidecar's journal.",
    "inspect": "Show how files are understood, without evaluating them.",
    "send": "Play a trace into a sidecar.",
    "label": "Add, amend or retract ground truth on a running sidecar.",
    "status": "Show a running sidecar's figures and stream health.",
    "view": "Open the console on recorded traces, or a copied state folder.",
    "measure": "Give NAB's score, VUS and the field's other measures, beside chance.",
    "state": "Look at, check or back up a sidecar's state folder.",
    "report": "Write the validation report: may this model go live?",
    "tune": "Find the cheapest threshold and frame count that meet the gates.",
    "rank": "Rank models under a scoring file.",
    "lint": "Check a scoring file.",
    "keygen": "Make a CURVE key pair.",
}


def build_app() -> "App":
    from cyclopts import App, Parameter  # slow, so imported once Ctrl-C is handled

    app = App(
        name="streameval",
        help="Is this fault-diagnosis model any good, now, on this machine?",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
    )
    for order, (name, text) in enumerate(COMMANDS.items()):
        app.command(f"streameval.cli.{name}:run", name=name, help=text, sort_key=order)
    return app


def _set_up_process() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # On its way out Python would search all objects for cycles, which after numba takes 0.5 s.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit status: 0 done; 1 a gate or lint rule failed; 2 bad input; 3 too little evidence."""
    if arguments is not None:
        _run(arguments)
    with quiet_interrupts():
        _set_up_process()
        _run(None)


def _run(arguments: Sequence[str] | None) -> NoReturn:
    try:
        status = build_app()(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except (StreamevalError, OSError) as error:
        print(f"streameval: {error}", file=sys.stderr)
        status = 2
    sys.exit(status)
