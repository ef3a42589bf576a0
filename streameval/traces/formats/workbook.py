"""The sheets of an Excel or OpenDocument workbook."""

import itertools
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from streameval.traces.context import Context
from streameval.traces.files import OpenFile
from streameval.traces.formats.grid import Grid, Row, header_of
from streameval.traces.formats.sheet_errors import Errors, error_cells
from streameval.traces.headers import HEADER_ROWS, find_column
from streameval.traces.table import SAMPLE_ROWS, Chunk, Table, Wanted

_CHUNK_ROWS = 1 << 16


def tables(file: OpenFile, context: Context) -> Iterator[Table]:
    try:
        stream = file.seekable()
        book = CalamineWorkbook.from_filelike(stream)
        names = _choose(book, context)
        context.fact("format", f"workbook, sheet {', '.join(map(repr, names))}")
        for name in names:
            errors = error_cells(stream, name)
            if (table := _table(book.get_sheet_by_name(name), errors, context)) is not None:
                yield table
    except CalamineError as error:
        raise context.error(
            f"it is not a workbook that can be read ({error}); if it is a zip archive, unpack it"
        ) from None


def _choose(book: Any, context: Context) -> list[str]:
    """The sheets that were asked for, or the only one with a header of known names."""
    names: list[str] = book.sheet_names
    listed = ", ".join(map(repr, names))
    if "*" in context.options.sheets or (len(names) == 1 and not context.options.sheets):
        return names
    if context.options.sheets:
        found = {name: find_column(names, name) for name in context.options.sheets}
        if missing := [name for name, positions in found.items() if not positions]:
            raise context.error(f"there is no sheet {missing[0]!r}; its sheets are {listed}")
        return [names[positions[0]] for positions in found.values()]
    known = {}
    for name in names:
        rows = list(itertools.islice(_rows(book.get_sheet_by_name(name), {}), HEADER_ROWS))
        if (header := header_of(context, rows)) is not None:
            known[name] = header[1]
    chosen = [name for name in known if known[name] >= min(2, max(known.values()))]
    if len(chosen) > 1:
        raise context.error(
            f"the sheets {', '.join(map(repr, chosen))} each hold a table; "
            "choose with --sheet NAME, or read them all with --sheet '*'"
        )
    if others := [name for name in known if name not in chosen]:
        context.say(
            f"sheet {chosen[0]!r} is read, and not {', '.join(map(repr, others))} (--sheet)"
        )
    return chosen


def _rows(sheet: Any, errors: Errors) -> Iterator[Row]:
    if sheet.start is None:  # it is empty
        return
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        for column, error in errors.get(number, {}).items():
            # Empty columns on the left are not in the row.
            if 0 <= (position := column - (sheet.end[1] + 1 - len(cells))) < len(cells):
                cells[position] = error
        yield number, cells


def _table(sheet: Any, errors: Errors, context: Context) -> Table | None:
    first = list(itertools.islice(_rows(sheet, errors), HEADER_ROWS + SAMPLE_ROWS))
    if (header := header_of(context, first)) is None:
        return None
    grid = Grid(context, first, header[0])

    def chunks(wanted: Wanted) -> Iterator[Chunk]:
        rows = _rows(sheet, errors)
        while some := list(itertools.islice(rows, _CHUNK_ROWS)):
            yield grid.chunk(some, wanted)

    sample = grid.chunk(first, range(len(grid.header)), quiet=True)
    place = f"sheet {sheet.name!r}, row"
    return Table(grid.header, sample, chunks, place, is_typed_in=True, preamble=grid.preamble)
