"""Which timelines and close-ups the report draws."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from streameval.analysis.study import Case, Study
from streameval.analysis.validation.strips import Strip
from streameval.core.results.views import StreamView
from streameval.core.spans import Span
from streameval.records import StreamKey
from streameval.times import SECOND, clamp

WIDE, NARROW = 400, 120  # columns of a timeline and of a close-up
WORST_FALSE_ALARMS = 6  # close-ups for each model


class Timelines:
    """At most `limit` strips in timelines, and as many close-ups."""

    def __init__(self, study: Study, report: dict[str, Any], limit: int) -> None:
        self.study, self.models = study, list(report["models"])
        self._cases: dict[StreamKey, list[Case]] = {}
        for model in self.models:
            for case in study.casebook(model).cases:
                for stream in study.judges(case.row):
                    key = StreamKey(case.row.asset, model, stream.cls)
                    self._cases.setdefault(key, []).append(case)
        self.assets: dict[str, list[Strip]] = {}
        worst_first = [a for a in _by_loss(report) if self._streams(a) and self._span(a)]
        room = limit
        for asset in worst_first:
            span, streams = self._span(asset), self._streams(asset)
            room -= len(streams)
            if span is None or room < 0:
                break
            self.assets[asset] = [self._strip(asset, stream, span, WIDE) for stream in streams]
        self.assets_left_out = len(worst_first) - len(self.assets)
        # Models take turns, so that a bad one does not use up the page.
        share = limit // len(self.models)
        self.false_alarms = {m: self._worst_false_alarms(m, share // 2) for m in self.models}
        missed = {model: self._missed(model) for model in self.models}
        turns = [case for turn in zip_longest(*missed.values()) for case in turn if case]
        self.misses: dict[str, list[tuple[Case, Strip]]] = {model: [] for model in self.models}
        for case in turns[: limit - sum(map(len, self.false_alarms.values()))]:
            self.misses[case.row.model].append((case, self._around_fault(case)))
        self._read_scores()

    def _read_scores(self) -> None:
        strips = [strip for group in self.assets.values() for strip in group]
        strips += [strip for group in self.misses.values() for _, strip in group]
        strips += [strip for group in self.false_alarms.values() for _, strip in group]
        wanted: dict[StreamKey, list[Strip]] = {}
        for strip in strips:
            wanted.setdefault(self.study.scored_by(strip.view.name, strip.stream), []).append(strip)
        for key, t, score in self.study.scores() if wanted else ():
            for strip in wanted.get(key, ()):
                strip.add(t, score)

    def _streams(self, asset: str) -> list[StreamView]:
        streams = self.study.views[asset].streams
        return [stream for model in self.models for stream in streams if stream.model == model]

    def _span(self, asset: str) -> Span | None:
        view, (start, end) = self.study.views[asset], self.study.between
        start, end = max(start, view.begins), min(end, view.clock)
        return (start, end) if start < end else None

    def _strip(self, asset: str, stream: StreamView, span: Span, columns: int) -> Strip:
        cases = self._cases.get(StreamKey(asset, stream.model, stream.cls), [])
        cases = [case for case in cases if case.fault.end > span[0] and case.fault.onset < span[1]]
        false = self.study.casebook(stream.model).false_alarms[asset]
        return Strip(self.study.views[asset], stream, span, columns, cases, false)

    def _close_up(self, asset: str, stream: StreamView, start: int, end: int) -> Strip:
        margin = max((end - start) // 2, 15 * (stream.period or SECOND))
        return self._strip(asset, stream, (clamp(start - margin), clamp(end + margin)), NARROW)

    def _missed(self, model: str) -> list[Case]:
        cases = [c for c in self.study.casebook(model).cases if c.row.verdict == "missed"]
        return sorted(cases, key=lambda c: (-self.study.settings.cost(c.row.cls).miss, c.row.t))

    def _around_fault(self, case: Case) -> Strip:
        row, fault = case
        stream = self.study.judges(row)[0]
        return self._close_up(row.asset, stream, fault.window_start, fault.zone_end)

    def _worst_false_alarms(self, model: str, room: int) -> list[tuple[dict[str, Any], Strip]]:
        """Those with the most false pieces, and then the longest."""
        ranked = []
        for asset, rows in self.study.casebook(model).false_alarms.items():
            worst = rows[np.lexsort((rows[:, 0] - rows[:, 1], -rows[:, 2]))[:WORST_FALSE_ALARMS]]
            ranked += [
                (-pieces, start - end, start, asset) for start, end, pieces in worst.tolist()
            ]
        found = []
        for pieces, length, start, asset in sorted(ranked)[: min(WORST_FALSE_ALARMS, room)]:
            end, streams = start - length, [s for s in self._streams(asset) if s.model == model]
            stream = next((s for s in streams if start in s.alarms[:, 0]), streams[0])
            about = {"t": start, "seconds": -length / SECOND, "pieces": -pieces}
            found.append((about, self._close_up(asset, stream, start, end)))
        return found


def _by_loss(report: dict[str, Any]) -> Sequence[str]:
    """The assets, by the loss of the candidates on them."""
    loss: dict[str, float] = {}
    for name, block in report["models"].items():
        for asset, figures in block["assets"].items():
            counts = name in report["candidates"]
            loss[asset] = loss.get(asset, 0) + counts * figures["cost"]["loss"]
    return sorted(loss, key=lambda asset: (-loss[asset], asset))
