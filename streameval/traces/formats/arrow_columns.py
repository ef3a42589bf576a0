"""Arrow arrays as columns, without a copy where that can be done.

The buffers are read directly, because `to_numpy` imports pandas where it is installed.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.frame_parsing import as_written
from streameval.times import NO_TIME
from streameval.traces.reading import Reading
from streameval.traces.table import Coded, Column, Instants, Mask, Wanted, code

_VALID, _DATA = 0, 1  # the buffers of an array


def check_times(schema: Any, wanted: Wanted, reading: Reading) -> None:
    for field in (schema.field(p) for p, kind in wanted.items() if kind == "time"):
        if field.type in (pa.float32(), pa.float16()):
            reading.warn(f"{field.name!r} has 32-bit floats, which hold only 7 digits")
        if "pandas.period" in f"{field.type}{field.metadata}":  # counts of hours, days or the like
            raise reading.error(
                f"{field.name!r} holds pandas periods; write them with to_timestamp()"
            )


def column_from(array: Any) -> Column:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind) and types.is_floating(kind.value_type):
        return column_from(array.dictionary_decode())
    if types.is_dictionary(kind):
        values = array.dictionary.to_pylist()
        codes = _values(array.indices, _dtype(kind.index_type)).astype(np.int32, copy=False)
        if array.null_count:
            return Coded(
                [*values, None], np.where(_bits(array, _VALID), codes, np.int32(len(values)))
            )
        return Coded(values, codes)
    if types.is_timestamp(kind) or types.is_duration(kind):
        times = _filled(array, _values(array, "i8"), NO_TIME).view(f"datetime64[{kind.unit}]")
        return Instants(times, types.is_duration(kind) or kind.tz is not None)
    if types.is_float32(kind):
        return _filled(array, as_written(_values(array, "f4")), np.nan)
    if types.is_floating(kind):
        return _filled(array, _values(array, _dtype(kind)).astype(np.float64, copy=False), np.nan)
    if types.is_integer(kind):
        numbers = _values(array, _dtype(kind))
        if kind != pa.uint64() or not len(numbers) or numbers.max() < 2**63:
            return _filled(array, numbers.astype(np.int64, copy=False), NO_TIME)
    if types.is_boolean(kind) and not array.null_count and len(array):
        return _bits(array, _DATA)
    if types.is_decimal(kind) and kind.scale == 3:  # as text, 1.234 could be taken for 1234
        return column_from(array.cast(pa.string()).cast(pa.float64()))
    if types.is_decimal(kind) or types.is_string_view(kind):
        array = array.cast(pa.string())
    if types.is_string(array.type) or types.is_large_string(kind) or types.is_date(kind):
        return column_from(array.dictionary_encode())
    return code(array.to_pylist())


def _dtype(kind: Any) -> str:
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return f"{letter}{kind.bit_width // 8}"


def _values(array: Any, dtype: str) -> NDArray[Any]:
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(array.buffers()[_DATA], dtype, array.offset + len(array))[array.offset :]


def _bits(array: Any, buffer: int) -> Mask:
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def _filled(array: Any, values: NDArray[Any], empty: float) -> NDArray[Any]:
    return np.where(_bits(array, _VALID), values, empty) if array.null_count else values
