"""Series as the text that Prometheus reads, written by its client library."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import prometheus_client
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streameval.live.monitoring.metric_list import METRICS, PREFIX, Series

_SUFFIXES = {"counter": "_total", "info": "_info", "gaugehistogram": "_bucket", "gauge": ""}
_Heads = dict[tuple[str, ...], str]  # by label values: a series' line up to its value


class _Families(Collector):
    """Hands finished families to the client library's encoders."""

    def __init__(self, *families: prometheus_client.Metric) -> None:
        self._families = families

    def collect(self) -> Iterable[prometheus_client.Metric]:
        return self._families


def family_text(
    encode: Callable[[Any], bytes],
    name: str,
    series: Collection[tuple[str, ...]],
    target: Mapping[str, str] | None = None,
) -> tuple[str, _Heads]:
    """The comment lines of a key of METRICS, and the heads of its series with `target`'s labels."""
    metric = METRICS[name]
    stem = PREFIX + name.removesuffix(_SUFFIXES[metric.kind])
    family = prometheus_client.Metric(stem, metric.help, metric.kind)
    for values in series:
        labels = dict(zip(metric.labels, values, strict=True), **(target or {}))
        family.add_sample(PREFIX + name, labels, 0)
    lines = encode(_Families(family)).decode().split("\n")
    comments = "".join(f"{line}\n" for line in lines if line.startswith(("# HELP", "# TYPE")))
    heads = (line.rpartition(" ")[0] for line in lines if line.startswith(PREFIX))
    return comments, dict(zip(series, heads, strict=True))


class Exposition:
    """Escaping is slow and few series come or go, so it keeps the heads of the last scrape."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], tuple[str, _Heads]] = {}  # by content type and name

    def of(self, series: Iterable[Series], accept: str = "") -> tuple[bytes, str]:
        """The body of /metrics and its content type: OpenMetrics if `accept` asks for it."""
        encode, content_type = choose_encoder(accept)
        by_name: dict[str, dict[tuple[str, ...], float | None]] = {name: {} for name in METRICS}
        for name, labels, value in series:
            by_name[name][labels] = value
        body, kept = list[str](), {}
        for name, values in by_name.items():
            if not values:
                continue
            comments, heads = self._last.get((content_type, name), ("", {}))
            if heads.keys() != values.keys():
                comments, new = family_text(encode, name, values.keys() - heads.keys())
                heads = {labels: heads.get(labels) or new[labels] for labels in values}
            kept[content_type, name] = comments, heads
            body += [comments, *[heads[labels] + _ending(n) for labels, n in values.items()]]
        self._last = kept
        return "".join(body).encode() + encode(_Families()), content_type


@functools.lru_cache(maxsize=1024)
def _ending(value: float | None) -> str:
    number = floatToGoString(math.nan if value is None else value)  # type: ignore[no-untyped-call]
    return f" {number}\n"
