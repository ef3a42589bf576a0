"""Rows of cells under a header, as text files and sheets have them."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from streameval.traces import headers
from streameval.traces.formats.header_row import Row, looks_like_data
from streameval.traces.reading import Reading
from streameval.traces.table import ABSENT, Chunk, cell_text, column_of

_UNIT = re.compile(r"|-|s|ms|us|ns|%|utc|[\[(][^\d]*[\])]", re.IGNORECASE)
_TOTAL = "(?:grand )?totals?|sum|summe|gesamt|合计|总计"
_FOOTER = rf"{_TOTAL}|gesamt\w*|((grand )?totals?\b|合计|总计|\(?\d+ (row|record)s?\b|end of ).*"
_ODD_STARTS = "#\ufeff-=\\"  # a row that starts with one of these may be no data
_ODD_START = re.compile(f"\n[{re.escape(_ODD_STARTS)}]")
_LINE, _CELLS = itemgetter(0), itemgetter(1)


@dataclass(frozen=True)
class Grid:
    """A header, and the test of which rows below it are data. Every reader of rows asks it."""

    line: int  # of the header
    header: list[str]
    separator: str | None  # None in a sheet
    preamble: list[str]  # the rows above the header
    units_line: int | None
    may_be_short: bool  # some programs leave out a row's last cells when they are empty

    @classmethod
    def of(cls, rows: Sequence[Row], number: int, separator: str | None = None) -> "Grid":
        """`rows[number]` is the header."""
        header = [cell_text(value).lstrip("\ufeff") for value in rows[number][1]]
        header[0] = header[0].removeprefix("# ")
        above = (" ".join(map(cell_text, cells)).strip() for _, cells in rows[:number])
        below = [row for row in rows[number + 1 :] if not isinstance(row[1], str)]
        ending_empty = [cells for _, cells in below if cells and cells[-1] == ""]
        is_padded = any(len(cells) == len(header) and any(cells) for cells in ending_empty)
        units_line = None
        if below and all(_UNIT.fullmatch(cell_text(value)) for value in below[0][1]):
            units = [cell_text(value).strip("[]()") for value in below[0][1]]
            if any(units) and len(units) > 1:
                units_line = below[0][0]
                for position, unit in enumerate(units[: len(header)]):
                    is_length = unit != "-" and headers.is_duration(header[position])
                    if is_length or headers.split_hint(f"t ({unit})")[1] is not None:
                        header[position] += f" ({unit})"
        preamble = list(filter(None, above))
        return cls(rows[number][0], header, separator, preamble, units_line, not is_padded)

    def is_all_data(self, data: bytes, cells: Mapping[int, Sequence[str]], read: list[int]) -> bool:
        """Whether `_other_row` is sure to find nothing in lines that are as wide as the header.

        Of the columns in `read`, the first holds the time, and `cells` has the distinct texts of
        those that are not numbers or times throughout.
        """
        if b"#" in data and re.search(rb'(?m)^[ "]*#[ #]', data):
            return False
        no_time = "|".join(
            ["", "#.*", "[-=+]{3,}", f"(?:{_FOOTER}):*", *map(re.escape, self.header)]
        )
        # A quick look at its start clears a date, unless the header has a name that starts so.
        no_date = "" if any(name[:1].isdigit() for name in self.header) else "(?![0-9]++[-./:年])"
        for position, texts in cells.items():
            odd = no_time if position == read[0] else f"(?:{_TOTAL}):*"
            if re.search(rf"\n{no_date}[ \ufeff]*(?i:{odd}) *\n", "\n".join(["", *texts, ""])):
                return False
        # The word that marks a row of totals may stand in a column that is not read.
        total = rf'(?i)\n[ "{re.escape(self.separator or "")}]*(?:{_TOTAL})(?![-\w])'
        return set(range(read[0])) <= set(read) or not re.search(total.encode(), b"\n" + data)

    def chunk(self, reading: Reading, rows: Sequence[Row], wanted: Iterable[int] | None) -> Chunk:
        """The rows below the header that hold data. With no `wanted`, a sample of all columns."""
        rows = rows[bisect.bisect(rows, self.line, key=_LINE) :]
        positions = range(len(self.header)) if wanted is None else wanted
        broken: list[tuple[int, str]] = []
        if (columns := self._full_columns(rows)) is None:
            rows = list(self._data_rows(reading, rows, broken, quiet=wanted is None))
            columns = _transposed(rows, len(self.header))
        lines = list(map(_LINE, rows))
        coded = {position: column_of(columns[position]) for position in positions}
        return Chunk(len(rows), coded, lines.__getitem__, broken)

    def _full_columns(self, rows: Sequence[Row]) -> list[Sequence[Any]] | None:
        """None unless `_data_rows` would take each row as it is, which is quick to test."""
        cells = list(map(_CELLS, rows))
        is_even = set(map(len, cells)) == {len(self.header)} and str not in set(map(type, cells))
        if not is_even or rows[0][0] <= (self.units_line or 0):
            return None
        columns = _transposed(rows, len(self.header))
        if any("" in column for column in columns):
            return None
        firsts = set(columns[0])
        has_odd_start = _ODD_START.search("\n".join(["", *map(str, firsts)]))
        return columns if firsts.isdisjoint(self.header) and not has_odd_start else None

    def _data_rows(
        self, reading: Reading, rows: Sequence[Row], broken: list[tuple[int, str]], *, quiet: bool
    ) -> Iterator[Row]:
        """Each is as wide as the header. Rows that cannot be read go to `broken`."""
        width, names = len(self.header), set(self.header)
        for line, cells in rows:
            if isinstance(cells, str):
                broken.append((line, cells))
                continue
            is_full = len(cells) == width and "" not in cells and line != self.units_line
            if not is_full or cells[0] in names or str(cells[0])[0] in _ODD_STARTS:
                if (other := self._other_row(reading, line, cells)) is not None:
                    if other and not quiet:
                        reading.count(f"{other} left out", 1)
                    continue
                if any(map(cell_text, cells[width:])) or (
                    len(cells) < width and not self.may_be_short
                ):
                    row = repr([cell_text(value) for value in cells[:20]])
                    row = row if len(row) <= 120 else f"{row[:117]}..."
                    broken.append((line, f"{row} has {len(cells)} cells, and the header {width}"))
                    continue
                if any(self.header[len(cells) :]) and not quiet:
                    reading.count("rows with fewer cells than the header", 1)
                cells = [*cells[:width], *[ABSENT] * (width - len(cells))]
            yield line, cells

    def _other_row(self, reading: Reading, line: int, cells: Sequence[Any]) -> str | None:
        """What a row is if it is not data; "" if that is not worth a remark."""
        texts = [cell_text(value) for value in cells]
        filled = [text for text in texts if text.strip("\x1a\x00")]
        if not filled and len(self.header) == 1:  # it may be a frame without a reading
            return None if cells else "empty rows"
        if not filled:
            return ""
        # A name may start with a hash too, as in "#1 pump".
        is_lone = len(filled) == 1 and len(self.header) > 1
        is_ragged = len(cells) != len(self.header) and not looks_like_data(texts[1:])
        if texts[0].startswith("#") and (texts[0][1:2] in (" ", "#") or is_lone or is_ragged):
            return "comment rows"
        if texts[0] == "\\":  # Audacity writes a label's range of frequencies under it
            return ""
        known = list(map(headers.plain, self.header))
        if headers.plain(texts[0]) in known:
            names = list(map(headers.plain, texts))
            if names == known:
                return "repeated header rows"
            # To skip this row would read all below it under the wrong names.
            if len(filled) > 1 and sorted(names) == sorted(known):
                raise reading.error(
                    f"line {line} has the header again, in another order; split the file there"
                )
        if line == self.units_line:
            return "rows of units"
        if all(re.fullmatch(r"[-=+]{3,}", text) for text in filled):
            return ""
        is_total = re.fullmatch(f"(?i)(?:{_TOTAL}):*", filled[0]) and len(filled) < len(self.header)
        is_footer = is_lone and re.fullmatch(f"(?i){_FOOTER}", filled[0])
        if is_footer or (is_total and not any(":" in text for text in filled[1:])):
            return "rows of totals"
        return None


def _transposed(rows: Sequence[Row], width: int) -> list[Sequence[Any]]:
    cells = list(itertools.chain.from_iterable(map(_CELLS, rows)))
    return [cells[position::width] for position in range(width)]
