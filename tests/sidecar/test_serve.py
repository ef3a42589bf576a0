"""Real processes, real sockets and real scrapes."""

import json
import os
import resource
import signal
import sys

import msgpack
import numpy as np
import pytest
import zmq

from streameval.client import Producer
from streameval.live.wire.unpacking import MAX_MESSAGE
from streameval.state.folder import folder_size
from streameval.times import SECOND
from tests.sidecar.process import serve, wait_for
from tests.sidecar.rig import T0, events, fault, frames, replayed
from tests.support import CASES, assert_holds, command

NEVER_IDLE = '[live]\nidle = "off"\n'


@pytest.fixture
def context():
    context = zmq.Context()
    context.linger = 2000  # a socket that is collected with a message unsent would wait for ever
    yield context
    context.destroy(linger=0)


def test_a_fault_a_week_late_turns_a_false_alarm_into_a_detection():
    week = np.arange(0, 7 * 86400 + 600, 10)
    columns = {
        "t": ((T0 + week) * SECOND).tobytes(),
        "score": (week == 300).astype(float).tobytes(),
    }
    with serve() as served:

        def counts():
            names = ("true_positives", "false_positives")
            return [served.metric(f"streameval_{name}", window="all") for name in names]

        served.send({"type": "frame", **columns})
        wait_for(lambda: counts() == [0, 1], "the false alarm")
        with Producer(served.acked) as producer:
            producer.fault(T0 + 290, T0 + 400)
            assert producer.flush(60)
        assert counts() == [1, 0]  # at the very next scrape
        assert served.metric("streameval_delay_p95_seconds", window="30d") == 10
        assert served.metric("streameval_verdicts_withdrawn_total", verdict="false_alarm") == 1
        assert served.get("/healthz")[0] == served.get("/readyz")[0] == 200
        assert served.stop() == 0


def test_a_trace_gives_the_summary_of_its_replay_through_kills_and_stops(tmp_path, capsys):
    case = CASES / "rules" / "amended-truth"
    config = tmp_path / "settings.toml"
    config.write_text((case / "settings.toml").read_text() + "\n" + NEVER_IDLE)
    records = [json.loads(line) for line in (case / "trace.jsonl").read_text().splitlines()]
    expected = replayed(capsys, case / "trace.jsonl", "--config", config)[0]
    assert_holds(expected, json.loads((case / "expected.json").read_text()))
    flags = "--state", tmp_path / "state", "--config", config
    with serve(*flags) as served:
        served.send(*records)
        served.wait(lambda summary: summary == expected)
        assert replayed(capsys, tmp_path / "state", "--config", config)[0] == expected
        assert "other settings" in replayed(capsys, tmp_path / "state", "--frames", "9")[1]
        status, _, said = command(capsys, "serve", *flags, "--bind", "tcp://127.0.0.1:*")
        assert (status, "another sidecar is using this folder" in said) == (2, True)
        served.stop(signal.SIGKILL)
    for how in (signal.SIGINT, signal.SIGTERM):
        with serve(*flags) as served:
            assert served.summary() == expected
            assert how == signal.SIGINT or "reading 0 entries" in served.log()  # a clean stop
            assert served.stop(how) == 0


def test_bad_senders_cost_only_their_own_records(tmp_path, context):
    name = '泵 "7"\n\\'
    publisher = context.socket(zmq.XPUB)
    publisher.bind("tcp://127.0.0.1:*")
    flags = "--bind", f"ipc://{tmp_path}/in", "--subscribe", publisher.last_endpoint.decode()
    with serve(*flags, settings=NEVER_IDLE + "max_streams = 3") as served:
        good = frames(0, 40, asset=name, model=name)
        served.send(*good[:10], *[b"\xc1"] * 500, bytes(MAX_MESSAGE + 1), [good[10], 5, good[11]])
        served.wait_frames(12)
        assert publisher.poll(60_000)  # it has subscribed
        publisher.send(bytes(MAX_MESSAGE + 1))
        publisher.send_multipart([b"plant/line-1", msgpack.packb(good[12:])])
        served.wait_frames(40)
        served.send(*(frames(0, 2, asset=number) for number in range(5)))
        counts = served.wait(lambda s: s["input"]["rejected"]["too_many_streams"] == 6)["input"]
        assert counts["frames"] == 44
        assert counts["rejected"] == {
            "message_too_large": 2,
            "not_a_record": 1,
            "too_many_streams": 6,
            "undecodable": 500,
        }
        assert served.metric("streameval_records_rejected_total", reason="undecodable") == 500
        assert served.metric("streameval_asset_alarm_on", asset=name, model=name) == 0
        assert served.metric("streameval_asset_clock_offset_seconds", asset=name) < -86400
        assert 1 <= served.log().count("rejected, undecodable: the message is not valid") < 5
        assert "beyond loopback" not in served.log()


