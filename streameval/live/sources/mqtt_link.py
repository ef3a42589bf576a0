"""A connection to an MQTT broker that is made again for as long as it takes."""

import hashlib
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streameval.errors import require_extra

if TYPE_CHECKING:
    from paho.mqtt.client import Client, MQTTMessage

    from streameval.live.topics import Topic

# Messages that the broker may send ahead of their acknowledgements. What it may not send waits in
# its queue, which in Mosquitto overflows at 1,000.
RECEIVE_MAXIMUM = 65_535
LABEL_TOPICS = "streameval/labels/"  # `label --mqtt` retains each label below this
_NEVER_EXPIRES = 2**32 - 1
_WRONG_VERSION = 132  # paho also gives this for the refusal of a 3.1.1 broker
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 8.0


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    topics: "tuple[Topic, ...]" = ()
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    client_id: str | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    def session(self) -> str:
        """The same after a restart, so that the broker keeps messages while the sidecar is away."""
        named = repr([socket.gethostname(), *(topic.filter for topic in self.topics)])
        # 23 letters and digits are what every broker must accept.
        return self.client_id or f"streameval{hashlib.sha256(named.encode()).hexdigest()[:13]}"


class MqttLink:
    """Tries MQTT 5, then 3.1.1. With a `session`, the broker keeps messages between connections.

    Each connection has a new client, so nothing that belongs to one is sent on the next.
    `on_up` gets the client and whether the session was there, and `on_down` gets the cause.
    """

    def __init__(
        self,
        broker: Broker,
        session: str | None,
        on_up: Callable[["Client", bool], None],
        on_down: Callable[[str], None],
        on_message: Callable[["Client", "MQTTMessage"], None],
    ) -> None:
        require_extra("mqtt", "--mqtt", "paho")
        self.version = "5"
        self._broker, self._session = broker, session
        self._on_up, self._on_down, self._on_message = on_up, on_down, on_message
        self._stopping, self._ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._ended.set()
        self._thread.join()

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while not self._stopping.is_set():
            try:
                reason = self._converse("5")
                # Some old brokers refuse a version that they do not know, and some hang up.
                if reason is None or reason.value == _WRONG_VERSION:
                    reason = self._converse("3.1.1")
            except (OSError, ValueError) as error:
                problem = f"cannot connect: {error}"
            else:
                if reason is None:
                    problem = "closed the connection at once; check mqtt:// against mqtts://"
                elif reason.is_failure:
                    problem = f"refused the connection: {reason}"
                else:
                    problem = "the connection was lost (it is, too, if two share a client id)"
                    pause = _FIRST_PAUSE
            self._on_down(problem)
            self._stopping.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _converse(self, version: str) -> Any:
        """One connection, to its end. Returns the broker's answer to CONNECT, if it gave one."""
        self.version, answer = version, None
        self._ended.clear()
        if self._stopping.is_set():
            return None

        def on_connect(client: "Client", _: Any, flags: Any, reason: Any, __: Any) -> None:
            nonlocal answer
            answer = reason
            if not reason.is_failure:
                self._on_up(client, flags.session_present)

        client, options = self._client(version)
        client.on_connect = on_connect
        client.on_disconnect = lambda *_: self._ended.set()
        client.on_message = lambda client, _, message: self._on_message(client, message)
        client.connect(self._broker.host, self._broker.port, keepalive=30, **options)
        client.loop_start()
        self._ended.wait()
        if self._stopping.is_set():
            client.disconnect()
        client.loop_stop()
        return answer

    def _client(self, version: str) -> tuple["Client", dict[str, Any]]:
        """A new client, and the options for its `connect`."""
        from paho.mqtt import client, enums, packettypes, properties

        broker, is_clean = self._broker, self._session is None
        made = client.Client(
            enums.CallbackAPIVersion.VERSION2,
            client_id=self._session or "",
            clean_session=None if version == "5" else is_clean,
            protocol=client.MQTTv5 if version == "5" else client.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=not is_clean,
        )
        if broker.username is not None:
            made.username_pw_set(broker.username, broker.password)
        if broker.tls is not None:
            made.tls_set_context(broker.tls)
        if version != "5":
            return made, {}
        wishes = properties.Properties(packettypes.PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        wishes.ReceiveMaximum = RECEIVE_MAXIMUM
        wishes.SessionExpiryInterval = 0 if is_clean else _NEVER_EXPIRES
        return made, {"clean_start": is_clean, "properties": wishes}
