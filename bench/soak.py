"""Kills a sidecar at random moments under acknowledged load. Nothing may be lost or doubled."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench.disk import cut_power
from bench.harness import Figure, check
from bench.load import MODEL, SETTINGS, Load
from streameval.client import Producer
from streameval.state.tiers import Stored
from tests.sidecar.process import serve, wait_for
from tests.support import ROOT, STREAMEVAL

KILLS = 200
_OVER_CAP = "the history and the checkpoint alone are more than --state-cap"


def run() -> Iterator[Figure]:
    for power_cuts in (False, True):
        how = f"{KILLS} {'simulated power cuts' if power_cuts else 'SIGKILLs'}"
        counts = soak(KILLS, power_cuts=power_cuts, seed=1)
        for what, count in counts.items():
            yield Figure(
                f"{how}: {what}", count, "", 0 if what.endswith(("lost", "twice")) else None
            )


def soak(kills: int, *, power_cuts: bool, seed: int) -> dict[str, int]:
    """Raises unless /summary at the end is that of what was sent.

    Power cuts are met under the smallest cap, so that some fall into checkpoints and pruning.
    """
    rng = random.Random(seed)
    load = Load(streams=50, steps=1000 * kills, events=5 * kills, seed=seed)
    with tempfile.TemporaryDirectory() as scratch:
        state, disk, config = Path(scratch, "state"), Path(scratch, "disk"), Path(scratch, "s.toml")
        state.mkdir(), disk.mkdir(), config.write_text(SETTINGS)
        endpoint = f"ipc://{scratch}/acked"
        flags = ["--state", str(state), "--config", str(config), "--bind-acked", endpoint]
        flags += ["--listen", "127.0.0.1:0", *(["--state-cap", "1MB"] if power_cuts else [])]
        discarded = 0
        with Producer(endpoint, model=MODEL) as producer:
            with _restarter(disk, flags) as restarter, _sending(load, producer) as steps:
                for _ in range(kills):
                    _live_and_die(restarter, producer, state, rng)
                    discarded += bool(power_cuts and cut_power(disk, state, rng))
            with serve(*flags) as served:
                check("all was acknowledged", producer.flush(timeout=120), True)
                summary = served.summary()
        check("records dropped or rejected", (producer.dropped, producer.rejected), (0, 0))
        expected = load.summary(steps[0])
        sent, taken = (sum(s["input"]["records"].values()) for s in (expected, summary))
        if power_cuts and _OVER_CAP in summary["warnings"]:  # a long run's labels outgrow 1 MB
            at = summary["warnings"].index(_OVER_CAP)
            del summary["warnings"][at], summary["warning_codes"][at]
        check("/summary", summary, expected)
        if not Stored(state).archive.reaches:
            replay = [*STREAMEVAL, "replay", str(state), "--config", str(config), "--json"]
            replayed = subprocess.run(replay, check=True, capture_output=True).stdout
            check("the journal's replay", json.loads(replayed), expected)
    counts = {"records sent": sent, "records lost": max(0, sent - taken)}
    counts["records counted twice"] = max(0, taken - sent)
    return counts | ({"cuts that discarded unsynced bytes": discarded} if power_cuts else {})


def _live_and_die(
    restarter: subprocess.Popen[str], producer: Producer, state: Path, rng: random.Random
) -> None:
    delivered = producer.delivered
    print(file=restarter.stdin, flush=True)
    pid = int(restarter.stdout.readline())
    try:
        way = rng.random()
        if way > 0.15:  # the others die as they recover
            wait_for(lambda: producer.delivered > delivered, "an acknowledgement")
        time.sleep(rng.uniform(0, 0.3))
        if way > 0.5:  # and these just as they write, where a kill can do most harm
            before, deadline = _sizes(state), time.monotonic() + 0.2
            while _sizes(state) == before and time.monotonic() < deadline:
                pass
    finally:
        os.kill(pid, signal.SIGKILL)
    check("how the sidecar ended", int(restarter.stdout.readline()), -signal.SIGKILL)


def _sizes(state: Path) -> list[int]:
    with contextlib.suppress(FileNotFoundError):
        return [os.stat(state / name).st_size for name in sorted(os.listdir(state))[-6:]]
    return []


@contextlib.contextmanager
def _restarter(disk: Path, flags: list[str]) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "bench.restarter", str(disk), *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with (
        (disk / "log").open("w") as log,
        subprocess.Popen(command, cwd=ROOT, env=environment, text=True, stderr=log, **pipes) as up,
    ):
        yield up
    said = [line for line in (disk / "log").read_text().splitlines() if _OVER_CAP not in line]
    check("errors in the log", [line for line in said if " INFO: " not in line], [])


@contextlib.contextmanager
def _sending(load: Load, producer: Producer) -> Iterator[list[int]]:
    """Gives a list that holds the number of steps sent."""
    steps, done = [0], threading.Event()

    def send() -> None:
        while steps[0] < load.t.shape[1] and not done.wait(0.002):
            if producer.buffered < 5000:  # so that the load lasts however slow the machine is
                for asset, t, score in load.step(steps[0]):
                    producer.frame(t, score, asset=asset)
                for fault in load.faults.get(steps[0], ()):
                    producer.fault(fault["t"], fault["end"], asset=fault["asset"])
                steps[0] += 1

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield steps
    finally:
        done.set()
        thread.join()
