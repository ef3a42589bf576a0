"""streameval state"""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

from streameval.cli.flags import AsJson
from streameval.cli.remarks import remark
from streameval.traces.wording import printable

if TYPE_CHECKING:
    from streameval.state.backup import Progress
    from streameval.state.info import StateInfo

run = App(name="state", help="Look at, check or back up a sidecar's state folder.")
_HOLDS = {"journal": "received since", "archive": "frames since", "history": "received since"}


@run.command
def info(folder: Path, /, *, as_json: AsJson = False) -> None:
    """Show how far back each tier reaches, and the days of frames that the cap will hold.

    Args:
        folder: The sidecar's --state. It may be running.
        as_json: Print JSON instead.
    """
    from streameval.state.info import describe_folder

    with _progress()("Reading the journal", None):
        state, notes = describe_folder(folder)
    print(json.dumps(_as_map(state, notes), indent=1) if as_json else "\n".join(_lines(state)))
    remark("warning", notes)


@run.command
def check(folder: Path, /, *, as_json: AsJson = False) -> int:
    """Read every block, and say what is damaged. The exit status is 1 if anything is.

    Args:
        folder: The sidecar's --state, or a backup. Nothing in it is changed.
        as_json: Print JSON instead.
    """
    from streameval.state import backup

    damage = backup.check(folder, _progress())
    if as_json:
        print(json.dumps({"ok": not damage.notes, "warnings": damage.notes}, indent=1))
    else:
        print("\n".join(map(printable, damage.notes)) or f"{folder} is whole")
    return int(bool(damage.notes))


@run.command
def backup(folder: Path, out: Path, /) -> None:
    """Copy a state folder as it is at one moment, with the settings in force.

    Args:
        folder: The sidecar's --state. It may be running.
        out: A new or empty folder. To restore, give it to serve --state, with its settings.toml.
    """
    from streameval.state.backup import SETTINGS_FILE, back_up

    remark("warning", back_up(folder, out, _progress()))
    print(f"Copied {folder} to {out}. To go on from the copy:")
    print(f"streameval serve --state {out} --config {out / SETTINGS_FILE}")


def _progress() -> "Progress":
    from streameval.replay.progress import progress_bar

    return partial(progress_bar, wanted=True)


def _as_map(state: "StateInfo", notes: list[str]) -> dict[str, Any]:
    from msgspec import structs

    tiers = {name: {"bytes": n.bytes, "since": _time(n.since)} for name, n in state.tiers.items()}
    return structs.asdict(state) | {"tiers": tiers, "warnings": notes}


def _lines(state: "StateInfo") -> list[str]:
    cap = "" if state.cap is None else f" of a cap of {_size(state.cap)}"
    lines = [f"format {state.format}, {_size(state.bytes)}{cap}"]
    for name, tier in state.tiers.items():
        reach = "empty" if tier.since is None else f"{_HOLDS[name]} {_time(tier.since)}"
        lines.append(f"{name:8}{_size(tier.bytes):>9}  {reach}")
    if state.format == 1:
        return [*lines, "`streameval serve` will migrate it to format 2 at its next start."]
    each = "" if state.bytes_per_frame is None else f", {state.bytes_per_frame:.2f} bytes each"
    gone = "; older ones made room" if state.has_dropped_frames else ""
    lines.append(f"{state.frames:,} frames and heartbeats of {state.streams:,} streams{each}{gone}")
    if state.cap_days is None or state.bytes_per_day is None:
        return [*lines, "There are too few frames to tell how many days the cap will hold."]
    days = f"{state.cap_days:,.0f}" if state.cap_days >= 10 else f"{state.cap_days:.2g}"
    rate = _size(state.bytes_per_day)
    return [*lines, f"At today's rate of {rate} a day, the cap will hold {days} days of frames."]


def _size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def _time(t: int | None) -> str | None:
    from streameval.state.entries import format_wall

    return None if t is None else format_wall(t)
