"""Every decoder of the project as a function of bytes, with good inputs to start from.

A target may raise StreamevalError, which reaches a user as a message. Anything else is a crash.
"""

import contextlib
import gzip
import json
import shutil
import socket
import time
import tomllib
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgpack
import numpy as np

from bench.harness import check
from bench.mutations import RECORDS, read_plainly, read_quickly
from streameval.analysis.ranking import lint
from streameval.core.engine import Engine
from streameval.live.blocks.routing import LiveBlocks
from streameval.live.door import Message
from streameval.live.inquiries import INQUIRIES
from streameval.live.sidecar import Sidecar
from streameval.live.sources.half_written import why_half_written
from streameval.live.sources.label_memory import LabelMemory
from streameval.live.web.app import WebApp
from streameval.live.web.server import WebServer
from streameval.live.web.tokens import Tokens
from streameval.live.web.writing import Writer
from streameval.live.wire.decoding import Decoder
from streameval.parsing import parse_record
from streameval.setting_keys import parse_moment, parse_window
from streameval.settings import Settings
from streameval.state.applier import Applier
from streameval.state.blocks import pack_block, pack_twice, read_blocks
from streameval.state.folder import CHECKPOINT, LABEL_MEMORY, MARKER, claim, segment_name
from streameval.state.frame_blocks import pack_rows, unpack_rows
from streameval.state.journal import ENTRIES
from streameval.state.recovery import Recovery
from streameval.state.replay import read_state
from streameval.state.store import Store
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.read import read
from tests.sidecar.rig import routed
from tests.support import CASES, ROOT

_SETTINGS = Settings()
_BLOCKS = {
    name: block | {"topics": "s/{asset}"}
    for name, block in tomllib.loads("""
        plain = {}
        nested = { columns = { t = "meta.ts", score = "out.0.value" }, time_unit = "ms" }
        predicted = { columns = { predicted = "y" }, classes = "seal", arrival_time = true }
        log = { type = "alarm", transitions = { column = "state", start = "on", end = "off" } }
        edge = { preset = "edge-impulse", healthy_class = "idle" }
        telegraf = { preset = "telegraf", where = { name = "m" } }
        alerts = { preset = "alertmanager" }
        [orders]
        type = "fault"
        timezone = "Europe/Berlin"
        columns = { id = "wo.no", asset = "wo.tag", t = "wo.from", end = "wo.to" }
        cancelled = { void = true }
    """).items()
}
_OLD = ROOT / "tests" / "sidecar" / "format-1" / "pruned"
_TOKEN = "a-token-for-the-fuzz-run"
_PACKED = [msgpack.packb(record) for record in RECORDS]
_GOOD = msgpack.packb({"type": "frame", "asset": "witness", "t": 1, "score": 0.5})


class Target(NamedTuple):
    run: Callable[[bytes], object]
    seeds: list[bytes]


