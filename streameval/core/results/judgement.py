"""Judges many streams for several selections of time, and sums the results into tallies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.context import Context
from streameval.core.results.tally import COUNTS, Tallies, Tally
from streameval.records import Ints
from streameval.times import FOREVER, NEVER, clamp


class Selection(Struct, frozen=True):
    """What is counted: a span of time, and within it perhaps a rolling window (rule 8)."""

    start: int = NEVER
    end: int = FOREVER
    window: int | None = None


class Judgement:
    """`sums` is by stream and selection; `judged` has a row for each fault of each stream."""

    def __init__(
        self,
        context: Context,
        assets: Sequence[Asset],
        selections: Sequence[Selection],
        *,
        settled: bool = False,
        model: str | None = None,
    ) -> None:
        self.context, self.assets, self.selections = context, assets, selections
        views = np.array([asset.view(settled=settled) for asset in assets], np.int64).reshape(-1, 6)
        self._numbers, self._cutoffs = views[:, m.ASSET], views[:, m.CUTOFF]
        self.ranges = self._ranges()
        self.streams = [
            (at, stream)
            for at, asset in enumerate(assets)
            for stream in asset.streams.values()
            if model in (None, stream.model)
        ]
        unmet = [asset.unmet for asset in assets if len(asset.unmet)]
        if model is not None:
            number = context.models.number(model)
            unmet = [rows[rows[:, m.OF_MODEL] == number] for rows in unmet]
        count = sum(len(stream.evidence) for _, stream in self.streams)
        self.sums = np.zeros((len(self.streams), len(selections), m.SUMS), np.int64)
        self.judged = np.empty((count + sum(map(len, unmet)), m.JUDGED_WIDTH), np.int64)
        row = 0
        for (at, stream), sums in zip(self.streams, self.sums, strict=True):
            stream.judge(views[at], self.ranges[at], sums, self.judged[row:])
            row += len(stream.evidence)
        if unmet:
            np.concatenate(unmet, out=self.judged[row:])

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

    @cached_property
    def _groups(self) -> tuple[list[tuple[str, str]], Ints, Ints]:
        """The (model, class) pairs, and the pair of each stream and of each judged fault."""
        models, classes = self.context.models, self.context.classes
        numbers = [(models.number(s.model), classes.number(s.cls)) for _, s in self.streams]
        width = len(classes.names)
        of_streams = np.array([model * width + cls for model, cls in numbers], np.int64)
        of_faults = self.judged[:, m.OF_MODEL] * width + self.judged[:, m.OF_CLASS]
        used = np.zeros(len(models.names) * width, np.bool_)
        used[of_streams] = used[of_faults] = True
        pairs = [divmod(code, width) for code in np.flatnonzero(used).tolist()]
        group = np.cumsum(used) - 1
        names = [(models.names[model], classes.names[cls]) for model, cls in pairs]
        return names, group[of_streams], group[of_faults]

    def tallies(self) -> list[Tallies]:
        """One for each selection."""
        keys, of_streams, of_faults = self._groups
        # Sums in two halves: ten thousand streams of a month each overflow int64 nanoseconds.
        halves = np.zeros((2, len(keys), *self.sums.shape[1:]), np.int64)
        np.add.at(halves[0], of_streams, self.sums >> 32)
        np.add.at(halves[1], of_streams, self.sums & 0xFFFFFFFF)
        times = (halves[0].astype(object) * 2**32 + halves[1].astype(object)).tolist()
        columns, codes = self.judged.T, of_faults * m.VERDICTS + self.judged[:, m.VERDICT]
        counts = np.zeros((len(self.selections), len(keys), m.VERDICTS), np.int64)
        detections = np.flatnonzero(columns[m.VERDICT] == m.DETECTED)
        small = np.min_scalar_type(len(keys))  # numpy sorts small integers in linear time
        detections = detections[np.argsort(of_faults[detections].astype(small), kind="stable")]
        delays, leads = columns[m.DELAY][detections], columns[m.LEAD][detections]
        results = []
        for at, table in enumerate(counts):
            chosen = self.selected(at, columns)
            table[:] = np.bincount(codes[chosen], minlength=table.size).reshape(table.shape)
            kept = chosen if isinstance(chosen, slice) else chosen[detections]
            samples, ends = (delays[kept], leads[kept]), np.cumsum(table[:, m.DETECTED]).tolist()
            results.append(
                {
                    key: _tally(verdicts, sums[at], samples, end)
                    for key, verdicts, sums, end in zip(
                        keys, table.tolist(), times, ends, strict=True
                    )
                }
            )
        return results


def _tally(verdicts: list[int], sums: list[int], samples: tuple[Ints, Ints], end: int) -> Tally:
    own = slice(end - verdicts[m.DETECTED], end)
    pending = verdicts[m.AWAITING_LABELS] + verdicts[m.NOT_DUE]
    unjudged = (pending, verdicts[m.EXCLUDED], sum(verdicts[m.BEFORE_START :]))
    counts = (*verdicts[: m.SILENT + 1], *unjudged, *sums)
    named = dict(zip(COUNTS, counts, strict=True))
    return Tally(**named, delays=samples[0][own], leads=samples[1][own])