def test_a_full_disk_shows_and_holds_back_acknowledgements_until_there_is_room(tmp_path):
    if not hasattr(resource, "prlimit"):
        pytest.skip("this test needs Linux")
    with (
        serve("--state", tmp_path, settings=NEVER_IDLE) as served,
        Producer(served.acked) as producer,
    ):
        limits = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (8000, limits[1]))
        served.send(frames(0, 1000))
        wait_for(lambda: served.get("/readyz")[0] == 503, "/readyz to fail")
        assert "cannot be written" in served.get("/readyz")[1]
        assert served.metric("streameval_disk_full") == 1
        producer.fault(T0 + 10, T0 + 20)
        wait_for(lambda: "not stored" in str(producer.last_error), "the refusal")
        assert producer.delivered == 0
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, limits)
        assert producer.flush(90)
        wait_for(lambda: served.get("/readyz")[0] == 200, "/readyz to pass")
        assert served.summary()["input"]["records"] == {"fault": 1, "frame": 1000}
        wait_for(lambda: served.metric("streameval_journal_bytes") == folder_size(tmp_path), "size")


@pytest.mark.parametrize("keeps_state", [True, False])
def test_sighup_takes_up_new_settings(tmp_path, keeps_state):
    config, state = tmp_path / "settings.toml", ["--state", tmp_path / "state"] * keeps_state
    config.write_text("")
    with serve("--config", config, *state) as served:

        def reload(text, sign):
            seen = served.log().count(sign)
            config.write_text(f"{text}\n{NEVER_IDLE}")
            served.process.send_signal(signal.SIGHUP)
            wait_for(lambda: served.log().count(sign) > seen, sign)

        served.send(*frames(0, 100, [11, 12, 50]), fault(10, 20))
        served.wait(lambda summary: events(summary) == (1, 0, 1))
        reload("[cost]\nfalse_alarm = 7", "the new settings hold")
        assert served.summary()["models"]["default"]["cost"]["loss"] == 7
        reload("[confirm]\nframez = 2", "did you mean 'frames'")
        wait_for(lambda: served.metric("streameval_settings_ok") == 0)
        assert events(served.summary()) == (1, 0, 1)
        reload("[confirm]\nframes = 2", "the new settings hold")
        wait_for(lambda: served.metric("streameval_settings_ok") == 1)
        served.send(*frames(100, 100, [120, 150, 151]))
        summary = served.wait_frames(200)
        assert events(summary) == (1, 0, 1 if keeps_state else 2)
        assert ("rewrote past verdicts" in served.log()) == keeps_state
        assert ("Earlier time keeps what earlier ones gave" in served.log()) != keeps_state
        served.stop(signal.SIGKILL)
    if keeps_state:
        with serve("--config", config, *state) as served:
            assert served.summary()["models"] == summary["models"]


def test_curve_admits_only_the_listed_keys(tmp_path, capsys, context):
    for name in ("sidecar", "clients/pump", "newcomer"):
        assert command(capsys, "keygen", tmp_path / name)[0] == 0
    assert (tmp_path / "sidecar.key_secret").stat().st_mode & 0o077 == 0
    assert command(capsys, "keygen", tmp_path / "sidecar")[0] == 2

    def producer(name, endpoint, **options):
        keys = {"server_key": tmp_path / "sidecar.key", "key": tmp_path / f"{name}.key_secret"}
        made = Producer(endpoint, model=name, **keys, **options)
        made.frame(T0, 0.1)
        return made

    flags = "--curve-key", tmp_path / "sidecar.key_secret", "--curve-clients", tmp_path / "clients"
    with serve(*flags) as served, producer("newcomer", served.acked) as newcomer:
        plain = context.socket(zmq.PUSH)
        monitor = plain.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        plain.connect(served.pull)
        plain.send(msgpack.packb(frames(0, 1, model="plain")))
        assert monitor.poll(60_000)
        plain.disable_monitor()
        plain.close(linger=0)
        wait_for(lambda: "refused the key" in served.log(), "the refusal")
        with producer("clients/pump", served.pull, acknowledged=False):
            assert list(served.wait_frames(1)["models"]) == ["clients/pump"]
        (tmp_path / "newcomer.key").rename(tmp_path / "clients" / "newcomer.key")
        served.process.send_signal(signal.SIGHUP)
        assert newcomer.flush(90)
        assert list(served.summary()["models"]) == ["clients/pump", "newcomer"]


def test_without_numba_it_says_so_and_gives_the_same_figures():
    blocked = "import sys; sys.modules['numba'] = None; from streameval.cli import main; main()"
    with serve(command=[sys.executable, "-c", blocked]) as served:
        served.send(fault(10, 20), *frames(0, 100, [11, 50]))
        assert events(served.wait_frames(100)) == (1, 0, 1)
        assert "the kernels run as plain Python" in served.log()
        assert served.metric("streameval_build_info", kernels="python") == 1


def test_a_sidecar_loads_no_extras():
    report = (
        "import atexit, sys; from streameval.cli import main\n"
        "atexit.register(lambda: print('loaded', *sys.modules, file=sys.stderr)); main()"
    )
    with serve(command=[sys.executable, "-c", report]) as served:
        served.get("/metrics")
        served.stop()
        loaded = set(served.log().partition("loaded")[2].split())
    assert "zmq" in loaded
    assert not loaded & {"scipy.linalg", "pyarrow", "matplotlib", "jinja2", "paho", "dask"}


def test_the_loop_s_death_ends_the_process():
    broken = (
        "from streameval.live.sidecar import Sidecar; from streameval.cli import main; import os\n"
        "def fail(*_): raise OSError(24, os.strerror(24))\n"
        "Sidecar.submit = fail; main()"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    with serve(command=[sys.executable, "-c", broken], env=environment) as served:
        served.send(frames(0, 1))
        assert served.process.wait(60) == 2
        assert "Too many open files" in served.log()
