"""A compiled decoder for the usual message: a msgpack map that is one frame of a known stream.

It refuses nothing. A message that it does not fully understand, or whose frame could not stand,
is left to `parse_record`. Each read is checked against the end of its own message.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.batch import ANY, DEFAULT, Floats, FrameBatch, Ids, Ints, StreamTable
from streameval.core.jit import kernel, step, tight
from streameval.frame_parsing import as_written, bad_rows
from streameval.times import FOREVER, MAX_TIME, NO_TIME, SECOND

_Function = TypeVar("_Function", bound=Callable[..., Any])
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
TextAt = tuple[int, int]  # where a text starts, and its length
Value = tuple[int, int]  # its kind; and the integer, the bits of the float64, or the text's length

UNUSUAL = -1
WORTH_SCANNING = 4  # messages; fewer are parsed sooner than the kernel is set up
_OTHER, _NIL, _BOOL, _INT, _FLOAT, _FLOAT32, _TEXT = range(7)
_TYPE, _T, _SCORE, _ASSET, _MODEL, _CLASS, _RECEIVED, _EMITTED, _UNIT, _FRAME, _S, _MS, _US, _NS = (
    int.from_bytes(word)
    for word in b"type t score asset model class received emitted unit frame s ms us ns".split()
)
# The messages are joined behind these words, so that a name left out is a span like any other.
_FRONT = (DEFAULT + ANY).encode()
_DEFAULT_NAME, _ANY_NAME = (0, len(DEFAULT)), (len(DEFAULT), len(ANY))
# Columns of the hash table: a stream's number, or UNUSUAL in a free row; where its three names
# start in the pool of text; and from _SIZES on, their lengths.
_NUMBER, _NAMES_AT, _SIZES, _WIDTH = 0, 1, 2, 5
_LONGEST = 1024  # bytes; a longer message is not worth copying to find that it is a batch


def _guarded(compiled: _Function) -> _Function:
    """These bytes come from the network, so numba checks every index. Tight, that is free."""
    getattr(compiled, "targetoptions", {}).update(boundscheck=True)
    return tight(compiled)


@_guarded
@step
def _big_endian(data: Bytes, at: int, size: int) -> Any:
    number = np.int64(0)
    for i in range(at, at + size):
        number = number << 8 | np.int64(data[i])
    return number


@_guarded
@step
def _value(data: Bytes, at: int, end: int) -> tuple[int, Any, int]:
    """The kind and number of the scalar at `at`, and where it ends."""
    if at >= end:
        return _OTHER, 0, end
    first: Any = np.int64(data[at])
    at += 1
    if 0xA0 <= first <= 0xBF:
        size = first - 0xA0
        return _TEXT if at + size <= end else _OTHER, size, at + size
    if first == 0xCB and at + 8 <= end:
        return _FLOAT, _big_endian(data, at, 8), at + 8
    if first <= 0x7F or first >= 0xE0:
        return _INT, first if first <= 0x7F else first - 256, at
    if first == 0xC0 or first == 0xC2 or first == 0xC3:
        return _NIL if first == 0xC0 else _BOOL, first - 0xC2, at
    size = 4 if first == 0xCA else 1 if first == 0xD9 else 1 << (first & 3)
    if at + size > end:
        return _OTHER, 0, end
    number, at = _big_endian(data, at, size), at + size
    if first == 0xD9 and at + number <= end:
        return _TEXT, number, at + number
    if first == 0xCA:
        return _FLOAT32, np.float64(np.uint32(number).view(np.float32)).view(np.int64), at
    if 0xCC <= first <= 0xCF and number >= 0:
        return _INT, number, at
    if 0xD0 <= first <= 0xD3:
        return _INT, number << (64 - 8 * size) >> (64 - 8 * size), at
    return _OTHER, 0, end


@_guarded
@step
def _word(data: Bytes, end: int, size: int) -> Any:
    """The text that ends at `end` as one number, or 0 if it can be none of the known words."""
    if size < 1 or size > 8 or data[end - size] == 0:
        return 0
    return _big_endian(data, end - size, size)


@_guarded
@step
def _time(value: Value, unit: int) -> int:
    """As `parse_time`. NO_TIME for nil, and FOREVER for all that it might refuse."""
    kind, number = value
    if kind == _FLOAT:
        real = np.int64(number).view(np.float64)
        if not abs(real) * unit < 0.999 * MAX_TIME:
            return FOREVER
        return round(real) if unit == 1 else round(real * (unit // 1000)) * 1000
    if kind == _INT and -(MAX_TIME // unit) <= number <= MAX_TIME // unit:
        return number * unit
    return NO_TIME if kind == _NIL else FOREVER


@_guarded
@step
def _slot(data: Bytes, names: tuple[TextAt, TextAt, TextAt], table: Ints, pool: Bytes) -> int:
    """The row of `table` that holds these names, or else the free one where they belong."""
    code = np.int64(0)
    for start, size in names:
        for i in range(start, start + size):
            code = (code * 131 + np.int64(data[i])) & 0xFFFFFFFF
    slot = (code * 0x4F1BBCDD >> 20) & (len(table) - 1)
    while table[slot, _NUMBER] != UNUSUAL:
        at, same = table[slot, _NAMES_AT], True
        for part in range(3):
            start, size = names[part]
            same = same and size == table[slot, _SIZES + part]
            for i in range(size if same else 0):
                same &= data[start + i] == pool[at + i]
            at += size
        if same:
            break
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)


@_guarded
@kernel
def _scan(
    data: Bytes, sizes: Ints, table: Ints, pool: Bytes, columns: tuple[Ids, Ints, Floats, Mask]
) -> None:
    """Fills `columns` with a value for each message.

    They are its stream's number or UNUSUAL; its t, received and emitted, as three rows; its score;
    and whether that score was a float32. An unusual message gets times that look harmless.
    """
    streams, times, scores, is_float32 = columns
    end = _ANY_NAME[0] + _ANY_NAME[1]
    for row in range(len(sizes)):
        at, end = end, end + sizes[row]
        streams[row], is_float32[row] = UNUSUAL, False
        times[0, row], times[1, row], times[2, row] = 0, NO_TIME, NO_TIME
        if at >= end or end > len(data) or not 0x80 <= data[at] <= 0x8F:
            continue
        pairs, at = np.int64(data[at]) - 0x80, at + 1
        is_frame, unit = False, SECOND
        asset, model, cls = _DEFAULT_NAME, _DEFAULT_NAME, _ANY_NAME
        t = score = (_OTHER, 0)
        received = emitted = (_NIL, 0)
        while pairs:
            kind, size, at = _value(data, at, end)
            if kind != _TEXT:
                break
            key = _word(data, at, size)
            kind, number, at = _value(data, at, end)
            if kind == _OTHER:
                break
            if key in (_ASSET, _MODEL, _CLASS):
                if kind != _TEXT or number == 0:
                    break
                asset = (at - number, number) if key == _ASSET else asset
                model = (at - number, number) if key == _MODEL else model
                cls = (at - number, number) if key == _CLASS else cls
            elif key == _TYPE:
                is_frame = kind == _TEXT and _word(data, at, number) == _FRAME
            elif key == _UNIT:
                word = _word(data, at, number) if kind == _TEXT else 0
                if word != _S and word != _MS and word != _US and word != _NS:
                    break
                unit = (
                    SECOND if word == _S else 10**6 if word == _MS else 1000 if word == _US else 1
                )
            else:
                t = (kind, number) if key == _T else t
                score = (kind, number) if key == _SCORE else score
                received = (kind, number) if key == _RECEIVED else received
                emitted = (kind, number) if key == _EMITTED else emitted
            pairs -= 1
        if pairs or at != end or not is_frame or score[0] == _OTHER or score[0] == _TEXT:
            continue
        time, first, second = _time(t, unit), _time(received, unit), _time(emitted, unit)
        if time == NO_TIME or max(time, first, second) == FOREVER:
            continue
        times[0, row], times[1, row], times[2, row] = time, first, second
        is_float32[row] = score[0] == _FLOAT32
        if score[0] == _FLOAT or score[0] == _FLOAT32:
            scores[row] = np.int64(score[1]).view(np.float64)
        else:
            scores[row] = np.nan if score[0] == _NIL else score[1]
        streams[row] = table[_slot(data, (asset, model, cls), table, pool), _NUMBER]


@kernel
def _place(table: Ints, pool: Bytes, rows: Ints) -> None:
    for row in rows:
        _, at, asset, model, cls = row
        names = (at, asset), (at + asset, model), (at + asset + model, cls)
        slot = _slot(pool, names, table, pool)
        for column in range(_WIDTH):
            table[slot, column] = row[column]


class Scanner:
    """Knows the streams of a table, in a hash table that the kernel can read."""

    def __init__(self, streams: StreamTable) -> None:
        self._streams, self._known = streams, 0
        self._table = np.full((8, _WIDTH), UNUSUAL, np.int64)
        self._pool = np.zeros(0, np.uint8)

    def scan(self, messages: Sequence[Any]) -> FrameBatch | None:
        """A row for each message; where its index is UNUSUAL, the rest of the row means nothing.

        None if too few of them are short enough to be single frames.
        """
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        too_long = np.count_nonzero(long := sizes > _LONGEST)
        if len(sizes) - too_long < WORTH_SCANNING:
            return None
        if self._known < len(self._streams):
            self._learn()
        if too_long:
            messages = [messages[at] for at in np.flatnonzero(~long).tolist()]
            sizes = np.where(long, 0, sizes)
        data = np.frombuffer(b"".join([_FRONT, *messages]), np.uint8)
        count = len(sizes)
        streams, times = np.empty(count, np.int32), np.empty((3, count), np.int64)
        scores, is_float32 = np.empty(count, np.float64), np.empty(count, np.bool_)
        _scan(data, sizes, self._table, self._pool, (streams, times, scores, is_float32))
        if is_float32.any():
            scores[is_float32] = as_written(scores[is_float32].astype(np.float32))
        received, emitted = (row if row.max() > NO_TIME else None for row in times[1:])
        batch = FrameBatch(self._streams, times[0], scores, streams, received, emitted)
        if bad := bad_rows(batch):
            streams[list(bad)] = UNUSUAL
        return batch

    def _learn(self) -> None:
        names = [[name.encode() for name in key] for key in self._streams[self._known :]]
        rows = np.empty((len(names), _WIDTH), np.int64)
        rows[:, _NUMBER] = np.arange(self._known, len(self._streams))
        rows[:, _SIZES:] = [list(map(len, three)) for three in names]
        lengths = rows[:, _SIZES:].sum(axis=1)
        rows[:, _NAMES_AT] = len(self._pool) + lengths.cumsum() - lengths
        text = b"".join(name for three in names for name in three)
        self._pool = np.append(self._pool, np.frombuffer(text, np.uint8))
        self._known = len(self._streams)
        if 2 * self._known > len(self._table):
            rows = np.concatenate((self._table[self._table[:, _NUMBER] != UNUSUAL], rows))
            self._table = np.full((2 << self._known.bit_length(), _WIDTH), UNUSUAL, np.int64)
        _place(self._table, self._pool, rows)
