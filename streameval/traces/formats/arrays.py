"""numpy's arrays as a table, in memory or in .npy and .npz files, which are never unpickled."""

import io
import math
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from streameval.errors import StreamevalError
from streameval.frame_parsing import as_written
from streameval.traces.files import OpenFile, copy_within, most_unpacked, too_tightly_packed
from streameval.traces.reading import Reading
from streameval.traces.table import SAMPLE_ROWS, Chunk, Column, Instants, Table, Wanted, column_of

_CHUNK_ROWS = 1 << 17
_MOST_COLUMNS = 10_000


def tables(file: OpenFile, reading: Reading, kind: str) -> Iterator[Table]:
    reading.fact("format", f"numpy's {kind}")
    with ExitStack() as stack:

        def mapped(stream: IO[bytes]) -> NDArray[Any]:
            if not isinstance(stream, io.BufferedReader | io.BufferedRandom):
                copy = stack.enter_context(tempfile.TemporaryFile())
                stream = copy_within(stream, copy, reading.source)
            return _mapped(stream, reading)

        try:
            if kind == "npy":
                arrays = {"arr_0": mapped(file.seekable())}
            else:
                archive = stack.enter_context(zipfile.ZipFile(file.seekable()))
                unpacked = sum(part.file_size for part in archive.infolist())
                if unpacked > most_unpacked(reading.source):
                    raise too_tightly_packed(reading.source)
                names = archive.namelist()
                arrays = {name.removesuffix(".npy"): mapped(archive.open(name)) for name in names}
        except StreamevalError:
            raise
        except (ValueError, OverflowError, SyntaxError, TokenError, zipfile.BadZipFile) as error:
            raise reading.error(f"it is damaged or cut short ({error})") from None
        yield table_of(arrays, reading)


def _mapped(stream: Any, reading: Reading) -> NDArray[Any]:
    is_first = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise reading.error(
            "it holds Python objects, and unpickling them could run any code; "
            "save numbers, or text as astype(str)"
        )
    if not math.prod(shape) * dtype.itemsize:
        return np.zeros(0, dtype)
    order: Any = "F" if is_fortran else "C"
    return np.memmap(stream, dtype, "r", stream.tell(), shape, order)


def table_of(arrays: Mapping[str, NDArray[Any]], reading: Reading) -> Table:
    """A single value holds for every row. Arrays of another length than most are left out."""
    columns = dict(
        pair for name, array in arrays.items() for pair in _columns(name, array, reading)
    )
    lengths = [len(column) for column in columns.values() if column.ndim]
    size = max(lengths, key=lambda n: (lengths.count(n), n), default=0)
    if odd := [name for name, column in columns.items() if column.ndim and len(column) != size]:
        reading.warn(f"arrays that do not have {size:,} rows are left out: {', '.join(odd[:10])}")
    header = [name for name in columns if name not in odd]
    whole = [np.broadcast_to(columns[name], size) for name in header]

    def chunk(start: int, rows: int, wanted: Any) -> Chunk:
        cells = {p: _column(whole[p][start : start + rows]) for p in wanted}
        return Chunk(min(rows, size - start), cells, start.__add__)

    def chunks(wanted: Wanted) -> Iterator[Chunk]:
        for position, kind in wanted.items():
            if kind == "time" and whole[position].dtype in (np.float32, np.float16):
                reading.warn(f"{header[position]!r} has 32-bit floats, which hold only 7 digits")
        return (chunk(start, _CHUNK_ROWS, wanted) for start in range(0, size, _CHUNK_ROWS))

    return Table(header, chunk(0, SAMPLE_ROWS, range(len(header))), chunks, place="item")


def _columns(name: str, array: NDArray[Any], reading: Reading) -> list[tuple[str, NDArray[Any]]]:
    if array.dtype.names:
        fields = array.dtype.names
        return [pair for field in fields for pair in _columns(field, array[field], reading)]
    if array.ndim > 1:
        array = array.reshape(array.size) if array.size in array.shape else array
    if array.ndim > 2 or math.prod(array.shape[1:]) > _MOST_COLUMNS:
        raise reading.error(
            f"an array of shape {array.shape} is no table with a row for each frame"
        )
    is_frames = reading.source.kind == "frame"
    if array.ndim < 2:
        is_flags = array.dtype.kind in "biuf" and np.isin(array[:SAMPLE_ROWS], (0, 1)).all()
        usual = "score" if is_frames else "label" if is_flags and array.size > 2 else "start"
        return [(usual if name == "arr_0" else name, array)]
    if array.shape[1] == 2 and not is_frames and (array[:, 0] <= array[:, 1]).all():
        return [("start", array[:, 0]), ("end", array[:, 1])]
    prefix = "" if name == "arr_0" else f"{name}."
    return [(f"{prefix}{at}", array[:, at]) for at in range(array.shape[1])]


def _column(values: NDArray[Any]) -> Column:
    kind = values.dtype.kind
    if kind == "M":
        return Instants(values.astype(values.dtype.newbyteorder("=")), has_zone=False)
    if kind == "m":
        return Instants(values.astype("m8[ns]").view("M8[ns]"), has_zone=True)
    if kind == "f":
        is_single = values.dtype.itemsize == 4
        return (
            as_written(np.array(values, np.float32)) if is_single else np.array(values, np.float64)
        )
    if kind in "bi" or (kind == "u" and values.max(initial=0) < 2**63):
        return np.array(values, np.bool_ if kind == "b" else np.int64)
    return column_of(values.tolist())
