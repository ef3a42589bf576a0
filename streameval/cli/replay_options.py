"""The flags of every command that replays traces: the files, the settings and a range of time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from streameval.cli.settings_options import SettingsOptions
from streameval.cli.trace_options import TraceOptions
from streameval.errors import StreamevalError

if TYPE_CHECKING:
    from streameval.core.spans import Span
    from streameval.settings import Settings
    from streameval.traces.inputs import Inputs


@Parameter(
    name="*", group="Time range (2026-03-14 08:05 in --timezone, with an offset, or seconds)"
)
@dataclass(frozen=True, kw_only=True)
class RangeOptions:
    start: Annotated[str | None, Parameter(name="--from")] = None
    "Count only faults, false alarms and time from here on."
    until: str | None = None
    "Count only what lies before this time."


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    files: TraceOptions | None = None
    time_range: RangeOptions | None = None
    settings: SettingsOptions | None = None

    def load(self, traces: Iterable[str]) -> "tuple[Inputs, Settings, Span]":
        from streameval.arguments import between
        from streameval.traces.options import find_zone

        files, times = self.files or TraceOptions(), self.time_range or RangeOptions()
        inputs, settings = files.inputs(traces), (self.settings or SettingsOptions()).load()
        zone = find_zone(files.timezone or "UTC")  # of those times that have no offset
        return inputs, settings, between(times.start, times.until, zone, ("--from", "--until"))

    def window_length(self, window: str | None) -> int | None:
        from streameval.setting_keys import parse_window

        length = None if window is None else parse_window(window)
        if length is not None and self.time_range not in (None, RangeOptions()):
            raise StreamevalError("give --window, or --from and --until, not both")
        return length


NO_OPTIONS = ReplayOptions()
