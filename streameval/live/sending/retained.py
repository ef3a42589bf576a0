"""Labels as retained MQTT messages, one on each topic, for sidecars that cannot be reached.

The broker is the only memory. A label's payload is its whole record, with the sending time as
`rev`. One from a file also names that `file`, and carries the `row` that it had there.
"""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import structs

from streameval.errors import RecordError, StreamevalError
from streameval.live.inquiries import LabelsInquiry
from streameval.live.sending.labelling import Recipients
from streameval.live.sources.mqtt_link import LABEL_TOPICS, Broker, MqttLink
from streameval.parsing import parse_record
from streameval.records import (
    EVERY_ASSET,
    Amendable,
    Event,
    Labelled,
    asset_of,
    own_identity,
    to_map,
    type_of,
)

_QUIET = 0.25  # seconds. MQTT does not say when the last retained message has come


class Retained(NamedTuple):
    label: Event
    origin: dict[str, Any]  # `file` and `row`, or nothing


def topic_of(label: Event) -> str:
    """Equal for the revisions of one label, and for the marks of one asset."""
    kind = type_of(label)
    if isinstance(label, Amendable) and label.id is not None:
        return _topic(asset_of(label), kind.name, label.id)
    own: Hashable = ()
    if isinstance(label, Amendable):
        own = own_identity(label)
    elif not isinstance(label, Labelled):
        own = tuple(getattr(label, key.field) for key in kind.keys.values() if key.name != "asset")
    parts = own if isinstance(own, tuple) else (own,)
    return f"{_topic(asset_of(label), kind.name)}/@{'@'.join(_level(str(p)) for p in parts)}"


def _topic(*levels: str) -> str:
    return LABEL_TOPICS + "/".join(map(_level, levels))


def _level(text: str) -> str:
    return "".join(c if c.isprintable() and c not in "%/+#@" else quote(c, safe="") for c in text)


class BrokerRecipients(Recipients):
    """A broker, and through it every sidecar that subscribes, now or later."""

    _WHY_UNKNOWN = (
        "A broker has only the labels that were sent through it, and shows only those that its ACL "
        "lets you read. Replace another with `label add`, or use `label retract --force`"
    )

    def __init__(self, broker: Broker, timeout: float) -> None:
        super().__init__()
        self._broker, self._timeout = broker, timeout
        self._fetched: dict[str | None, dict[str, Retained]] = {}  # by asset, then by topic

    def retained(self, asset: str | None) -> dict[str, Retained]:
        """By topic, of one asset or of all."""
        if asset not in self._fetched:
            with self._connected() as session:
                self._fetched[asset] = session.fetch(asset)
        return self._fetched[asset]

    def _standing(self, asset: str, kind: str, name: str) -> Amendable | None:
        found = self.retained(asset).get(_topic(asset, kind, name))
        return found.label if found and isinstance(found.label, Amendable) else None

    def labels(self, inquiry: LabelsInquiry) -> list[Event]:
        assets = [None] if inquiry.asset is None else {inquiry.asset, EVERY_ASSET}
        found = (each.label for asset in assets for each in self.retained(asset).values())
        return list(filter(inquiry.takes, found))

    def assets_of(self, model: str) -> list[str]:
        raise StreamevalError("a broker does not know a model's assets; give --asset")

    def send(self, records: Sequence[Event]) -> list[Event]:
        return self.publish([Retained(record, {}) for record in records])

    def outcome(self) -> str:
        return f"retained by {self._broker}"

    def publish(self, labels: Sequence[Retained]) -> list[Event]:
        """Returns what is retained in their places. One without an origin keeps the old one."""
        self._fetched.clear()
        assets = {asset_of(label) for label, _ in labels}
        scope = assets.pop() if len(assets) == 1 else None
        with self._connected() as session:
            known = session.fetch(scope)
            sent = {}
            for label, origin in labels:
                topic = topic_of(label)
                known[topic] = sent[topic] = _successor(known.get(topic), label, origin)
            session.publish(sent)
            # Under MQTT 3.1.1, a broker acknowledges even what its ACL makes it drop.
            now = session.fetch(scope)
        if missing := [topic for topic in sent if now.get(topic) != sent[topic]]:
            raise StreamevalError(
                f"MQTT broker {self._broker} does not retain {len(missing):,} of {len(sent):,} "
                f"labels as sent, such as {missing[0]}. Its ACL must let this user read and write "
                "there; or another change came meanwhile"
            )
        return [label for label, _ in sent.values()]

    @contextlib.contextmanager
    def _connected(self) -> Iterator["_BrokerVisit"]:
        session = _BrokerVisit(self._broker, self._timeout)
        try:
            session.connect()
            yield session
        finally:
            session.close()


