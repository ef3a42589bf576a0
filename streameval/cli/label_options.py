"""What the `label` commands share: where labels go, and how times and labels are written."""

import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from streameval.cli.key_options import NO_KEYS, KeyOptions
from streameval.cli.mqtt_options import BrokerOptions
from streameval.errors import StreamevalError
from streameval.times import SECOND, flag_duration, format_time, parse_time

if TYPE_CHECKING:
    from streameval.live.sending.labelling import Recipients, SidecarRecipients
    from streameval.records import Amendable, Record

_LOCAL_SOCKET = ("tcp://127.0.0.1:5556",)
_LIKE_A_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d")


@Parameter(name="*", group="Sidecars")
@dataclass(frozen=True, kw_only=True)
class SocketOptions:
    to: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = _LOCAL_SOCKET
    "The --bind-acked socket of each sidecar."
    timeout: str = "5s"
    "How long to wait for an answer."
    keys: KeyOptions = NO_KEYS

    def sidecars(self) -> "SidecarRecipients":
        from streameval.live.sending.labelling import SidecarRecipients

        if not self.to:
            raise StreamevalError("--to names no sidecar")
        if any(endpoint.startswith("mqtt") for endpoint in self.to):
            raise StreamevalError("--to names sidecars; give a broker with --mqtt URL")
        return SidecarRecipients(self.to, self.keys.load(), seconds(self.timeout))


@Parameter(name="*", group="Sidecars")
@dataclass(frozen=True, kw_only=True)
class Sidecars(SocketOptions):
    broker: BrokerOptions | None = None

    def recipients(self) -> "Recipients":
        if (broker := (self.broker or BrokerOptions()).broker()) is None:
            return self.sidecars()
        if self.to != _LOCAL_SOCKET or self.keys != NO_KEYS:
            raise StreamevalError("labels go either to --mqtt, or --to sidecars with their keys")
        from streameval.live.sending.retained import BrokerRecipients

        return BrokerRecipients(broker, seconds(self.timeout))


def seconds(timeout: str) -> float:
    return flag_duration(timeout, "--timeout") / SECOND


def given_time(text: str | None, flag: str) -> int | None:
    if text is None:
        return None
    if text == "now" or text.endswith("ago"):
        ago = 0 if text == "now" else flag_duration(text.removesuffix("ago"), flag)
        return time.time_ns() // 10**6 * 10**6 - ago
    if _LIKE_A_DATE.fullmatch(text):
        raise StreamevalError(
            f"{flag} {text}: as seconds since the epoch this is in 1970. Write a time as "
            f"2026-03-14T08:05:00+01:00, or if you do mean seconds, {text}.0"
        )
    try:
        value: str | float = int(text) if text.isdecimal() else float(text)
    except ValueError:
        value = text  # a time with no zone is refused: a guess would shift a fault by hours
    return parse_time(value, key=flag)


def describe(record: "Record | Amendable") -> str:
    from streameval.records import to_map, type_of

    keys = to_map(record)
    words = [keys["type"]]
    forms = {name: key.form for name, key in type_of(record).keys.items()}
    first = [name for name in ("id", "asset", "model", "class") if name in forms]
    last = ("rev", "retracted")
    for key in (*first, *(name for name in forms if name not in (*first, *last)), *last):
        if (value := keys.get(key)) is not None:
            text = format_time(value) if forms[key].endswith("time") else repr(value)
            words.append(key if value is True else f"{key}={text}")
    return " ".join(words)
