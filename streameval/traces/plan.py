"""What is decided about a file, once, from its first rows. Every part of it is read by that."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from itertools import chain
from typing import NamedTuple

import numpy as np

from streameval.traces.columns.cells import Numbers, decimal_mark, meant
from streameval.traces.columns.layout import Layout, find_layout
from streameval.traces.columns.qualifiers import Qualifiers, find_qualifiers
from streameval.traces.columns.spellings import take_apart
from streameval.traces.columns.time_columns import DateOrder
from streameval.traces.columns.time_numbers import TimeNumbers
from streameval.traces.columns.zones import ClockZone, zone_of
from streameval.traces.formats.detect import open_tables
from streameval.traces.formats.grid import Grid
from streameval.traces.headers import plain, split_hint
from streameval.traces.options import TIME_KEYS
from streameval.traces.reading import Reading
from streameval.traces.table import SAMPLE_ROWS, Chunk, Coded, Column, Instants, Table, texts

_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+(09|1\d)")  # an epoch that a spreadsheet has saved


class Plan(NamedTuple):
    """Sheets, and JSON rows with other keys, are tables with plans of their own."""

    header: list[str]
    grid: Grid | None  # the separator, and the line of the header
    sample: Chunk
    layout: Layout
    qualifiers: Qualifiers
    decimal: str | None
    time_units: dict[str, str | None]  # by key; None where the first rows hold no numbers
    date_order: str | None
    zones: dict[str, ClockZone]  # by key
    # These two are known before there is a table, and only parts need to be told them.
    format: str = ""
    encoding: str | None = None
    doubts: frozenset[str] = frozenset()  # which of the first part's remarks are warnings


def make_plan(table: Table, reading: Reading, dates: DateOrder) -> Plan:
    layout, sample = find_layout(table, reading), table.sample.columns
    numeric = [p for p, kind in layout.wanted(()).items() if kind != "text"]
    written = (sample[p] for p in (*numeric, *layout.keys.get("duration", ())))
    decimal = decimal_mark(chain.from_iterable(texts(c) for c in written if isinstance(c, Coded)))
    numbers = Numbers(reading, decimal, table.separator)
    counts = time_numbers(table, layout, reading)
    zones, is_dated = {}, False
    for key, count in counts.items():
        first, *clock = layout.keys[key]
        column = meant(sample[first], reading.options.values.get(key))
        is_dated |= key == "t" and isinstance(column, Instants)
        cells = texts(column)[:SAMPLE_ROWS] if isinstance(column, Coded) else []
        if (plain_numbers := numbers.plain(cells, exact=False)) is not None:
            column = plain_numbers.astype(np.float64)
        if isinstance(column, Coded):
            dates.settle(spelled := take_apart(cells))
            is_dated |= key == "t" and bool(spelled.known.any())
            if any(map(_ROUNDED.fullmatch, cells)):
                reading.warn(f"times like 1.77348E+12 in {table.header[first]!r} have lost digits")
            column = np.array(list(_numbers_among(cells, numbers)))
        if "unit" not in layout.keys and isinstance(column, np.ndarray):
            count.settle(column, bool(clock))
        if key == "t" and isinstance(column, np.ndarray):
            is_dated |= count.are_dates(column)
        is_utc = split_hint(table.header[layout.keys[key][-1]])[1] == "utc"
        positions = layout.time_columns(key)
        zones[key] = ClockZone(UTC) if is_utc else zone_of(reading, table, positions)
    units = {key: count.unit for key, count in counts.items()}
    more = find_qualifiers(table, layout, reading, is_dated)
    return Plan(
        table.header, table.grid, table.sample, layout, more, decimal, units, dates.order, zones
    )


def time_numbers(table: Table, layout: Layout, reading: Reading) -> dict[str, TimeNumbers]:
    """By key. Time columns whose headers state the same unit, or none, count alike."""
    shared: dict[str | None, TimeNumbers] = {}
    found, is_record = {}, layout.is_records and table.is_maps
    for key in filter(layout.keys.__contains__, TIME_KEYS):
        names = [table.header[position] for position in layout.keys[key]]
        hint = split_hint(names[-1])[1]
        if reading.options.sample_rate and plain(names[0]) in ("row", "index", "sample", ""):
            hint = "samples"
        found[key] = shared.setdefault(hint, TimeNumbers(reading, names[0], hint, is_record))
    return found


def date_order_of(reading: Reading) -> DateOrder:
    def time_cells() -> Iterator[Column]:
        aside = Reading.aside(reading.source)
        for table in open_tables(aside):
            keys = find_layout(table, aside).keys
            positions = [keys[key][0] for key in TIME_KEYS if key in keys]
            for chunk in table.chunks(dict.fromkeys(positions, "text")):
                yield from (chunk.columns[position] for position in positions)

    return DateOrder(reading, time_cells)


def _numbers_among(cells: list[str], numbers: Numbers) -> Iterator[float]:
    for text in cells:
        with suppress(ValueError):
            yield float(numbers.parse(text))
