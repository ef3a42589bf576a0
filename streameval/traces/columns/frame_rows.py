"""A chunk of frame rows as batches, without looking at any single row."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from streameval.records import ANY, EVERY_ASSET, Floats, FrameBatch, Ints, StreamKey
from streameval.times import NO_TIME, SECOND
from streameval.traces.columns import cells
from streameval.traces.columns.keys import Keys
from streameval.traces.context import BadRows
from streameval.traces.options import NAME_KEYS
from streameval.traces.table import Chunk, Coded, Mask, as_coded, cell_text

Index = NDArray[np.int32]
_NO_FAULT = {ANY, "0", "none", "na", "normal", "healthy", "ok", "no fault", "no failure", "正常"}


class FrameRows:
    def __init__(self, keys: Keys) -> None:
        self._keys, self._layout, self._context = keys, keys.layout, keys.context
        self._known: dict[tuple[str, str, str], StreamKey] = {}
        self._last: tuple[object, list[StreamKey]] = (None, [])
        self._noted: Sequence[StreamKey] = ()
        named = keys.layout.keys.keys() | keys.file.given_names.keys()
        self._is_nameless = not named & set(NAME_KEYS) and not keys.layout.scores

    def batches(self, chunk: Chunk) -> Iterator[FrameBatch]:
        keys, bad = self._keys, BadRows(self._keys.table, chunk)
        streams, index = self._streams(chunk, bad)
        if self._layout.counts_rows:
            t = self._row_numbers(streams, index)
        else:
            t = keys.times(chunk, "t", bad, stream=lambda row: streams[index[row]])
            if t.min() == NO_TIME:
                why = "is not a time" if "t" in self._layout.keys else "the frame has no `t`"
                keys.fail(bad, "t", "missing_key")(t == NO_TIME, why)
        scores = self._scores(chunk, bad)
        columns: dict[str, NDArray[np.generic]] = {"t": t}
        for key in ("received", "emitted"):
            if key in self._layout.keys:
                columns[key] = keys.times(chunk, key, bad, after=t)
        if "label" in self._layout.keys:
            columns["label"] = keys.flags(chunk, "label", bad)
            self._count_unlabelled(chunk)
        if bad.found:
            bad.report(self._context)
            good = bad.good()
            columns = {key: column[good] for key, column in columns.items()}
            scores = {model: column[good] for model, column in scores.items()}
            streams, index = _used(streams, index[good])
        if streams:
            self._note(streams)
            self._check_polarity(scores)
            if "label" in columns and "class" in self._layout.keys:
                self._check_classes(streams, index, columns["label"].astype(np.bool_))
            for model, score in scores.items():
                own = streams if model is None else [s._replace(model=model) for s in streams]
                yield FrameBatch(own, score=score, index=index if own[1:] else None, **columns)  # type: ignore[arg-type]

    def _note(self, streams: Sequence[StreamKey]) -> None:
        notes, file = self._context.notes, self._context.source.name
        if self._is_nameless:
            notes.nameless[file] = None
        if streams is not self._noted:
            self._noted = streams
            for key, names in zip(NAME_KEYS, zip(*streams, strict=True), strict=True):
                for name in dict.fromkeys(names):
                    notes.name(file, key, name)
                    if key == "asset":
                        notes.effects.record(file, "frame", name)

    def _count_unlabelled(self, chunk: Chunk) -> None:
        column = self._keys.column(chunk, "label")
        if isinstance(column, np.ndarray) and (column.dtype == np.bool_ or column.min() >= 0):
            return
        values, codes = as_coded(column)
        empty = [i for i, v in enumerate(values) if cell_text(v).casefold() in cells.NOTHING]
        if empty:
            self._context.count("rows with no label, read as healthy", np.isin(codes, empty).sum())

    def _check_polarity(self, scores: dict[str | None, Floats]) -> None:
        if any(
            (np.abs(s[:100]) == 1).all() and s.min() == -1 and (np.abs(s) == 1).all()
            for s in scores.values()
        ):
            self._context.say(
                "scores are -1 or 1; if -1 is the anomaly, as in scikit-learn, "
                "say --direction below --threshold 0"
            )

    def _check_classes(self, streams: list[StreamKey], index: Index, label: Mask) -> None:
        """A column of the true class would cut each fault's frames out of their stream."""
        if "class" in self._context.options.columns or label.all() or not label.any():
            return
        faulty, healthy = (
            {streams[i].cls.casefold() for i in np.flatnonzero(np.bincount(index[rows])).tolist()}
            for rows in (label, ~label)
        )
        if healthy <= _NO_FAULT and not faulty & healthy:
            name = self._keys.table.header[self._layout.keys["class"][0]]
            raise self._context.error(
                f"column {name!r} seems to hold the class of each row's fault, not the class that "
                f"the model scored; ignore it with --column class=, or say --column class={name}"
            )

    def _scores(self, chunk: Chunk, bad: BadRows) -> dict[str | None, Floats]:
        keys, layout = self._keys, self._layout
        positions: dict[str | None, int] = dict(layout.scores.items())
        if not positions and "score" in layout.keys:
            positions[None] = layout.keys["score"][0]
        if not positions:
            why = "the frame has no `score`; write null for no reading"
            bad.of((), "missing_key")(np.ones(chunk.size, np.bool_), why)
        return {
            model: cells.scores(
                keys.column(chunk, "score", position), keys.numbers, bad.of([position], "bad_score")
            )
            for model, position in positions.items()
        }

    def _streams(self, chunk: Chunk, bad: BadRows) -> tuple[list[StreamKey], Index]:
        """The distinct streams that have rows, and each row's."""
        assets, models, classes = names = [self._keys.names(chunk, k, bad) for k in NAME_KEYS]
        if EVERY_ASSET in assets.values:
            rows = (np.array(assets.values) == EVERY_ASSET)[assets.codes]
            self._keys.fail(bad, "asset", "bad_name")(
                rows, "is for exclude and labelled, not frames"
            )
        numbers, index = _combinations(names)
        signature = (assets.values, models.values, classes.values, numbers.tobytes())
        if signature != self._last[0]:
            sizes = [len(column.values) for column in names]
            picks = (codes.tolist() for codes in np.unravel_index(numbers, sizes))
            parts = ([c.values[i] for i in pick] for c, pick in zip(names, picks, strict=True))
            self._last = signature, list(map(self._stream, zip(*parts, strict=True)))
        streams = self._last[1]
        if len(set(streams)) < len(streams):  # aliases, or spaces, made two names one
            ids = {stream: number for number, stream in enumerate(dict.fromkeys(streams))}
            return list(ids), np.array([ids[stream] for stream in streams], np.int32)[index]
        return streams, index

    def _stream(self, names: tuple[str, str, str]) -> StreamKey:
        if (stream := self._known.get(names)) is None:
            stream = self._known[names] = StreamKey(*names)
        return stream

    def _row_numbers(self, streams: list[StreamKey], index: Index) -> Ints:
        counted = self._keys.file.rows_counted
        sizes = np.bincount(index, minlength=len(streams))
        earlier = np.array([counted.get(stream, 0) for stream in streams], np.int64)
        counted.update(zip(streams, (earlier + sizes).tolist(), strict=True))
        numbers = np.empty(len(index), np.int64)
        starts = np.cumsum(sizes) - sizes
        numbers[np.argsort(index, kind="stable")] = np.arange(len(index)) + np.repeat(
            earlier - starts, sizes
        )
        return numbers * SECOND


def _combinations(columns: list[Coded]) -> tuple[Ints, Index]:
    """The combinations of codes that occur, each as one number, and each row's place in them."""
    count = math.prod(len(column.values) for column in columns)
    varying = [column for column in columns if len(column.values) > 1]
    if not varying:
        return np.zeros(1, np.int64), columns[0].codes
    combined = varying[0].codes if count < 2**31 else varying[0].codes.astype(np.int64)
    for column in varying[1:]:
        combined = combined * len(column.values) + column.codes
    if count > 4 * len(combined):
        numbers, index = np.unique(combined, return_inverse=True)
        return numbers.astype(np.int64), index.astype(np.int32)
    occurs = np.zeros(count, np.bool_)
    occurs[combined[: 4 * count]] = True  # interleaved streams all show in the first rows
    if not occurs.all():
        occurs[combined] = True
    if occurs.all():
        return np.arange(count), combined.astype(np.int32, copy=False)
    return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1).take(combined)


def _used(streams: list[StreamKey], index: Index) -> tuple[list[StreamKey], Index]:
    used, index = np.unique(index, return_inverse=True)  # type: ignore[assignment]
    return [streams[number] for number in used.tolist()], index.astype(np.int32)
