"""Reading the sources as one run: a first look where one is needed, and each source's records."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec import structs

from streameval.records import (
    ANY,
    Fault,
    FrameBatch,
    Record,
    StreamKey,
)
from streameval.replay.batches import by_stream
from streameval.replay.progress import progress_bar
from streameval.replay.state_source import read_folder, with_aliases
from streameval.settings import Settings
from streameval.times import NEVER
from streameval.traces.columns.frame_rows import (
    LABELS,
    holds_labels_alone,
    with_names,
    without_idle_streams,
)
from streameval.traces.notes import ReadNotes
from streameval.traces.read import read
from streameval.traces.reading import Reading
from streameval.traces.source import Overview, Source


def with_overview(
    sources: list[Source], settings: Settings, classes: tuple[str, ...] = (), progress: bool = False
) -> list[Source]:
    """Predicted classes and a warm-up depend on later rows, so those take a first look."""
    overview = Overview(settings=settings, kinds=Counter(source.kind for source in sources))
    has_classes = any(source.options.names_classes for source in sources)
    found, starts = dict.fromkeys(classes), dict[StreamKey, int]()
    wanted = [source for source in sources if source.options.warm_up or has_classes]
    size, notes = sum(source.size for source in wanted), ReadNotes()
    looks = ((s, read_source(structs.replace(s, overview=overview), notes)) for s in wanted)
    with progress_bar("A first look", size, progress and bool(wanted)) as show:
        for source, record in ((source, r) for source, records in looks for r in records):
            if isinstance(record, Fault) and not record.retracted:
                found[record.cls] = None
            elif isinstance(record, FrameBatch):
                found |= dict.fromkeys(stream.cls for stream in record.streams)
                for part in by_stream(record) if source.options.warm_up else ():
                    first, key = int(part.t.min()), part.streams[0]._replace(cls=ANY)
                    starts[key] = min(first, starts.get(key, first))
                show(notes.bytes_read)
    classes = tuple(sorted(found.keys() - {ANY})) if has_classes else ()
    overview = structs.replace(overview, classes=classes, starts=starts)
    return [structs.replace(source, overview=overview) for source in sources]


def read_source(source: Source, notes: ReadNotes) -> Iterator[Record]:
    """The records of a source that `with_overview` gave."""
    records = read_folder(Reading(source, notes)) if source.is_state else read(source, notes)
    if source.overview and (aliases := source.overview.settings.aliases):
        records = (with_aliases(record, aliases) for record in records)
    return _after_warm_up(records, Reading(source, notes)) if source.options.warm_up else records


def _after_warm_up(records: Iterator[Record], reading: Reading) -> Iterator[Record]:
    assert reading.source.overview is not None
    starts, length = reading.source.overview.starts, reading.options.warm_up or 0
    reading.notes.effects.flags["--warm-up"] += bool(starts)
    for record in records:
        if not isinstance(record, FrameBatch) or holds_labels_alone(record):
            yield record
            continue
        if record.label is not None:  # a fault that begins in the warm-up keeps its onset
            yield with_names(record, LABELS, None)
        ends = np.array([starts.get(s._replace(cls=ANY), NEVER) + length for s in record.streams])
        keep = record.t >= ends[record.row_index()]
        reading.count("frames left out as warm-up", (~keep).sum())
        if keep.any():
            yield without_idle_streams(structs.replace(record, label=None).take(keep))