def targets(scratch: Path) -> dict[str, Target]:
    segment, checkpoint = _stored(scratch / "seed")
    entries = [bytes(block.body) for block in read_blocks(segment) if block.kind == ENTRIES]
    state, file = scratch / "state", scratch / "file"
    labels = {0: parse_record(RECORDS[10]), 1: parse_record(RECORDS[13])}
    LabelMemory(scratch).note([("default", labels)], 9, None)
    t = np.arange(70) ** 2
    header = {"producer": "p", "boot": "b", "seq": 2, "from": 1}
    texts = [
        json.dumps(r) for r in RECORDS if not isinstance(r.get("t"), bytes | msgpack.Timestamp)
    ]
    lines = "\n".join(texts).encode()

    def written(use: Callable[[Path], object], path: Path = file) -> Callable[[bytes], object]:
        return lambda data: (path.write_bytes(data), use(path))

    return {
        "messages": Target(_messages, [*_PACKED, msgpack.packb(RECORDS), texts[0].encode()]),
        "submitted": Target(_submitted, [*(text.encode() for text in texts), _PACKED[0]]),
        "posts": Target(_poster(scratch / "token"), _posts(lines)),
        "mapped messages": Target(_mapped, _vendors_messages()),
        "headers": Target(
            _headers,
            [
                msgpack.packb(header),
                json.dumps(header).encode(),
                msgpack.packb({"ask": "standing"}),
            ],
        ),
        "segments": Target(lambda data: _journal(state, data), [segment]),
        # Behind a right checksum, or no mutation would get past it.
        "entries": Target(lambda data: _journal(state, pack_block(1, data)), entries),
        "segments of format 1": Target(
            lambda data: _journal(state, data, version=1),
            [min(_OLD.glob("*.journal")).read_bytes()],
        ),
        "archive blocks": Target(_rows, [pack_rows({"t": t, "score": t / 8, "emitted": 2 * t})]),
        "checkpoints": Target(lambda data: _checkpoint(state, data), [checkpoint]),
        "label memory": Target(
            written(lambda _: LabelMemory(scratch).load(), scratch / LABEL_MEMORY),
            [(scratch / LABEL_MEMORY).read_bytes()],
        ),
        "times": Target(_times, [b"2026-03-14T08:05:00.25+01:00", b"1h30m", b"2.5s", b"17e8"]),
        "settings": Target(written(Settings.load), _files("rules/*/settings.toml")),
        "scoring files": Target(written(lint.check), _files("ranking/*.yaml")),
        "fault tables": Target(written(lambda path: _trace(path, "faults")), _files("exports/*")),
        "traces": Target(
            written(lambda path: _trace(path, "traces")),
            [lines, b"".join(_PACKED), b"asset,t,score,label\na,1,0.5,0\na,2,0.7,1\n"],
        ),
    }


def _files(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(CASES.glob(pattern))]


def _sidecar() -> Sidecar:
    return Sidecar(Applier(Engine(_SETTINGS, live=True)))


def _still_works(sidecar: Sidecar) -> None:
    sidecar.submit([Message([_GOOD])])
    counts = sidecar.engine.evaluate().summary()["input"]
    check("internal errors", counts["rejected"].get("internal_error"), None)
    check("the good frame counts", "witness" in sidecar.engine.assets(), True)


def _messages(data: bytes) -> None:
    payloads = [_GOOD, data, _GOOD]
    check("the quick path", read_quickly(payloads), read_plainly(payloads))


def _submitted(data: bytes) -> None:
    sidecar = _sidecar()
    read = partial(Decoder.add, defaults={"asset": "from-topic"})
    sidecar.submit([Message([data], read)])
    _still_works(sidecar)


def _vendors_messages() -> list[bytes]:
    at = "2026-03-14T08:05:00Z"
    alert = {"status": "firing", "labels": {"asset": "a"}, "startsAt": at, "fingerprint": "f"}
    metric = {
        "name": "m",
        "tags": {"asset": "a"},
        "fields": {"score": 0.5},
        "timestamp": 17 * 10**8,
    }
    messages = [
        {"meta": {"ts": 17 * 10**11}, "out": [{"value": 0.5}], "y": "seal"},
        {"wo": {"no": 7, "tag": "PU 7", "from": "14.03.2026 08:05", "to": None}, "void": False},
        [{"t": 17 * 10**8 + n, "state": state, "id": "e"} for n, state in enumerate(("on", "off"))],
        {"result": {"classification": {"idle": 0.25, "seal": 0.75}}},
        {"metrics": [metric, metric]},
        {"alerts": [alert | {"endsAt": "0001-01-01T00:00:00Z"}]},
        *RECORDS[:2],
    ]
    table = b"wo.no;wo.tag;wo.from;wo.to;void\n7;PU 7;14.03.2026 08:05;-;0\n"
    return [*(json.dumps(each).encode() for each in messages), *map(msgpack.packb, messages), table]


def _mapped(data: bytes) -> None:
    """Through every block: published, twice so that it shares a table, and posted."""
    sidecar = _sidecar()
    blocks = LiveBlocks(lambda: sidecar)
    blocks.use(blocks.read(_BLOCKS))
    published = Message([data] * 2, topics=["s/a", "s/b"], arrivals=[time.time_ns()] * 2)
    sidecar.submit(blocks.routed([published]))
    form = "csv" if b";" in data else "jsonl" if data[:1].isascii() else "msgpack"
    sidecar.submit([blocks.message(name, data, form) for name in blocks.names()])
    json.dumps(blocks.status())
    _still_works(sidecar)


