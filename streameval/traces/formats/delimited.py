"""CSV and its kin. pyarrow reads the blocks that are regular, and the csv module the others."""

import csv
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter

from streameval.traces.files import has_arrow
from streameval.traces.formats.grid import Grid
from streameval.traces.formats.header_row import HEADER_ROWS, Row, find_header, with_header
from streameval.traces.formats.text import HEAD_BYTES, Lines, Text, decode
from streameval.traces.reading import Reading
from streameval.traces.table import ABSENT, SAMPLE_ROWS, Chunk, Table, Wanted, as_coded

BLOCK_BYTES = 1 << 21
_FOLLOWED_BLOCK_BYTES = 1 << 20  # a sidecar has little memory, so it reads none ahead either
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_FIRST_LINES = 2 * HEADER_ROWS  # in which the separator is looked for
_NUMBER = re.compile(r"\d+(\.\d*)?")
# Control characters, but for a NUL that only pads a cell.
_BINARY = re.compile(r'[\0-\x08\x0e-\x19](?:(?<!\0)|[^\0,;\t\r\n"])')
_CONTROLS = bytes([*range(9), *range(14, 26)])  # the same, for a quick first look
_HEADER = rb'(?:"")?[,;\t] ?"?result"?[,;\t] ?"?table\b'
_TABLE_START = re.compile(rb'\r?\n(?="?#|,?error,)|"?#group\b|' + _HEADER)
_NEXT_TABLE = re.compile(rb"\n(?=" + _TABLE_START.pattern + rb")")


def tables(text: Text, reading: Reading) -> Iterator[Table]:
    size = BLOCK_BYTES if reading.notes.keeper is None else _FOLLOWED_BLOCK_BYTES
    plan, blocks = reading.source.plan, text.blocks(size, quoted=True)
    found = (plan.grid, plan.sample) if plan and plan.grid else _grid_and_sample(text, reading)
    if found is None:
        return
    if not is_annotated(found[0].header):
        yield _table(*found, blocks, text.is_whole, reading)
        return
    for _, section in itertools.groupby(
        _sections(_cut_after(blocks, found[0].line - 1)), itemgetter(0)
    ):
        own = map(itemgetter(1), section)
        start = list(itertools.islice(own, 2))  # a block may end before the header
        lines = decode(b"".join(block.data for block in start)[:HEAD_BYTES])
        separator, line = found[0].separator or ",", start[0].lines_before() + 1
        first = split_rows(lines, separator, line, SAMPLE_ROWS)
        filled = (n for n, (_, cells) in enumerate(first) if any(cells) and cells[0][:1] != "#")
        if (number := next(filled, None)) is not None:
            grid = Grid.of(first[: number + 1], number, found[0].separator)
            sample = grid.chunk(reading, first, None)
            grid = dataclasses.replace(grid, preamble=[])
            yield _table(
                grid, sample, itertools.chain(start, own), len(first) < SAMPLE_ROWS, reading
            )


def is_annotated(header: list[str]) -> bool:
    """Whether it is InfluxDB's CSV, in which each table has a header of its own."""
    return header[:3] == ["", "result", "table"]


def _sections(blocks: Iterator[Lines]) -> Iterator[tuple[int, Lines]]:
    """The lines, numbered by their table. One begins after an empty line, or at its annotations."""
    number = 0
    for block in blocks:
        line, data = block.lines_before(), block.data
        cuts = [match.start() + 1 for match in _NEXT_TABLE.finditer(data)]
        for start, end in itertools.pairwise([0, *cuts, len(data)]):
            piece = data[start:end]
            number += _TABLE_START.match(piece) is not None
            count = piece.count(b"\n") + (not piece.endswith(b"\n"))
            yield number, Lines(piece, count, functools.partial(int, line), block.position)
            line += count


def _table(
    grid: Grid, sample: Chunk, blocks: Iterator[Lines], is_short: bool, reading: Reading
) -> Table:
    def chunks(wanted: Wanted) -> Iterator[Chunk]:
        if is_short or not has_arrow():
            parsed: Iterator[tuple[Lines, Chunk | None]] = ((block, None) for block in blocks)
        else:
            from streameval.traces.formats.arrow_csv import ArrowCsv

            reader = ArrowCsv(grid, sample, wanted, reading.options.decimal)
            below = blocks if reading.source.start else _cut_after(blocks, grid.line)
            parsed = reader.parse(below, ahead=reading.notes.keeper is None)
        for block, chunk in parsed:
            if chunk is None and is_short and _is_all_of(block, sample, grid):
                chunk = Chunk(sample.size, {p: sample.columns[p] for p in wanted}, sample.line)
            if chunk is None:
                rows = split_rows(
                    decode(block.data), grid.separator or ",", block.lines_before() + 1
                )
                chunk = grid.chunk(reading, rows, wanted)
            yield chunk
            reading.reached(block.position)

    return Table(grid.header, sample, chunks, grid=grid)


