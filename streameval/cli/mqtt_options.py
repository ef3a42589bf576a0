"""The flags that name an MQTT broker."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from cyclopts import Parameter

from streameval.errors import StreamevalError, require_extra

if TYPE_CHECKING:
    from ssl import SSLContext

    from streameval.live.sources.mqtt_link import Broker

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_PASSWORD_VARIABLE = "STREAMEVAL_MQTT_PASSWORD"


@Parameter(name="*", group="MQTT")
@dataclass(frozen=True, kw_only=True)
class BrokerOptions:
    mqtt: str | None = None
    "The broker: mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS."
    mqtt_password_file: Path | None = None
    "A file that holds the password. Default: $STREAMEVAL_MQTT_PASSWORD."
    mqtt_ca: Path | None = None
    "The certificates to trust (PEM). Default: the system's."
    mqtt_cert: Path | None = None
    "A client certificate (PEM)."
    mqtt_key: Path | None = None
    "Its private key, if that is in another file."

    def broker(self) -> "Broker | None":
        if self.mqtt is None:
            if given := [field.name for field in fields(self) if getattr(self, field.name)]:
                raise StreamevalError(f"--{given[0].replace('_', '-')} needs --mqtt URL")
            return None
        require_extra("mqtt", "--mqtt", "paho")
        from streameval.live.sources.mqtt_link import Broker

        # No message quotes the URL, which may hold a password.
        try:
            url = urlsplit(self.mqtt)
            host, port = url.hostname or "", url.port or _PORTS[url.scheme]
            if url.scheme not in _PORTS or not host.encode("idna"):
                raise ValueError
        except (ValueError, KeyError):
            raise StreamevalError("--mqtt: write mqtt://[USER@]HOST[:PORT], or mqtts://") from None
        if url.path.strip("/") or url.query or url.fragment:
            raise StreamevalError("--mqtt: the URL ends at the port; give topics with --mqtt-topic")
        password = self._password(url.password)
        if password is not None and not url.username:
            raise StreamevalError("--mqtt: a password needs a user, as in mqtt://USER@HOST")
        return Broker(
            host=host,
            port=port,
            username=unquote(url.username) if url.username else None,
            password=password,
            tls=self._tls(url.scheme),
        )

    def _password(self, in_url: str | None) -> str | None:
        if self.mqtt_password_file is None:
            return unquote(in_url) if in_url else os.environ.get(_PASSWORD_VARIABLE) or None
        try:
            return self.mqtt_password_file.read_text("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise StreamevalError(f"{self.mqtt_password_file} is not UTF-8") from None

    def _tls(self, scheme: str) -> "SSLContext | None":
        import ssl

        if scheme == "mqtt":
            if self.mqtt_ca or self.mqtt_cert or self.mqtt_key:
                raise StreamevalError("--mqtt: certificates need an mqtts:// URL")
            return None
        if self.mqtt_key and not self.mqtt_cert:
            raise StreamevalError("--mqtt-key needs --mqtt-cert")
        try:
            context = ssl.create_default_context(cafile=self.mqtt_ca)
        except OSError as error:
            raise StreamevalError(f"--mqtt-ca {self.mqtt_ca}: {error.strerror}") from None
        try:
            if self.mqtt_cert:
                # With no password given, OpenSSL would wait for one at the terminal.
                context.load_cert_chain(self.mqtt_cert, self.mqtt_key, password="")
        except OSError as error:
            raise StreamevalError(
                f"--mqtt-cert {self.mqtt_cert}: {error.strerror}; "
                "it needs a PEM certificate and its unencrypted key"
            ) from None
        return context


@Parameter(name="*", group="MQTT")
@dataclass(frozen=True, kw_only=True)
class MqttOptions(BrokerOptions):
    mqtt_topic: tuple[str, ...] = ()
    """A topic filter; repeat for more. Default streameval/#.
    The levels {asset}, {model}, {class} and {type} fill keys that a record leaves out."""
    mqtt_client_id: str | None = None
    "Names the session that the broker keeps. Default: made from the host name and the topics."

    def broker(self) -> "Broker | None":
        if (broker := super().broker()) is None:
            return None
        from streameval.live.topics import Topic

        topics = tuple(map(Topic, self.mqtt_topic or ["streameval/#"]))
        return replace(broker, topics=topics, client_id=self.mqtt_client_id)
