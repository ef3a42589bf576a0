"""streameval serve"""

import re
from pathlib import Path

from streameval.cli.flags import Texts
from streameval.cli.labels_file_options import LabelsFileOptions
from streameval.cli.mqtt_options import MqttOptions
from streameval.cli.settings_options import SettingsOptions
from streameval.errors import StreamevalError, shown

_PULL, _ACKED = "tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556"
_SIZES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SIZES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def run(
    *,
    bind: Texts = (),
    bind_acked: Texts = (),
    subscribe: Texts = (),
    listen: str = "127.0.0.1:9464",
    token_file: Path | None = None,
    read_token_file: Path | None = None,
    state: Path | None = None,
    state_cap: str | None = None,
    curve_key: Path | None = None,
    curve_clients: Path | None = None,
    labels: LabelsFileOptions | None = None,
    mqtt: MqttOptions | None = None,
    settings: SettingsOptions | None = None,
) -> None:
    """Run the sidecar: records in, Prometheus metrics out.

    With no socket and no broker named, it binds tcp://127.0.0.1:5555 (PULL) and :5556
    (acknowledged). It prints its addresses, then `ready`. SIGTERM stops it cleanly, and SIGHUP
    reads the settings and the tokens again.

    Args:
        bind: A PULL socket: tcp://HOST:PORT or ipc://PATH. Port * takes a free one.
        bind_acked: A ROUTER socket that acknowledges what is stored; Producer sends here.
        subscribe: A PUB socket to connect to. Each of these three may be repeated.
        listen: HOST:PORT of /metrics, /summary and the console.
        token_file: Turns on writing over HTTP, for those who send a token from this file.
        read_token_file: Reading over HTTP then needs a token, from this file or --token-file.
        state: A folder for the journal and checkpoints, so that a restart loses nothing.
        state_cap: The most disk that folder may use. Default 1GB.
        curve_key: The sidecar's .key_secret file. It encrypts every ZeroMQ socket.
        curve_clients: A folder with the .key file of each client that may connect.
    """
    if state_cap is not None and state is None:
        raise StreamevalError("--state-cap needs --state DIR")
    if (curve_key is None) != (curve_clients is None):
        raise StreamevalError(
            "--curve-key and --curve-clients go together: without an allow-list any key gets in"
        )
    cap = _parse_size(state_cap or "1GB")
    broker = (mqtt or MqttOptions()).broker()
    if not (bind or bind_acked or subscribe or broker):
        bind, bind_acked = (_PULL,), (_ACKED,)

    import logging

    from streameval.live.service import Service, Setup
    from streameval.live.web.tokens import Tokens
    from streameval.live.wire.curve import Curve

    logging.basicConfig(format="%(asctime)s streameval %(levelname)s: %(message)s")
    logging.getLogger("streameval").setLevel(logging.INFO)
    setup = Setup(
        load_settings=(settings or SettingsOptions()).load,
        pull=bind,
        acked=bind_acked,
        subscribe=subscribe,
        listen=listen,
        tokens=Tokens(token_file, read_token_file),
        state=state,
        state_cap=cap,
        curve=Curve(curve_key, curve_clients) if curve_key and curve_clients else None,
        broker=broker,
        labels=(labels or LabelsFileOptions()).inputs(),
        labels_guard=labels is not None and labels.labels_guard,
    )
    Service(setup).run(lambda line: print(line, flush=True))


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([kmgt]i?|)b?", text.lower(), re.ASCII)
    if match is None or (size := int(float(match[1]) * _SIZES[match[2]])) < 10**6:
        raise StreamevalError(f"--state-cap {shown(text)}: write a size of 1MB or more, like 500MB")
    return size
