"""Both producers, in Python and in C, against a real sidecar."""

import signal
import subprocess
import time

import pytest
import zmq.auth

from streameval.client import Producer
from tests.devices.stand_in import free_port, router
from tests.sidecar.process import serve, wait_for
from tests.support import ROOT, program

T = 1_700_000_000


def score(second):
    return 0.9 if 100 <= second < 110 else 0.1


@pytest.mark.parametrize("acknowledged", [True, False])
def test_frames_and_a_fault_become_a_detection(sidecar, acknowledged):
    name, endpoint = f"m-{acknowledged}", sidecar.acked if acknowledged else sidecar.pull
    with Producer(endpoint, asset=name, model=name, acknowledged=acknowledged) as producer:
        producer.fault(T + 98, T + 110)
        for second in range(200):
            producer.frame(T + second, score(second))
    summary = sidecar.wait(lambda s: s["models"][name]["seconds"]["tn"] == 188)
    assert summary["models"][name]["delay"]["max"] == 2


def test_the_sidecars_refusals_come_back(sidecar):
    with Producer(sidecar.acked, asset="refused") as producer:
        producer.frame(T, 0.1)
        producer.frame(time.time() + 30 * 86400, 0.1)
        producer.fault(T, T - 1)
        assert producer.flush(60)
    assert (producer.delivered, producer.rejected) == (3, 2)


def test_the_wrong_socket_is_named(sidecar):
    producer = Producer(sidecar.pull)
    producer.frame(T, 0.1)
    wait_for(lambda: "listening" not in producer._outbox.connection.problem)
    producer.close(0)
    assert "check the port" in producer.last_error


def test_nothing_is_lost_or_doubled_when_the_sidecar_is_killed(tmp_path):
    flags = ("--state", tmp_path, "--bind-acked", endpoint := f"tcp://127.0.0.1:{free_port()}")
    with Producer(endpoint) as producer:
        with serve(*flags) as served:
            for t in range(30_000):
                producer.frame(T + t, 0.1)
                if t == 10_000:
                    assert producer.flush(60)
                if t == 25_000:
                    producer.flush(0)
                    served.stop(signal.SIGKILL)
        with serve(*flags) as served:
            assert producer.flush(60)
            counts = served.summary()["input"]
    assert (counts["frames"], counts["duplicates"], counts["late"]) == (30_000, 0, 0)


def test_curve(tmp_path, command):
    allowed = tmp_path / "allowed"
    allowed.mkdir()
    public, secret = zmq.auth.create_certificates(tmp_path, "sidecar")
    _, known = zmq.auth.create_certificates(allowed, "known")
    _, stranger = zmq.auth.create_certificates(tmp_path, "stranger")
    with serve("--curve-key", secret, "--curve-clients", allowed) as served:
        for keys, said in [({"server_key": public, "key": stranger}, "allow-list"), ({}, "keys")]:
            producer = Producer(served.acked, **keys)
            producer.frame(T, 0.1)
            wait_for(lambda p=producer: "listening" not in p._outbox.connection.problem)
            producer.close(0)
            assert said in producer.last_error
        with Producer(served.acked, server_key=public, key=known) as producer:
            producer.frame(T + 1, 0.1)
            assert producer.flush(60)
        flags = ("--to", served.acked, "--server-key", public, "--key", known, "--timeout", "60s")
        assert command("label", "add", "--asset", "default", "--at", T, *flags)[0] == 0
        assert served.summary()["input"]["frames"] == 1


@pytest.fixture(scope="module")
def c_producer(tmp_path_factory):
    binary = tmp_path_factory.mktemp("c") / "producer"
    compiler, include = program("cc"), b"#include <zmq.h>"
    if subprocess.run([compiler, "-E", "-"], input=include, capture_output=True).returncode:
        program("libzmq3-dev")  # skips, or fails in CI, with what to install
    source = ROOT / "docs" / "examples" / "producer.c"
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
    subprocess.run([compiler, *strict, "-o", binary, source, "-lzmq"], check=True)
    return binary


def test_the_c_producer(sidecar, c_producer):
    lines = [f"{T + second + 0.25} {score(second)}\n" for second in range(250)]
    lines.append(f"{time.time() + 30 * 86400} 0.1\n")
    result = subprocess.run(
        [c_producer, sidecar.acked, "泵-1", "c"], input="".join(lines).encode(), capture_output=True
    )
    assert (result.returncode, result.stdout) == (1, b"251 frames delivered, 1 rejected\n")
    assert b"sidecar: " in result.stderr
    sidecar.send({"type": "fault", "asset": "泵-1", "t": T + 99, "end": T + 111})
    summary = sidecar.wait(lambda s: s["models"]["c"]["events"]["tp"] == 1)
    assert summary["models"]["c"]["delay"]["max"] == 1.25
    assert summary["models"]["c"]["seconds"]["tn"] == 238


def test_the_c_producer_resends_what_was_not_stored(c_producer):
    with router() as stand_in:
        process = subprocess.Popen([c_producer, stand_in.endpoint, "a", "m"], stdin=subprocess.PIPE)
        try:
            with process.stdin:
                process.stdin.write(b"1 0.5\n")
            first = stand_in.receive()
            stand_in.reply(first[0], error="the disk is full")
            assert stand_in.receive() == first
            stand_in.reply(first[0], rejected=0, errors=[])
            assert process.wait(60) == 0
        finally:
            process.kill()
