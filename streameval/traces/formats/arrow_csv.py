"""The fast way through regular blocks of CSV."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from pyarrow import csv

from streameval.traces.ahead import map_ahead
from streameval.traces.columns.cells import NOTHING, decimal_mark
from streameval.traces.formats.arrow_columns import column_from
from streameval.traces.formats.grid import Grid
from streameval.traces.formats.text import Lines
from streameval.traces.table import Chunk, Coded, Wanted, texts

_MOST_THREADS = 4  # the engine is one thread, and each block in flight costs memory
_TEXT = pa.dictionary(pa.int32(), pa.string())
_NULLS = ["", "nan", "NaN", "NaT", "NA", "N/A", "null", "NULL", "None"]
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"


class ArrowCsv:
    """Each column gets the type that its sample suggests. None stands for an irregular block."""

    def __init__(self, grid: Grid, sample: Chunk, wanted: Wanted, mark: str | None) -> None:
        self._grid, self._read = grid, list(wanted) or [0]
        self._parse = csv.ParseOptions(delimiter=grid.separator)
        cells = {p: texts(sample.columns[p]) for p, kind in wanted.items() if kind != "text"}
        mark = mark or decimal_mark(text for column in cells.values() for text in column) or "."
        types = {p: _type_of(cells.get(p, []), kind, mark) for p, kind in wanted.items()}
        self._attempts = [
            csv.ConvertOptions(
                column_types={str(position): kind for position, kind in attempt.items()},
                include_columns=[str(position) for position in attempt],
                null_values=_NULLS,
                decimal_point=mark,
            )
            for attempt in (types, dict.fromkeys(types, _TEXT))
        ]

    def parse(
        self, blocks: Iterator[Lines], *, ahead: bool
    ) -> Iterator[tuple[Lines, Chunk | None]]:
        threads = min(pa.cpu_count(), _MOST_THREADS) if ahead else 1
        if threads == 1:
            return map(self._parsed, blocks)
        return map_ahead(ThreadPoolExecutor(threads), self._parsed, blocks, threads)

    def _parsed(self, block: Lines) -> tuple[Lines, Chunk | None]:
        return block, self._chunk(block)

    def _chunk(self, block: Lines) -> Chunk | None:
        data = block.data
        if data[data.rfind(b"\n", 0, -1) + 1 :].count(b'"') % 2:  # pyarrow would close it
            return None
        names = [str(position) for position in range(len(self._grid.header))]
        options = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
        for attempt in self._attempts:
            try:
                table = csv.read_csv(pa.BufferReader(data), options, self._parse, attempt)
            except pa.ArrowInvalid:
                continue
            # Empty lines and line breaks in cells would put the line numbers off.
            if table.num_rows != block.lines or table[str(self._read[0])].null_count:
                return None
            (batch,) = table.combine_chunks().to_batches()
            columns = {int(name): column_from(batch[name]) for name in batch.schema.names}
            cells = {p: column.values for p, column in columns.items() if isinstance(column, Coded)}
            # pyarrow takes a quotation mark after a space for text.
            is_misquoted = any('\n "' in "\n".join(["", *distinct]) for distinct in cells.values())
            if is_misquoted or not self._grid.is_all_data(data, cells, self._read):
                return None
            return Chunk(block.lines, columns, lambda row: block.lines_before() + row + 1)
        return None


def _type_of(cells: list[str], kind: str, mark: str) -> Any:
    cells = [text for text in cells if text.casefold() not in NOTHING]
    number = rf"[-+]?(\d+|\d*[{mark}]\d*)([eE][-+]?\d+)?"
    choices = {
        "text": [],
        "number": [(number, pa.float64())],
        "time": [
            (r"-?\d+", pa.int64()),
            (number, pa.float64()),
            (_ISO, pa.timestamp("ns")),
            (_ISO + r"(Z|[-+]\d\d(:?\d\d)?)", pa.timestamp("ns", "UTC")),
        ],
    }
    if kind == "time" and not cells:
        return _TEXT
    for pattern, arrow_type in choices[kind]:
        # One bad cell in the sample must not slow the whole file down.
        if sum(not re.fullmatch(pattern, text) for text in cells) <= len(cells) // 50:
            return arrow_type
    return _TEXT
