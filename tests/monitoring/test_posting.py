"""Writing over HTTP, and the tokens."""

import errno
import gzip
import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest

from streameval.errors import StreamevalError
from streameval.live.web import writing
from streameval.live.web.tokens import Tokens
from tests.monitoring.served_rig import READ, WRITE, ask, served_rig
from tests.sidecar.process import serve, wait_for
from tests.sidecar.rig import Rig, events, fault, frames
from tests.support import command

RECORDS = [*frames(0, 60, [11, 40], asset="泵"), fault(10, 20, asset="泵")]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\r\n" for record in RECORDS)
MIB = 2**20


@pytest.fixture
def door(tmp_path):
    with served_rig(tmp_path, guard_reading=True) as served:
        yield served


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (json.dumps(RECORDS).encode(), {}),
        (json.dumps(RECORDS).encode("utf-8-sig"), {"Content_Type": "application/vnd.x+json"}),
        (LINES.encode(), {"Content_Type": "application/x-ndjson"}),
        (LINES.encode("gbk"), {"Content_Type": 'application/jsonl; charset="GBK"'}),
        ([line.encode() for line in LINES.splitlines(True)], {"Content_Type": "text/jsonl"}),
        (gzip.compress(json.dumps(RECORDS).encode()), {"Content_Encoding": "gzip"}),
        (msgpack.packb(RECORDS), {"Content_Type": "application/msgpack"}),
        (b"".join(map(msgpack.packb, RECORDS)), {"Content_Type": "application/x-msgpack"}),
    ],
    ids=["json", "bom", "lines", "gbk", "chunked", "gzip", "msgpack", "msgpack sequence"],
)
def test_what_was_answered_is_on_the_disk(door, body, headers):
    reply = {"accepted": 61, "rejected": 0, "errors": [], "repeated": False}
    assert door.post(body, **headers) == (200, reply)
    assert door.rig.sidecar.store.sync_at is None
    after_a_kill = Rig(door.state, {"live": {"idle": "off"}})
    assert after_a_kill.sidecar.engine.assets() == ["泵"]
    assert events(after_a_kill.summary()) == (1, 0, 1)


def test_refusals_are_named_and_cost_only_themselves(door):
    status, reply = door.post(json.dumps([fault(1, 2), {"type": "falt", "t": 1}]))
    assert (status, reply["accepted"], reply["rejected"]) == (200, 1, 1)
    assert "did you mean 'fault'" in reply["errors"][0]


