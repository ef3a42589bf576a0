"""The steps of a replay that is sharded by asset. Each is a pure function, so it can be rerun.

    parts of files ─ deal ─► a piece for each shard ─ advance, advance ... ─► finish ─► judge

What passes between steps is pickled, so that no step changes a result that the cluster holds,
and the cluster knows how much memory each takes.
"""

import pickle
import zlib
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.core.assets.roster import Roster, merge_rosters
from streameval.core.engine import Engine
from streameval.records import EVERY_ASSET, FrameBatch, Record, asset_of, type_of
from streameval.replay.feeding import Feeder, ReplayEngine, feed_sorted
from streameval.replay.loading import Answer, Query, ask
from streameval.replay.overview import read_source
from streameval.replay.trace import Trace
from streameval.settings import Settings
from streameval.traces.columns.frame_rows import without_idle_streams
from streameval.traces.notes import ReadNotes
from streameval.traces.source import Source


class Dealt(NamedTuple):
    notes: ReadNotes
    shared: list[str]  # the type of each record for every asset, which all shards were given


def deal(parts: Sequence[Source], shards: int) -> tuple[Dealt, *tuple[bytes, ...]]:
    """Read the parts, and give each shard the records of its assets."""
    notes = ReadNotes()
    return _dealt((record for part in parts for record in read_source(part, notes)), notes, shards)


def deal_last(settings: Settings, shards: int, *dealt: Dealt) -> tuple[Dealt, *tuple[bytes, ...]]:
    """The records that follow from all files together. Its notes are those of all."""
    notes = ReadNotes()
    for each in dealt:
        notes.merge(each.notes)
    notes.survey.check()
    last, *pieces = _dealt(notes.survey.last_records(settings), notes, shards)
    last.shared.extend(kind for each in dealt for kind in each.shared)
    return last, *pieces


def _dealt(
    records: Iterator[Record], notes: ReadNotes, shards: int
) -> tuple[Dealt, *tuple[bytes, ...]]:
    dealt = Dealt(notes, [])
    pieces: list[list[Record]] = [[] for _ in range(shards)]
    for record in records:
        if getattr(record, "asset", None) == EVERY_ASSET:
            dealt.shared.append(type_of(record).name)
        for shard, share in _shares(record, shards):
            pieces[shard].append(share)
    return dealt, *(pickle.dumps(pieces.pop(0), protocol=5) for _ in range(shards))


def begin(settings: Settings) -> bytes:
    return pickle.dumps(Feeder(settings))


def advance(state: bytes | None, piece: bytes) -> bytes | None:
    """Feed a shard its next piece. The state is None once its rows prove to be out of order."""
    if state is None:
        return None
    feeder: Feeder = pickle.loads(state)
    return pickle.dumps(feeder, protocol=5) if feeder.add(pickle.loads(piece)) else None


def finish(
    sources: list[Source], settings: Settings, shard: int, shards: int, state: bytes | None
) -> tuple[Roster, bytes]:
    """A shard that is out of order reads its rows again, and sorts them on its worker's disk."""

    def own_records() -> Generator[Record, None, None]:
        for record in Trace(sources, settings).records():
            yield from (share for _, share in _shares(record, shards, only=shard))

    engine = None if state is None else pickle.loads(state).finish()
    engine = engine or feed_sorted(own_records, ReplayEngine(settings))
    return engine.roster(), pickle.dumps(engine, protocol=5)


def judge(query: Query, fed: bytes, dealt: Dealt, *rosters: Roster) -> Answer:
    engine: Engine = pickle.loads(fed)
    engine.set_roster(merge_rosters((*rosters, dealt.notes.survey.roster())))
    answer = ask(engine, query)
    return answer._replace(verdicts=list(answer.verdicts))


def shard_of(asset: str, shards: int) -> int:
    return zlib.crc32(asset.encode()) % shards  # hash() differs from one process to the next


def _shares(record: Record, shards: int, only: int | None = None) -> Iterator[tuple[int, Record]]:
    wanted = range(shards) if only is None else [only]
    if isinstance(record, FrameBatch):
        owners = np.array([shard_of(stream.asset, shards) for stream in record.streams], np.int32)
        by_row = owners[record.row_index()]
        for shard in wanted:
            if len(rows := np.flatnonzero(by_row == shard)):
                yield shard, without_idle_streams(record.take(rows))
        return
    if (asset := asset_of(record)) == EVERY_ASSET:
        yield from ((shard, record) for shard in wanted)
    elif (shard := shard_of(asset, shards)) in wanted:
        yield shard, record
