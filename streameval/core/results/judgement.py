"""Judges many streams for several selections of time, and sums the results into tallies."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.context import Context
from streameval.core.assets.stream import Stream
from streameval.core.results.tally import Tallies, Tally
from streameval.records import ANY, Ints
from streameval.times import FOREVER, NEVER, clamp

_NO_SAMPLES = Tally().delays, Tally().leads  # shared, since a fleet's time blocks are mostly quiet


class Selection(Struct, frozen=True):
    """What is counted: a span of time, and within it perhaps a rolling window (rule 8)."""

    start: int = NEVER
    end: int = FOREVER
    window: int | None = None


class Judgement:
    """`sums` is by stream and selection; `judged` has a row for each fault of each stream.

    `streams` has the assets' own streams. The rows of their `unions` follow them in both tables.
    With `by_asset`, the tallies of one `model` have their asset's name in place of the model's.
    """

    def __init__(
        self,
        context: Context,
        assets: Sequence[Asset],
        selections: Sequence[Selection],
        *,
        settled: bool = False,
        model: str | None = None,
        by_asset: bool = False,
    ) -> None:
        self._by_asset = by_asset
        self._owners = context.assets if by_asset else context.models
        self._owner_column = m.OF_ASSET if by_asset else m.OF_MODEL
        self.context, self.assets, self.selections = context, assets, selections
        views = np.array([asset.view(settled=settled) for asset in assets], np.int64).reshape(-1, 6)
        self._numbers, self._cutoffs = views[:, m.ASSET], views[:, m.CUTOFF]
        self.ranges = self._ranges()
        self.streams = [
            (at, stream)
            for at, asset in enumerate(assets)
            for stream in (
                asset.streams.values() if model is None else asset.by_model.get(model, ())
            )
        ]
        self.unions = [
            (at, union)
            for at, asset in enumerate(assets)
            for union in asset.unions.values()
            if model in (None, union.model)
        ]
        every: list[tuple[int, Stream]] = [*self.streams, *self.unions]
        unmet = [asset.unmet for asset in assets if len(asset.unmet)]
        if model is not None:
            number = context.models.number(model)
            unmet = [rows[rows[:, m.OF_MODEL] == number] for rows in unmet]
        count = sum(len(stream.evidence) for _, stream in every)
        self.sums = np.zeros((len(every), len(selections), m.SUMS), np.int64)
        self._columns = np.empty((m.JUDGED_WIDTH, count + sum(map(len, unmet))), np.int64)
        self.judged = self._columns.T
        # By stream: its view, its ranges, its sums and its first row in `judged`.
        self._shares: dict[Stream, tuple[Ints, Ints, Ints, int]] = {}
        row = 0
        for (at, stream), sums in zip(every, self.sums, strict=True):
            view, ranges = views[at], self.ranges[at]
            self._shares[stream] = view, ranges, sums, row
            stream.judge(view, ranges, sums, self._columns, row)
            row += len(stream.evidence)
        if unmet:
            np.concatenate(unmet, out=self.judged[row:])
        self._followed: dict[Stream, tuple[Ints, Ints]] = {}  # the alarms and cover last judged

    def follow_alarms(self) -> Self:
        """Judge again the streams whose alarms were replaced. Nothing else may have changed."""
        for stream, (view, ranges, sums, first) in self._shares.items():
            alarms, cover = self._followed.get(stream, (None, None))
            if stream.alarms is not alarms or stream.cover is not cover:  # a union's cover follows
                self._followed[stream] = stream.alarms, stream.cover
                sums.fill(0)
                stream.judge(view, ranges, sums, self._columns, first)
        return self

    def _diagnosed(self) -> Ints:
        """A row for each judged fault with a class, and each model that has a class stream."""
        groups = [
            streams
            for asset in self.assets
            if asset.has_classed_fault
            for streams in asset.by_model.values()
            if streams[0] in self._shares and (len(streams) > 1 or streams[0].cls != ANY)
        ]
        sizes = [len(streams[0].targets.all_faults) for streams in groups]
        rows, row = m.NOT_DIAGNOSED.repeat(sum(sizes), axis=0), 0
        for streams, size in zip(groups, sizes, strict=True):
            for stream in streams:
                stream.diagnose(self._columns, self._shares[stream][-1], rows[row:])
            row += size
        kept = (rows[:, m.VERDICT] <= m.SILENT) & (rows[:, m.NAMED] != m.UNKNOWN)
        if len(rows):
            kept &= rows[:, m.OF_CLASS] != self.context.classes.number(ANY)
        return rows.compress(kept, axis=0)

    def _ranges(self) -> Ints:
        ranges = np.empty((len(self.assets), len(self.selections), 2), np.int64)
        for at, selection in enumerate(self.selections):
            start, end = clamp(selection.start), clamp(selection.end)
            ranges[:, at] = start, end
            if selection.window is not None:
                ranges[:, at, 0] = np.maximum(
                    start, np.minimum(self._cutoffs, end) - selection.window
                )
        return ranges

    def selected(self, at: int, columns: Ints) -> NDArray[np.bool_] | slice:
        """Which faults, given as the columns of `judged`, count for a selection."""
        selection, conditions = self.selections[at], []
        if selection.start > NEVER or selection.end < FOREVER:
            onsets = columns[m.AT_ONSET]
            conditions.append((onsets >= selection.start) & (onsets < selection.end))
        if selection.window is not None and selection.end >= FOREVER:
            conditions.append(columns[m.AGE] <= selection.window)
        elif selection.window is not None:
            # The window reaches back from the end of the span, if that is before the cutoff.
            beyond = np.zeros(len(self.context.assets.names), np.int64)
            beyond[self._numbers] = np.maximum(0, self._cutoffs - clamp(selection.end))
            conditions.append(columns[m.AGE] - beyond[columns[m.OF_ASSET]] <= selection.window)
        return np.logical_and.reduce(conditions) if conditions else slice(None)

    def _owner(self, at: int, stream: Stream) -> str:
        return self.assets[at].name if self._by_asset else stream.model

    @cached_property
    def _groups(self) -> tuple[list[tuple[str, str]], Ints, Ints]:
        """The (model, class) pairs, and the pair of each stream and of each judged fault."""
        owners, classes = self._owners, self.context.classes
        # A union with no faults has only time to give, which must not make a class of its own.
        unions = [(at, each if len(each.evidence) else each.members[0]) for at, each in self.unions]
        numbers = [
            (owners.number(self._owner(at, stream)), classes.number(stream.cls))
            for at, stream in (*self.streams, *unions)
        ]
        width = len(classes.names)
        of_streams = np.array([owner * width + cls for owner, cls in numbers], np.int64)
        of_faults = self.judged[:, self._owner_column] * width + self.judged[:, m.OF_CLASS]
        used = np.zeros(len(owners.names) * width, np.bool_)
        used[of_streams] = used[of_faults] = True
        pairs = [divmod(code, width) for code in np.flatnonzero(used).tolist()]
        group = np.cumsum(used) - 1
        names = [(owners.names[owner], classes.names[cls]) for owner, cls in pairs]
        return names, group[of_streams], group[of_faults]

    def tallies(self) -> list[Tallies]:
        """One for each selection."""
        keys, of_streams, of_faults = self._groups
        times = _exact_totals(self._sums_to_tally(), of_streams, len(keys))
        columns, codes = self.judged.T, of_faults * m.VERDICTS + self.judged[:, m.VERDICT]
        counts = np.zeros((len(self.selections), len(keys), m.VERDICTS), np.int64)
        detections = np.flatnonzero(columns[m.VERDICT] == m.DETECTED)
        small = np.min_scalar_type(len(keys))  # numpy sorts small integers in linear time
        detections = detections[np.argsort(of_faults[detections].astype(small), kind="stable")]
        delays, leads = columns[m.DELAY][detections], columns[m.LEAD][detections]
        is_borrowed = (columns[m.BORROWED] > 0) & (columns[m.VERDICT] <= m.SILENT)
        results = []
        for at, table in enumerate(counts):
            chosen = self.selected(at, columns)
            table[:] = np.bincount(codes[chosen], minlength=table.size).reshape(table.shape)
            kept = chosen if isinstance(chosen, slice) else chosen[detections]
            samples, ends = (delays[kept], leads[kept]), np.cumsum(table[:, m.DETECTED]).tolist()
            borrowed = np.bincount(of_faults[chosen][is_borrowed[chosen]], minlength=len(keys))
            parts = zip(keys, table.tolist(), borrowed.tolist(), times, ends, strict=True)
            results.append(
                {
                    key: _tally(verdicts, [lent, *sums[at]], samples, end)
                    for key, verdicts, lent, sums, end in parts
                }
            )
        for group in np.unique(of_streams[: len(self.streams)]).tolist():
            for tallies in results:
                tallies[keys[group]].has_stream = True
        self._add_since(results)
        self._add_named(results)
        return results

    def _sums_to_tally(self) -> Ints:
        """`sums`, and after them the fault-free time of the model as a whole."""
        sums = np.concatenate((self.sums, self.sums[:, :, [m.FREE_TIME]]), axis=2)
        if self.unions:
            members = {stream for _, union in self.unions for stream in union.members}
            sums[np.flatnonzero([stream in members for _, stream in self.streams]), :, -1] = 0
            sums[len(self.streams) :, :, : m.FAULTY_ON] = 0
            sums[len(self.streams) :, :, m.FAULTY_OFF + 1 : m.SUMS] = 0
            idle = np.flatnonzero([not len(union.evidence) for _, union in self.unions])
            sums[len(self.streams) + idle, :, :-1] = 0
        return sums

    def _add_since(self, results: list[Tallies]) -> None:
        for at, stream in self.streams:
            if stream.counted_from > NEVER:
                for start, tallies in zip(self.ranges[at, :, 0].tolist(), results, strict=True):
                    if start < stream.counted_from:
                        tally = tallies[self._owner(at, stream), stream.cls]
                        tally.since = max(tally.since, stream.counted_from)

    def _add_named(self, results: list[Tallies]) -> None:
        columns = self._diagnosed().T
        if not columns.size:
            return
        owners, classes = self._owners.names, [*self.context.classes.names, ANY]
        shape = (len(owners), len(classes), len(classes))  # NONE_NAMED wraps to the last
        codes = np.ravel_multi_index(
            tuple(columns[[self._owner_column, m.OF_CLASS, m.NAMED]]), shape, "wrap"
        )
        used, cell_of = np.unique(codes, return_inverse=True)
        cells = np.column_stack(np.unravel_index(used, shape)).tolist()
        for at, tallies in enumerate(results):
            counts = np.bincount(cell_of[self.selected(at, columns)], minlength=len(cells))
            for (owner, cls, named), count in zip(cells, counts.tolist(), strict=True):
                if count:
                    tallies[owners[owner], classes[cls]].named[classes[named]] = count


def _exact_totals(sums: Ints, groups: Ints, count: int) -> list[list[list[int]]]:
    """Summed in two halves: ten thousand streams of a month each overflow int64 nanoseconds."""
    halves = np.zeros((2, count, *sums.shape[1:]), np.int64)
    order = np.argsort(groups, kind="stable")
    used, firsts = np.unique(groups[order], return_index=True)
    if len(used):
        sums = sums[order]
        halves[0, used] = np.add.reduceat(sums >> 32, firsts)
        halves[1, used] = np.add.reduceat(sums & 0xFFFFFFFF, firsts)
    if np.abs(halves[0]).max(initial=0) < 2**30 and halves[1].max(initial=0) < 2**62:
        return list((halves[0] * 2**32 + halves[1]).tolist())
    return list((halves[0].astype(object) * 2**32 + halves[1].astype(object)).tolist())


def _tally(verdicts: list[int], more: list[int], samples: tuple[Ints, Ints], end: int) -> Tally:
    own = slice(end - verdicts[m.DETECTED], end)
    delays, leads = (samples[0][own], samples[1][own]) if verdicts[m.DETECTED] else _NO_SAMPLES
    pending = verdicts[m.AWAITING_LABELS] + verdicts[m.NOT_DUE]
    unjudged = (pending, verdicts[m.EXCLUDED], sum(verdicts[m.BEFORE_START :]))
    counts: list[Any] = [*verdicts[: m.SILENT + 1], *unjudged, verdicts[m.NOT_DUE], *more]
    return Tally(*counts, delays=delays, leads=leads)  # type: ignore[misc]
