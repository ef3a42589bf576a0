"""Mistakes that a user can mend. The command line prints them without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable


class StreamevalError(ValueError):
    """Bad usage or input. The message names the cause and the place."""


class SettingsError(StreamevalError):
    """A setting is unknown or has an impossible value."""


class RecordError(StreamevalError):
    """A record is refused. It is counted under `reason`, one of a small fixed set of words."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason

    def __str__(self) -> str:
        return str(self.args[1])


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Stop with the install command unless the optional `modules` are there."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing:
        raise StreamevalError(
            f"{purpose} needs {', '.join(missing)}. "
            f'In a checkout of streameval, run: pip install ".[{extra}]"'
        )


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of an error message: the known word nearest to `word`, or all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(choices)}"


def shown(value: object) -> str:
    """A user's value for a message: quoted, on one line, and short."""
    if isinstance(value, dict | list):  # may nest too deeply to print
        return "a map" if isinstance(value, dict) else "a list"
    text = repr(value[:61] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def plural(count: int, noun: str) -> str:
    """As in `1 fault` and `1,200 faults`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(names: Iterable[str], most: int) -> str:
    """As in `a, b and 5 more`."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
