"""The settings file, and the flags for its common keys."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from streameval.settings import Settings

_SECTIONS = {
    None: ("sample", "wait_for_labels"),
    "confirm": (
        *("threshold", "direction", "frames", "clear_threshold", "clear_frames"),
        *("period", "max_gap"),
    ),
    "match": ("early", "grace", "deadline", "merge_gap"),
    "cost": ("miss", "false_alarm"),
}


@Parameter(name="*", group="Settings (a flag beats the file, for every model and class)")
@dataclass(frozen=True, kw_only=True)
class SettingsOptions:
    config: Path | None = None
    "The TOML settings file."
    threshold: float | None = None
    "The score at which a frame is over. Default 0.5."
    direction: Literal["above", "below"] | None = None
    "The side of the threshold that means a fault."
    frames: int | None = None
    "Consecutive frames that confirm an alarm. Default 1."
    clear_threshold: float | None = None
    "An alarm stays on while scores are over this."
    clear_frames: int | None = None
    "Consecutive frames that end an alarm. Default 1."
    period: str | None = None
    "The time between frames. Default: measured."
    max_gap: str | None = None
    "A longer step between frames is a gap. Default 5 periods."
    early: str | None = None
    "How long before an onset an alarm may detect it."
    grace: str | None = None
    "How long after a fault's end an alarm may detect it."
    deadline: str | None = None
    "How long after an onset an alarm is still in time."
    merge_gap: str | None = None
    "Faults at most this far apart are one fault."
    sample: str | None = None
    "Healthy running that counts as one negative. Default 5m."
    miss: float | None = None
    "The cost of a missed fault. Default 1."
    false_alarm: float | None = None
    "The cost of a false alarm. Default 1."
    wait_for_labels: bool | None = None
    "Judge nothing until labels are marked complete."

    def load(self) -> "Settings":
        from streameval.settings import Settings  # it loads numpy, which --help can do without

        settings = Settings() if self.config is None else Settings.load(self.config)
        for section, names in _SECTIONS.items():
            if keys := {key: value for key in names if (value := getattr(self, key)) is not None}:
                settings = settings.overridden(section, **keys)
        return settings
