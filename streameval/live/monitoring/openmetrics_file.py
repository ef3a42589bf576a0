"""Many scrapes as one OpenMetrics file.

The format wants all the points of a series together, and scrapes bring one point of every series
at a time. So points wait on disk, and memory does not grow with their number.
"""

import contextlib
import math
import tempfile
from array import array
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from prometheus_client.openmetrics.exposition import generate_latest

from streameval.errors import StreamevalError
from streameval.live.monitoring.exposition import family_text
from streameval.live.monitoring.metric_list import METRICS, Series
from streameval.times import SECOND

POINTS_IN_MEMORY = 2_000_000


class _Points:
    """One series' points, as pairs of a time and a value."""

    def __init__(self) -> None:
        self.held = array("d")
        self.spooled: list[tuple[int, int]] = []  # offset and size of each earlier run


class OpenMetricsFile:
    """Every series gets the `target` labels. The file appears whole, or not at all."""

    def __init__(self, path: Path, target: Mapping[str, str]) -> None:
        self._path, self._target = path, dict(target)
        self._series: dict[str, dict[tuple[str, ...], _Points]] = {name: {} for name in METRICS}
        self._held = 0
        try:
            self._spool = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        except OSError as error:
            raise StreamevalError(f"{path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    @property
    def empty(self) -> bool:
        return not any(self._series.values())

    def add(self, t: int, scrape: list[Series]) -> None:
        seconds = t / SECOND
        for name, labels, value in scrape:
            points = self._series[name].get(labels)
            if points is None:
                points = self._series[name][labels] = _Points()
            points.held.extend((seconds, math.nan if value is None else value))
        self._held += len(scrape)
        if self._held >= POINTS_IN_MEMORY:
            self._spill()

    def write(self) -> None:
        partial = self._path.with_name(f"{self._path.name}.partial")
        try:
            with partial.open("w", encoding="utf-8", newline="") as file:
                for name, series in self._series.items():
                    file.writelines(self._family(name, series) if series else ())
                file.write("# EOF\n")
            partial.replace(self._path)
        except OSError as error:
            raise StreamevalError(f"{self._path}: {error.strerror}") from None
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()

    def _spill(self) -> None:
        for series in self._series.values():
            for points in series.values():
                points.spooled.append((self._spool.tell(), self._spool.write(points.held)))
                del points.held[:]
        self._held = 0

    def _runs(self, points: _Points) -> Iterator["array[float]"]:
        for offset, size in points.spooled:
            self._spool.seek(offset)
            yield array("d", self._spool.read(size))
        yield points.held

    def _lines(self, head: str, points: _Points) -> Iterator[str]:
        for run in self._runs(points):
            for t, value in zip(run[::2], run[1::2], strict=True):
                yield f"{head} {_number(value)} {t:.3f}\n"

    def _family(self, name: str, series: Mapping[tuple[str, ...], _Points]) -> Iterator[str]:
        comments, heads = family_text(generate_latest, name, series, self._target)
        yield comments
        # A histogram's buckets are one series to the format: at each time they stand together.
        together = []
        for labels, points in series.items():
            together.append(self._lines(heads[labels], points))
            if METRICS[name].kind != "gaugehistogram" or labels[-1] == "+Inf":
                yield from map("".join, zip(*together, strict=True))
                together.clear()


def _number(value: float) -> str:
    return "NaN" if math.isnan(value) else repr(value).removesuffix(".0")
