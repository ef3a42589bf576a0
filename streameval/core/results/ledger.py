"""The ledger: a row for each fault and each alarm, with its verdict and reason."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.exclusions import time_of
from streameval.core.assets.stream import Stream
from streameval.core.frames.confirmation import END, RAISED, START
from streameval.core.results.views import FaultView, Verdict
from streameval.core.spans import ALL_TIME, Span, contains
from streameval.records import Ints
from streameval.times import NO_TIME

_WORDS = {
    m.DETECTED: ("detected", None),
    m.LATE: ("missed", "late"),
    m.NO_DATA: ("missed", "no_data"),
    m.ALREADY_ON: ("missed", "already_on"),
    m.SILENT: ("missed", "silent"),
    m.AWAITING_LABELS: ("pending", "awaiting_labels"),
    m.NOT_DUE: ("pending", "not_due"),
    m.EXCLUDED: ("excluded", "exclusion"),
    m.BEFORE_START: ("unwatched", "began_late"),
    m.OFF_DUTY: ("unwatched", "off_duty"),
    m.FROZEN: ("unwatched", "evicted"),
    m.OTHER_CLASS: ("unwatched", "other_class"),
    m.OTHER_ASSET: ("unwatched", "other_asset"),
}
_REVIEWS = dict.fromkeys((m.IN_ZONE, m.IN_EXCLUSION), "explained")
_REVIEWS |= {m.REAL: "real", m.NUISANCE: "nuisance", m.UNSURE: "unsure", m.UNREVIEWED: "unreviewed"}
_ALARM_VERDICTS = ("true_alarm", "false_alarm", "pending", "excused")  # the first that fits
_FALSE, _IN_ALL, _KIND, _DRAW = range(4)  # the columns of `_StreamRows.cut`
Make = Callable[[int], Verdict]
Mask = NDArray[np.bool_]


class RowFilter(Struct, frozen=True, kw_only=True):
    """Which rows are wanted. It is applied to whole columns, so a rare row is found at once."""

    kind: str | None = None
    verdict: str | None = None
    cls: str | None = None
    search: str = ""  # what the asset's name holds, in any letter case
    without_models: frozenset[str] = frozenset()
    # Alarms that nothing accounts for, or drawn ones that no `sampled` review overlaps.
    awaits: Literal["review", "sample"] | None = None


EVERY_ROW = RowFilter()


class _Chosen(NamedTuple):
    """The wanted rows of one table. Only those that are read get made."""

    times: Ints  # of the whole table, sorted
    rows: range | Ints
    make: Make
    stream: "_StreamRows | None" = None  # for alarms


def ledger(
    assets: Iterable[Asset],
    model: str | None,
    between: Span,
    only: RowFilter,
    *,
    newest_first: bool,
) -> Iterator[Verdict]:
    """Merges the tables by time. The heap has each table's next row, by its place among `rows`."""
    tables, sign = list(_tables(assets, model, between, only)), -1 if newest_first else 1

    def entry(place: int, position: int) -> tuple[int, int, int, int]:
        times, rows, _, _ = tables[place]
        row = int(rows[~position if newest_first else position])
        return sign * times.item(row), sign * place, position, row

    heap = [entry(place, 0) for place in range(len(tables))]
    heapq.heapify(heap)
    while heap:
        _, signed, position, row = heapq.heappop(heap)
        table = tables[place := abs(signed)]
        if position + 1 < len(table.rows):
            heapq.heappush(heap, entry(place, position + 1))
        yield table.make(row)


def to_review(
    assets: Iterable[Asset], model: str | None, between: Span, only: RowFilter, most: int
) -> tuple[list[Verdict], int]:
    """The first alarms that `only` lets through, and their number in all.

    The newest come first. A sample comes in the order of its draw, so that it is fair wherever
    the reviewing stops.
    """
    firsts, count = list[tuple[int, int, int, Make]](), 0
    for place, (times, found, make, stream) in enumerate(_tables(assets, model, between, only)):
        if stream is not None:
            rows, count = np.asarray(found), count + len(found)
            keys = stream.cut[rows, _DRAW] if only.awaits == "sample" else -times[rows]
            best = np.argsort(keys)[:most]
            firsts += [(keys.item(at), place, rows.item(at), make) for at in best]
    return [make(row) for _, _, row, make in heapq.nsmallest(most, firsts)], count


