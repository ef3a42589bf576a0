"""Reads a journal's entries in order."""

import zlib
from collections.abc import Callable, Iterator, Mapping

import msgspec
import numpy as np
from msgspec import structs

from streameval.batch import FrameBatch, StreamKey, StreamTable
from streameval.errors import RecordError
from streameval.state.blocks import UNREADABLE, Block, is_torn, read_blocks
from streameval.state.damage import Damage
from streameval.state.entries import Entry, Item, Refusal, decode_entry, format_wall
from streameval.state.folder import segment_name, segments_among
from streameval.state.journal import ENTRIES, NAMES
from streameval.state.pinned import FolderView

Admit = Callable[[StreamKey], object]  # is told of each stream, and may refuse it: RecordError
_UNNAMED, _REFUSED = -1, -2


class SegmentNames:
    """Gives stored batches their streams. Each segment numbers them in its own way."""

    def __init__(self, admit: Admit) -> None:
        self.streams = StreamTable(admit)  # of every batch that is read
        self._ids: dict[int, int] = {}

    def forget(self) -> None:
        self._ids = {}

    def learn(self, names: Mapping[int, StreamKey]) -> None:
        for stored, key in names.items():
            try:
                self._ids[stored] = self.streams.number(key)
            except RecordError:
                self._ids[stored] = _REFUSED

    def apply(self, entry: Entry) -> bool:
        """False if frames had to be left out, because their streams were never named."""
        items: list[Item] = []
        is_whole = True
        for item in entry.items:
            if not isinstance(item, FrameBatch):
                items.append(item)
                continue
            assert item.index is not None
            ids = [self._ids.get(number, _UNNAMED) for number in item.index.tolist()]
            batch = structs.replace(item, streams=self.streams, index=np.array(ids, np.int32))
            if min(ids, default=0) >= 0:
                items.append(batch)
                continue
            column, is_whole = batch.row_index(), is_whole and _UNNAMED not in ids
            items.append(batch.take(column >= 0))
            if refused := int((column == _REFUSED).sum()):
                items.append(Refusal("too_many_streams", refused, "past [live] max_streams"))
        entry.items = items
        return is_whole


class JournalReader:
    def __init__(self, view: FolderView, damage: Damage, admit: Admit, after: int) -> None:
        """`after` is the number of the last entry that has left the journal."""
        self.number = after  # of the last entry read
        self._view, self._damage, self._names = view, damage, SegmentNames(admit)
        self._wall: int | None = None

    def entries(self) -> Iterator[Entry]:
        for first in [n for n in segments_among(self._view.sizes()) if n > self.number]:
            name, end = segment_name(first), 0
            data = self._view.read(name)
            self._names.forget()
            for block in read_blocks(data):
                yield from self._entries(name, block, is_after_gap=block.start != end)
                end = block.end
            if not is_torn(data[end:]):
                self._lose(name, "its last entries")

    def _entries(self, name: str, block: Block, *, is_after_gap: bool) -> Iterator[Entry]:
        try:
            body = block.body if block.kind == ENTRIES else zlib.decompress(block.body)
            if block.kind == NAMES:
                first, keys = msgspec.msgpack.decode(body, type=tuple[int, list[StreamKey]])
                self._names.learn(dict(enumerate(keys, first)))
                if is_after_gap:  # if an entry was in the gap, the next one's number will tell
                    self._damage.spared(f"{name}: a block is damaged")
                return
            raws = msgspec.msgpack.decode(body, type=list[msgspec.Raw])
            entries = [decode_entry(memoryview(raw))[0] for raw in raws]
        except UNREADABLE:
            self._lose(name, "some entries")
            return
        # A torn end leaves no hole in the numbers, since a restart takes up its number.
        if (missing := block.number - len(entries) - self.number) > 0:
            self._lose(name, f"{missing:,} of the journal's entries")
        elif is_after_gap:
            self._damage.one_copy(name)
        self.number = max(self.number, block.number)
        for entry in entries[max(0, -missing) :]:
            if not self._names.apply(entry):
                self._damage.lost(f"{name}: its streams' names are damaged, and frames are lost")
            self._wall = entry.wall
            yield entry

    def _lose(self, name: str, what: str) -> None:
        when = "" if self._wall is None else f", from after {format_wall(self._wall)}"
        self._damage.lost(f"{name}: {what} are damaged or missing{when}")
