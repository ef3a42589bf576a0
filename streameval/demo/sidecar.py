"""A real `streameval serve` process for the demo."""

import contextlib
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from streameval.errors import StreamevalError

FREE_PORT = "127.0.0.1:0"


def usual_port_if_free(port: int = 9464) -> str:
    """Where Prometheus would look for a sidecar."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return FREE_PORT
    return f"127.0.0.1:{port}"


@contextlib.contextmanager
def sidecar(settings: str, listen: str) -> Iterator[tuple[str, str]]:
    """Gives its acknowledged endpoint and its URL, once it is ready."""
    with tempfile.TemporaryDirectory(prefix="streameval-demo-") as folder:
        config, log = Path(folder, "settings.toml"), Path(folder, "log")
        config.write_text(settings)
        # Never the usual ZeroMQ ports: a real device must not be acknowledged by a demo.
        flags = ["--config", str(config), "--bind-acked", "tcp://127.0.0.1:*", "--listen", listen]
        command = [sys.executable, "-m", "streameval", "serve", *flags]
        with log.open("wb") as errors:
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        with process:
            try:
                addresses = {}
                for line in process.stdout or ():
                    name, _, addresses[name] = line.strip().partition(" ")
                    if name == "ready":
                        break
                else:
                    said = log.read_text(errors="replace").strip()
                    raise StreamevalError(f"the demo's sidecar did not start:\n{said}")
                yield addresses["acked"], addresses["http"]
            finally:
                process.kill()  # it keeps no state
