"""How fast `serve` takes messages in, with full evaluation on."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import msgpack
import zmq

from bench.harness import Ratio, alternate, check
from bench.load import MODEL, SETTINGS, Load
from streameval.client import Producer
from streameval.core.engine import Engine
from streameval.live.loop import Loop
from streameval.live.sidecar import Sidecar, warm_up
from streameval.live.wire.sockets import Sockets
from streameval.settings import Settings
from streameval.state.intake import Intake
from tests.sidecar.process import serve

BASELINE = "a pyzmq recv + msgpack.unpackb loop"


def run() -> Iterator[Ratio]:
    warm_up()
    load = Load(streams=100, steps=20_000, events=4)
    work = "serve, one frame a message, from a full queue"
    yield _from_a_full_queue(work, load, list(load.single_frames()), reach=1, aim=2)
    load = Load(streams=100, steps=200_000, events=10)
    work = "serve, 1,000 frames a message as bin columns"
    yield _from_a_full_queue(work, load, list(load.bin_columns(1000)), reach=0.5, aim=0.8)
    yield _through_producer(Load(streams=100, steps=10_000, events=2))


def _from_a_full_queue(
    work: str, load: Load, messages: list[bytes], reach: float, aim: float
) -> Ratio:
    """`serve`'s own loop in this process, since only an inproc queue can be filled beforehand."""
    expected = load.summary()

    def measure(consume: Callable[[Sockets], None]) -> float:
        sockets = Sockets(pull=["inproc://full"])
        try:
            sender = sockets.context.socket(zmq.PUSH)
            sender.sndhwm = 0
            sender.connect("inproc://full")
            for message in messages:
                sender.send(message)
            start = time.perf_counter()
            consume(sockets)
            return time.perf_counter() - start
        finally:
            sockets.close()

    def evaluate(sockets: Sockets) -> None:
        sidecar = Sidecar(Intake(Engine(Settings({"live": {"idle": "off"}}), live=True)))
        loop = Loop(sidecar, sockets)
        while loop.round():
            pass
        loop.close()
        check(work, sidecar.engine.evaluate().summary(), expected)

    def only_unpack(sockets: Sockets) -> None:
        receive, unpack = sockets.pull.recv, msgpack.unpackb
        for _ in range(len(messages)):
            unpack(receive())

    ours, theirs = alternate(partial(measure, evaluate), partial(measure, only_unpack))
    detail = f"{load.frames / ours / 1e6:.3g} against {load.frames / theirs / 1e6:.3g} M frames/s"
    return Ratio(work, BASELINE, theirs / ours, reach, aim, detail)


def _through_producer(load: Load) -> Ratio:
    """Two processes over loopback TCP, from the first frame to a /summary that has them all."""
    expected = load.summary()
    steps = [list(load.step(step)) for step in range(load.t.shape[1])]

    def measure(safe: bool) -> float:
        with (
            tempfile.TemporaryDirectory() as folder,
            serve(*(["--state", folder] if safe else []), settings=SETTINGS) as served,
            Producer(served.acked if safe else served.pull, model=MODEL, acknowledged=safe) as out,
        ):
            start = time.perf_counter()
            for step, frames in enumerate(steps):
                for asset, t, score in frames:
                    out.frame(t, score, asset=asset)
                for fault in load.faults.get(step, ()):
                    out.fault(fault["t"], fault["end"], asset=fault["asset"])
            out.flush(timeout=60)
            summary = served.wait(lambda summary: summary["input"] == expected["input"])
            seconds = time.perf_counter() - start
        check("the summary", summary["models"], expected["models"])
        return seconds

    ours, theirs = alternate(partial(measure, True), partial(measure, False))
    detail = f"{load.frames / ours / 1e6:.3g} against {load.frames / theirs / 1e6:.3g} M frames/s"
    work = "serve with journal and acknowledgements, through Producer"
    return Ratio(work, "the same without", theirs / ours, 0.5, 0.8, detail)
