"""Runs a piece of work beside its baseline, and holds what was measured."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

ROUNDS = 5


@dataclass(frozen=True)
class Ratio:
    """The speed of `work` over that of `baseline`; with `at_most`, its time over theirs."""

    work: str
    baseline: str
    ratio: float
    reach: float
    aim: float
    detail: str = ""
    at_most: bool = False

    @property
    def reached(self) -> bool:
        return self.ratio <= self.reach if self.at_most else self.ratio >= self.reach


@dataclass(frozen=True)
class Figure:
    """A measurement with no baseline. `limit` is the most that it should be."""

    work: str
    value: float
    unit: str
    limit: float | None = None


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return measure


def alternate(*measures: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """The median of each measure, run in turns so that all meet the same machine."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def check(what: str, actual: object, expected: object) -> None:
    """A fast wrong answer is no result."""
    if actual != expected:
        raise AssertionError(f"{what}: got {actual!r}, expected {expected!r}")
