"""A sidecar with `--state` that follows a large CSV file of faults on 1,000 assets.

Each asset sends a frame every five minutes, and has a fault every twenty. Half are detected.
"""

import contextlib
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import Figure, Ratio, alternate, check
from bench.load import SETTINGS
from bench.usage import cpu_seconds, take_peak
from streameval.times import SECOND
from tests.sidecar.process import Served, serve, wait_for

ASSETS, MANY, FEW = 1000, 200_000, 2000
MIB = 2**20
_AMENDMENTS = 15  # each waits up to 0.5 s by chance, for the sidecar's next look at the file
_START, _PERIOD, _FRAMES_A_FAULT = 1_700_000_000, 300, 4
_HEADER = "id,asset,class,t,end\n"
_DETECTED = re.compile(r'^streameval_true_positives\{model="default",window="all"\} (\S+)', re.M)


class Site:
    """A labels file and a state folder."""

    def __init__(self, folder: str, labels: int) -> None:
        self.labels, self.detected = labels, labels // 2
        self._file, self._state = Path(folder, "faults.csv"), Path(folder, "state")
        self._file.write_text(_HEADER)
        self._rows = [self._row(number) for number in range(labels)]
        self._random = np.random.default_rng(0)

    @staticmethod
    def _row(number: int, shift: int = 0) -> str:
        onset = (
            _START + (number // ASSETS * _FRAMES_A_FAULT + 1) * _PERIOD + number % 97 + 1 + shift
        )
        t, end = (f"{np.datetime64(onset + after, 's')}Z" for after in (0, _PERIOD))
        return f"WO-{number:07d},pump-{number % ASSETS:04d},bearing,{t},{end}\n"

    def serve(self) -> contextlib.AbstractContextManager[Served]:
        return serve("--labels", self._file, "--state", self._state, settings=SETTINGS)

    def send_frames(self, served: Served) -> None:
        steps = np.arange((self.labels // ASSETS + 2) * _FRAMES_A_FAULT)
        t = (_START + steps * _PERIOD) * SECOND
        is_over = (steps % (2 * _FRAMES_A_FAULT) == 2) & (steps < len(steps) - 2 * _FRAMES_A_FAULT)
        columns = {"t": t.tobytes(), "score": is_over.astype(float).tobytes()}
        for first in range(0, ASSETS, 100):
            names = (f"pump-{number:04d}" for number in range(first, first + 100))
            served.send(*({"type": "frame", "asset": name, **columns} for name in names))
            served.wait_frames((first + 100) * len(t))

    def load(self, served: Served) -> float:
        """Seconds from the write of the whole file until the sidecar has stored it."""
        start, said = self._write(), f"labels: {self.labels} added"
        wait_for(lambda: said in served.log(), "the labels", 900)
        return time.perf_counter() - start

    def amend(self, served: Served) -> float:
        """Seconds from the write that moves a detected fault off its alarm until /metrics."""
        number = self.labels // 2 - self.detected
        self._rows[number] = self._row(number, shift=2 * _PERIOD)
        self.detected -= 1
        time.sleep(self._random.uniform(0, 0.5))  # so that writes meet every phase of the polling
        start = self._write()
        while self._scrape(served) != self.detected:
            check("the amendment within a minute", time.perf_counter() - start < 60, True)
            time.sleep(0.1)
        return time.perf_counter() - start

    def check(self, served: Served) -> None:
        events = served.summary()["models"]["default"]["events"]
        expected = self.detected, self.labels - self.detected
        check("the verdicts", (events["tp"], events["fn"]), expected)
        check("the detections in /metrics", self._scrape(served), self.detected)

    def _write(self) -> float:
        self._file.with_suffix(".new").write_text(_HEADER + "".join(self._rows))
        self._file.with_suffix(".new").replace(self._file)
        return time.perf_counter()

    @staticmethod
    def _scrape(served: Served) -> float:
        return float(_DETECTED.search(served.get("/metrics")[1])[1])


@contextlib.contextmanager
def new_site(labels: int) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder:
        yield Site(folder, labels)


def peak_after_restart(site: Site) -> int:
    """Up to an amendment, which shows that the whole file has been read again."""
    with site.serve() as served:
        site.amend(served)
        site.check(served)
        return take_peak(served)


def run() -> Iterator[Ratio | Figure]:
    work = f"{MANY:,} labels from a file on {ASSETS:,} assets"
    with new_site(MANY) as large, new_site(FEW) as small:
        with large.serve() as served, small.serve() as other:
            for site, sidecar in ((small, other), (large, served)):
                site.send_frames(sidecar)
                before = cpu_seconds(sidecar)
                alone, cpu = site.load(sidecar), cpu_seconds(sidecar) - before
                site.check(sidecar)
            yield Figure(f"{work}: loading", alone, "s")
            yield Figure(f"{work}: loading, CPU", cpu, "s")
            amendments = partial(large.amend, served), partial(small.amend, other)
            many, few = alternate(*amendments, rounds=_AMENDMENTS)
            large.check(served)
            peak = take_peak(served)
        yield Figure(f"{work}: peak RSS", peak / MIB, "MiB", 280)
        what, detail = "one amended row, from the write to /metrics", f"{many:.2f} s, {few:.2f} s"
        yield Ratio(f"{work}: {what}", f"the time with {FEW:,}", many / few, 3, 1.5, detail, True)
        yield Figure(
            f"{work}: peak RSS after a restart", peak_after_restart(large) / MIB, "MiB", 280
        )
    polled, polls = _load_while_polled()
    detail = f"{polled:.1f} s against {alone:.1f} s; {polls} answers"
    what = "loading while /summary is polled without pause"
    yield Ratio(f"{work}: {what}", "the time not polled", polled / alone, 1.5, 1.1, detail, True)


def _load_while_polled() -> tuple[float, int]:
    done, answers = threading.Event(), []

    def poll() -> None:
        while not done.is_set():
            answers.append(served.get("/summary")[0])

    with new_site(MANY) as site, site.serve() as served:
        site.send_frames(served)
        (thread := threading.Thread(target=poll)).start()
        try:
            seconds = site.load(served)
        finally:
            done.set()
            thread.join()
        site.check(served)
    check("the answers", set(answers), {200})
    return seconds, len(answers)
