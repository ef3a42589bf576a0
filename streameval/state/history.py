"""History: all that is kept when the frames are gone. It only grows, and has each block twice.

Each checkpoint appends entries without their frames and heartbeats, the changes to the tracks'
intervals, and last a manifest. Whatever follows the last manifest was never finished.
"""

import threading
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import structs

from streameval.core.frames.past import Tables, TrackKey
from streameval.records import Clock
from streameval.state.blocks import UNREADABLE, Block, is_torn, pack_block, read_blocks
from streameval.state.damage import Damage
from streameval.state.entries import Entry, Item, Refusal, decode_entry, encode_entry
from streameval.state.folder import HISTORY, sync_path, write_from
from streameval.state.manifest import Manifest
from streameval.state.pinned import FolderView
from streameval.state.track_changes import ALL_ROWS, Starts, TrackChange, TrackEnd, gather
from streameval.times import HOUR, SECOND

_ENTRIES, _TRACKS, _MANIFEST = range(3)  # kinds of block
_BLOCK_BYTES = 2**18  # before compression
_WINDOW = 2**22  # bytes that are read at a time
_SAME_RUN = 60 * SECOND  # of a clock's ticks
_LOST = (
    f"{HISTORY} is damaged: labels, alarm records or intervals are lost, so figures may be wrong"
)

# How often an entry counts, and the entry. One of many records waits encoded and compressed.
Repeated = tuple[int, Entry | bytes]
_MANY = 16
_encode = msgspec.msgpack.encode


