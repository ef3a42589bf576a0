"""Messages to the items of an entry, in the order of their arrival."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from msgspec import structs

from streameval.batch import Frame, FrameBatch, StreamKey, StreamTable, join
from streameval.core import jit
from streameval.errors import RecordError
from streameval.frame_parsing import bad_rows
from streameval.live.wire import unpacking
from streameval.live.wire.bin_columns import BinRecord, fill, leading_records
from streameval.live.wire.scan import UNUSUAL, WORTH_SCANNING, Scanner
from streameval.live.wire.unpacking import Unpacker
from streameval.parsing import parse_record
from streameval.records import Record
from streameval.state.entries import Item, Refusal

_KEPT_REFUSALS = 100  # of one call; the rest are only counted
_KEPT_BYTES = 4096
_FIRST_STRANGERS = 256  # messages


def warm_up() -> None:
    streams = StreamTable()
    streams.number(StreamKey())
    Scanner(streams).scan([b""] * WORTH_SCANNING)


class Decoder:
    """`scan` fills batches from single frames, and `bin_columns` from columns, many at a time.

    All else, and every message with a bad row, goes through `parse_record`, so that what is
    accepted and what is refused does not depend on the path.
    """

    def __init__(self, admit: Callable[[StreamKey], object]) -> None:
        """`admit` is told of each new stream of frames, and may refuse it with a RecordError."""
        self.keys = StreamTable(admit)  # of every batch that it makes
        self.scans = jit.mode() != "python"  # uncompiled, the kernel is the slower way
        self._scanner = Scanner(self.keys)
        self._numbers: dict[tuple[object, object, object], int] = {}  # by the names as sent
        self._items: list[Item] = []
        self.refusals: list[Refusal] = []  # since the last `finish`
        # Frames that wait to be joined into a batch. The parsed ones came after the others.
        self._bin_records: list[BinRecord] = []
        self._bin_messages: list[Any] = []
        self._parsed: list[Frame | FrameBatch] = []

    def add(self, payloads: Sequence[bytes], defaults: Mapping[str, Any] | None = None) -> None:
        """Each is msgpack or JSON: a map or an array of maps. `defaults` fill what a map lacks."""
        if not defaults:
            self._add_packed(payloads, None)
            return
        for payload in payloads:
            try:
                self._add_either(payload, defaults)
            except RecordError as error:
                self.refuse(error, payload)

    def add_record(self, record: Record) -> None:
        """One that is valid already, as the mapper's are. A batch may have many streams."""
        if not isinstance(record, FrameBatch):
            self._add_item(record)
            return
        numbers, index = np.full(len(record.streams), -1, np.int32), record.row_index()
        sizes = np.bincount(index, minlength=len(numbers)).tolist()
        for position, stream in enumerate(record.streams):
            try:
                numbers[position] = self.keys.number(stream) if sizes[position] else -1
            except RecordError as error:
                self.refuse(error, b"", sizes[position])
        batch = structs.replace(record, streams=self.keys, index=numbers[index], lengths=None)
        if (is_admitted := numbers[index] >= 0).any():
            self._parsed.append(batch.take(is_admitted))

    def decode(self, payloads: Sequence[bytes]) -> list[Item]:
        self.add(payloads)
        return self.finish()

    def _add_either(self, payload: bytes, defaults: Mapping[str, Any] | None) -> None:
        unpacking.check_size(payload)
        unpacker = Unpacker()
        unpack: Callable[[Any], Any] = unpacker.msgpack
        if unpacking.is_json(payload):
            parts, unpack = unpacker.json(payload), unpacker.checked
        else:
            parts = unpacking.split_array(payload) if unpacking.is_array(payload) else [payload]
        for part in parts:
            try:
                raw = unpack(part)
                if defaults and isinstance(raw, dict):
                    raw |= {k: value for k, value in defaults.items() if raw.get(k) in (None, "")}
                self._add_parsed(raw, payload)
            except RecordError as error:
                self.refuse(error, payload)

    def _add_packed(self, parts: Sequence[Any], unpacker: Unpacker | None) -> None:
        """`parts` are whole messages or, with that message's `unpacker`, an array's records."""
        frames = self._scanner.scan(parts) if self.scans else None
        if frames is None:
            self._add_unscanned(parts, unpacker)
            return
        unusual = frames.row_index() == UNUSUAL
        edges = (np.flatnonzero(unusual[1:] != unusual[:-1]) + 1).tolist()
        for start, end in zip([0, *edges], [*edges, len(parts)], strict=True):
            if unusual[start]:
                self._add_strangers(parts[start:end], unpacker)
            else:
                self._add_item(frames.take(slice(start, end)))

    def _add_strangers(self, parts: Sequence[Any], unpacker: Unpacker | None) -> None:
        """After a start no stream is known. Once the first parts name some, the rest may scan."""
        known, first = len(self.keys), max(_FIRST_STRANGERS, len(parts) // 16)
        self._add_unscanned(parts[:first], unpacker)
        if rest := parts[first:]:
            (self._add_packed if len(self.keys) > known else self._add_unscanned)(rest, unpacker)

    def _add_unscanned(self, parts: Sequence[Any], unpacker: Unpacker | None) -> None:
        all_fit = max(map(len, parts), default=0) <= unpacking.MAX_MESSAGE
        position, rest = 0, islice(parts, 1, None)  # `rest` is always just past `position`
        while position < len(parts):
            if all_fit and (records := leading_records(chain([parts[position]], rest))):
                if self._parsed:
                    self._flush()
                self._bin_records += records
                self._bin_messages += parts[position : position + len(records)]
                position += len(records)
                continue
            try:
                self._add_unusual(parts[position], unpacker)
            except RecordError as error:
                self.refuse(error, parts[position])
            position += 1
            next(rest, None)

    def _add_unusual(self, part: Any, unpacker: Unpacker | None) -> None:
        unpacking.check_size(part)
        if unpacker is None and unpacking.is_array(part):
            self._add_packed(unpacking.split_array(part), Unpacker())
        elif unpacker is None and unpacking.is_json(part):
            self._add_either(part, None)
        else:
            self._add_parsed((unpacker or Unpacker()).msgpack(part), part)

    def _add_parsed(self, raw: object, message: bytes) -> StreamKey | None:
        """Returns the stream, if it was a record of frames and any were taken."""
        record = parse_record(raw, lambda error: self.refuse(error, message))
        if isinstance(record, Frame):
            key, count = record.stream, 1
        elif isinstance(record, FrameBatch):
            key, count = record.streams[0], len(record.t)
        else:
            self._add_item(record)
            return None
        if not count:
            return None
        try:
            self.keys.number(key)
        except RecordError as error:
            self.refuse(error, message, count)
            return None
        self._parsed.append(record)
        return key

    def _add_item(self, item: Item) -> None:
        self._flush()
        self._items.append(item)

    def finish(self) -> list[Item]:
        self._flush()
        items, self._items, self.refusals = self._items + self.refusals, [], []
        return items

    def _flush(self) -> None:
        if self._bin_records:
            self._flush_bin_records()
        if self._parsed:
            self._items.append(join(self._parsed, self.keys))
            self._parsed = []

    def _flush_bin_records(self) -> None:
        records, messages = self._bin_records, self._bin_messages
        self._bin_records, self._bin_messages = [], []
        known = self._numbers.get
        index: list[Any] = [known((each.asset, each.model, each.cls)) for each in records]
        batch = None if None in index else fill(records, self.keys, index)
        if batch is not None and not bad_rows(batch):
            self._items.append(batch)
            return
        later, self._parsed = self._parsed, []
        for record, message in zip(records, messages, strict=True):
            try:
                if key := self._add_parsed(Unpacker().msgpack(message), message):
                    self._numbers[record.asset, record.model, record.cls] = self.keys.number(key)
            except RecordError as error:
                self.refuse(error, message)
        self._parsed += later

    def refuse(self, error: RecordError, message: bytes, count: int = 1) -> None:
        if len(self.refusals) >= _KEPT_REFUSALS:
            for refusal in reversed(self.refusals):
                if refusal.reason == error.reason:
                    refusal.count += count
                    return
        start = bytes(memoryview(message)[:_KEPT_BYTES])
        self.refusals.append(Refusal(error.reason, count, str(error), start))
