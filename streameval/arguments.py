"""What the Python functions accept for files, settings and times."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from streameval.errors import StreamevalError
from streameval.setting_keys import parse_moment
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER
from streameval.traces.inputs import Inputs

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Moment = str | float | date | None
SettingsLike = Settings | Mapping[str, Any] | Path | None


def inputs_from(traces: Paths, faults: Paths, alarms: Paths, exclusions: Paths) -> Inputs:
    return Inputs(texts(traces), texts(faults), texts(alarms), texts(exclusions))


def texts(given: Paths) -> tuple[str, ...]:
    items: list[Any] = [given]
    # A data frame would pass for a list of the names of its columns.
    if isinstance(given, Iterable) and not (isinstance(given, str) or hasattr(given, "columns")):
        items = list(given)
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise StreamevalError(
                f"expected a path or name, or a list of them, not {type(item).__name__}; "
                "write a table to a file first, or give its columns to an Evaluator"
            )
    return tuple(map(os.fspath, items))


def settings_from(given: SettingsLike) -> Settings:
    if isinstance(given, str | os.PathLike):
        return Settings.load(given)
    return given if isinstance(given, Settings) else Settings(given)


def between(start: Moment, until: Moment) -> tuple[int, int]:
    first = NEVER if start is None else parse_moment(start)
    last = FOREVER if until is None else parse_moment(until)
    if last <= first:
        raise StreamevalError(f"until = {until} is not after start = {start}")
    return first, last
