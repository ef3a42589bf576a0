"""One simulated pump: what happens to it, how it vibrates, and what two models make of that."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RATE = 1000  # samples a second
HOP = 0.5  # seconds between frames
WINDOW = 4  # hops in the 2 s RMS window
SHIFT = 900  # seconds between changes of load
# Each model's score reaches 0.5 when its RMS, in mm/s, reaches this.
LIMITS = {"overall-rms": 2.3, "band-rms": 0.64}

_HOP_SAMPLES = round(RATE * HOP)
_SHAFT_HZ, _VANES, _DEFECT_HZ, _RESONANCE_HZ = 24.0, 3, 40.0, 380.0
Signal = NDArray[np.float32]


@dataclass(frozen=True)
class Episode:
    """Times are seconds of simulation. It reaches its `strength` after `ramp`."""

    kind: str  # a fault: bearing, imbalance. Harmless: surge, knock, service
    start: float
    end: float
    strength: float
    ramp: float
    label_delay: float = 0.0  # from the end until somebody files the work order

    @property
    def is_fault(self) -> bool:
        return self.kind in ("bearing", "imbalance")


def _episodes(random: np.random.Generator) -> Iterator[Episode]:
    t = random.uniform(10, 90)
    while True:
        kind = random.choice(
            ["bearing", "imbalance", "surge", "knock", "service"], p=[0.42, 0.2, 0.3, 0.06, 0.02]
        )
        shortest, longest, weakest, strongest, ramp = {
            "bearing": (20, 45, 1.0, 6.5, 5.0),
            "imbalance": (20, 45, 1.8, 3.5, 4.0),
            "surge": (4, 10, 1.0, 3.0, 1.0),
            "knock": (1, 2, 1.0, 4.0, 0.1),
            "service": (60, 90, 3.0, 4.0, 1.0),
        }[kind]
        end = t + random.uniform(shortest, longest)
        late = random.uniform(180, 480) if random.random() < 0.3 else 0.0
        strength = random.uniform(weakest, strongest)
        yield Episode(str(kind), round(t, 1), round(end, 1), strength, ramp, late)
        t = end + random.uniform(50, 190)


def high_load(t: float) -> bool:
    return t // SHIFT % 2 == 1


class Pump:
    """The same seed gives the same pump, however its time is cut into steps."""

    def __init__(self, seed: int) -> None:
        self._plan = _episodes(np.random.default_rng([seed, 0]))
        self._noise = np.random.default_rng([seed, 1])
        self._upcoming = next(self._plan)
        self._current: list[Episode] = []
        self._hops = 0
        self._powers = {model: np.empty(0) for model in LIMITS}  # of the last hops

    def advance(self, hops: int) -> tuple[list[Episode], dict[str, NDArray[np.float64]]]:
        """The episodes that began, and each model's scores for the windows that ended."""
        start, end = self._hops * HOP, (self._hops + hops) * HOP
        began = []
        while self._upcoming.start < end:
            began.append(self._upcoming)
            self._upcoming = next(self._plan)
        self._current = [episode for episode in self._current if episode.end > start] + began
        signal = self._vibration(self._hops + np.arange(hops))
        self._hops += hops
        # The second difference is a high-pass filter: it keeps the ringing of the casing.
        seen: dict[str, Signal] = {
            "overall-rms": signal,
            "band-rms": np.diff(signal, 2) / np.float32(3),
        }
        return began, {model: self._scores(model, seen[model]) for model in LIMITS}

    def _scores(self, model: str, signal: Signal) -> NDArray[np.float64]:
        powers = np.concatenate([self._powers[model], np.mean(signal**2, axis=1)])
        self._powers[model] = powers[1 - WINDOW :]
        if len(powers) < WINDOW:
            return np.empty(0)
        rms = np.sqrt(np.convolve(powers, np.ones(WINDOW) / WINDOW, "valid"))
        scores: NDArray[np.float64] = np.round(1 / (1 + (LIMITS[model] / rms) ** 6), 4)
        return scores

    def _vibration(self, hops: NDArray[np.int64]) -> Signal:
        """Velocity in mm/s, a row for each hop."""
        t = hops * HOP
        level = dict.fromkeys(_SHAPES, np.zeros(len(t)))
        level["running"] = np.array([1.15 if high_load(moment) else 1.0 for moment in t])
        for episode in self._current:
            grown = np.clip((t + HOP / 2 - episode.start) / episode.ramp, 0, 1) * (t < episode.end)
            level[episode.kind] = level[episode.kind] + episode.strength * grown
        signal = 0.55 * self._noise.standard_normal((len(t), _HOP_SAMPLES), np.float32)
        for kind, shape in _SHAPES.items():
            if level[kind].any():
                signal += level[kind].astype(np.float32)[:, None] * shape
        return signal


def _shapes() -> dict[str, Signal]:
    """One hop of each source of vibration. All of them repeat from hop to hop."""
    t = np.arange(_HOP_SAMPLES) / RATE

    def tone(hertz: float) -> NDArray[np.float64]:
        return np.sin(2 * np.pi * hertz * t)

    def impacts(hertz: float) -> NDArray[np.float64]:
        since = t % (1 / hertz)
        return np.exp(-since / 0.008) * np.sin(2 * np.pi * _RESONANCE_HZ * since)

    shapes = {
        "running": 2.0 * tone(_SHAFT_HZ) + 0.9 * tone(_SHAFT_HZ * _VANES),
        "bearing": 1.3 * impacts(_DEFECT_HZ),
        "imbalance": 0.7 * tone(_SHAFT_HZ) + 0.9 * impacts(_SHAFT_HZ),  # and the rubbing it causes
        "surge": 1.2 * tone(6),
        "knock": 2.5 * impacts(4),
        "service": tone(6) + 2 * impacts(4),
    }
    return {kind: shape.astype(np.float32) for kind, shape in shapes.items()}


_SHAPES = _shapes()
