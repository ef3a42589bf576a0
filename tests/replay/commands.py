"""The real command line, run in this process to save its start-up."""

import contextlib
import io
import json
from typing import NamedTuple

from streameval.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Result(stop.code, out.getvalue(), err.getvalue())


def replay(*arguments):
    """The summary."""
    result = command("replay", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def refusal(*arguments):
    """The message of a command that must stop with status 2."""
    result = command(*arguments)
    assert result.status == 2, result
    return result.err
