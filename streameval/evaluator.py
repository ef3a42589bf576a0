"""The public face of the engine: records or arrays in, the summary and verdicts out."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from streameval.arguments import DataFrame, Moment, SettingsLike, between, settings_from
from streameval.batch import StreamKey, StreamTable, join
from streameval.core.frames.ordering import is_sorted
from streameval.core.jit import read_only
from streameval.errors import RecordError, StreamevalError
from streameval.frame_parsing import score_column, time_column
from streameval.parsing import parse_record, parse_unit
from streameval.records import ANY, DEFAULT, Frame, FrameBatch, Heartbeat, Record
from streameval.replay.feeding import ReplayEngine
from streameval.replay.increments import Increments
from streameval.replay.ledger_file import ledger_row
from streameval.setting_keys import parse_window
from streameval.traces.formats.data_frames import arrow_table, is_data_frame
from streameval.traces.source_block import read_block

_CHUNK = 1 << 16  # rows that are converted at a time, so that they stay in the cache


class Evaluator:
    """Judges models against ground truth, incrementally. Frames are consumed and forgotten.

    `settings` is a TOML file, or a mapping of the same shape. Within one call, order does not
    matter. From call to call, a stream's frames have to move forward in time, give or take
    `[live] lateness`; ground truth may come at any time. Bad input raises StreamevalError, and
    then nothing of that call is taken.

    >>> evaluator = Evaluator({"confirm": {"frames": 2}})
    >>> evaluator.add_frames(t=[0, 1, 2, 3, 4, 5], score=[0.1, 0.1, 0.9, 0.9, 0.1, 0.1])
    >>> evaluator.summary()["models"]["default"]["events"]["fp"]
    1
    >>> evaluator.add({"type": "fault", "t": 1.5, "end": 4})
    >>> model = evaluator.summary()["models"]["default"]
    >>> model["events"]["fp"], model["events"]["recall"], model["delay"]["median"]
    (0, 1.0, 1.5)
    """

    def __init__(self, settings: SettingsLike = None) -> None:
        self._engine = ReplayEngine(settings_from(settings))
        self._tables = Increments(self._engine.settings)

    def add(
        self,
        records: Mapping[str, Any] | Iterable[Mapping[str, Any]] | DataFrame,
        *,
        type: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """One record or many, with the keys that they have on the wire; or a data frame.

        A pandas or Polars frame or an Arrow table is read like a file. `type` is that of its rows,
        such as "fault", and `options` holds the keys of a source block.
        """
        options = {**(options or {}), **({"type": type} if type else {})}
        if is_data_frame(records):
            self._add_table(arrow_table(records, "the table"), options)
            return
        if options:
            raise StreamevalError("`type` and `options` are for a data frame, and not for records")
        if isinstance(records, Mapping) or not isinstance(records, Iterable):
            parsed = [parse_record(records)]
        else:
            parsed = [_parse_item(place, raw) for place, raw in enumerate(records)]
        self._add([*self._checked(parsed), *self._tables.for_new_classes(parsed)])

    def add_frames(
        self,
        t: ArrayLike,
        score: ArrayLike,
        *,
        asset: str | ArrayLike = DEFAULT,
        model: str | ArrayLike = DEFAULT,
        cls: str | ArrayLike = ANY,
        received: ArrayLike | None = None,
        emitted: ArrayLike | None = None,
        unit: str = "s",
    ) -> None:
        """Frames as columns. Times are numbers of `unit`, or datetime64 in UTC.

        Each of `asset`, `model` and `cls` is one name, or a column of names.
        """
        given = {"t": t, "score": score, "received": received, "emitted": emitted}
        columns = {key: _array(value, key) for key, value in given.items() if value is not None}
        names = {"asset": asset, "model": model, "class": cls}
        if any(np.ndim(name) for name in names.values()):
            batch = _batch(columns, {"unit": unit})
            self._add(self._checked([_with_streams(batch, names)]))
            return
        keys = {"unit": unit} | {key: np.asarray(name).item() for key, name in names.items()}
        if (stream := _stream_if_in_order(columns, keys)) is None:
            self._add(self._checked([_batch(columns, keys)]))
            return
        feed, step = self._engine.stream_id(stream), parse_unit(unit or None)
        for at in range(0, len(columns["t"]), _CHUNK):
            times, scores = columns["t"][at : at + _CHUNK], columns["score"][at : at + _CHUNK]
            self._engine.add_frames(feed, time_column(times, step), score_column(scores))

    def add_classes(
        self,
        t: ArrayLike,
        predicted: ArrayLike | None = None,
        *,
        class_scores: Mapping[Any, ArrayLike] | None = None,
        label: ArrayLike | None = None,
        healthy_class: str | int | None = None,
        asset: str | ArrayLike = DEFAULT,
        model: str | ArrayLike = DEFAULT,
        unit: str = "s",
    ) -> None:
        """A classifier's output: the class that it `predicted` for each row, or its `class_scores`.

        `label` is each row's true class. The times of predicted rows are kept, so that a class
        which first occurs in a later call is watched from the start.
        """
        if (predicted is None) == (class_scores is None):
            raise StreamevalError("give either `predicted` or `class_scores`")
        given = {"t": t, "predicted": predicted, "label": label, "asset": asset, "model": model}
        given |= {f"class_scores[{cls}]": column for cls, column in (class_scores or {}).items()}
        table = {key: np.asarray(column) for key, column in given.items() if column is not None}
        for key, column in table.items():
            if column.shape not in ((), table["t"].shape) or column.ndim > 1:
                raise RecordError("bad_batch", f"{key} must be flat, with a value for each t")
        options: dict[str, Any] = {"time_unit": unit, "timezone": "UTC"}
        options |= {} if healthy_class is None else {"healthy_class": str(healthy_class)}
        if class_scores is None:
            options["columns"] = {"predicted": "predicted"}
        else:
            options["class_scores"] = "class_scores[{class}]"
        if table["t"].size:
            self._add_table(table | {"t": np.atleast_1d(table["t"])}, options)

    def summary(
        self, window: str | float | None = None, *, start: Moment = None, until: Moment = None
    ) -> dict[str, Any]:
        """What `streameval replay --json` prints, for all time or a rolling `window` like "1h".

        `start` and `until` are those of `--from` and `--until`. A window ends at `until`.
        """
        length = None if window is None else parse_window(window)
        return self._engine.evaluate(length, between=between(start, until)).summary()

    def verdicts(
        self,
        *,
        asset: str | int | None = None,
        model: str | int | None = None,
        start: Moment = None,
        until: Moment = None,
    ) -> list[dict[str, Any]]:
        """The ledger, in time order: a row for each fault and each alarm."""
        asset, model = (None if name is None else str(name) for name in (asset, model))
        rows = self._engine.ledger(asset=asset, model=model, between=between(start, until))
        return [ledger_row(row) for row in rows]

    def _add_table(self, table: Any, options: Mapping[str, Any]) -> None:
        block, engine, notes = read_block("options", options), self._engine, self._tables.notes
        rejected = notes.rejected.copy()
        self._add(self._tables.read(table, block.type or "frame", block.options, engine.check))
        for reason, count in (notes.rejected - rejected).items():
            engine.reject(reason, count)
        engine.set_roster(notes.survey.roster())
        engine.reading_warnings = tuple(notes.warnings())

    def _checked(self, records: list[Record]) -> list[Record]:
        for record in records:
            self._engine.check(record)
        return records

    def _add(self, records: list[Record]) -> None:
        """Checked records, in an order in which none of them is late."""
        frames, heartbeats = list[Frame | FrameBatch](), list[Heartbeat]()
        for record in records:
            if isinstance(record, (Frame, FrameBatch)):
                frames.append(record)
            elif isinstance(record, Heartbeat):
                heartbeats.append(record)
            else:
                self._engine.add(record)
        for heartbeat in sorted(heartbeats, key=lambda record: record.t):
            self._engine.add(heartbeat)
        if len(frames) == 1 and isinstance(frames[0], Frame):
            self._engine.add(frames[0])
        elif frames:
            batch = join(frames, StreamTable())
            self._engine.add(batch.take(np.argsort(batch.t, kind="stable")))


def _parse_item(place: int, raw: object) -> Record:
    try:
        return parse_record(raw)
    except RecordError as error:
        raise RecordError(error.reason, f"record {place}: {error}") from None


def _array(values: ArrayLike, key: str) -> Any:
    # A list stays one: numpy would turn [1, "x"] into text, and big ints beside floats into floats.
    if isinstance(values, list | tuple):
        return values
    array = np.atleast_1d(np.asarray(values))
    if array.dtype.kind == "m":
        raise RecordError("bad_time", f"{key} holds durations; give datetimes, or numbers")
    return array


def _batch(columns: Mapping[str, Any], keys: Mapping[str, Any]) -> FrameBatch:
    batch = parse_record({"type": "frame", **keys, **columns})
    assert isinstance(batch, FrameBatch)
    return batch


def _stream_if_in_order(columns: Mapping[str, Any], keys: Mapping[str, Any]) -> StreamKey | None:
    """None unless the frames can be fed in pieces, with no sorting and no error half-way.

    Times that are in order are all valid if the first and the last are.
    """
    t, score = columns.get("t"), columns.get("score")
    if len(columns) != 2 or not (isinstance(t, np.ndarray) and isinstance(score, np.ndarray)):
        return None
    if t.ndim != 1 or t.shape != score.shape or t.dtype.kind not in "iufM" or len(t) < 2:
        return None
    values = t.view(np.int64) if t.dtype.kind == "M" and t.dtype.isnative else t
    plain = np.float64 if t.dtype.kind == "f" else np.int64
    pieces = (values[at : at + _CHUNK + 1] for at in range(0, len(values), _CHUNK))
    sortable = (read_only(piece.astype(plain, copy=False)) for piece in pieces)
    if score.dtype.kind not in "biuf" or not all(map(is_sorted, sortable)):
        return None
    try:
        return _batch({"t": t[[0, -1]], "score": score[[0, -1]]}, keys).streams[0]
    except RecordError:
        return None  # the error is raised again with the right row


def _with_streams(batch: FrameBatch, names: Mapping[str, ArrayLike]) -> FrameBatch:
    columns = []
    for key, value in names.items():
        column = np.asarray(value)
        if column.ndim and column.shape != batch.t.shape:
            sizes = f"t has {len(batch.t)} values and {key} has {column.size}"
            raise RecordError("bad_batch", sizes)
        columns.append(column.tolist() if column.ndim else [column.item()] * len(batch.t))
    rows: dict[tuple[Any, ...], int] = {}
    index = [rows.setdefault(row, len(rows)) for row in zip(*columns, strict=True)]
    named = (_batch({"t": [], "score": []}, dict(zip(names, row, strict=True))) for row in rows)
    streams = [empty.streams[0] for empty in named]
    return structs.replace(batch, streams=streams, index=np.array(index, np.int32))
