"""A compiled decoder for the usual message: a msgpack map that is one frame of a known stream.

It refuses nothing. A message that it does not fully understand, or whose frame could not stand,
is left to `parse_record`. Each read is checked against the end of its own message.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.core.jit import kernel, step
from streameval.records import ANY, DEFAULT, Floats, Ints, StreamKey
from streameval.state.entries import Frames, Ids
from streameval.times import FOREVER, MAX_TIME, NO_TIME, SECOND

_Function = TypeVar("_Function")
Bytes = NDArray[np.uint8]
Span = tuple[int, int]  # where a text starts, and its length
Value = tuple[int, int]  # its kind; and the integer, the bits of the float64, or the text's length

UNUSUAL = -1
_OTHER, _NIL, _BOOL, _INT, _FLOAT, _TEXT = range(6)
_TYPE, _T, _SCORE, _ASSET, _MODEL, _CLASS, _RECEIVED, _EMITTED, _UNIT, _FRAME, _S, _MS, _US, _NS = (
    int.from_bytes(word)
    for word in b"type t score asset model class received emitted unit frame s ms us ns".split()
)
# The messages are joined behind these words, so that a name left out is a span like any other.
_FRONT = (DEFAULT + ANY).encode()
_DEFAULT_NAME, _ANY_NAME = (0, len(DEFAULT)), (len(DEFAULT), len(ANY))
_LONGEST = 1024  # bytes; a longer message is not worth copying to find that it is a batch


def _guarded(compiled: _Function) -> _Function:
    """Strangers choose these bytes, so numba checks every index too.

    That is free once the steps are inlined and count no references; they allocate nothing.
    """
    getattr(compiled, "targetoptions", {}).update(boundscheck=True, forceinline=True, _nrt=False)
    return compiled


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
        return _FLOAT, np.float64(np.uint32(number).view(np.float32)).view(np.int64), at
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
def _slot(data: Bytes, names: tuple[Span, Span, Span], table: Ints, pool: Bytes) -> int:
    """The row of `table` that holds these names, or else the free one where they belong."""
    code = np.int64(0)
    for start, size in names:
        for i in range(start, start + size):
            code = (code * 131 + np.int64(data[i])) & 0xFFFFFFFF
    slot = (code * 0x4F1BBCDD >> 20) & (len(table) - 1)
    while table[slot, 0] != UNUSUAL:
        at, same = table[slot, 1], True
        for part in range(3):
            start, size = names[part]
            same = same and size == table[slot, 2 + part]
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
    data: Bytes, sizes: Ints, table: Ints, pool: Bytes, streams: Ids, times: Ints, scores: Floats
) -> None:
    """For each message its stream or UNUSUAL, a column (t, received, emitted), and its score."""
    end = _ANY_NAME[0] + _ANY_NAME[1]
    for row in range(len(sizes)):
        at, end = end, end + sizes[row]
        streams[row], times[1, row], times[2, row] = UNUSUAL, NO_TIME, NO_TIME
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
        if NO_TIME < first < time or NO_TIME < second < time:
            continue
        times[0, row], times[1, row], times[2, row] = time, first, second
        if score[0] == _FLOAT:
            scores[row] = np.int64(score[1]).view(np.float64)
        else:
            scores[row] = np.nan if score[0] == _NIL else score[1]
        streams[row] = table[_slot(data, (asset, model, cls), table, pool), 0]


@kernel
def _place(table: Ints, pool: Bytes, rows: Ints) -> None:
    for row in rows:
        _, at, asset, model, cls = row
        names = (at, asset), (at + asset, model), (at + asset + model, cls)
        slot = _slot(pool, names, table, pool)
        for column in range(5):
            table[slot, column] = row[column]


class Scanner:
    """Knows the streams that it was taught, in a hash table that the kernel can read."""

    def __init__(self) -> None:
        # A row: the stream, where its names are in the pool, and their three lengths.
        self._table = np.full((8, 5), UNUSUAL, np.int64)
        self._pool = np.zeros(0, np.uint8)
        self._untaught: list[tuple[int, StreamKey]] = []

    def teach(self, stream: int, key: StreamKey) -> None:
        self._untaught.append((stream, key))

    def scan(self, messages: Sequence[Any]) -> Frames | None:
        """A frame for each message; where its stream is UNUSUAL, the rest of it means nothing.

        None if all of them are too long to be single frames.
        """
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        if self._untaught:
            self._learn()
        if (long := sizes > _LONGEST).any():
            if long.all():
                return None
            messages = [messages[at] for at in np.flatnonzero(~long).tolist()]
            sizes = np.where(long, 0, sizes)
        data = np.frombuffer(b"".join([_FRONT, *messages]), np.uint8)
        count = len(sizes)
        streams, times = np.empty(count, np.int32), np.empty((3, count), np.int64)
        scores = np.empty(count, np.float64)
        _scan(data, sizes, self._table, self._pool, streams, times, scores)
        received, emitted = (row if row.max() > NO_TIME else None for row in times[1:])
        return Frames(streams, None, times[0], scores, received, emitted)

    def _learn(self) -> None:
        names = [[name.encode() for name in key] for _, key in self._untaught]
        rows = np.empty((len(names), 5), np.int64)
        rows[:, 0] = [stream for stream, _ in self._untaught]
        rows[:, 2:] = [list(map(len, three)) for three in names]
        lengths = rows[:, 2:].sum(axis=1)
        rows[:, 1] = len(self._pool) + lengths.cumsum() - lengths
        text = b"".join(name for three in names for name in three)
        self._pool, self._untaught = np.append(self._pool, np.frombuffer(text, np.uint8)), []
        taken = self._table[:, 0] != UNUSUAL
        if 2 * (count := int(taken.sum()) + len(rows)) > len(self._table):
            rows = np.concatenate((self._table[taken], rows))
            self._table = np.full((2 << count.bit_length(), 5), UNUSUAL, np.int64)
        _place(self._table, self._pool, rows)
