"""Records from an MQTT broker. A message is acknowledged only once the sidecar has stored it."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from streameval.errors import shown
from streameval.live.door import Message
from streameval.live.sources.mqtt_link import LABEL_TOPICS, Broker, MqttLink
from streameval.live.topics import Topic, widest
from streameval.live.wire.decoding import Decoder
from streameval.times import NO_TIME

log = logging.getLogger("streameval")


class MqttSource:
    """Subscribes in a session that the broker keeps while the sidecar is away."""

    def __init__(
        self, broker: Broker, put: Callable[[Message], None], mapped: Iterable[Topic] = ()
    ) -> None:
        """`mapped` are the topics of source blocks. They have no part in the session's name."""
        self._link = MqttLink(broker, broker.session(), self._on_up, self._report, self._on_message)
        self.connected = False  # and subscribed
        self.problem: str | None = f"MQTT broker {broker}: connecting"
        self._broker, self._put, self._mapped = broker, put, tuple(mapped)
        self._client: Any = None
        self._asked: dict[int, list[str]] = {}  # the filters of each SUBSCRIBE, by its packet id
        self._held: list[str] = []  # the filters that the session has been given
        self._refused: list[str] = []
        self._stopping = self._told_of_stray = False
        self._unstored = 0
        self._changed = threading.Condition()

    def start(self) -> None:
        self._link.start()

    def follow(self, mapped: Iterable[Topic]) -> None:
        """The blocks have changed. Filters that stay are not subscribed to again."""
        with self._changed:
            self._mapped = tuple(mapped)
            if self._client is not None and self._client.is_connected():
                self._subscribe(self._client)
                if not self._asked:
                    self._report_filters()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            # What is stored and not acknowledged would come again after the restart.
            self._changed.wait_for(lambda: not self._unstored, timeout=2)
        self._link.stop()
        self.connected = False

    def _report_filters(self) -> None:
        refused = self._refused = [each for each in self._refused if each in self._held]
        self._report(f"refused a subscription to {', '.join(refused)}" if refused else None, True)

    def _report(self, problem: str | None, is_news: bool = False) -> None:
        text = problem and f"MQTT broker {self._broker}: {problem}"
        if (is_news or text != self.problem) and not self._stopping:
            if text is None:
                filters = ", ".join(self._held)
                version = self._link.version
                log.info("MQTT %s broker %s: subscribed to %s", version, self._broker, filters)
            else:
                log.warning("%s", text)
        self.connected, self.problem = text is None, text

    def _on_up(self, client: Any, has_session: bool) -> None:
        with self._changed:
            self._client, client.on_subscribe = client, self._on_subscribe
            if has_session and self._held and not (self._asked or self._refused):
                self._report(None)  # subscribing again would bring all retained messages again
                self._fetch_labels(client)
            else:
                self._held, self._refused = [], []
            self._asked = {}
            self._subscribe(client)

    def _subscribe(self, client: Any) -> None:
        named = [topic.filter for topic in (*self._broker.topics, *self._mapped)]
        # A session from before may hold a filter that a block's wider one now covers.
        wanted, before = widest(named), self._held
        if new := [each for each in wanted if each not in before]:
            self._asked[client.subscribe([(each, 1) for each in new])[1]] = new
        if old := [each for each in dict.fromkeys(before or named) if each not in wanted]:
            client.unsubscribe(old)
        self._held = wanted

    def _fetch_labels(self, client: Any) -> None:
        """The session's queue may have overflowed meanwhile, so ask for the retained labels."""
        if own := [(each, 1) for each in self._held if each.startswith(LABEL_TOPICS)]:
            client.subscribe(own)
        elif self._own_keys(f"{LABEL_TOPICS}asset/type/id") is not None:
            client.subscribe(f"{LABEL_TOPICS}#", 1)
            client.unsubscribe(f"{LABEL_TOPICS}#")

    def _on_subscribe(self, client: Any, _: Any, mid: int, reasons: Any, properties: Any) -> None:
        with self._changed:
            if (filters := self._asked.pop(mid, None)) is None:
                return
            granted = list(zip(filters, reasons, strict=False))
            self._refused += [each for each, reason in granted if reason.is_failure]
            self._report_filters()
        if any(reason.value == 0 for _, reason in granted):
            log.warning("MQTT broker %s grants only QoS 0: messages can be lost", self._broker)

    def _own_keys(self, name: str) -> dict[str, str] | None:
        """The keys that a topic fills, by the first --mqtt-topic that matches it."""
        return next((k for t in self._broker.topics if (k := t.keys(name)) is not None), None)

    def _on_message(self, client: Any, message: Any) -> None:
        name, arrived = message.topic, NO_TIME if message.retain else time.time_ns()
        keys = self._own_keys(name)
        is_stray = keys is None and all(topic.keys(name) is None for topic in self._mapped)
        if is_stray and not self._told_of_stray:
            self._told_of_stray = True
            log.warning("MQTT: ignoring %s, which an earlier session subscribed to", shown(name))
        with self._changed:
            if self._stopping:
                return
            self._unstored += 1
        stored = functools.partial(self._acknowledge, client, message.mid, message.qos)
        if is_stray or not message.payload:  # an empty one only clears a retained message
            stored()
        else:
            read = functools.partial(Decoder.add, defaults=keys)
            self._put(
                Message(
                    [message.payload],
                    read,
                    lambda _: stored(),
                    is_urgent=message.qos > 0,
                    topics=[name],
                    arrivals=[arrived],
                )
            )

    def _acknowledge(self, client: Any, mid: int, qos: int) -> None:
        with self._changed:
            if client.is_connected():  # a packet id means nothing on a later connection
                client.ack(mid, qos)
            self._unstored -= 1
            self._changed.notify_all()