class History:
    """One thread adds and commits. Any may read."""

    def __init__(self, view: FolderView, damage: Damage) -> None:
        self._view, self._damage, self._lock = view, damage, threading.Lock()
        self.manifest, self.end = Manifest(), 0  # as of the last commit
        self._number = 0  # of the last block
        self._written = Manifest()  # what the file's manifests come to
        self._entries: dict[object, Repeated] = {}  # since the last commit, as are the next
        self._changes: list[TrackChange] = []
        self._sequences: dict[tuple[str, str], int] = {}
        self._sequences_at = 0  # when they were last written
        self._runs: dict[str, object] = {}  # by asset: the key of its last clock's entry
        self._scan(view.sizes().get(HISTORY, 0))
        self.since = self.manifest.since  # when its first entry came

    def go_back(self, manifest: Manifest, end: int) -> None:
        """Take no notice of commits after the one that a checkpoint was made with."""
        if end < self.end:
            self._scan(end)
        if (self.manifest.wall, self.manifest.seals) != (manifest.wall, manifest.seals):
            self._damage.lost(_LOST)
        self.manifest, self.since = manifest, manifest.since

    def add(self, entry: Entry, items: Sequence[Item], max_future: int) -> None:
        """`items` are those of the entry's that are neither frames nor heartbeats."""
        for producer, boot, number in entry.sequences:
            self._sequences.pop((producer, boot), None)
            self._sequences[producer, boot] = number
        if self.since is None:
            self.since = entry.wall
        if not items:
            return
        bare, others = structs.replace(entry, sequences=[], kept={}), list[Item]()
        with self._lock:
            for item in items:
                if isinstance(item, Refusal):
                    self._add_refusal(item, entry.wall)
                elif isinstance(item, Clock) and item.t - entry.wall <= max_future:
                    self._add_others(bare, others)
                    self._add_clock(structs.replace(bare, items=[item]), item)
                else:
                    others.append(item)
            self._add_others(bare, others)

    def add_changes(self, changes: list[TrackChange]) -> None:
        with self._lock:
            self._changes = self._changes + changes

    def commit(self, manifest: Manifest) -> None:
        """Write all that was added. If that fails, it stays for the next commit."""
        entries = list(self._entries.values())
        # Sequence numbers are written once an hour, or they would outweigh a quiet plant's
        # history. The checkpoint has the latest.
        is_due = abs(manifest.wall - self._sequences_at) >= HOUR
        if sequences := [(*key, n) for key, n in self._sequences.items() if is_due]:
            entries.append((1, Entry(manifest.wall, sequences=sequences)))
        rows = (_encode((count, _encoded(entry))) for count, entry in entries)
        bodies = [(_ENTRIES, body) for body in _bodies(rows)]
        bodies += [(_TRACKS, body) for body in _bodies(map(_encode, self._changes))]
        bodies.append((_MANIFEST, zlib.compress(_encode(manifest.changes_since(self._written)))))
        numbered = enumerate(bodies, self._number + 1)
        data = b"".join(2 * pack_block(number, body, kind) for number, (kind, body) in numbered)
        write_from(self._view.folder / HISTORY, self.end, data)
        if not self.end:
            sync_path(self._view.folder)
        with self._lock:
            self.manifest = self._written = manifest
            self.end, self._number = self.end + len(data), self._number + len(bodies)
            self._entries, self._changes, self._runs = {}, [], {}
        if sequences:
            self._sequences, self._sequences_at = {}, manifest.wall

    def entries(self) -> Iterator[Entry]:
        """All of them, committed or not, in order of arrival."""
        with self._lock:
            end, waiting = self.end, list(self._entries.values())
        for count, body in self._rows(_ENTRIES, end, list[tuple[int, bytes]]):
            try:
                yield from [decode_entry(body)[0]] * count
            except ValueError:
                self._damage.lost(_LOST)
        for count, entry in waiting:
            yield from [_opened(entry)] * count

    def intervals(
        self, wanted: Mapping[TrackKey, Starts] | None
    ) -> tuple[dict[TrackKey, Tables], dict[TrackKey, TrackEnd]]:
        def changes() -> Iterator[TrackChange]:
            with self._lock:
                end, waiting = self.end, self._changes
            yield from self._rows(_TRACKS, end, list[TrackChange])
            yield from waiting

        return gather(() if wanted == {} else changes(), wanted)

    def tables(self, keys: Collection[TrackKey]) -> dict[TrackKey, Tables]:
        """The final rows of those of these tracks that it has."""
        return self.intervals(dict.fromkeys(keys, ALL_ROWS))[0]

    def is_whole(self, asset: str) -> bool:
        """Whether it has all intervals and alarm records of the asset that was sent so."""
        return asset not in self.manifest.frozen and _LOST not in self._damage.losses

    def _add_others(self, bare: Entry, items: list[Item]) -> None:
        if items:
            entry = structs.replace(bare, items=items[:])
            packed = len(items) >= _MANY and zlib.compress(encode_entry(entry), 1)
            self._entries[object()] = 1, packed or entry
            items.clear()

    def _add_refusal(self, refusal: Refusal, wall: int) -> None:
        """Only their count matters from here on, so those of one reason become one."""
        count = refusal.count
        if known := self._entries.get(refusal.reason):
            (first,) = _opened(known[1]).items
            assert isinstance(first, Refusal)
            refusal, count = first, first.count + count
        items: list[Item] = [Refusal(refusal.reason, count, refusal.text)]
        self._entries[refusal.reason] = 1, Entry(wall, items)

    def _add_clock(self, entry: Entry, clock: Clock) -> None:
        """An idle clock ticks for days. The last tick of a steady run stands for all of them."""
        key, count = self._runs.get(clock.asset), 1
        if key is not None:
            before, was = self._entries[key][0], _opened(self._entries[key][1])
            (last,) = was.items
            assert isinstance(last, Clock)
            steps = clock.t - last.t, entry.wall - was.wall
            is_steady = min(steps) >= 0 and max(steps) <= _SAME_RUN
            if is_steady and structs.replace(last, t=clock.t) == clock:
                del self._entries[key]
                count += before
        key = self._runs[clock.asset] = object()
        self._entries[key] = count, entry

    def _scan(self, size: int) -> None:
        self.manifest, self.end, self._number = Manifest(), 0, 0
        for block in self._blocks(size):
            if block.kind == _MANIFEST and block.number > self._number:
                self.manifest.apply(self._decode(block, Manifest) or Manifest(self.manifest.number))
                self._number = block.number
            if block.number == self._number:
                self.end = block.end
        self._written = self.manifest

    def _rows(self, kind: int, end: int, shape: Any) -> Iterator[Any]:
        number = 0
        for block in self._blocks(end):
            if block.kind == kind and block.number > number:
                number = block.number
                yield from self._decode(block, shape) or ()

    def _decode(self, block: Block, shape: Any) -> Any:
        try:
            return msgspec.msgpack.decode(zlib.decompress(block.body), type=shape)
        except UNREADABLE:
            self._damage.lost(_LOST)
            return None

    def _blocks(self, size: int) -> Iterator[Block]:
        """The whole ones in its first `size` bytes. Their ends are places in the file."""
        offset, window, number = 0, _WINDOW, 0
        while offset < size:
            data, end = self._view.read(HISTORY, offset, min(window, size - offset)), 0
            for block in read_blocks(data):
                if block.number > number + 1:
                    self._damage.lost(_LOST)
                elif block.start != end:
                    self._damage.one_copy(HISTORY)
                number, end = block.number, block.end
                yield block._replace(end=offset + end)
            if len(data) < window:
                if not is_torn(data[end:]):
                    self._damage.one_copy(HISTORY)
                return
            offset, window = offset + end, _WINDOW if end else 2 * window


def _encoded(entry: Entry | bytes) -> bytes:
    return zlib.decompress(entry) if isinstance(entry, bytes) else encode_entry(entry)


def _opened(entry: Entry | bytes) -> Entry:
    return decode_entry(_encoded(entry))[0] if isinstance(entry, bytes) else entry


def _bodies(rows: Iterable[bytes]) -> Iterator[bytes]:
    """Rows of msgpack, as compressed arrays of a bounded size."""
    block, size = [], 0
    for row in rows:
        block.append(msgspec.Raw(row))
        size += len(row)
        if size >= _BLOCK_BYTES:
            yield zlib.compress(_encode(block), 3)
            block, size = [], 0
    if block:
        yield zlib.compress(_encode(block), 3)
