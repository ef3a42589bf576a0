"""What `serve` says when it cannot start, or should not be started so."""

import logging

import pytest

from streameval.core import jit
from streameval.errors import StreamevalError
from streameval.live import service
from streameval.live.wire import sockets
from streameval.live.wire.sockets import Sockets, is_local
from tests.support import command

FREE = "--listen", "127.0.0.1:0"
PULL = "--bind", "tcp://127.0.0.1:*"


@pytest.fixture(autouse=True)
def no_log_handler_left_behind(monkeypatch):
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--bind", "5555"], "--bind 5555: write tcp://HOST:PORT"),
        (["--bind-acked", "tcp://127.0.0.1"], "write tcp://HOST:PORT"),
        (["--bind", "ipc://" + "x" * 200], "an ipc path holds at most"),
        (["--bind", "ipc://file"], "there is a file at this path"),
        ([*PULL, "--state", "file"], "this is a file, not a folder"),
        ([*PULL, "--state", "state", "--state-cap", "12"], "write a size of 1MB or more"),
        ([*PULL, "--state-cap", "1GB"], "--state-cap needs --state"),
        ([*PULL, "--timezone", "UTC"], "--timezone needs --labels"),
        ([*PULL, "--labels", "absent.csv"], "absent.csv"),
        ([*PULL, "--curve-key", "file"], "without an allow-list any key gets in"),
        ([*PULL, "--curve-key", "file", "--curve-clients", "."], "file is not a key file"),
        ([*PULL, "--curve-key", "own.key", "--curve-clients", "."], "give the .key_secret file"),
        ([*PULL, "--curve-key", "own.key_secret", "--curve-clients", "x"], "x is not a folder"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, capsys, flags, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("precious")
    command(capsys, "keygen", "own")
    status, out, err = command(capsys, "serve", *FREE, *flags)
    assert (status, out) == (2, "")
    assert said in err
    assert (tmp_path / "file").read_text() == "precious"


@pytest.mark.parametrize("scheme", ["tcp", "ipc"])
def test_another_sidecar_s_address_is_not_taken(tmp_path, scheme):
    first = Sockets(["tcp://127.0.0.1:*" if scheme == "tcp" else f"ipc://{tmp_path}/in"])
    try:
        with pytest.raises(StreamevalError, match="is another sidecar running"):
            Sockets(acked=[first.addresses[0][1]])
    finally:
        first.close()


def test_binding_beyond_loopback_without_curve_gives_a_warning(monkeypatch, caplog):
    # Nothing is bound: the test would open this machine to its network.
    monkeypatch.setattr(sockets, "_bind", lambda _, endpoint: endpoint)
    Sockets(["tcp://127.0.0.2:1", "tcp://0.0.0.0:2", "ipc://in"], ["tcp://[::1]:3"]).close()
    (warning,) = caplog.messages
    assert warning.startswith("--bind tcp://0.0.0.0:2 reaches beyond loopback without CURVE")
    assert not is_local("tcp://[::]:1")


@pytest.mark.parametrize(
    ("flags", "pull", "acked"),
    [
        ([], ("tcp://127.0.0.1:5555",), ("tcp://127.0.0.1:5556",)),
        (["--bind-acked", "ipc://a"], (), ("ipc://a",)),
        (["--subscribe", "ipc://a"], (), ()),
    ],
)
def test_both_sockets_open_unless_one_is_named(monkeypatch, capsys, flags, pull, acked):
    setups = []
    monkeypatch.setattr(service.Service, "run", lambda self, _: setups.append(self._setup))
    assert command(capsys, "serve", *flags)[0] == 0
    assert (setups[0].pull, setups[0].acked, setups[0].listen) == (pull, acked, "127.0.0.1:9464")


def test_it_says_when_the_kernels_cannot_be_cached(monkeypatch, capsys, caplog):
    monkeypatch.setattr(jit, "mode", lambda: "uncached")
    command(capsys, "serve", *FREE, "--bind", "nowhere")
    assert "set NUMBA_CACHE_DIR to a writable folder" in caplog.text
