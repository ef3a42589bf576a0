"""The mapper of files, set to work on live messages. What it refuses stops nothing.

A file's first rows decide how all of it is read. A sidecar's first message may be a stray, so
nothing that the mapper has guessed of one table holds for the next.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from streameval.batch import FrameBatch, Ints
from streameval.errors import StreamevalError
from streameval.records import RECORD_TYPES, Record
from streameval.traces.columns.keys import comparable
from streameval.traces.columns.pairing import Pairing
from streameval.traces.columns.zones import RepeatedHours
from streameval.traces.files import open_file
from streameval.traces.formats import delimited, maps
from streameval.traces.formats.text import Text
from streameval.traces.headers import find_column, find_columns
from streameval.traces.mapped import Mapped, Refused
from streameval.traces.mapper import Mapper
from streameval.traces.notes import ReadNotes
from streameval.traces.options import ReadOptions
from streameval.traces.reading import Reading
from streameval.traces.source import Source
from streameval.traces.source_block import SourceBlock
from streameval.traces.table import Chunk, Table, as_coded
from streameval.traces.wording import for_block, some

MOST_ROWS, MOST_EVENTS = 1_000_000, 100_000  # of one body
_MOST_BAD_ROWS = 100_000


class MessageReading(Reading):
    def __init__(self, source: Source) -> None:
        super().__init__(source, ReadNotes())
        self.bad: list[tuple[str, Callable[[], str]]] = []
        self.took_arrival = False

    def bad_row(self, reason: str, describe: Callable[[], str]) -> None:
        self.bad.append((reason, describe))
        if len(self.bad) > _MOST_BAD_ROWS:
            raise self.error(f"too many rows are bad; the first is {self.bad[0][1]()}")

    def error(self, message: str) -> StreamevalError:
        return StreamevalError(message)


class MessageMapper:
    """Maps for one block, on any thread."""

    def __init__(self, block: SourceBlock) -> None:
        self._block, self.kind = block, block.type or "frame"
        self._options = structs.replace(block.options, from_name=None, warm_up=None)
        self._met: set[str] = set()  # the named keys that some message has had
        self._repeated_hours = RepeatedHours(self.reading({}))

    def table(self, body: bytes, arrived: int) -> Mapped:
        """CSV, which is read as a file of it would be."""
        mapped, options = Mapped(), self._options
        required = tuple(options.named_columns())
        source = self._source(options, content=body, size=len(body), required=required)

        def tables(reading: Reading) -> Iterator[Table]:
            with open_file(source) as file:
                if file.compression is not None:
                    raise reading.error("the body is compressed; say Content-Encoding: gzip")
                yield from delimited.tables(Text(file, reading), reading)

        reading = MessageReading(source)
        try:
            self.run(reading, tables(reading), lambda c: np.full(c.size, arrived), mapped)
        except StreamevalError as error:
            return Mapped(refused=[Refused("bad_message", for_block(str(error)))])
        for reason, describe in reading.bad:
            mapped.refuse(reason, lambda describe=describe: (describe(), 0))  # type: ignore[misc]
        mapped.sort_frames()
        return mapped

    def unmet(self) -> list[str]:
        """What to say of the block's keys that have had no effect."""
        options, notes = self._block.options, []
        if names := [name for name in options.named_columns() if name not in self._met]:
            notes.append(f"no message has had the key {some(list(dict.fromkeys(names)))}")
        if options.warm_up:
            notes.append("`warm_up` holds for files only; send an exclusion for it")
        if self.kind == "frame" and options.names_column("label"):
            notes.append("the `label` of frames is read in files only; send the faults as records")
        return notes

    def reading(self, names: Mapping[str, str]) -> MessageReading:
        """For maps that have been given these names from their topic."""
        columns = dict(self._options.columns)
        for key in names.keys() & columns.keys():
            columns[key] = (*filter(None, columns[key]), key)
        if self.kind == "frame":  # a vendor's `label` is its verdict, and no ground truth
            columns["label"] = ("",)
        return MessageReading(self._source(structs.replace(self._options, columns=columns)))

    def _source(self, options: ReadOptions, size: int = 0, **more: Any) -> Source:
        name = self._block.name
        own = {"kind": self.kind, "options": options, "block": name or None, "is_live": True}
        return Source(path="", name="the message", size=size, **own, **more)  # type: ignore[arg-type]

    def completed(self, table: Table, reading: Reading) -> Table:
        """With the named keys that these messages lack, so that filters can still take them out."""
        options, header = reading.options, table.header
        self._met.update(n for n in options.named_columns() if find_columns(header, n))

        def lacked(choices: Sequence[str]) -> list[str]:
            if not any(choices) or any(find_columns(header, name) for name in choices):
                return []
            parts = choices[0].replace("{class}", "CLASS").split("+")
            return [name for name in parts if not find_column(header, name)]

        lacking = [name for each in options.tested_columns() for name in lacked([each])]
        needed = [*lacked([*options.scores.values()]), *lacked([options.class_scores or ""])]
        for key, choices in options.columns.items():
            lacking += (own := lacked(choices))
            if key in ("score", "predicted") and self._met.isdisjoint(choices):
                needed += own
            elif key == "score" and own:  # as in a file in which only some rows lack it
                reading.say(f"messages without {own[0]!r} are frames without a reading (--where)")
        reading.needed = needed
        return maps.with_absent(
            table, [n for n in dict.fromkeys(lacking + needed) if n not in header]
        )

    def run(
        self,
        reading: MessageReading,
        tables: Iterator[Table],
        arrived: Callable[[Chunk], Ints],
        mapped: Mapped,
    ) -> None:
        """Adds all to `mapped` but the bad rows, or else raises and adds nothing."""
        options = reading.options
        if options.names_column("predicted") and not options.classes:
            raise reading.error("live, `predicted` needs `classes`, the list of all that it names")

        def arrival_times(chunk: Chunk) -> Ints:
            reading.took_arrival = True
            return arrived(chunk)

        reading.arrived = arrival_times if self._block.arrival_time else None
        pairing = Pairing(reading) if options.transitions else None
        mapper, records = Mapper(reading, pairing), list[Record]()
        mapper.file.repeated_hours = self._repeated_hours
        for table in tables:
            if table.is_maps:
                reading.source = structs.replace(reading.source, table=table)
                if _is_left_out(table, options):
                    mapper.left_out += table.sample.size
                    continue
            else:
                self._met.update(options.named_columns())
                reading.needed = ()
            reading.needed = [*reading.needed, *_unfilled_names(table.header, options)]
            for record in mapper.records(table):
                if isinstance(record, FrameBatch) and record.label is not None:
                    raise reading.error(
                        "a column of labels is read in files only; leave it out (--column label=), "
                        "and send the faults as records"
                    )
                records.append(record)
                if len(records) > MOST_EVENTS or mapper.rows > MOST_ROWS:
                    raise reading.error(
                        f"it has over {MOST_ROWS:,} rows, or {MOST_EVENTS:,} that are no frames; "
                        "send it in parts"
                    )
        mapped.records += records
        mapped.transitions += pairing.rows() if pairing else []
        mapped.left_out += mapper.left_out
        said = (*reading.notes.said, *self._of_healthy_class(reading))
        mapped.notes |= dict.fromkeys(map(for_block, said))
        is_repeated_by_nature = bool(pairing) or not RECORD_TYPES[self.kind].is_span
        mapped.may_recur |= reading.took_arrival and is_repeated_by_nature

    def _of_healthy_class(self, reading: Reading) -> Iterator[str]:
        options, classes = reading.options, {n for key, n in reading.notes.names if key == "class"}
        table, told = reading.source.table, options.healthy_class
        name = told and options.class_scores and options.class_scores.replace("{class}", told)
        if table and classes and name and not find_column(table.header, name):
            yield f"the healthy class {told!r} is not among the classes, so each is a fault"


def _unfilled_names(header: list[str], options: ReadOptions) -> Iterator[str]:
    """The named columns of the asset and the model, without which a row would be of `default`."""
    for key in ("asset", "model"):
        choices = () if key in options.fill else options.columns.get(key, ())
        found = (header[position] for name in choices for position in find_column(header, name))
        yield from itertools.islice(found, 1)


def _is_left_out(table: Table, options: ReadOptions) -> bool:
    """Whether the filters take every row. Such messages may lack the keys that a plan needs."""
    for name, values, keeps in options.filters():
        named = set(map(comparable, values))
        for position in find_column(table.header, name)[:1]:
            cells = as_coded(table.sample.columns[position]).values
            if all((comparable(cell) in named) != keeps for cell in cells):
                return True
    return False
