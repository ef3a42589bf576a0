"""A file of the archive: blocks of one series each, then their index. It never changes."""

import os
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streameval.core.array_bytes import fields_from, fields_to_bytes
from streameval.state.blocks import UNREADABLE, Block, pack_block, pack_twice, read_blocks
from streameval.state.damage import Damage
from streameval.state.folder import archive_name, finish_file, unfinished_path
from streameval.state.frame_blocks import Rows, pack_rows
from streameval.state.manifest import Series
from streameval.state.pinned import FolderView

# The kinds of series. Rows that were refused as future have kinds of their own.
FRAMES, HEARTBEATS, FUTURE = "frames", "heartbeats", "future "

INDEX = np.dtype(
    [
        ("series", "i4"),  # in a file, a position in its list of series; in memory, in `SeriesIds`
        ("count", "i4"),
        ("first", "i8"),
        ("last", "i8"),
        ("offset", "i8"),
        ("size", "i4"),
        ("low", "f4"),  # the least and greatest score, NaN if there is no reading
        ("high", "f4"),
    ]
)
Index = NDArray[Any]
BLOCK_ROWS = 4096
_ROWS, _INDEX = range(2)  # kinds of block


class SeriesIds(list[Series]):
    def __init__(self) -> None:
        self.known: dict[Series, int] = {}

    def number(self, series: Series) -> int:
        if series not in self.known:
            self.append(series)
            self.known[series] = len(self) - 1
        return self.known[series]


class ArchiveFile:
    def __init__(self, seals: tuple[int, int], size: int, index: Index) -> None:
        self.seals = seals  # the numbers of the first and the last seal that it holds
        self.name, self.size, self.index = archive_name(seals), size, index


class FileWriter:
    """Until `finish`, the file has a temporary name."""

    def __init__(self, folder: Path, seals: tuple[int, int], ids: SeriesIds) -> None:
        self._path, self._seals, self._ids = folder / archive_name(seals), seals, ids
        self._file = unfinished_path(self._path).open("wb")
        self._index: list[tuple[Any, ...]] = []

    def add(self, series: int, rows: Rows) -> None:
        """Rows in time order."""
        count = len(rows["t"])
        size = -(-count // -(-count // BLOCK_ROWS))  # even parts
        for at in range(0, count, size):
            part = {name: column[at : at + size] for name, column in rows.items()}
            block, t, score = pack_block(0, pack_rows(part), _ROWS), part["t"], part["score"]
            place = (self._file.tell(), len(block))
            extremes = np.fmin.reduce(score), np.fmax.reduce(score)
            self._index.append((series, len(t), t[0], t[-1], *place, *extremes))
            self._file.write(block)

    def finish(self) -> ArchiveFile:
        with np.errstate(over="ignore"):
            index = np.array(self._index, INDEX)
        stored = index.copy()
        used, stored["series"] = np.unique(index["series"], return_inverse=True)
        names = [self._ids[number] for number in used.tolist()]
        body = zlib.compress(msgspec.msgpack.encode((names, fields_to_bytes(stored))))
        # It ends in the size of its block, so that it can be found from the end of the file.
        size = len(pack_block(0, body)) + 4
        self._file.write(pack_twice(body + size.to_bytes(4, "little"), kind=_INDEX))
        self._file.flush()
        os.fsync(self._file.fileno())
        finish_file(self._path)
        return ArchiveFile(self._seals, self._file.tell(), index)

    def close(self) -> None:
        try:
            self._file.close()
        finally:
            unfinished_path(self._path).unlink(missing_ok=True)


def read_index(
    view: FolderView, seals: tuple[int, int], size: int, ids: SeriesIds, damage: Damage
) -> Index | None:
    """None if both copies are damaged."""
    name = archive_name(seals)
    block_size = int.from_bytes(view.read(name, max(0, size - 5), 4), "little")
    copies = _index_copies(view.read(name, max(0, size - 2 * block_size)))
    if len(copies) != 2 and (copies := _index_copies(view.read(name))):
        damage.one_copy(name, "the index")
    try:
        names, fields = msgspec.msgpack.decode(
            zlib.decompress(copies[0].body[:-4]), type=tuple[list[Series], dict[str, bytes]]
        )
        index = fields_from(fields, INDEX)
        index["series"] = np.array(list(map(ids.number, names)), np.int32)[index["series"]]
    except UNREADABLE:
        return None
    return index


def _index_copies(data: bytes) -> list[Block]:
    return [block for block in read_blocks(data) if block.kind == _INDEX]
