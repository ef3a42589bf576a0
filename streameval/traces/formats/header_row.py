"""Which row of a text or a sheet is the header."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from streameval.traces.headers import KNOWN, plain, split_hint
from streameval.traces.reading import Reading
from streameval.traces.table import cell_text, cell_texts

Row = tuple[int, Sequence[Any] | str]  # its line, and its cells or why it has none
HEADER_ROWS = 200  # the header is looked for in so many rows
_DATA = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?|\d{1,4}[-/.年]\d\d?[-/.月]\d.*", re.IGNORECASE)


def find_header(reading: Reading, rows: Sequence[Row]) -> tuple[int, int] | None:
    """Which of the first rows is the header, and how many of its names are known."""
    cells = list(map(itemgetter(1), rows))
    if str in set(map(type, cells)):
        cells = [() if isinstance(row, str) else row for row in cells]
    if (line := reading.options.header_row) is not None:
        told = [i for i, row in enumerate(rows) if row[0] == line and any(cells[i])]
        return (told[0], _likeliest([cells[told[0]]], reading.expected)[1]) if told else None
    if not any(cell_text(value) for row in cells for value in row):
        return None
    return _likeliest(cells[:HEADER_ROWS], reading.expected)


def with_header(reading: Reading, rows: list[Row], number: int) -> tuple[list[Row], int]:
    """Spans that come without a header, as Audacity and DCASE write them, are given one."""
    found = _texts(rows[number])
    is_header = not looks_like_data(found) or (not found[0] and _is_numbered(found[1:]))
    if is_header or reading.source.kind not in ("fault", "alarm", "exclude"):
        return rows, number
    if reading.options.header_row or _likeliest([found], reading.expected)[1]:
        return rows, number
    cells = list(map(_texts, rows))
    first = next(at for at, row in enumerate(cells) if looks_like_data(row))
    data = [row for row in cells[first:] if looks_like_data(row) and row[0] != "\\"]
    width = max(map(len, data))
    times = [p for p in range(width) if all(looks_like_data(row[p : p + 1]) for row in data)]
    header = [f"column {p + 1}" for p in range(width)]
    if width == 1:
        header = ["start"]
    elif times in ([0, 1], [1, 2]) and all(_may_follow(*row[times[0] :][:2]) for row in data):
        names = ["filename", "start", "end", "label"][1 - times[0] :][:width]
        header[: len(names)] = names
    else:
        raise reading.error("the file has no header row; add a first row such as start,end")
    remark = f"the file has no header row, and is read as if it had {','.join(header)}"
    # Dates cannot be durations.
    reading.warn(remark) if _number(data[0][times[-1]]) is not None else reading.say(remark)
    return [*rows[:first], (rows[first][0] - 1, header), *rows[first:]], first


def _texts(row: Row) -> list[str]:
    return [] if isinstance(row[1], str) else cell_texts(row[1])


def _may_follow(start: str, end: str) -> bool:
    first, last = _number(start), _number(end)
    return first is last if first is None or last is None else first <= last


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _is_numbered(names: list[str]) -> bool:
    return names == list(map(str, range(len(names))))


def looks_like_data(row: Sequence[Any]) -> bool:
    return any(map(_DATA.fullmatch, cell_texts(row)))


def _likeliest(rows: Sequence[Sequence[Any]], expected: Sequence[str]) -> tuple[int, int]:
    """The row most like a header, and how many of its names are known."""
    told = {plain(part) for name in expected for part in (name, *name.split("+"))}
    known = KNOWN | told if told else KNOWN
    # Only a name that the user gave can start with a digit, and most cells of data do.
    no_start = "" if any(name[:1].isdigit() for name in told) else string.digits
    widest, usual = max(map(len, rows), default=0), 0
    best, best_rank = 0, (-1, False, False)
    for number, cells in enumerate(rows):
        is_all_known = best_rank[0] >= widest
        if best_rank >= (2, True, True) and (is_all_known or number > best + 20):
            break
        row = list(filter(None, cell_texts(cells)))
        words = [text for text in row if text[0] not in no_start]
        score = len(known & {*map(plain, words), *(split_hint(w)[0] or plain(w) for w in words)})
        if score < best_rank[0]:
            continue
        is_data = looks_like_data(row)
        if is_data and score < 2 + (best_rank[0] >= 0):  # cells may be words such as `start`
            score = 0
        if len(row) < widest and not usual:  # a row that has every cell needs no comparison
            usual = _usual_width(rows)
        # pandas leaves the name of its index empty, and numbers the columns that have no names.
        has_index = len(row) + 1 == usual and list(cells[:1]) == [""] and len(row) > 0
        is_data &= not (has_index and _is_numbered(row))
        rank = (score, len(row) + (has_index and not is_data) >= usual, not is_data)
        if row and (rank > best_rank if score else rank[:2] > best_rank[:2]):
            best, best_rank = number, rank
    return best, max(best_rank[0], 0)


def _usual_width(rows: Sequence[Sequence[Any]]) -> int:
    """How many cells most rows have filled."""
    widths = Counter(filter(None, (sum(map(bool, cell_texts(row))) for row in rows)))
    return max(widths, key=lambda width: (widths[width], width), default=0)
