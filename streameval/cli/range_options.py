"""The flags that narrow the figures to a range of time."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Annotated

from cyclopts import Parameter

from streameval.cli.trace_options import TraceOptions
from streameval.errors import SettingsError, StreamevalError
from streameval.setting_keys import parse_moment
from streameval.times import FOREVER, NEVER


@Parameter(
    name="*", group="Time range (2026-03-14 08:05 in --timezone, with an offset, or seconds)"
)
@dataclass(frozen=True, kw_only=True)
class RangeOptions:
    start: Annotated[str | None, Parameter(name="--from")] = None
    "Count only faults, false alarms and time from here on."
    until: str | None = None
    "Count only what lies before this time."

    def between(self, files: TraceOptions | None) -> tuple[int, int]:
        """Times without an offset are in the zone that the files' are said to be in."""
        from streameval.traces.options import find_zone

        zone = find_zone((files and files.timezone) or "UTC")
        start = _moment("--from", self.start, zone, NEVER)
        until = _moment("--until", self.until, zone, FOREVER)
        if until <= start:
            raise StreamevalError(f"--until {self.until} is not after --from {self.start}")
        return start, until


def _moment(flag: str, text: str | None, zone: tzinfo, default: int) -> int:
    try:
        return default if text is None else parse_moment(text, zone)
    except SettingsError as error:
        raise StreamevalError(f"{flag}: {error}") from None
