"""The flags that narrow the figures to a range of time."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from streameval.errors import SettingsError, StreamevalError
from streameval.setting_keys import parse_moment
from streameval.times import FOREVER, NEVER


@Parameter(name="*", group="Time range (2026-03-14, 2026-03-14T08:05+01:00 or seconds; else UTC)")
@dataclass(frozen=True, kw_only=True)
class RangeOptions:
    start: Annotated[str | None, Parameter(name="--from")] = None
    "Count only faults, false alarms and time from here on."
    until: str | None = None
    "Count only what lies before this time."

    def between(self) -> tuple[int, int]:
        start, until = _moment("--from", self.start, NEVER), _moment("--until", self.until, FOREVER)
        if until <= start:
            raise StreamevalError(f"--until {self.until} is not after --from {self.start}")
        return start, until


def _moment(flag: str, text: str | None, default: int) -> int:
    try:
        return default if text is None else parse_moment(text)
    except SettingsError as error:
        raise StreamevalError(f"{flag}: {error}") from None
