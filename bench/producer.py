"""What `Producer.frame` costs the process that calls it, with the sidecar up and down.

The cost is the CPU time of the whole process, so it includes the thread that packs and sends.
"""

import logging
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from bench.harness import ROUNDS, Figure, check
from streameval.client import Producer
from tests.sidecar.process import serve

FRAMES = 200_000
STREAMS = 100
LIMIT = 5.0
START = 1_700_000_000


def _calls(kind: str, round_: int) -> list[tuple[object, object, str]]:
    rows = np.arange(FRAMES)
    times = START + (round_ * FRAMES + rows) // STREAMS * 0.1
    scores = np.random.default_rng(round_).random(FRAMES) * 0.5005
    assets = [f"{kind}-{row % STREAMS}" for row in range(FRAMES)]
    columns = {
        "floats": lambda: (times.tolist(), scores.tolist()),
        "numpy scalars": lambda: (times, scores.astype(np.float32)),
        "datetimes": lambda: ([datetime.fromtimestamp(t, UTC) for t in times], scores.tolist()),
    }[kind]()
    return list(zip(*columns, assets, strict=True))


def _cost(producer: Producer, calls: list[tuple[object, object, str]], up: bool) -> float:
    start = time.process_time()
    for t, score, asset in calls:
        producer.frame(t, score, asset=asset)
    producer.flush(120 if up else 0.3)
    return (time.process_time() - start) / len(calls) * 1e6


def _figure(work: str, costs: list[float]) -> Figure:
    return Figure(f"Producer.frame, {work}", statistics.median(costs), "µs of CPU", LIMIT)


def run() -> Iterator[Figure]:
    logging.getLogger("streameval.client").setLevel(logging.ERROR)  # frames are dropped on purpose
    with serve() as sidecar, Producer(sidecar.acked) as producer:
        for kind in ("floats", "numpy scalars", "datetimes"):
            costs = [_cost(producer, _calls(kind, round_), True) for round_ in range(ROUNDS)]
            check("frames dropped", producer.dropped, 0)
            check("frames at the sidecar", sidecar.summary()["input"]["frames"], producer.delivered)
            yield _figure(f"sidecar up, {kind}", costs)
        check("frames delivered", producer.delivered, 3 * ROUNDS * FRAMES)

    calls, filling, full = _calls("floats", 0), [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            producer = Producer(f"ipc://{folder}/nobody", buffer=FRAMES)
            filling.append(_cost(producer, calls, False))
            full.append(_cost(producer, calls, False))
            check("held and dropped", (producer.buffered, producer.dropped), (FRAMES, FRAMES))
            producer.close(0)
    yield _figure("sidecar down, buffer filling", filling)
    yield _figure("sidecar down, buffer full", full)