def is_outdated(label: Event, before: Retained | None) -> bool:
    """Whether it is a mark that would not move the retained one forward."""
    old = before and before.label
    return isinstance(label, Labelled) and isinstance(old, Labelled) and label.t <= old.t


def _successor(before: Retained | None, label: Event, origin: dict[str, Any]) -> Retained:
    """What to retain for a label, in place of `before`."""
    if before and is_outdated(label, before):
        return before
    if isinstance(label, Amendable):
        # Milliseconds, which any JSON reader holds exactly. A clock that is behind must not lose.
        least = getattr(before and before.label, "rev", 0) + 1
        label = structs.replace(label, rev=max(time.time_ns() // 10**6, least))
    return Retained(label, origin or (before.origin if before else {}))


class _BrokerVisit:
    """One connection. Each wait ends with an error once nothing has come for `timeout`."""

    def __init__(self, broker: Broker, timeout: float) -> None:
        self._broker, self._timeout = broker, timeout
        self._link = MqttLink(broker, None, self._on_up, self._on_down, self._on_message)
        self._client: Any = None
        self._problem: str | None = None
        self._found: dict[str, Retained] = {}
        self._answers: dict[int, Any] = {}  # by packet id
        self._changed = threading.Condition()
        self._heard_at = time.monotonic()

    def connect(self) -> None:
        self._link.start()
        self._wait(lambda: self._client is not None)

    def close(self) -> None:
        self._link.stop()

    def fetch(self, asset: str | None) -> dict[str, Retained]:
        topics = f"{LABEL_TOPICS}#" if asset is None else f"{_topic(asset)}/#"
        self._found = {}
        (granted,) = self._answer(self._client.subscribe(topics, 1)[1])
        if granted.is_failure:
            raise StreamevalError(f"MQTT broker {self._broker} refused a subscription to {topics}")
        # The answer to this queues behind the retained messages that the broker has begun to send.
        self._answer(self._client.unsubscribe(f"{LABEL_TOPICS}none")[1])
        self._wait(lambda: time.monotonic() >= self._heard_at + _QUIET)
        self._answer(self._client.unsubscribe(topics)[1])
        return dict(self._found)

    def publish(self, labels: dict[str, Retained]) -> None:
        items = list(labels.items())
        for start in range(0, len(items), 1000):  # there are only so many packet ids
            sent = [
                self._client.publish(topic, json.dumps(to_map(label) | origin), 1, retain=True).mid
                for topic, (label, origin) in items[start : start + 1000]
            ]
            for packet in sent:
                self._answer(packet)

    def _answer(self, packet: int) -> Any:
        self._wait(lambda: packet in self._answers)
        return self._answers.pop(packet)

    def _wait(self, condition: Callable[[], bool]) -> None:
        started = time.monotonic()
        with self._changed:
            while not condition():
                is_late = time.monotonic() > max(started, self._heard_at) + self._timeout + _QUIET
                if self._problem or is_late:
                    problem = self._problem or f"no answer within {self._timeout:g} s"
                    raise StreamevalError(f"MQTT broker {self._broker}: {problem}")
                self._changed.wait(0.05)

    def _on_up(self, client: Any, _: bool) -> None:
        client.on_subscribe = client.on_unsubscribe = client.on_publish = self._on_answer
        self._client = self._client or client

    def _on_down(self, problem: str) -> None:
        self._problem = problem

    def _on_answer(self, client: Any, _: Any, packet: int, reasons: Any, __: Any) -> None:
        with self._changed:
            self._answers[packet], self._heard_at = reasons, time.monotonic()
            self._changed.notify_all()

    def _on_message(self, client: Any, message: Any) -> None:
        self._heard_at = time.monotonic()
        # What is no label, or is not on its own topic, was not published by this command.
        with contextlib.suppress(RecordError, ValueError, RecursionError):
            raw = json.loads(message.payload)
            label: Any = parse_record(raw)
            if message.retain and type_of(label).is_label and topic_of(label) == message.topic:
                origin = {key: raw[key] for key in ("file", "row") if key in raw}
                self._found[message.topic] = Retained(label, origin)
