"""Rows of cells under a header, as text files and sheets have them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from streameval.traces import headers
from streameval.traces.context import Context
from streameval.traces.table import ABSENT, Chunk, cell_text, column_of

Row = tuple[int, Sequence[Any] | str]  # its line, and its cells or why it has none
_UNIT = re.compile(r"|-|s|ms|us|ns|%|utc|[\[(][^\d]*[\])]", re.IGNORECASE)
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计"}
_FOOTER = re.compile(
    r"(grand )?totals?\b.*|sum|summe|gesamt\w*|合计.*|总计.*|\(?\d+ (rows?|records?)\b.*|end of .*",
    re.IGNORECASE,
)


class Grid:
    def __init__(self, context: Context, rows: Sequence[Row], number: int) -> None:
        """`rows[number]` is the header."""
        self.line = rows[number][0]
        self.header = [cell_text(value).lstrip("\ufeff") for value in rows[number][1]]
        self.header[0] = self.header[0].removeprefix("# ")
        above = (" ".join(map(cell_text, cells)).strip() for _, cells in rows[:number])
        self.preamble = [text for text in above if text]
        self._plain = [headers.plain(name) for name in self.header]
        self._context = context
        below = [row for row in rows[number + 1 :] if not isinstance(row[1], str)]
        # Some programs leave out a row's last cells when they are empty.
        self._may_be_short = not any(
            len(cells) == len(self.header) and cells[-1] == "" and any(cells) for _, cells in below
        )
        self._units_line = None
        if below and all(_UNIT.fullmatch(cell_text(value)) for value in below[0][1]):
            units = [cell_text(value).strip("[]()") for value in below[0][1]]
            if any(units) and len(units) > 1:
                self._units_line = below[0][0]
                for position, unit in enumerate(units[: len(self.header)]):
                    is_length = unit != "-" and headers.is_duration(self.header[position])
                    if is_length or headers.split_hint(f"t ({unit})")[1] is not None:
                        self.header[position] += f" ({unit})"

    def chunk(self, rows: Iterable[Row], positions: Iterable[int], *, quiet: bool = False) -> Chunk:
        """The rows below the header that hold data."""
        width, names = len(self.header), set(self.header)
        lines, kept, broken = [], [], []
        for line, cells in rows:
            if line <= self.line:
                continue
            if isinstance(cells, str):
                broken.append((line, cells))
                continue
            is_full = len(cells) == width and "" not in cells and line != self._units_line
            if not is_full or cells[0] in names or str(cells[0])[0] in "#\ufeff-=":
                if (other := self._other_row(line, cells)) is not None:
                    if other and not quiet:
                        self._context.count(f"{other} left out", 1)
                    continue
                if any(map(cell_text, cells[width:])) or (
                    len(cells) < width and not self._may_be_short
                ):
                    row = self._shown(cells)
                    broken.append((line, f"{row} has {len(cells)} cells, and the header {width}"))
                    continue
                if any(self.header[len(cells) :]) and not quiet:
                    self._context.count("rows with fewer cells than the header", 1)
                cells = [*cells[:width], *[ABSENT] * (width - len(cells))]
            lines.append(line)
            kept.append(cells)
        columns = {p: column_of([cells[p] for cells in kept]) for p in positions}
        return Chunk(len(kept), columns, lines.__getitem__, broken)

    def _other_row(self, line: int, cells: Sequence[Any]) -> str | None:
        """What a row is if it is not data; "" if that is not worth a remark."""
        texts = [cell_text(value) for value in cells]
        filled = [text for text in texts if text.strip("\x1a\x00")]
        if not filled and len(self.header) == 1:  # it may be a missing score, and shifts the count
            return None if cells else "empty rows"
        if not filled:
            return ""
        # A name may start with a hash too, as in "#1 pump".
        is_lone = len(filled) == 1 and len(self.header) > 1
        is_ragged = len(cells) != len(self.header) and not headers.looks_like_data(texts[1:])
        if texts[0].startswith("#") and (texts[0][1:2] in (" ", "#") or is_lone or is_ragged):
            return "comment rows"
        if headers.plain(texts[0]) in self._plain:
            names = list(map(headers.plain, texts))
            if names == self._plain:
                return "repeated header rows"
            # To skip this row would read all below it under the wrong names.
            if len(filled) > 1 and sorted(names) == sorted(self._plain):
                raise self._context.error(
                    f"line {line} has the header again, in another order; split the file there"
                )
        if line == self._units_line:
            return "rows of units"
        if all(re.fullmatch(r"[-=+]{3,}", text) for text in filled):
            return ""
        is_total = filled[0].lower().rstrip(":") in _TOTALS and len(filled) < len(self.header)
        if (is_total and not any(":" in text for text in filled[1:])) or (
            is_lone and _FOOTER.fullmatch(filled[0])
        ):
            return "rows of totals"
        return None

    @staticmethod
    def _shown(cells: Sequence[Any]) -> str:
        text = repr([cell_text(value) for value in cells[:20]])
        return text if len(text) <= 120 else f"{text[:117]}..."


def header_of(context: Context, rows: Sequence[Row]) -> tuple[int, int] | None:
    """Which of the first rows is the header, and how many of its names are known."""
    cells = [() if isinstance(row, str) else row for _, row in rows]
    if (line := context.options.header_row) is not None:
        found = [i for i, row in enumerate(rows) if row[0] == line and any(cells[i])]
        return (
            (found[0], headers.find_header([cells[found[0]]], context.expected)[1])
            if found
            else None
        )
    if not any(cell_text(value) for row in cells for value in row):
        return None
    return headers.find_header(cells[: headers.HEADER_ROWS], context.expected)