def _posts(lines: bytes) -> list[bytes]:
    """Whole requests, as they come from the socket."""
    head = f"POST /records HTTP/1.1\r\nAuthorization: Bearer {_TOKEN}\r\n".encode()
    bodies = {
        b"Content-Type: application/json; charset=utf-8": lines.partition(b"\n")[0],
        b"Content-Type: application/x-ndjson\r\nExpect: 100-continue": lines[:400],
        b"Content-Type: application/msgpack": b"".join(_PACKED[:3]),
        b"Content-Type: text/csv": b"asset,t,score\na,1,0.5\n",
        b"Content-Type: text/jsonl\r\nContent-Encoding: gzip": gzip.compress(lines, mtime=0),
    }
    framings = (
        b"%s%s\r\nContent-Length: %d\r\n\r\n%s",
        b"%s%s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n",
    )
    return [f % (head, kind, len(body), body) for kind, body in bodies.items() for f in framings]


def _poster(token: Path) -> Callable[[bytes], None]:
    """Takes a request through the server, the app and the door, on this thread."""
    token.write_text(_TOKEN)
    tokens = Tokens(token)

    def post(data: bytes) -> None:
        sidecar = _sidecar()
        blocks = LiveBlocks(lambda: sidecar)
        writer = Writer(lambda message: (sidecar.submit([message]), sidecar.send_replies()), blocks)
        server = WebServer(WebApp(sidecar, tokens, writer), "127.0.0.1:0")
        ours, theirs = socket.socketpair()
        with server, ours, theirs:
            ours.sendall(data[: 2**15])  # no more than the pair holds unread
            ours.shutdown(socket.SHUT_WR)
            server.finish_request(theirs, ("127.0.0.1", 0))
            theirs.close()
            answer = ours.recv(2**16)
        check("a failure of the app", b"HTTP/1.1 500" in answer, False)
        _still_works(sidecar)

    return post


def _headers(data: bytes) -> None:
    question = msgpack.packb({"type": "fault", "asset": "a", "id": "w1"})
    asking = [[b"peer", msgpack.packb({"ask": name}), data] for name in INQUIRIES]
    routed(_sidecar(), [[b"peer", data, question], *asking])


def _stored(folder: Path) -> tuple[bytes, bytes]:
    """A segment, and the body of a checkpoint. The folder keeps the rest that they go with."""
    with claim(folder):
        sidecar = _recovered(folder)
        for message in (*_PACKED, b"\xc1"):
            sidecar.submit([Message([message])])
        segment = (folder / segment_name(1)).read_bytes()
        sidecar.checkpoint()
    block, _ = read_blocks((folder / CHECKPOINT).read_bytes())
    return segment, zlib.decompress(block.body)


def _recovered(folder: Path) -> Sidecar:
    recovery = Recovery(folder, _SETTINGS)
    recovery.catch_up()
    return Sidecar(recovery.applier, Store(recovery))


def _empty(folder: Path, version: int = 2) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / MARKER).write_text(f"format {version}\n")


def _rows(body: bytes) -> None:
    with contextlib.suppress(ValueError):
        rows = unpack_rows(body)
        check("the columns' lengths", {len(column) for column in rows.values()}, {len(rows["t"])})


def _journal(folder: Path, segment: bytes, version: int = 2) -> None:
    _empty(folder, version)
    (folder / segment_name(1)).write_bytes(segment)
    list(read_state(folder, _SETTINGS, notes=[]))
    sidecar = _recovered(folder)
    _still_works(sidecar)
    sidecar.checkpoint()
    list(read_state(folder, _SETTINGS, notes=[]))


def _checkpoint(folder: Path, body: bytes) -> None:
    _empty(folder)
    (folder / CHECKPOINT).write_bytes(pack_twice(zlib.compress(body)))
    Recovery(folder, _SETTINGS).catch_up()


def _times(data: bytes) -> None:
    text = data.decode(errors="replace")
    (parse_window if len(data) % 2 else parse_moment)(text)


def _trace(path: Path, kind: str) -> None:
    why_half_written(str(path))
    for source in find_sources(Inputs(**{kind: (str(path),)}), _SETTINGS):
        list(read(source, ReadNotes()))
