"""The reading of one source: where remarks and bad rows go."""

from collections.abc import Callable, Sequence

import numpy as np

from streameval.errors import StreamevalError, shown
from streameval.traces.notes import ReadNotes, printable
from streameval.traces.source import Source
from streameval.traces.table import ABSENT, Chunk, Mask, Table, cell

Fail = Callable[[Mask, str], None]  # marks rows of one column as bad, and says why


class BadRowError(StreamevalError):
    """Its argument names the row and what is wrong with it."""

    def __str__(self) -> str:
        return f"{self.args[0]}\nTo leave out such rows, add --skip-bad-rows."


class Context:
    def __init__(self, source: Source, notes: ReadNotes) -> None:
        self.source, self.options, self.notes = source, source.options, notes
        self.expected: Sequence[str] = source.options.named_columns()  # helps to find the header
        self._bytes_read = 0

    def say(self, remark: str) -> None:
        self.notes.say(self.source.name, remark)

    def count(self, remark: str, n: int | np.integer) -> None:
        self.notes.count(self.source.name, remark, int(n))

    def fact(self, topic: str, text: str) -> None:
        self.notes.fact(self.source.name, topic, text)

    def reached(self, position: int) -> None:
        """So many of the source's bytes are read."""
        position = max(self._bytes_read, min(position, self.source.size))
        self.notes.bytes_read += position - self._bytes_read
        self._bytes_read = position

    def error(self, message: str) -> StreamevalError:
        return StreamevalError(printable(f"{self.source.name}: {message}"))

    def bad_row(self, reason: str, describe: Callable[[], str]) -> None:
        """Stop, or with --skip-bad-rows count it. Only rows that are shown get described."""
        if not self.options.skip_bad_rows:
            raise BadRowError(printable(f"{self.source.name}, {describe()}"))
        listed = f"{self.source.name}, {describe()}" if self.notes.has_room() else ""
        self.notes.skip(reason, listed)


class BadRows:
    """The first thing that is wrong with each row of a chunk."""

    def __init__(self, table: Table, chunk: Chunk) -> None:
        self._table, self._chunk = table, chunk
        self.found: dict[int, tuple[str, Sequence[int], str]] = {}

    def add(self, row: int, reason: str, positions: Sequence[int], why: str) -> None:
        self.found.setdefault(row, (reason, positions, why))

    def of(self, positions: Sequence[int], reason: str) -> Fail:
        def fail(rows: Mask, why: str) -> None:
            for row in np.flatnonzero(rows).tolist():
                self.add(row, reason, positions, why)

        return fail

    def good(self) -> Mask:
        keep = np.ones(self._chunk.size, np.bool_)
        keep[list(self.found)] = False
        return keep

    def report(self, context: Context) -> None:
        for row in sorted(self.found):
            context.bad_row(self.found[row][0], lambda row=row: self._describe(row))  # type: ignore[misc]

    def _describe(self, row: int) -> str:
        _, positions, why = self.found[row]
        place = f"{self._table.place} {self._chunk.line(row)}"
        if not positions:
            return f"{place}: {why}"
        names = " + ".join(shown(self._table.header[position]) for position in positions)
        cells = [cell(self._chunk.columns[position], row) for position in positions]
        if all(value is ABSENT for value in cells):
            return f"{place}, column {names}: the row has no such value"
        values = " + ".join(shown("" if value is None else value) for value in cells)
        return f"{place}, column {names}: {values} {why}"