def _tables(
    assets: Iterable[Asset], model: str | None, between: Span, only: RowFilter
) -> Iterator[_Chosen]:
    def is_wanted(name: str) -> bool:
        return model in (None, name) and name not in only.without_models

    for asset in assets:
        if only.search.casefold() in asset.name.casefold():
            yield from [t for t in _tables_of(asset, is_wanted, between, only) if len(t.rows)]


def _tables_of(
    asset: Asset, is_wanted: Callable[[str], bool], between: Span, only: RowFilter
) -> Iterator[_Chosen]:
    with_faults = only.kind != "alarm" and only.awaits is None and bool(asset.faults)
    with_alarms = only.kind != "fault" and only.verdict in (None, *_ALARM_VERDICTS)
    for stream in asset.streams.values():
        if is_wanted(stream.model):
            rows = _StreamRows(asset, stream)
            if with_faults:
                yield rows.faults(between, only)
            if with_alarms and only.cls in (None, stream.cls):
                yield rows.alarms(between, only)
    if not with_faults:
        return
    for union in asset.unions.values():
        if is_wanted(union.model):
            yield _StreamRows(asset, union).faults(between, only)
    models, unmet = asset.context.models, asset.unmet
    if not len(unmet):
        return
    for name in sorted(models.names[n] for n in set(unmet[:, m.OF_MODEL].tolist())):
        if is_wanted(name):
            judged = unmet[unmet[:, m.OF_MODEL] == models.number(name)]
            faults = asset.faults.at(asset.unmet_faults(name))
            chosen = _narrowed(judged[:, m.AT_ONSET], between, _fault_masks(faults, judged, only))
            yield _Chosen(
                judged[:, m.AT_ONSET], chosen, partial(_unmet_row, asset, name, faults, judged)
            )


def _narrowed(times: Ints, between: Span, masks: Iterable[Mask]) -> range | Ints:
    """The rows in the range that every mask lets through. With none there, no mask is made."""
    rows = range(len(times))
    if rows and between != ALL_TIME:
        rows = range(*times.searchsorted(between).tolist())
    if not rows or not (made := [mask[rows.start : rows.stop] for mask in masks]):
        return rows
    return np.flatnonzero(np.logical_and.reduce(made)) + rows.start


def _fault_masks(faults: list[FaultView], judged: Ints, only: RowFilter) -> Iterator[Mask]:
    if only.cls is not None:
        yield np.array([fault.cls == only.cls for fault in faults])
    if only.verdict is not None:
        is_wanted = np.zeros(m.VERDICTS, np.bool_)
        is_wanted[[code for code, words in _WORDS.items() if words[0] == only.verdict]] = True
        yield is_wanted[judged[:, m.VERDICT]]


def _fault_row(asset: Asset, fault: FaultView, code: int, **more: Any) -> Verdict:
    verdict, reason = _WORDS[code]
    where = {"kind": "fault", "asset": asset.name, "cls": fault.cls, "id": fault.id}
    return Verdict(t=fault.onset, end=fault.end, verdict=verdict, reason=reason, **where, **more)  # type: ignore[arg-type]


def _unmet_row(
    asset: Asset, model: str, faults: list[FaultView], judged: Ints, row: int
) -> Verdict:
    return _fault_row(asset, faults[row], judged.item(row, m.VERDICT), model=model, stream_cls=None)


