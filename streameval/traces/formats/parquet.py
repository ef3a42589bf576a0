"""Parquet files, a batch at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streameval.traces.ahead import on_a_thread
from streameval.traces.files import OpenFile
from streameval.traces.formats.arrow_columns import check_times, column_from
from streameval.traces.reading import Reading
from streameval.traces.table import SAMPLE_ROWS, Chunk, Table, Wanted

BATCH_ROWS = 1 << 17
_AHEAD = 4  # batches; the first of a row group takes far longer than the others
_BUFFER_BYTES = 1 << 20  # without one, a whole row group is held in memory


@contextmanager
def _damage_reported(reading: Reading) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise reading.error(f"it is damaged or cut short ({error})") from None


def tables(file: OpenFile, reading: Reading) -> Iterator[Table]:
    with _damage_reported(reading), _native(file) as stream:
        plain = _open(stream)
        metadata, header = plain.metadata, plain.schema_arrow.names
        reading.fact("format", "Parquet")
        if len(set(header)) < len(header):
            raise reading.error(f"two columns have the same name: {', '.join(header)}")
        first = next(plain.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        if first is None:
            return
        # Spark, Hive and Impala write INT96, which counts in UTC though it names no zone.
        utc = pa.timestamp("us", "UTC")
        int96 = {column.path for column in plain.schema if column.physical_type == "INT96"}
        casts = {p: utc for p, name in enumerate(header) if name in int96}
        columns = {p: column_from(_cast(c, casts.get(p))) for p, c in enumerate(first.columns)}
        sample = Chunk(first.num_rows, columns, (1).__add__)

        def chunks(wanted: Wanted) -> Iterator[Chunk]:
            groups = range(*(reading.source.part or (0, metadata.num_row_groups)))
            start = done = sum(metadata.row_group(g).num_rows for g in range(groups.start))
            total = sum(metadata.row_group(group).num_rows for group in groups)
            names = [header[position] for position in wanted]
            check_times(plain.schema_arrow, wanted, reading)
            iso = {p: _iso_type(first[p]) for p, kind in wanted.items() if kind == "time"} | casts
            texts = [header[p] for p in wanted if _is_text(first[p].type) and iso.get(p) is None]
            reader = _open(stream, metadata=metadata, read_dictionary=texts)
            threaded = pa.cpu_count() > 1  # else all jobs would queue for Arrow's one thread
            batches = reader.iter_batches(BATCH_ROWS, groups, names, use_threads=threaded)
            with _damage_reported(reading):
                for batch in on_a_thread(batches, _AHEAD) if threaded else batches:
                    columns = {p: column_from(_cast(batch[header[p]], iso.get(p))) for p in wanted}
                    yield Chunk(batch.num_rows, columns, (done + 1).__add__)
                    done += batch.num_rows
                    reading.reached(reading.source.size * (done - start) // max(total, 1))

        yield Table(header, sample, chunks, place="row")


def _open(stream: Any, **options: Any) -> Any:
    """In nanoseconds, an INT96 of the year 9999 would wrap around."""
    options |= {"pre_buffer": False, "buffer_size": _BUFFER_BYTES}
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


def row_group_sizes(file: OpenFile, reading: Reading) -> list[int]:
    """The rows in each."""
    with _damage_reported(reading), _native(file) as stream:
        metadata = pq.read_metadata(stream)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


@contextmanager
def _native(file: OpenFile) -> Iterator[Any]:
    """pyarrow reads its own kind of file without holding Python's lock."""
    stream = file.seekable()
    if isinstance(stream, io.BufferedReader) and isinstance(stream.name, str):
        with pa.OSFile(stream.name) as native:
            yield native
    else:
        yield stream


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _iso_type(sample: Any) -> Any:
    """The timestamp type of a column of ISO 8601 text, which pyarrow reads faster than we do."""
    if _is_text(sample.type) and ":" in (sample[0].as_py() or ""):
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            if _cast(sample, kind).type == kind:
                return kind
    return None


def _cast(array: Any, kind: Any) -> Any:
    try:
        return array if kind is None else array.cast(kind)
    except pa.ArrowInvalid:
        return array
