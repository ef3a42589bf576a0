"""A small table of something else than records, such as results, as rows of text."""

import os
from collections.abc import Sequence

from streameval.traces.columns.cells import Numbers
from streameval.traces.context import Context
from streameval.traces.formats.detect import open_tables
from streameval.traces.notes import ReadNotes
from streameval.traces.options import ReadOptions
from streameval.traces.source import Source
from streameval.traces.table import as_coded, cell_text


class TextRows:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.header: list[str] = []
        found: list[tuple[str, dict[tuple[str, int], str]]] = []
        slots: dict[tuple[str, int], None] = {}  # a name may stand twice in a header
        separator = None
        for table in open_tables(context):
            own = [(name, table.header[:p].count(name)) for p, name in enumerate(table.header)]
            slots |= dict.fromkeys(own)
            separator = table.separator
            for chunk in table.chunks(dict.fromkeys(range(len(own)), "text")):
                for line, why in chunk.broken:
                    raise context.error(f"{table.place} {line}: {why}")
                columns = {slot: as_coded(chunk.columns[p]) for p, slot in enumerate(own)}
                for row in range(chunk.size):
                    cells = {s: cell_text(c.values[c.codes[row]]) for s, c in columns.items()}
                    found.append((f"{table.place} {chunk.line(row)}", cells))
        self.header = [name for name, _ in slots]
        self.rows = [(place, [cells.get(slot, "") for slot in slots]) for place, cells in found]
        self._numbers = Numbers(context, (text for _, row in self.rows for text in row), separator)

    def number(self, text: str) -> float:
        """Raises ValueError with what is wrong, as in "is not a number"."""
        return float(self._numbers.parse(text))

    @property
    def notes(self) -> list[str]:
        """What was assumed, so far."""
        return self._context.notes.lines()


def read_text_rows(
    path: str | os.PathLike[str], expected: Sequence[str], options: ReadOptions | None = None
) -> TextRows:
    """`expected` are names that tell the header from the rows above it."""
    name = os.fspath(path)
    source = Source(path=name, name=name, size=0, options=options or ReadOptions())
    context = Context(source, ReadNotes())
    context.expected = expected
    return TextRows(context)
