"""The reading of one source: where remarks and bad rows go."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from msgspec import structs

from streameval.errors import StreamevalError, shown
from streameval.records import EVERY_ASSET, Ints
from streameval.traces.notes import LISTED_ROWS, ReadNotes
from streameval.traces.source import Source
from streameval.traces.table import ABSENT, Chunk, Mask, Table, cell
from streameval.traces.wording import printable

Fail = Callable[[Mask, str], None]  # marks rows of one column as bad, and says why


class BadRowError(StreamevalError):
    """Its argument names the row and what is wrong with it."""

    def __str__(self) -> str:
        return f"{self.args[0]}\nTo leave out such rows, add --skip-bad-rows."


class Reading:
    def __init__(self, source: Source, notes: ReadNotes) -> None:
        self.source, self.options, self.notes = source, source.options, notes
        self.expected: Sequence[str] = source.options.named_columns()  # helps to find the header
        # Of live messages: the keys without which a row is bad, and when each row arrived.
        self.needed: Sequence[str] = ()
        self.arrived: Callable[[Chunk], Ints] | None = None
        self._bytes_read = 0

    @classmethod
    def aside(cls, source: Source) -> "Reading":
        """For a look at the whole file that keeps its notes to itself and minds no bad rows."""
        options = structs.replace(source.options, skip_bad_rows=True)
        return cls(structs.replace(source, part=None, plan=None, options=options), ReadNotes())

    def say(self, remark: str) -> None:
        self.notes.say(self.source.name, remark)

    def warn(self, remark: str, n: int | np.integer | None = None) -> None:
        """Say, or with `n` count, what could change the figures."""
        self.notes.doubts.add(remark)
        self.say(remark) if n is None else self.count(remark, n)

    def count(self, remark: str, n: int | np.integer) -> None:
        """A remark that ends with a number, summed over batches and files."""
        if n:
            self.say(remark)
            self.notes.counts[remark] += int(n)

    def fact(self, topic: str, text: str) -> None:
        self.notes.facts.setdefault(self.source.name, {})[topic] = text

    def add_to_fact(self, topic: str, names: Iterable[str]) -> None:
        known = self.notes.facts.get(self.source.name, {}).get(topic, "").split(", ")
        self.fact(topic, ", ".join(dict.fromkeys(filter(None, [*known, *names]))))

    def met(self, kind: str, names: Mapping[str, str]) -> None:
        """A record of that type has these names, by key."""
        for key, name in names.items():
            if name != EVERY_ASSET:
                self.notes.names.setdefault((key, name), self.source.name)
        if kind:
            self.notes.effects.record(self.source.name, kind, names["asset"])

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
        self.notes.rejected[reason] += 1
        if len(self.notes.bad_rows) < LISTED_ROWS:
            self.notes.bad_rows.append(f"{self.source.name}, {describe()}")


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

    def report(self, reading: Reading) -> None:
        for row in sorted(self.found):
            reading.bad_row(self.found[row][0], lambda row=row: self._describe(row))  # type: ignore[misc]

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
