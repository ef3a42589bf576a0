"""A simulated fleet as a sidecar receives it, and the figures that it must come to."""

from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from streameval.core.engine import Engine
from streameval.parsing import parse_record
from streameval.records import StreamKey
from streameval.settings import Settings
from streameval.times import SECOND

MODEL = "cnn-v2"
SETTINGS = '[live]\nidle = "off"\n'  # so that the figures do not depend on how long a run takes
_START, _PERIOD = 1_700_000_000 * SECOND, SECOND // 10


class Load:
    """Streams at 10 Hz with jitter. Each has `events` spans of 3 s, whatever its length.

    Of those, 70% are faults with an alarm, 10% faults without one, and 20% false alarms.
    """

    def __init__(self, streams: int, steps: int, events: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.assets = [f"pump-{number:04d}" for number in range(streams)]
        jitter = rng.integers(0, 20_000, (streams, steps)) * 1000
        self.t = _START + np.arange(steps) * _PERIOD + jitter
        self.score = rng.uniform(0, 0.4, (streams, steps))
        self.faults: dict[int, list[dict[str, Any]]] = {}  # by the step at which they are sent
        room = steps // events
        for stream, asset in enumerate(self.assets):
            for event, kind in enumerate(rng.random(events)):
                first = event * room + int(rng.integers(1, room - 40))
                if kind < 0.9:
                    self.score[stream, first + 3 : first + 30] += 0.5
                if not 0.7 <= kind < 0.9:
                    onset = (_START + first * _PERIOD) / SECOND
                    fault = {"type": "fault", "asset": asset, "t": onset, "end": onset + 3}
                    self.faults.setdefault(first + 35, []).append(fault)

    @property
    def frames(self) -> int:
        return int(self.t.size)

    def step(self, step: int) -> Iterator[tuple[str, float, float]]:
        """The asset, time in seconds and score of each stream's frame at this step."""
        seconds = (self.t[:, step] // 1000 / 1e6).tolist()
        return zip(self.assets, seconds, self.score[:, step].tolist(), strict=True)

    def single_frames(self) -> Iterator[bytes]:
        for step in range(self.t.shape[1]):
            for asset, t, score in self.step(step):
                frame = {"type": "frame", "asset": asset, "model": MODEL, "t": t, "score": score}
                yield msgpack.packb(frame)
            yield from map(msgpack.packb, self.faults.get(step, ()))

    def bin_columns(self, size: int) -> Iterator[bytes]:
        for first in range(0, self.t.shape[1], size):
            for asset, t, score in zip(self.assets, self.t, self.score, strict=True):
                part = slice(first, first + size)
                columns = {"t": t[part].tobytes(), "score": score[part].tobytes()}
                yield msgpack.packb({"type": "frame", "asset": asset, "model": MODEL, **columns})
            if faults := [f for at in range(first, first + size) for f in self.faults.get(at, ())]:
                yield msgpack.packb(faults)

    def summary(self, steps: int | None = None) -> dict[str, Any]:
        """Of the first `steps`, from an engine that is handed whole columns."""
        engine = Engine(Settings())
        for asset, t, score in zip(self.assets, self.t, self.score, strict=True):
            engine.add_frames(engine.stream_id(StreamKey(asset, MODEL)), t[:steps], score[:steps])
        for step, faults in self.faults.items():
            for fault in faults if steps is None or step < steps else ():
                engine.add(parse_record(fault))
        return engine.evaluate().summary()
