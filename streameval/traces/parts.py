"""One large file as consecutive parts, for several workers."""

import itertools
from typing import IO

from msgspec import structs

from streameval.traces.columns.layout import find_layout
from streameval.traces.columns.zones import zone_of
from streameval.traces.context import Context
from streameval.traces.files import open_file
from streameval.traces.formats.detect import detect, open_tables
from streameval.traces.formats.text import HEAD_BYTES, LONGEST_ROW, Text
from streameval.traces.notes import ReadNotes
from streameval.traces.options import TIME_KEYS
from streameval.traces.source import Source


def split(source: Source, size: int) -> list[Source]:
    """Parts of about `size` bytes that give the file's records; the file itself if it has none."""
    is_whole = source.is_state or source.part or source.options.transitions
    if is_whole or source.size <= size or source.kind != "frame":
        return [source]
    options = structs.replace(source.options, skip_bad_rows=True)
    context = Context(structs.replace(source, options=options), ReadNotes())
    kind = detect(context)
    if kind not in ("parquet", "csv", "jsonl") or _depends_on_order(context):
        return [source]
    parts = _row_groups(context, size) if kind == "parquet" else _lines(context, size, kind)
    if len(parts) < 2:
        return [source]
    return [structs.replace(source, part=(start, end), size=n) for start, end, n in parts]


def _depends_on_order(context: Context) -> bool:
    """Row numbers do, wall-clock times under summer time, and JSON with keys of its own."""
    for table in itertools.islice(open_tables(context), 1):
        layout = find_layout(table, context)
        if layout.counts_rows or (table.is_maps and not layout.is_records):
            return True
        zones = (zone_of(context, table, layout.time_columns(key))[0] for key in TIME_KEYS)
        is_fixed = all(zone.utcoffset(None) is not None for zone in zones)
        return not is_fixed and not context.options.repeated_hour
    return True


def _row_groups(context: Context, size: int) -> list[tuple[int, int, int]]:
    from streameval.traces.formats.parquet import row_group_sizes

    with open_file(context.source) as file:
        rows = [] if file.compression else row_group_sizes(file, context)
    ends = [context.source.size * done // max(sum(rows), 1) for done in itertools.accumulate(rows)]
    parts, first, start = [], 0, 0
    for group, end in enumerate(ends, 1):
        if end - start >= size or group == len(ends):
            parts.append((first, group, end - start))
            first, start = group, end
    return parts


def _lines(context: Context, size: int, kind: str) -> list[tuple[int, int, int]]:
    total = context.source.size
    with open_file(context.source) as file:
        if not Text(file, context).can_split:
            return []
        places = range(max(size, HEAD_BYTES), total, size)  # the header is in the first part
        cuts = {_line_start(file.stream, place, kind == "csv") for place in places}
    edges = sorted({0, total} | {cut for cut in cuts if cut is not None})
    return [(start, end, end - start) for start, end in itertools.pairwise(edges)]


def _line_start(stream: IO[bytes], place: int, has_quotes: bool) -> int | None:
    """The last start of a line before `place`, unless it may be inside quotation marks."""
    stream.seek(place - LONGEST_ROW)
    above, newline, rest = stream.read(LONGEST_ROW).rpartition(b"\n")
    if (
        has_quotes
        and b'"' in above
        and any(line.count(b'"') % 2 for line in above.split(b"\n")[1:])
    ):
        return None
    return place - len(rest) if newline else None
