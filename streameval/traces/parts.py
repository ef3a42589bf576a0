"""One large file as consecutive parts, for several workers."""

import itertools
from typing import IO

from msgspec import structs

from streameval.traces.files import open_file
from streameval.traces.formats.delimited import is_annotated
from streameval.traces.formats.detect import detect, open_tables
from streameval.traces.formats.text import HEAD_BYTES, LONGEST_ROW, Text
from streameval.traces.plan import Plan, date_order_of, make_plan
from streameval.traces.reading import Reading
from streameval.traces.source import Source
from streameval.traces.table import Chunk

_Part = tuple[int, int, int]  # its start, its end, and its size in bytes


def split(source: Source, size: int, *, for_threads: bool = False) -> list[Source]:
    """Parts of about `size` bytes that give the file's records; the file itself if it has none.

    Threads share one guess of the encoding, made when a part first needs it. For other workers it
    is made here, which in a file of ASCII takes a look at every byte.
    """
    is_whole = source.is_state or source.part or source.options.transitions
    if is_whole or source.size <= size or source.kind != "frame":
        return [source]
    reading = Reading.aside(source)
    kind = detect(reading)
    plan = _shared_plan(reading) if kind in ("parquet", "csv", "jsonl") else None
    if plan is None:
        return [source]
    if kind == "parquet":
        encoding, parts = None, _row_groups(reading, size)
    else:
        text, parts = _lines(reading, size, kind)
        encoding = text.encoding if for_threads or len(parts) < 2 else text.searched_encoding()
    if len(parts) < 2:
        return [source]
    # What was assumed for the plan is said by the first part, as a whole file says it.
    plan = plan._replace(format=kind, encoding=encoding, doubts=frozenset(reading.notes.doubts))
    said = (*source.remarks, *(r for r in reading.notes.said if r not in reading.notes.counts))
    return [
        structs.replace(source, part=(start, end), size=n, plan=plan, remarks=() if start else said)
        for start, end, n in parts
    ]


def _shared_plan(reading: Reading) -> Plan | None:
    """None if rows can be read only in order.

    That is so of row numbers, of wall clocks under summer time, and of files whose later rows may
    need other plans: InfluxDB's, and JSON with other keys than ours.
    """
    for table in itertools.islice(open_tables(reading), 1):
        plan = make_plan(table, reading, date_order_of(reading))
        if is_annotated(plan.header):
            return None
        if plan.layout.counts_rows or (table.is_maps and not plan.layout.is_records):
            return None
        is_fixed = all(each.zone.utcoffset(None) is not None for each in plan.zones.values())
        if is_fixed or reading.options.repeated_hour:
            # Only the CSV reader needs the sample again, to choose its columns' types.
            columns = table.sample.columns if table.grid else {}
            return plan._replace(sample=Chunk(table.sample.size, columns, int))
    return None


def _row_groups(reading: Reading, size: int) -> list[_Part]:
    from streameval.traces.formats.parquet import row_group_sizes

    with open_file(reading.source) as file:
        rows = [] if file.compression else row_group_sizes(file, reading)
    ends = [reading.source.size * done // max(sum(rows), 1) for done in itertools.accumulate(rows)]
    parts, first, start = [], 0, 0
    for group, end in enumerate(ends, 1):
        if end - start >= size or group == len(ends):
            parts.append((first, group, end - start))
            first, start = group, end
    return parts


def _lines(reading: Reading, size: int, kind: str) -> tuple[Text, list[_Part]]:
    total = reading.source.size
    with open_file(reading.source) as file:
        if not (text := Text(file, reading)).can_split:
            return text, []
        places = range(max(size, HEAD_BYTES), total, size)  # the header is in the first part
        cuts = {_line_start(file.stream, place, kind == "csv") for place in places}
    edges = sorted({0, total} | {cut for cut in cuts if cut is not None})
    return text, [(start, end, end - start) for start, end in itertools.pairwise(edges)]


def _line_start(stream: IO[bytes], place: int, has_quotes: bool) -> int | None:
    """The last start of a line before `place`, unless it may be inside quotation marks."""
    stream.seek(place - LONGEST_ROW)
    above, newline, rest = stream.read(LONGEST_ROW).rpartition(b"\n")
    lines = above.split(b"\n")[1:] if has_quotes and b'"' in above else []
    if any(line.count(b'"') % 2 for line in lines):
        return None
    return place - len(rest) if newline else None
