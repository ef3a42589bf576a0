"""A small table of something else than records, such as results, as rows of text."""

from streameval.traces.columns.cells import Numbers, decimal_mark
from streameval.traces.formats.detect import open_tables
from streameval.traces.reading import Reading
from streameval.traces.table import as_coded, cell_text


class TextRows:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        found: list[tuple[str, dict[tuple[str, int], str]]] = []
        slots: dict[tuple[str, int], None] = {}  # a name may stand twice in a header
        separator = None
        for table in open_tables(reading):
            own = [(name, table.header[:p].count(name)) for p, name in enumerate(table.header)]
            slots |= dict.fromkeys(own)
            separator = table.separator
            for chunk in table.chunks(dict.fromkeys(range(len(own)), "text")):
                for line, why in chunk.broken:
                    raise reading.error(f"{table.place} {line}: {why}")
                columns = {slot: as_coded(chunk.columns[p]) for p, slot in enumerate(own)}
                for row in range(chunk.size):
                    cells = {s: cell_text(c.values[c.codes[row]]) for s, c in columns.items()}
                    found.append((f"{table.place} {chunk.line(row)}", cells))
        self.header = [name for name, _ in slots]
        self.rows = [(place, [cells.get(slot, "") for slot in slots]) for place, cells in found]
        mark = decimal_mark(text for _, row in self.rows for text in row)
        self._numbers = Numbers(reading, mark, separator)

    def number(self, text: str) -> float:
        """Raises ValueError with what is wrong, as in "is not a number"."""
        return float(self._numbers.parse(text))
