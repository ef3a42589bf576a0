"""A TRACE on the command line. It may be `-`, so the parser hands it every unknown flag too."""

from collections.abc import Callable, Iterable
from typing import Annotated

from cyclopts import App, Parameter

from streameval.errors import StreamevalError, suggest

TraceArgument = Annotated[str, Parameter(allow_leading_hyphen=True)]


def refuse_flags(traces: Iterable[str], command: Callable[..., object]) -> None:
    for trace in traces:
        if trace.startswith("-") and trace != "-":
            arguments = App(default_command=command).assemble_argument_collection()
            known = {name for each in arguments for name in each.names if name.startswith("--")}
            known = {name for name in known if not name.startswith(("--no-", "--empty-"))}
            flag = trace.partition("=")[0]
            raise StreamevalError(f"unknown option {flag}; {suggest(flag, known)}")
