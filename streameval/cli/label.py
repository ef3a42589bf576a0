"""streameval label: ground truth for running sidecars, without code."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from streameval.cli import label_overview
from streameval.cli.label_options import Sidecars, describe, given_time
from streameval.errors import StreamevalError, shown, suggest
from streameval.times import format_time

if TYPE_CHECKING:
    from streameval.live.sending.labelling import Recipients
    from streameval.records import Amendable, Event

run = App(
    name="label",
    help_epilogue="A time is 2026-03-14T08:05:00+01:00, seconds since the epoch, now or '20m ago'.",
)
Class = Annotated[str | None, Parameter(name="--class")]
Kind = Annotated[str | None, Parameter(name="--type")]


_LOCAL = Sidecars()


@run.command(sort_key=0)
def add(
    *,
    asset: str,
    at: str,
    end: str | None = None,
    open: bool = False,
    cls: Class = None,
    id: str | None = None,
    sidecars: Sidecars = _LOCAL,
) -> None:
    """Add a fault.

    Args:
        asset: The asset that it happened to.
        at: Its onset.
        end: When it ended.
        open: It has not ended yet.
        cls: Its class.
        id: Its name for later changes, such as a work order. Default: made from the onset.
    """
    keys = {"type": "fault", "asset": asset, "class": cls, "open": open}
    _add(
        keys | {"t": given_time(at, "--at"), "end": given_time(end, "--end")},
        id,
        sidecars.recipients(),
    )


@run.command(sort_key=1)
def exclude(
    *,
    asset: str,
    at: str,
    end: str | None = None,
    open: bool = False,
    reason: str | None = None,
    id: str | None = None,
    sidecars: Sidecars = _LOCAL,
) -> None:
    """Add an exclusion: time that is not scored, such as maintenance.

    Args:
        asset: The asset, or '*' for all.
        at: Its start.
        end: Its end.
        open: It has not ended yet.
        reason: Why.
        id: Its name for later changes. Default: made from the start.
    """
    if end is None and not open:
        raise StreamevalError("an exclusion needs --end, or --open")
    keys = {"type": "exclude", "asset": asset, "reason": reason, "open": open}
    _add(
        keys | {"t": given_time(at, "--at"), "end": given_time(end, "--end")},
        id,
        sidecars.recipients(),
    )


@run.command(sort_key=1.5)
def review(
    *,
    asset: str,
    at: str,
    verdict: str,
    end: str | None = None,
    by: str | None = None,
    note: str | None = None,
    sampled: bool = False,
    cls: Class = None,
    id: str | None = None,
    sidecars: Sidecars = _LOCAL,
) -> None:
    """Say whether an alarm was worth raising. It holds for every model that alarmed then.

    Args:
        asset: The asset.
        at: The alarm's start.
        verdict: real, nuisance or unsure.
        end: The alarm's end. Only the time up to it is excused as real.
        by: Who found it so.
        note: What they found.
        sampled: The alarm was drawn for review, and not picked.
        cls: The kind of fault, for the record.
        id: Its name for later changes. Default: made from the start.
    """
    keys = {"type": "review", "asset": asset, "class": cls, "verdict": verdict, "by": by}
    keys |= {"note": note}
    times = {"t": given_time(at, "--at"), "end": given_time(end, "--end")}
    name = id or f"review-{format_time(times['t'] or 0)}"
    _add({**keys, **times, "sampled": sampled}, name, sidecars.recipients())


@run.command(sort_key=2)
def close(
    id: str, *, asset: str, end: str | None = None, kind: Kind = None, sidecars: Sidecars = _LOCAL
) -> None:
    """Give a fault or an exclusion its end.

    Args:
        id: Its id.
        asset: Its asset.
        end: When it ended. Default: now, unless it has an end already.
        kind: The record's type, such as fault or exclude. Needed only if two share the id.
    """
    from streameval.records import SpanRecord

    recipients, ended = sidecars.recipients(), given_time(end, "--end")
    standing = _find(recipients, asset, id, kind)
    if not isinstance(standing, SpanRecord):
        raise StreamevalError(f"{describe(standing)}\nhas no end to give")
    if ended is None:
        ended = given_time("now", "--end") if standing.end is None else standing.end
    _amend(recipients, standing, end=ended, open=False)


@run.command(sort_key=3)
def amend(
    id: str,
    *,
    asset: str,
    at: str | None = None,
    end: str | None = None,
    open: bool = False,
    cls: Class = None,
    reason: str | None = None,
    verdict: str | None = None,
    note: str | None = None,
    threshold: float | None = None,
    clear_threshold: float | None = None,
    frames: int | None = None,
    clear_frames: int | None = None,
    kind: Kind = None,
    sidecars: Sidecars = _LOCAL,
) -> None:
    """Change a label. What you leave out stays as it is.

    With no change, it copies the record to the sidecars that lack it.

    Args:
        id: Its id.
        asset: Its asset.
        at: Its onset or start.
        end: Its end.
        open: It has not ended after all.
        cls: A fault's class.
        reason: An exclusion's reason.
        verdict: A review's verdict.
        note: A review's note.
        threshold: An operating point's threshold.
        clear_threshold: An operating point's threshold for ending an alarm.
        frames: An operating point's frames that start an alarm.
        clear_frames: An operating point's frames that end an alarm.
        kind: The record's type, such as fault or exclude. Needed only if two share the id.
    """
    given = {
        "t": given_time(at, "--at"),
        "end": given_time(end, "--end"),
        "cls": cls,
        "reason": reason,
        "verdict": verdict,
        "note": note,
        "threshold": threshold,
        "clear_threshold": clear_threshold,
        "frames": frames,
        "clear_frames": clear_frames,
    }
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if open or end is not None:
        changes |= {"open": open, "end": given["end"]}
    recipients = sidecars.recipients()
    standing = _find(recipients, asset, id, kind)
    if not all(hasattr(standing, key) for key in changes):
        raise StreamevalError(
            "--class is for a fault, and --reason for an exclusion; "
            "--verdict and --note are for a review; "
            "thresholds and frames are for an operating point, which has no end"
        )
    _amend(recipients, standing, **changes)


@run.command(sort_key=4)
def retract(
    id: str, *, asset: str, kind: Kind = None, force: bool = False, sidecars: Sidecars = _LOCAL
) -> None:
    """Take back a label, as if it had never been sent.

    Args:
        id: Its id.
        asset: Its asset.
        kind: The record's type, such as fault or exclude. Needed only if two share the id.
        force: Even if no sidecar holds it, as past the horizon. Without --type, as a fault.
    """
    recipients = sidecars.recipients()
    if force:
        standing = recipients.standing(asset, kind or "fault", id)
        keys = {"type": kind or "fault", "asset": asset, "id": id, "retracted": True}
        _deliver(recipients, _checked(keys | {"rev": 1 if standing is None else standing.rev + 1}))
    else:
        found = recipients.find(asset, id, kind)
        _amend(recipients, found, retracted=True)


@run.command(sort_key=5)
def complete(*, asset: str, until: str, sidecars: Sidecars = _LOCAL) -> None:
    """Mark labels as complete before a time. The mark only moves forward.

    Args:
        asset: The asset, or '*' for all.
        until: Every fault that began before this has been sent.
    """
    t = given_time(until, "--until")
    _mark(sidecars.recipients(), {"type": "labelled", "asset": asset, "t": t})


@run.command(sort_key=6)
def retire(model: str, *, asset: str = "*", at: str = "now", sidecars: Sidecars = _LOCAL) -> None:
    """Say that a model was taken off an asset on purpose, so that its silence is no miss.

    Args:
        model: The model.
        asset: The asset. Default: every asset on which the sidecars know the model.
        at: When it was taken off.
    """
    t, recipients = given_time(at, "--at"), sidecars.recipients()
    keys = {"type": "retire", "model": model, "t": t}
    if asset != "*":
        _mark(recipients, keys | {"asset": asset})
    elif assets := recipients.assets_of(model):
        _deliver(recipients, *(_checked(keys | {"asset": each}) for each in assets))
    else:
        hint = suggest(model, sorted(recipients.models)) if recipients.models else "they know none"
        unheard = f"\n{recipients.failure()}" if recipients.failed else ""
        raise StreamevalError(f"the sidecars know no model {shown(model)}; {hint}{unheard}")
    _warn_of_model(recipients, model)


@run.command(sort_key=7)
def operating_point(
    *,
    asset: str,
    model: str = "default",
    at: str = "now",
    cls: Class = None,
    threshold: float | None = None,
    clear_threshold: float | None = None,
    frames: int | None = None,
    clear_frames: int | None = None,
    id: str | None = None,
    sidecars: Sidecars = _LOCAL,
) -> None:
    """Say that a device confirms alarms by other keys from some time on. The past stays as it is.

    Args:
        asset: The asset, or '*' for all.
        model: The model.
        at: When the device changed.
        cls: The class. Default: every class.
        threshold: The score at which a frame is over. Alone, it moves --clear-threshold with it.
        clear_threshold: An alarm stays on while scores are over this.
        frames: Consecutive frames that start an alarm.
        clear_frames: Consecutive frames that end an alarm.
        id: Its name for later changes. Default: made from the model, the class and the time.
    """
    t, recipients = given_time(at, "--at"), sidecars.recipients()
    keys: dict[str, Any] = {"type": "operating_point", "t": t}
    keys |= {"asset": asset, "model": model, "class": cls}
    keys |= {"threshold": threshold, "clear_threshold": clear_threshold}
    keys |= {"frames": frames, "clear_frames": clear_frames}
    name = "-".join(filter(None, (model, cls, format_time(t or 0))))
    _add(keys, id or name, recipients)
    _warn_of_model(recipients, model)


run.command(label_overview.list_labels, name="list", sort_key=20)
run.command(label_overview.confirm, sort_key=21)
run.command(label_overview.publish, sort_key=22)


def _warn_of_model(recipients: "Recipients", model: str) -> None:
    if recipients.models and model not in recipients.models:
        hint = suggest(model, sorted(recipients.models))
        print(f"warning: this asset has no model {shown(model)}; {hint}", file=sys.stderr)


def _checked(keys: dict[str, Any]) -> Any:
    from streameval.parsing import parse_record

    if keys.get("end") is not None and keys["end"] < keys["t"]:
        end, start = format_time(keys["end"]), format_time(keys["t"])
        raise StreamevalError(f"it would end at {end}, before it starts at {start}")
    if not keys["asset"]:
        raise StreamevalError("--asset is empty")
    return parse_record(keys | {"unit": "ns"})


def _add(keys: dict[str, Any], name: str | None, recipients: "Recipients") -> None:
    from msgspec import structs

    name = name or f"{keys.get('class') or keys['type']}-{format_time(keys['t'])}"
    label = _checked(keys | {"id": name})
    if standing := recipients.standing(label.asset, keys["type"], name):
        label = structs.replace(label, rev=standing.rev + standing.retracted)
        if not standing.retracted and label != standing:
            raise StreamevalError(f"{describe(standing)}\nstands already; use `label amend`")
    _deliver(recipients, label)


def _find(recipients: "Recipients", asset: str, name: str, kind: str | None) -> "Amendable":
    standing = recipients.find(asset, name, kind)
    if standing.retracted:
        raise StreamevalError(f"{shown(name)} was retracted; add it again to bring it back")
    return standing


def _amend(recipients: "Recipients", standing: "Amendable", **changes: Any) -> None:
    from streameval.live.sending.labelling import revised
    from streameval.records import to_map

    _deliver(recipients, _checked(to_map(revised(standing, **changes))))


def _mark(recipients: "Recipients", keys: dict[str, Any]) -> None:
    record = _checked(keys)
    recipients.standing(record.asset, "exclude", "?")  # only to learn whether the asset is known
    _deliver(recipients, record)


def _deliver(recipients: "Recipients", *records: "Event") -> None:
    stored = recipients.send(records)
    for record in stored:
        print(f"{describe(record)}: {recipients.outcome()}")
    if stored and not recipients.watched:
        print("warning: none of them has had data from this asset yet", file=sys.stderr)
    if recipients.failed:
        raise recipients.failure()
