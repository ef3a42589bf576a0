"""A sidecar's state folder as a source of records, under --where and --alias."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from streameval.core.frames.past import Past
from streameval.records import (
    EVERY_ASSET,
    Alarm,
    FrameBatch,
    Record,
    renamed,
    renamed_stream,
    to_map,
)
from streameval.traces.columns.frame_rows import without_idle_streams
from streameval.traces.read import is_wanted
from streameval.traces.reading import Reading
from streameval.traces.source import STATE_COLUMNS


def read_folder(reading: Reading) -> Iterator[Record]:
    from streameval.state.replay import read_state

    source, notes = reading.source, reading.notes
    assert source.overview is not None

    def refused(reason: str, count: int = 1) -> None:
        notes.rejected[reason] += count

    def reached(share: float) -> None:
        reading.reached(int(share * source.size))

    remarks: list[str] = []
    records = read_state(source.path, source.overview.settings, refused, remarks, reached)
    if reading.options.where or reading.options.where_not or reading.options.aliases:
        records = _selected(records, reading)
    for record in records:
        own = [record.stream] if hasattr(record, "stream") else []
        streams = record.streams if isinstance(record, FrameBatch) else own
        notes.effects.watched.update(stream.asset for stream in streams)
        if not isinstance(record, Alarm):
            notes.survey.covering.update(stream.model for stream in streams)
        yield record
    for remark in remarks:
        reading.say(remark.removeprefix(f"{Path(source.path)}: "))
    reading.reached(source.size)


def _selected(records: Iterator[Any], reading: Reading) -> Iterator[Record]:
    """What --where keeps, renamed by --alias. A record passes the tests of keys that it lacks."""
    aliases, met = reading.options.aliases, reading.notes.effects.aliases
    met.update(dict.fromkeys(aliases, 0))
    remark, overview = "records left out (--where)", reading.source.overview
    present = overview.settings.aliases if overview else {}

    def passes(cells: dict[str, str]) -> bool:
        """A renamed asset is one asset, which goes by its present name."""
        name = present.get(cells.get("asset", ""))
        return is_wanted(reading, cells | {"asset": name} if name else cells)

    for record in records:
        if isinstance(record, FrameBatch):
            cells = (dict(zip(STATE_COLUMNS, ("frame", *s), strict=True)) for s in record.streams)
            keep = np.array(list(map(passes, cells)))[record.row_index()]
            reading.count(remark, (~keep).sum())
            if keep.any():
                batch = without_idle_streams(record.take(keep))
                met.update(stream.asset for stream in batch.streams if stream.asset in aliases)
                yield renamed(batch, aliases)
            continue
        if isinstance(record, Past):
            keys = dict(zip(STATE_COLUMNS, ("frame", *record.stream), strict=True))
        else:
            keys = {
                k: v for k, v in to_map(record).items() if k in STATE_COLUMNS and v != EVERY_ASSET
            }
        if not passes(keys):
            reading.count(remark, 1)
        else:
            met.update(aliases.keys() & {keys.get("asset", "")})
            yield with_aliases(record, aliases)


def with_aliases(record: Any, aliases: Mapping[str, str]) -> Any:
    """As `renamed`, for the history of a state folder too."""
    if isinstance(record, Past):
        return structs.replace(record, stream=renamed_stream(record.stream, aliases))
    return renamed(record, aliases)