def _is_all_of(block: Lines, sample: Chunk, grid: Grid) -> bool:
    """Whether the sample has every line below the header as a full row, with nothing to count."""
    last = as_coded(sample.columns[len(grid.header) - 1])
    is_same = sample.size > 0 and sample.line(sample.size - 1) == grid.line + sample.size
    is_same = is_same and not block.lines_before() and block.lines == grid.line + sample.size
    return is_same and ABSENT not in last.values


def _grid_and_sample(text: Text, reading: Reading) -> tuple[Grid, Chunk] | None:
    start = text.head[:4096]
    may_be_binary = len(raw := start.encode(errors="replace")) > len(raw.translate(None, _CONTROLS))
    if may_be_binary and len(_BINARY.findall(start)) > len(start) // 100:
        raise reading.error("this is not CSV, JSON, Parquet, xlsx or msgpack, plain or compressed")
    if text.has_long_start:
        raise reading.error(f"a line is longer than the limit for a header, {HEAD_BYTES >> 10} KiB")
    separator, number, rows = _find_separator(text.head, reading)
    if number is None:
        if reading.options.header_row is not None and text.head.strip():
            raise reading.error(f"line {reading.options.header_row} holds no header (--header-row)")
        return None
    reading.fact("format", f"text, separated by {SEPARATORS.get(separator, repr(separator))}")
    if text.head.count("\n") >= _FIRST_LINES:
        rows = split_rows(text.head, separator, most=number + 1 + SAMPLE_ROWS)
    grid = Grid.of(*with_header(reading, rows, number), separator)
    return grid, grid.chunk(reading, rows, None)


def split_rows(
    text: str, separator: str, first_line: int = 1, most: int | None = None
) -> list[Row]:
    lines = io.StringIO(text.replace("\n\r", "\n"), newline="\n").readlines()
    with suppress(csv.Error):
        rows = _strict_rows(lines[:most], separator)
        if len(rows) == len(lines[:most]):  # each line is a row
            return list(enumerate(rows, first_line))
    return list(itertools.islice(_irregular_rows(lines, separator, first_line), most))


def _irregular_rows(lines: list[str], separator: str, first_line: int) -> Iterator[Row]:
    """A cell may hold line breaks, and a line that cannot be split costs only itself."""
    start = 0
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
        done = 0  # lines of whole rows that this reader has given
        try:
            for cells in reader:
                if (
                    reader.line_num > done + 1
                    or (cells and cells[-1].endswith("\n"))
                    or start + done + 1 == len(lines)
                ):
                    _check_quotes(lines[start + done : start + reader.line_num], separator)
                yield first_line + start + done, cells
                done = reader.line_num
            return
        except csv.Error:
            line = lines[start + done]
            if line.startswith("#"):
                yield first_line + start + done, [line]
            else:
                why = "a quotation mark is not closed" if '"' in line else "it cannot be split"
                yield first_line + start + done, f"{line.rstrip()[:80]!r}: {why}"
            start += done + 1


def _check_quotes(lines: list[str], separator: str) -> None:
    """Left to itself, the csv module lets one stray mark swallow the rows below."""
    if len(lines) > 1 or lines[0].count('"') % 2:
        _strict_rows(lines, separator)


def _strict_rows(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))


def _find_separator(head: str, reading: Reading) -> tuple[str, int | None, list[Row]]:
    """The one under which a header has most known names, and rows are as wide as it.

    With it come the first rows, and which of them is the header.
    """
    told = reading.options.separator
    if head.count("\n") >= _FIRST_LINES:
        head = "\n".join(head.split("\n", _FIRST_LINES)[:_FIRST_LINES])
    if told is None and (match := re.match(r'"?sep=(.)"?\r?\n', head)):
        told = match[1]
    best: tuple[tuple[float, ...], str, int | None, list[Row]] = ((-1,), ",", None, [])
    separators = [told] if told else [s for s in SEPARATORS if s in head or s == ","]
    for separator in separators:
        if separator == " " and best[0][0] > 0:
            break
        rows = split_rows(head, separator)
        if (found := find_header(reading, rows)) is not None:
            number, known = found
            if len(separators) == 1:
                return separator, number, rows
            width = len(rows[number][1])
            widths = [len(cells) for _, cells in rows[number:] if cells]
            regular = widths.count(width) / len(widths)
            # Spaces are in most titles and dates, so they separate only where nothing else does.
            is_plain = known > 1 or all(_NUMBER.fullmatch(cell) for cell in rows[number][1][:2])
            is_likely = width > 1 and (separator != " " or (regular > 0.9 and is_plain))
            rank = (
                is_likely and separator != " " and known > 0,
                is_likely * known,
                is_likely * regular,
                # With no known names, a comma that splits the rows too may be a decimal one.
                is_likely and not known and separator in ";\t",
            )
            if rank > best[0]:
                best = (rank, separator, number, rows)
    return best[1:]


def _cut_after(blocks: Iterator[Lines], line: int) -> Iterator[Lines]:
    """The lines below `line`."""
    for block in blocks:
        if (above := line - block.lines_before()) <= 0:
            yield block
        elif above < block.lines:
            rest = block.data.split(b"\n", above)[-1]
            yield Lines(rest, block.lines - above, functools.partial(int, line), block.position)
