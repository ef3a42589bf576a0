"""A file's records, whatever its format and the names of its columns."""

from collections.abc import Iterator, Mapping

from streameval.records import Record
from streameval.traces.columns.keys import comparable
from streameval.traces.columns.pairing import Pairing
from streameval.traces.formats.detect import detect, open_tables
from streameval.traces.headers import find_column
from streameval.traces.mapper import Mapper
from streameval.traces.notes import ReadNotes
from streameval.traces.reading import Reading
from streameval.traces.source import Source


def read(source: Source, notes: ReadNotes) -> Iterator[Record]:
    """Stream the records of a source that is no state folder.

    Frames come as batches, in the order of the file. So do the other records, but they may
    come before frames that stand a little above them.
    """
    reading = Reading(source, notes)
    notes.doubts |= source.plan.doubts if source.plan else set()
    for remark in source.remarks:
        reading.say(remark)
    if source.options.transitions is None:
        yield from _read_file(reading, None)
    elif not source.is_continuation:
        pairing = Pairing(reading)
        for file in (reading, *(Reading(other, notes) for other in source.continued_in)):
            yield from _read_file(file, pairing)
        yield from pairing.spans()


def format_of(source: Source) -> str:
    """As `detect` names it, or state."""
    return "state" if source.is_state else detect(Reading(source, ReadNotes()))


def is_wanted(reading: Reading, cells: Mapping[str, str]) -> bool:
    """Whether rows that have these cells, by column, pass the filters that name those columns."""
    names, passes = list(cells), True
    for name, values, keeps in reading.options.filters():
        for position in find_column(names, name)[:1]:
            met = {(name, v): comparable(v) == comparable(cells[names[position]]) for v in values}
            reading.notes.effects.values.update(met)
            passes &= any(met.values()) == keeps
    return passes


def _read_file(reading: Reading, pairing: Pairing | None) -> Iterator[Record]:
    mapper = Mapper(reading, pairing)
    if reading.source.block is not None:
        reading.say(f"read as [sources.{reading.source.block}] says")
    if not is_wanted(reading, reading.source.folder_keys()):
        reading.count("files left out, going by their folders (--where)", not reading.source.start)
        reading.reached(reading.source.size)
        return
    for table in open_tables(reading):
        yield from mapper.records(table)
    yield from mapper.last_records()
    if not mapper.rows and reading.source.part is None:
        reading.say("the file has no rows")
    reading.reached(reading.source.size)
