"""The kinds of argument that several commands take."""

from collections.abc import Callable, Iterable
from typing import Annotated

from cyclopts import App, Parameter

from streameval.errors import StreamevalError, suggest

AsJson = Annotated[bool, Parameter(name="--json")]
Texts = Annotated[tuple[str, ...], Parameter(json_list=False)]  # a flag that may be repeated
DashedText = Annotated[str | None, Parameter(allow_leading_hyphen=True)]  # such as -05:00
TraceArgument = Annotated[str, Parameter(allow_leading_hyphen=True)]


def refuse_flags(traces: Iterable[str], command: Callable[..., object]) -> None:
    """A trace may be `-`, so the parser takes every unknown flag for a trace too."""
    for trace in traces:
        if trace.startswith("-") and trace != "-":
            arguments = App(default_command=command).assemble_argument_collection()
            known = {name for each in arguments for name in each.names if name.startswith("--")}
            known = {name for name in known if not name.startswith(("--no-", "--empty-"))}
            flag = trace.partition("=")[0]
            raise StreamevalError(f"unknown option {flag}; {suggest(flag, known)}")
