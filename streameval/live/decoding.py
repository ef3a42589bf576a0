"""Messages to the items of an entry, in the order of their arrival."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress, islice
from typing import Any

import msgspec
import numpy as np

from streameval.errors import RecordError
from streameval.live import shapes, unpacking
from streameval.live.shapes import Row, Run
from streameval.records import Frame, FrameBatch, StreamKey, parse_record, to_map
from streameval.state.entries import Frames, Item, Refusal

Submitted = tuple[bytes, Mapping[str, Any] | None]

_KEPT_REFUSALS = 100  # of one call; the rest are only counted
_KEPT_BYTES = 4096


class _StreamIds(dict[tuple[Any, Any, Any], int]):
    """Asset, model and class as they were sent, to the stream's number; -1 if it is refused."""

    def __init__(self, stream_id: Callable[[StreamKey], int]) -> None:
        self._stream_id = stream_id

    def __missing__(self, names: tuple[Any, Any, Any]) -> int:
        raw = dict(zip(("asset", "model", "class"), names, strict=True))
        try:
            frame = parse_record({"type": "frame", "t": 0, "score": 0.0, **raw})
            assert isinstance(frame, Frame)
            found = self[names] = self._stream_id(frame.stream)
        except RecordError:
            return -1
        return found


class Decoder:
    """Frames of the usual shapes are gathered and turned into columns together.

    All else, and every frame that looks wrong, goes through `parse_record`, so that what is
    accepted and what is refused does not depend on the path.
    """

    def __init__(self, stream_id: Callable[[StreamKey], int]) -> None:
        self.keys: dict[int, StreamKey] = {}  # of the numbers given out
        self._engine_id = stream_id
        self._ids = _StreamIds(self._stream_id)
        self._items: list[Item] = []
        self._refusals: list[Refusal] = []
        self._runs: list[Run] = []
        self._rows: list[Row] = []  # these came after all of `_runs`

    def _stream_id(self, key: StreamKey) -> int:
        stream = self._engine_id(key)
        self.keys[stream] = key
        return stream

    def decode(self, payloads: Sequence[bytes]) -> list[Item]:
        """Each payload is a msgpack map, or an array of maps."""
        if max(map(len, payloads), default=0) <= unpacking.MAX_MESSAGE:
            self._add_packed(payloads, None)
        else:
            for payload in payloads:
                self._add_unusual(payload, None)
        return self._finish()

    def decode_either(self, messages: Iterable[Submitted]) -> list[Item]:
        """Each payload is msgpack or JSON, and comes with values for the keys that it lacks."""
        for payload, defaults in messages:
            self._add_either(payload, defaults)
        return self._finish()

    def _add_either(self, payload: bytes, defaults: Mapping[str, Any] | None) -> None:
        unpacker = unpacking.Unpacker()
        try:
            unpacking.check_size(payload)
            if unpacking.is_json(payload):
                parts, unpack = unpacker.json(payload), unpacker.checked
            else:
                parts = unpacking.split_array(payload) if unpacking.is_array(payload) else [payload]
                unpack = unpacker.msgpack
        except RecordError as error:
            self._refuse(error, payload)
            return
        for part in parts:
            try:
                raw = unpack(part)
                if defaults and isinstance(raw, dict):
                    raw |= {k: value for k, value in defaults.items() if raw.get(k) in (None, "")}
                self._add_parsed(raw, payload)
            except RecordError as error:
                self._refuse(error, payload)

    def _add_packed(self, parts: Sequence[Any], unpacker: unpacking.Unpacker | None) -> None:
        """`parts` are whole messages or, with that message's `unpacker`, an array's records."""
        position, rest = 0, islice(parts, 1, None)  # `rest` is always just past `position`
        while position < len(parts):
            first = parts[position]
            if rows := shapes.leading(shapes.decode_row, chain([first], rest)):
                self._rows += rows
                position += len(rows)
            elif runs := shapes.leading(shapes.decode_run, chain([first], rest)):
                self._add_runs(runs)
                position += len(runs)
            else:
                self._add_unusual(first, unpacker)
                position += 1
                next(rest, None)

    def _add_unusual(self, part: Any, unpacker: unpacking.Unpacker | None) -> None:
        try:
            if unpacker is None:
                unpacking.check_size(part)
                unpacker = unpacking.Unpacker()
                if unpacking.is_array(part):
                    self._add_packed(unpacking.split_array(part), unpacker)
                    return
            self._add_parsed(unpacker.msgpack(part), part)
        except RecordError as error:
            self._refuse(error, part)

    def _add_parsed(self, raw: object, message: bytes) -> None:
        record = parse_record(raw, lambda error: self._refuse(error, message))
        if isinstance(record, Frame):
            stamps = record.received, record.emitted
            self._rows.append(Row("frame", record.t, record.score, *record.stream, *stamps, "ns"))
        elif not isinstance(record, FrameBatch):
            self._flush()
            self._items.append(record)
        elif len(record.t):
            self._add_runs([_as_run(record)])

    def _add_runs(self, runs: list[Run]) -> None:
        if self._rows:
            self._flush()
        self._runs += runs

    def _finish(self) -> list[Item]:
        self._flush()
        items, self._items, self._refusals = self._items + self._refusals, [], []
        return items

    def _flush(self) -> None:
        runs, rows, self._runs, self._rows = self._runs, self._rows, [], []
        if runs:
            self._flush_runs(runs)
        if rows:
            self._flush_rows(rows)

    def _flush_rows(self, rows: list[Row]) -> None:
        frames, bad = shapes.row_columns(rows)
        ids = self._ids
        if not bad.any():
            frames.streams = np.array(
                [ids[row.asset, row.model, row.cls] for row in rows], np.int32
            )
            if frames.streams.min() >= 0:
                self._items.append(frames)
                return
            bad = frames.streams < 0
        for row in compress(rows, bad.tolist()):
            self._parse_again(row)
        if good := list(compress(rows, (~bad).tolist())):
            self._flush_rows(good)

    def _flush_runs(self, runs: list[Run]) -> None:
        frames = self._run_frames(runs)
        if frames is None:
            batches = [batch for run in runs if (batch := self._parse_again(run)) is not None]
            frames = self._run_frames([_as_run(batch) for batch in batches]) if batches else None
        if frames is not None:
            self._items.append(frames)

    def _run_frames(self, runs: list[Run]) -> Frames | None:
        frames, ids = shapes.run_columns(runs), self._ids
        if frames is None:
            return None
        frames.streams = np.array([ids[run.asset, run.model, run.cls] for run in runs], np.int32)
        return frames if frames.streams.min() >= 0 else None

    def _parse_again(self, shape: Row | Run) -> FrameBatch | None:
        """Refuse what is wrong with it. Returns the good frames of a run, if it has any."""
        message, count = msgspec.msgpack.encode(shape), 1
        try:
            raw = msgspec.msgpack.decode(message)
            record = parse_record(raw, lambda error: self._refuse(error, message))
            assert isinstance(record, Frame | FrameBatch)
            if isinstance(record, Frame):
                self._stream_id(record.stream)
            elif count := len(record.t):
                self._stream_id(record.streams[0])
                return record
        except RecordError as error:
            self._refuse(error, message, count)
        return None

    def _refuse(self, error: RecordError, message: bytes, count: int = 1) -> None:
        if len(self._refusals) >= _KEPT_REFUSALS:
            for refusal in reversed(self._refusals):
                if refusal.reason == error.reason:
                    refusal.count += count
                    return
        start = bytes(memoryview(message)[:_KEPT_BYTES])
        self._refusals.append(Refusal(error.reason, count, str(error), start))


def _as_run(batch: FrameBatch) -> Run:
    fields = to_map(batch)
    return Run(cls=fields.pop("class"), **fields)
