"""A sidecar in this process, with no sockets and no loop, so that a test decides every step."""

import json
import time
from types import SimpleNamespace

import msgpack

from streameval.core.engine import Engine
from streameval.live.deriver import Deriver
from streameval.live.door import Message
from streameval.live.settings_change import SettingsChange
from streameval.live.sidecar import Sidecar
from streameval.live.wire.inlets import RouterInlet
from streameval.settings import Settings
from streameval.state.applier import Applier
from streameval.state.folder import claim
from streameval.state.recovery import Recovery
from streameval.state.store import DEFAULT_CAP, Store
from streameval.times import SECOND
from tests.support import command

T0 = 1_700_000_000


def frames(start, count, alarms=(), **keys):
    """One a second from T0 + start. Those at `alarms` are over the threshold."""
    return [
        {"type": "frame", "t": T0 + at, "score": 0.9 if at in alarms else 0.1, **keys}
        for at in range(start, start + count)
    ]


def fault(start, end, **keys):
    return {"type": "fault", "t": T0 + start, "end": T0 + end, **keys}


def events(summary, model="default"):
    """(tp, fn, fp)"""
    return tuple(summary["models"][model]["events"][key] for key in ("tp", "fn", "fp"))


def replayed(capsys, *arguments):
    """The summary, and what was said beside it."""
    status, out, err = command(capsys, "replay", *arguments, "--json")
    assert status == 0, err
    return json.loads(out), " ".join(err.split())


def routed(sidecar, messages, sent=None):
    """Submit messages as a ROUTER socket gives them. Returns each reply with its way back."""
    sent = [] if sent is None else sent
    router = RouterInlet(SimpleNamespace(send_multipart=sent.append), sidecar.answer)
    sidecar.submit([router.message(parts) for parts in messages])
    sidecar.send_replies()
    # A header in JSON gets its reply in JSON.
    return [(p[:-1], (json.loads if p[-1][:1] == b"{" else msgpack.unpackb)(p[-1])) for p in sent]


class Rig:
    """Making a second one on the same folder is a restart after SIGKILL."""

    def __init__(self, folder=None, settings=None, cap=DEFAULT_CAP):
        self.settings = Settings(settings)
        if folder is None:
            self.sidecar = Sidecar(Applier(Engine(self.settings, live=True)))
            self._begin()
            return
        with claim(folder):
            self.recovery = Recovery(folder, self.settings)
            self.recovery.catch_up()
            self.entries_read = self.recovery.entries_read
            self.sidecar = Sidecar(self.recovery.applier, Store(self.recovery, cap))
        self._begin()
        self.sidecar.tend_store()

    def _begin(self):
        self.deriver = Deriver(self.sidecar)
        self.change = SettingsChange(self.sidecar, self.deriver)
        self.change_to(self.settings.raw)

    def change_to(self, settings):
        """As SIGHUP does."""
        self.change.begin(Settings(settings))
        self.change.finish()
        self.settings = Settings(settings)

    def send(self, *records):
        payloads = [r if isinstance(r, bytes) else msgpack.packb(r) for r in records]
        self.sidecar.submit([Message(payloads)])
        self.sidecar.tend_store()

    def send_acked(self, *messages, boot="b"):
        """Each is (seq, from, records). Returns the replies."""
        headers = [{"producer": "p", "boot": boot, "seq": m[0], "from": m[1]} for m in messages]
        parts = [
            [b"peer", msgpack.packb(header), msgpack.packb(message[2])]
            for header, message in zip(headers, messages, strict=True)
        ]
        return [reply for _, reply in routed(self.sidecar, parts)]

    def summary(self):
        return self.sidecar.engine.evaluate().summary()

    def health(self):
        return self.sidecar.health()


class Clocks:
    """Stands in for this machine's two clocks."""

    def __init__(self, monkeypatch):
        self.wall, self.monotonic = T0 * SECOND, 1000 * SECOND
        monkeypatch.setattr(time, "time_ns", lambda: self.wall)
        monkeypatch.setattr(time, "monotonic_ns", lambda: self.monotonic)

    def advance(self, seconds):
        self.wall += int(seconds * SECOND)
        self.monotonic += int(seconds * SECOND)