@pytest.mark.parametrize(
    ("body", "headers", "status", "text"),
    [
        (b"{", {}, 400, "not valid JSON"),
        (b" ", {}, 400, "empty"),
        (b"\x81\xa1", {"Content_Type": "application/msgpack"}, 400, "not valid msgpack"),
        (LINES.encode("gbk"), {}, 400, "name the encoding"),
        (b"{}", {"Content_Type": "text/csv; charset=rot13"}, 400, "not text in 'rot13'"),
        (b"{}", {"Content_Encoding": "gzip"}, 400, "not valid gzip"),
        (b"{}", {"Content_Encoding": "br"}, 415, "use gzip"),
        (b"<a/>", {"Content_Type": "text/xml"}, 415, "application/json"),
        (b"{}", {"Origin": "http://elsewhere.test"}, 403, "another origin"),
        (b"{}", {"Origin": "null"}, 403, "another origin"),
        (b"{}", {"Sec_Fetch_Site": "same-site"}, 403, "another origin"),
        (b"{}", {"token": None}, 401, "Bearer"),
        (b"{}", {"token": READ}, 401, "--token-file"),
        (b"{}", {"token": WRITE[:-1]}, 401, "Bearer"),
        (b"{}", {"method": "OPTIONS"}, 405, "POST"),
        (b"{}\n" * 100_001, {"Content_Type": "text/jsonl"}, 413, "100,000 messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_write_says_what_is_wrong(door, body, headers, status, text):
    answered, reply, sent = door.ask("/records", body, **headers)
    assert (answered, text in reply["error"]) == (status, True), reply
    assert not any(name.lower().startswith("access-control") for name in sent)


def test_a_body_past_16_mib_is_refused_however_it_comes(door):
    fits = json.dumps(fault(1, 2)).encode().ljust(16 * MIB)
    assert door.post(fits)[0] == door.post([fits[:MIB], fits[MIB:]])[0] == 200
    assert door.post(fits + b" ")[0] == door.post([fits, b" " * MIB])[0] == 413
    assert door.post(gzip.compress(fits + b" ", 1), Content_Encoding="gzip")[0] == 413
    assert door.post(fits, token="wrong")[0] == 401


def test_the_token_is_checked_before_the_body_is_asked_for(door):
    body = json.dumps(fault(1, 2)).encode()
    head = f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\nAuthorization: Bearer "
    with door.raw(head + "wrong") as link:
        assert link.recv(12) == b"HTTP/1.1 401"
    with door.raw(head + WRITE) as link:
        assert link.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        link.sendall(body)
        assert link.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("Content-Length: 900", b"%s"),
        ("Content-Length: -1", b"%s"),
        ("Content-Length: 2\r\nContent-Length: 3", b"%s"),
        ("Transfer-Encoding: chunked", b"18\r\n%s\r\n"),
        ("Transfer-Encoding: chunked", b"-1\r\n%s\r\n0\r\n\r\n"),
        ("Transfer-Encoding: chunked", b"2\r\n%s\r\n0\r\n\r\n"),
    ],
)
def test_nothing_is_taken_from_a_body_that_is_cut_short_or_malformed(door, head, body):
    whole = b'{"type":"fault","t":100}'
    with door.raw(f"Authorization: Bearer {WRITE}\r\n{head}", body % whole) as link:
        link.shutdown(socket.SHUT_WR)
        assert link.recv(12) == b"HTTP/1.1 400"
    assert door.rig.health().messages == 0


def test_a_full_disk_gives_503(door, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for name in ("fsync", "fdatasync"):
        monkeypatch.setattr(os, name, full)
    status, reply, headers = door.ask("/records", json.dumps(RECORDS))
    assert (status, headers["Retry-After"]) == (503, "5")
    assert "No space left" in reply["error"]


def test_waiting_writes_hold_up_no_scrape(door, monkeypatch):
    go_on, sync = threading.Event(), door.rig.sidecar.store.sync
    monkeypatch.setattr(door.rig.sidecar.store, "sync", lambda: go_on.wait(90) and sync())
    with ThreadPoolExecutor(writing.MAX_WRITERS + 1) as senders:
        posts = []
        for at in range(writing.MAX_WRITERS + 1):
            posts.append(senders.submit(door.post, json.dumps(fault(at, at))))
            if at % 32 == 0:
                assert door.ask("/healthz")[0] == 200
        (one_too_many,) = wait_for(lambda: [post for post in posts if post.done()])
        assert one_too_many.result()[0] == 503
        assert door.ask("/metrics")[0] == 200
        go_on.set()
    assert sum(post.result()[0] == 200 for post in posts) == writing.MAX_WRITERS


def test_the_read_token_guards_all_but_probes_and_the_pages_files(door):
    for path in ("/", "/page/console.css", "/healthz", "/readyz"):
        assert door.ask(path, token=None)[0] == 200
    for path in ("/metrics", "/summary", "/status", "/verdicts", "/sources", "/queue"):
        statuses = [door.ask(path, token=token)[0] for token in (None, "wrong", READ, WRITE)]
        assert statuses == [401, 401, 200, 200], path
    assert "frame-ancestors 'none'" in door.ask("/")[2]["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (b"\n", "holds no token"),
        (b"top secret\n", "line 1 is not"),
        ("secret".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_token_file_is_refused_without_showing_it(tmp_path, content, text):
    (file := tmp_path / "token").write_bytes(content)
    with pytest.raises(StreamevalError, match=text) as refusal:
        Tokens(file)
    assert "secret" not in str(refusal.value).replace(str(file), "")


def test_one_token_cannot_be_both(tmp_path):
    (file := tmp_path / "token").write_text(WRITE)
    with pytest.raises(StreamevalError, match="would let readers write"):
        Tokens(file, file)


def test_serve_reads_tokens_again_on_sighup_and_never_logs_them(tmp_path, capsys):
    (write := tmp_path / "write").write_text(WRITE)
    (read := tmp_path / "read").write_text(READ)
    with serve("--token-file", write, "--read-token-file", read) as served:
        address, body = served.url.removeprefix("http://"), json.dumps(RECORDS)
        assert ask(address, "/records", body)[0] == 200
        assert ask(address, "/sources/orders", body)[0] == 404
        assert "--token-file" in command(capsys, "status", address)[2]
        assert "泵" in command(capsys, "status", address, "--token-file", read)[1]
        write.write_text(WRITE[::-1])
        served.process.send_signal(signal.SIGHUP)
        wait_for(lambda: ask(address, "/records", body)[0] == 401)
        assert ask(address, "/records", body, WRITE[::-1])[0] == 200
        assert not any(token in served.log() for token in (WRITE, WRITE[::-1], READ))
