"""The labels of a file at one moment, packed by asset.

A large file changes in few rows. Each row is known by a digest of the values that were read from
it, so only a row that the last snapshot lacks is made a record, and only its asset is packed again.
"""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import msgpack
import msgspec
import numpy as np

from streameval.errors import StreamevalError
from streameval.live.sources.packed_labels import (
    pack_forms,
    split_forms,
    unpack_forms,
    unpack_labels,
    wire_form,
)
from streameval.records import Ints, Record, asset_of, identity, type_of
from streameval.traces.notes import KeyColumns
from streameval.traces.table import Coded, Mask, as_coded, constant

_NO_ROWS = np.zeros(0, np.int64)
_LOOSE_BYTES = 4096  # of an asset's new records, before they are compressed
_ODD = np.uint64(0x9E3779B97F4A7C15)


class LabelSnapshot:
    def __init__(self) -> None:
        self.packed: dict[str, bytes] = {}  # each asset's rows, in the order of the file
        self.digests: dict[str, Ints] = {}  # of those rows

    def standing(self, asset: str) -> tuple[dict[Hashable, Any], int]:
        """The rows that count, and how many others they replace without a higher `rev`."""
        rows: dict[Hashable, Any] = {}
        replaced = 0
        for row in unpack_labels(self.packed[asset]) if asset in self.packed else ():
            earlier = rows.setdefault(key := identity(row), row)
            if earlier != row and earlier.rev <= row.rev:
                rows[key] = row
                replaced += earlier.rev == row.rev and row.id is not None and not row.retracted
        return rows, replaced


class _NewForms:
    """The wire forms of an asset's new records, by digest. In a first reading, that is all."""

    def __init__(self) -> None:
        self._digests, self._compressed, self._loose = array("q"), list[bytes](), bytearray()

    def add(self, digest: int, form: msgspec.Raw) -> None:
        self._digests.append(digest)
        self._loose += form
        if len(self._loose) > _LOOSE_BYTES:
            self._compressed.append(zlib.compress(self._loose, 1))
            self._loose.clear()

    def items(self) -> Iterator[tuple[int, msgspec.Raw]]:
        head = msgpack.Packer().pack_array_header(len(self._digests))
        data = b"".join([head, *map(zlib.decompress, self._compressed), self._loose])
        return zip(self._digests, split_forms(data), strict=True)


class SnapshotMaker:
    """The `RowKeeper` of one reading."""

    def __init__(self, last: LabelSnapshot) -> None:
        self.file = ""  # the name of the one being read
        self._last = last
        self._known = np.sort(np.concatenate([_NO_ROWS, *last.digests.values()]))
        self._numbers: dict[str, int] = {}  # of the assets
        self._assets, self._digests = array("i"), array("q")  # of each row so far
        self._new: dict[str, _NewForms] = defaultdict(_NewForms)  # by asset
        self._chunk = constant("", 0), _NO_ROWS  # the assets and the digests of its rows

    def lacks(self, columns: KeyColumns) -> Mask:
        digests = _digests(columns)
        self._chunk = as_coded(columns["asset"]), digests
        is_new = np.ones(len(digests), np.bool_)
        if len(self._known):
            order = digests.argsort()  # a search for sorted keys is several times as fast
            nearest = self._known.take(self._known.searchsorted(digests[order]), mode="clip")
            is_new[order] = nearest != digests[order]
        return is_new

    def keep(self, good: Mask, records: list[tuple[int, Record]]) -> None:
        assets, digests = self._chunk
        for row, record in records:
            form = self._wire_form(record)
            self._new[asset_of(record)].add(digests.item(row), form)
        numbers = np.array(list(map(self._number, assets.values)), np.intc)
        self._assets.frombytes(numbers[assets.codes[good]].tobytes())
        self._digests.frombytes(digests[good].tobytes())

    def add(self, record: Record) -> None:
        """One that is not made of a single row."""
        form = self._wire_form(record)
        asset, digest = asset_of(record), hash(bytes(form))
        self._new[asset].add(digest, form)
        self._assets.append(self._number(asset))
        self._digests.append(digest)

    def finish(self) -> LabelSnapshot:
        snapshot, last = LabelSnapshot(), self._last
        # numpy sorts small integers in linear time.
        numbers = np.asarray(self._assets).astype(np.min_scalar_type(len(self._numbers)))
        digests = np.asarray(self._digests)[numbers.argsort(kind="stable")]
        ends = np.bincount(numbers, minlength=len(self._numbers)).cumsum()
        for asset, rows in zip(self._numbers, np.split(digests, ends), strict=False):
            if not len(rows):
                continue
            snapshot.digests[asset] = rows
            if rows.tobytes() == last.digests.get(asset, _NO_ROWS).tobytes():
                snapshot.packed[asset] = last.packed[asset]
            else:
                forms = dict(self._forms(asset))
                snapshot.packed[asset] = pack_forms([forms[digest] for digest in rows.tolist()])
        return snapshot

    def _number(self, asset: str) -> int:
        return self._numbers.setdefault(asset, len(self._numbers))

    def _wire_form(self, record: Any) -> msgspec.Raw:
        if not (kind := type_of(record)).is_label:
            raise StreamevalError(f"{self.file}: a `{kind.name}` record is not a label")
        return wire_form(record)

    def _forms(self, asset: str) -> Iterator[tuple[int, msgspec.Raw]]:
        if asset in self._last.packed:
            known = unpack_forms(self._last.packed[asset])
            yield from zip(self._last.digests[asset].tolist(), known, strict=True)
        if asset in self._new:
            yield from self._new.pop(asset).items()


def _digests(columns: KeyColumns) -> Ints:
    """64 bits for each row. Python's hash of a text is keyed, but that of a number is weak."""
    digests = np.array([hash(" ".join(columns))], np.int64).view(np.uint64)
    for column in columns.values():
        if isinstance(column, Coded):
            hashes = np.fromiter(map(hash, map(repr, column.values)), np.int64, len(column.values))
            column = hashes[column.codes]
        digests = digests ^ column.view(np.uint64)
        for _ in range(2):  # so that each bit of a value moves every bit of the digest
            digests *= _ODD
            digests ^= digests >> np.uint64(32)
    return digests.view(np.int64)