class _StreamRows:
    def __init__(self, asset: Asset, stream: Stream) -> None:
        self.asset, self.stream = asset, stream

    def faults(self, between: Span, only: RowFilter) -> _Chosen:
        times = self.stream.targets.faults[:, m.ONSET]
        return _Chosen(times, _narrowed(times, between, self._fault_masks(only)), self.fault)

    def _fault_masks(self, only: RowFilter) -> Iterator[Mask]:
        if only.cls or only.verdict:
            yield from _fault_masks(self._faults, self._judged, only)

    def alarms(self, between: Span, only: RowFilter) -> _Chosen:
        times, known = self.stream.alarms[:, START], max(between[0], self.stream.frozen_before)
        rows = _narrowed(times, (known, between[1]), self._alarm_masks(only))
        return _Chosen(times, rows, self.alarm, self)

    def _alarm_masks(self, only: RowFilter) -> Iterator[Mask]:
        if only.verdict is not None:
            yield self._verdicts == _ALARM_VERDICTS.index(only.verdict)
        if only.awaits == "review":
            yield self.cut[:, _KIND] == m.UNREVIEWED
        elif only.awaits == "sample":
            sampled = time_of(r for r in self.asset.labels.reviews.standing() if r.sampled)
            alarms = self.stream.alarms
            ended = sampled[:, 1].searchsorted(alarms[:, START], "right")
            yield self._drawn & (ended == sampled[:, 0].searchsorted(alarms[:, END]))

    @cached_property
    def _drawn(self) -> Mask:
        limit = self.stream.state.item(m.DRAW_BELOW)
        drawn: Mask = (self.cut[:, _KIND] >= m.REAL) & (self.cut[:, _DRAW] < limit)
        return drawn

    @cached_property
    def _verdicts(self) -> Ints:
        """Of each alarm, its verdict's place in _ALARM_VERDICTS."""
        places = np.where(self.cut[:, _FALSE], 1, np.where(self.cut[:, _IN_ALL], 2, 3))
        places[list(self._detecting)] = 0
        return places

    @cached_property
    def _faults(self) -> list[FaultView]:
        return self.asset.faults.at(self.stream.targets.rows.tolist())

    @cached_property
    def _judged(self) -> Ints:
        return self.stream.verdicts(np.array(self.asset.view(), np.int64))

    def fault(self, row: int) -> Verdict:
        fault, judged, stream = self._faults[row], self._judged[row].tolist(), self.stream
        more: dict[str, Any] = {"model": stream.model, "stream_cls": stream.cls}
        if judged[m.VERDICT] == m.DETECTED:
            raised, first, confirmed, received = stream.evidence[row, :4].tolist()
            more |= {"raised": raised, "delay": judged[m.DELAY], "lead": judged[m.LEAD]}
            if first != NO_TIME:
                # Transport stops at the raised time, so that the rest is never negative.
                transport = 0 if received == NO_TIME else min(received, raised) - confirmed
                more |= {"window": first - fault.onset, "confirmation": confirmed - first}
                more |= {"transport": transport, "inference": raised - confirmed - transport}
        return _fault_row(self.asset, fault, judged[m.VERDICT], **more)

    @cached_property
    def _detecting(self) -> set[int]:
        """The rows of the alarms that detected a fault."""
        alarms, rows = self.stream.alarms, set()
        union = self.asset.unions.get(self.stream.model)
        for judge in [self, _StreamRows(self.asset, union)] if union else [self]:
            detected = judge._judged[:, m.VERDICT] == m.DETECTED
            starts, fresh = judge.stream.targets.faults[detected].T[[m.WINDOW_START, m.FRESH]]
            firsts = alarms[:, END].searchsorted(starts, "right")
            firsts = np.where(fresh, alarms[:, START].searchsorted(starts), firsts).tolist()
            times = judge.stream.evidence[detected, m.FIRST_RAISED].tolist()
            for row, raised in zip(firsts, times, strict=True):
                while row < len(alarms) and alarms[row, START] <= raised:
                    if alarms[row, RAISED] == raised:
                        rows.add(row)
                        break
                    row += 1
        return rows

    @cached_property
    def cut(self) -> Ints:
        """Of each alarm: its false pieces before the cutoff and in all, its kind, and its hash."""
        stream, rows = self.stream, np.empty((len(self.stream.alarms), 4), np.int64)
        m.cut_alarms(stream.alarms, stream.targets.tables, stream.state, self.asset.cutoff(), rows)
        return rows

    @cached_property
    def _excluded(self) -> Mask:
        return contains(self.asset.exclusions, self.stream.alarms[:, START])

    @cached_property
    def _ids(self) -> dict[int | None, str]:
        records = self.asset.signals.alarms.get((self.stream.model, self.stream.cls))
        named = [(r.id, r.t) for r in records.revisions.standing() if r.id] if records else []
        return {t: name for name, t in sorted(named, reverse=True)}

    def alarm(self, row: int) -> Verdict:
        start, end, raised = self.stream.alarms[row, :3].tolist()
        false, _, kind, draw = self.cut[row].tolist()
        excuse = "review" if kind == m.REAL else "fault" if kind == m.IN_ZONE else "exclusion"
        place = self._verdicts.item(row)
        excuse = "exclusion" if self._excluded[row] else excuse
        return Verdict(
            kind="alarm",
            asset=self.asset.name,
            model=self.stream.model,
            cls=self.stream.cls,
            stream_cls=self.stream.cls,
            id=self._ids.get(start),
            t=start,
            end=end,
            verdict=_ALARM_VERDICTS[place],
            reason=("detected", "no_fault", "awaiting_labels", excuse)[place],
            raised=raised,
            false_alarms=false,
            review=_REVIEWS[kind],
            draw=draw / m.HASHES,
            drawn=self._drawn.item(row),
        )
