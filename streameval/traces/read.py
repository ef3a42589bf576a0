"""A file's records."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from streameval.errors import RecordError, StreamevalError
from streameval.records import Frame, FrameBatch, Record, StreamKey, parse_record
from streameval.settings import parse_moment
from streameval.times import NO_TIME
from streameval.traces.files import open_file
from streameval.traces.notes import ReadNotes
from streameval.traces.source import Source

__all__ = ["ReadNotes", "read"]


def read(source: Source, notes: ReadNotes) -> Iterator[Record]:
    """Stream the records of a source. Records of one type keep the order of the file."""
    frames: list[Frame] = []
    labels: list[bool] = []
    for line, row in enumerate(_rows(source), 1):
        try:
            record = parse_record({"type": source.kind} | row)
        except RecordError as error:
            raise StreamevalError(f"{source.name}, row {line}: {error}") from None
        if isinstance(record, Frame):
            frames.append(record)
            labels += [bool(row["label"])] if "label" in row else []
        else:
            yield record
    if frames:
        ids: dict[StreamKey, int] = {}
        index = np.array([ids.setdefault(f.stream, len(ids)) for f in frames], np.int32)
        yield FrameBatch(
            list(ids),
            np.array([f.t for f in frames]),
            np.array([f.score for f in frames]),
            index,
            np.array([NO_TIME if f.received is None else f.received for f in frames]),
            np.array([NO_TIME if f.emitted is None else f.emitted for f in frames]),
            np.array(labels) if labels else None,
        )
    notes.bytes_read += source.size


def _rows(source: Source) -> Iterator[dict[str, Any]]:
    with open_file(source) as file:
        data = file.stream.read()
    if data.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        yield from pq.read_table(io.BytesIO(data)).to_pylist()
    elif data.lstrip().startswith(b"{"):
        yield from (json.loads(line) for line in data.splitlines() if line.strip())
    else:
        for row in csv.DictReader(io.StringIO(data.decode())):
            cells: dict[str, Any] = {
                key: cell for key, cell in row.items() if cell or key == "score"
            }
            for key in cells.keys() & {"t", "end", "received", "emitted"}:
                cells[key] = parse_moment(cells[key])
            for key in cells.keys() & {"score", "label", "open", "rev", "retracted"}:
                cells[key] = json.loads(cells[key].lower().replace("nan", "") or "null")
            yield cells | {"unit": "ns"}
