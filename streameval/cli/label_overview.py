"""The `label` commands that deal with many labels at once: list, confirm and publish."""

import json
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from streameval.cli.flags import AsJson
from streameval.cli.label_options import Sidecars, SocketOptions, describe, given_time, seconds
from streameval.cli.labels_file_options import LABELS_FILE
from streameval.cli.mqtt_options import BrokerOptions
from streameval.cli.trace_options import TableOptions
from streameval.errors import StreamevalError, shown, suggest
from streameval.times import FOREVER, NEVER, format_time

if TYPE_CHECKING:
    from streameval.records import Event

_POLL, _RETRY, _RECHECK = 0.5, 10.0, 300.0  # seconds


def list_labels(
    *,
    asset: str | None = None,
    start: Annotated[str | None, Parameter(name="--from")] = None,
    until: str | None = None,
    kinds: Annotated[tuple[str, ...], Parameter(name="--type")] = (),
    retracted: bool = False,
    as_json: AsJson = False,
    sidecars: Sidecars | None = None,
) -> None:
    """List the labels that stand, in time order.

    Args:
        asset: Only those that hold for this asset.
        start: Only those that reach this time or lie after it.
        until: Only those that begin before this time.
        kinds: Only this type of record, such as fault; repeat it for more.
        retracted: Retractions too.
        as_json: Print an array of records, which `replay` and `send` can read.
    """
    from streameval.live.inquiries import LabelsInquiry
    from streameval.records import RECORD_TYPES

    known = [name for name, kind in RECORD_TYPES.items() if kind.is_label]
    for kind in kinds:
        if kind not in known:
            raise StreamevalError(f"--type {shown(kind)} is no label; {suggest(kind, known)}")
    first, last = given_time(start, "--from"), given_time(until, "--until")
    span = NEVER if first is None else first, FOREVER if last is None else last
    if span[1] <= span[0]:
        raise StreamevalError(f"--until {until} is not after --from {start}")
    recipients = (sidecars or Sidecars()).recipients()
    labels = [
        label
        for label in recipients.labels(LabelsInquiry(asset, list(kinds)))
        if _touches(label, *span) and (retracted or not getattr(label, "retracted", False))
    ]
    labels.sort(key=lambda label: (NEVER if label.t is None else label.t, describe(label)))
    if as_json:
        print(json.dumps(list(map(_readable, labels)), indent=1))
    elif labels:
        print(*map(describe, labels), sep="\n")
    else:
        print("no labels", file=sys.stderr)
    if recipients.failed:
        raise recipients.failure()


def confirm(*, sidecars: SocketOptions | None = None) -> None:
    """Let through the retractions that `serve --labels-guard` is holding back."""
    recipients = (sidecars or SocketOptions()).sidecars()
    for endpoint, count in recipients.confirm():
        print(f"{endpoint}: {f'{count:,} labels retracted' if count else 'nothing was waiting'}")
    if recipients.failed:
        raise recipients.failure()


def publish(
    file: Path,
    *,
    name: str | None = None,
    follow: bool = False,
    confirm: bool = False,
    config: Path | None = None,
    timeout: str = "5s",
    broker: BrokerOptions | None = None,
    table: Annotated[TableOptions | None, LABELS_FILE] = None,
) -> None:
    """Bring a broker's retained labels up to date with a labels file.

    Args:
        file: A table as for `serve --labels`. Rows that have vanished from it are retracted.
        name: What the broker knows the file by. Default: its name, without the folder.
        follow: Keep running, and publish whenever the file changes.
        confirm: Publish even if that retracts more than half of ten or more labels.
        config: The settings file, for its [sources] and `max_future`.
        timeout: How long to wait for an answer.
    """
    from streameval.live.sending.publishing import publish_file
    from streameval.live.sending.retained import BrokerRecipients
    from streameval.settings import Settings

    if (address := (broker or BrokerOptions()).broker()) is None:
        raise StreamevalError("give the broker with --mqtt URL")
    if follow and confirm:
        raise StreamevalError("--confirm is for one snapshot, so it cannot go with --follow")
    inputs = (table or TableOptions()).inputs_of(str(file))
    settings, patience = Settings() if config is None else Settings.load(config), seconds(timeout)

    def once() -> None:
        recipients = BrokerRecipients(address, patience)
        sent, source = publish_file(
            inputs, settings, recipients, name or file.name, confirm=confirm
        )
        if sent or not follow:
            print(*map(describe, sent), f"{len(sent):,} changed, {recipients.outcome()}", sep="\n")
        if source.problem:
            raise StreamevalError(source.problem)

    if not follow:
        return once()
    while True:
        # An unchanged file is published again too, for a broker that has lost its messages.
        stamp, due = _stamp(file), time.monotonic() + _RECHECK
        try:
            once()
        except Exception as error:  # a reader may raise anything on half a file
            print(f"streameval: {error}", file=sys.stderr)
            due = time.monotonic() + _RETRY
        sys.stdout.flush()
        while _stamp(file) == stamp and time.monotonic() < due:
            time.sleep(_POLL)


def _touches(label: "Event", start: int, until: int) -> bool:
    """Whether any of its time lies in [start, until). A retraction by id has no time."""
    from streameval.core.assets.revisions import span_of
    from streameval.records import SpanRecord

    if label.t is None:
        return (start, until) == (NEVER, FOREVER)
    first, end = span_of(label) if isinstance(label, SpanRecord) else (label.t, label.t + 1)
    return first < until and end > start


def _stamp(file: Path) -> int | None:
    try:
        return os.stat(file).st_ctime_ns
    except OSError:
        return None


def _readable(label: "Event") -> dict[str, Any]:
    from streameval.records import to_map, type_of

    times = [name for name, key in type_of(label).keys.items() if key.form.endswith("time")]
    keys = to_map(label)
    del keys["unit"]
    return keys | {name: format_time(keys[name]) for name in times if name in keys}
