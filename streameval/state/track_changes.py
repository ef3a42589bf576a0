"""Each track's final intervals, as the changes that history stores.

A change says: from this start on, the table's rows are these. Nearly all only append.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import is_not
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streameval.batch import Ints, StreamKey
from streameval.core.array_bytes import table_from, to_bytes
from streameval.core.engine import Engine
from streameval.core.frames.confirmation import ALARM_WIDTH
from streameval.core.frames.past import Past, Tables, TrackKey
from streameval.core.frames.track import NOT_STALE, Track
from streameval.core.spans import GrowingTable, Span, rows_of
from streameval.records import renamed_stream
from streameval.state.manifest import Series
from streameval.times import FOREVER, NEVER, NO_TIME

_WIDTHS = (2, ALARM_WIDTH, 2)  # cover, alarms, jumps
_JUMPS = 2  # the table that is never forgotten
# A replay may need a track's intervals this many frames past its reach, and mostly needs the few.
_SEAM_FRAMES, _FEW_FRAMES = 2000, 32
Starts = tuple[int, int, int]  # one for each table
ALL_ROWS: Starts = (NEVER, NEVER, NEVER)


class TrackEnd(Struct, omit_defaults=True):
    """What a replay needs of a track beside its final rows, once its frames are gone."""

    follows: str | None
    tails: list[bytes]  # the rows that are not yet final
    first: int
    last: int
    period: int
    max_gap: int
    gaps: int
    low: float
    high: float
    first_period: int = 0
    periods: bytes = b""
    stale: Span = NOT_STALE
    resumes: dict[int, int | None] = {}


class TrackChange(Struct, array_like=True):
    kind: str
    stream: StreamKey
    tables: list[tuple[int, int, bytes]]  # which table, from which start on, and its rows
    end: TrackEnd | None


class TrackReaches:
    """By track, the time from which the archive has all of its frames or heartbeats."""

    def __init__(self, reaches: Mapping[Series, int], aliases: Mapping[str, str]) -> None:
        self._reaches: dict[tuple[str, ...], int] = {}
        for (kind, sent), reach in reaches.items():
            key = self._key(kind, renamed_stream(sent, aliases))  # a track has the present name
            self._reaches[key] = max(reach, self._reaches.get(key, reach))

    def of(self, key: TrackKey, follows: str | None) -> int:
        kind, stream = key
        sent = stream if follows is None else stream._replace(model=follows)
        return self._reaches.get(self._key(kind, sent), NEVER)

    @staticmethod
    def _key(kind: str, stream: StreamKey) -> tuple[str, ...]:
        return stream if kind == "frames" else stream[:2]  # one class's heartbeats cover others


class _Seen(NamedTuple):
    tables: tuple[GrowingTable, ...]
    counts: list[int]
    kept_from: int


class TrackWatch:
    """Finds what changed in an engine's tracks.

    A `GrowingTable` only grows, so one that is still the same object needs no comparing.
    """

    def __init__(self, stored: Callable[[Collection[TrackKey]], Mapping[TrackKey, Tables]]) -> None:
        self._stored = stored
        self._seen: dict[TrackKey, _Seen] = {}
        # Of each stored end: the reach until which it serves, and its last frame.
        self._ends: dict[TrackKey, tuple[int, int]] = {}

    def catch_up(self, engine: Engine) -> None:
        """Take the tracks as stored already: they were just restored, or have only forgotten."""
        self._seen = {}
        for key, track in engine.tracks().items():
            tables = _final(track)
            self._seen[key] = _Seen(tables, [len(table.rows) for table in tables], track.kept_from)

    def changes(self, engine: Engine, reaches: TrackReaches) -> list[TrackChange]:
        """Since the last call, or the last `catch_up`."""
        tracks, seen = engine.tracks(), self._seen
        # A track that got its forgotten rows back is compared with history, not written again.
        recalled = {k for k in tracks.keys() & seen if tracks[k].kept_from < seen[k].kept_from}
        stored = self._stored(recalled) if recalled else {}
        changes, resumes = [], engine.intake.context.bank.resumes.by_feed
        for key, track in tracks.items():
            was = None if key in recalled and key not in stored else seen.get(key)
            tables = list(_changed_tables(track, was, stored.get(key)))
            if was is None or any(map(is_not, _final(track), was.tables)):
                self._ends.pop(key, None)  # it was derived again
            follows, end = engine.settings.shadows.get(key[1].model), None
            reach, (serves, last) = reaches.of(key, follows), self._ends.get(key, (NEVER, FOREVER))
            if reach > serves or last < min(track.last, reach + _FEW_FRAMES * track.period):
                end = _end(track, follows, dict(resumes.get(track.feed, {})))
                ahead = min(track.last - _SEAM_FRAMES * track.period, (reach + track.last) // 2)
                self._ends[key] = max(reach, ahead), track.last
            if tables or end:
                changes.append(TrackChange(*key, tables, end))
        self.catch_up(engine)
        return changes


def _changed_tables(
    track: Track, was: _Seen | None, stored: Tables | None
) -> Iterator[tuple[int, int, bytes]]:
    for which, table in enumerate(_final(track)):
        rows, kept_from = table.rows, NEVER if which == _JUMPS else track.kept_from
        if was is None:
            since = int(rows[:1, 0].min(initial=kept_from))
        elif stored is None and table is was.tables[which]:
            since = rows.item(was.counts[which], 0) if len(rows) > was.counts[which] else FOREVER
        else:
            old = was.tables[which].rows[: was.counts[which]] if stored is None else stored[which]
            since = _first_difference(old, rows, kept_from)
        if since < FOREVER:
            yield which, since, _pack(rows[rows[:, 0].searchsorted(since) :])


def first_starts(engine: Engine) -> dict[TrackKey, Starts]:
    """Where the rows begin that the engine still has, for `gather`."""
    starts = {}
    for key, track in engine.tracks().items():
        cover, alarms, jumps = (int(t.rows[:1, 0].min(initial=FOREVER)) for t in _final(track))
        if min(cover, alarms, jumps) < FOREVER:
            starts[key] = cover, alarms, jumps
    return starts


def gather(
    changes: Iterable[TrackChange], wanted: Mapping[TrackKey, Starts] | None
) -> tuple[dict[TrackKey, Tables], dict[TrackKey, TrackEnd]]:
    """The tables that these changes come to, and the last ends.

    With `wanted`, only those tracks, and each table only from its start there.
    """
    parts: dict[TrackKey, tuple[list[Ints], ...]] = {}
    ends = {}
    for change in changes:
        key = change.kind, change.stream
        if (starts := ALL_ROWS if wanted is None else wanted.get(key)) is None:
            continue
        if change.end is not None:
            ends[key] = change.end
        own = parts.setdefault(key, ([], [], []))
        for which, since, packed in change.tables:
            table = own[which]
            while table and table[-1].item(-1, 0) >= since:
                last = table.pop()
                table += [last[last[:, 0] < since]] if last.item(0, 0) < since else []
            rows = _unpack(packed, _WIDTHS[which])
            if len(rows := rows[rows[:, 0] >= starts[which]]):
                table.append(rows)
    tables = {}
    for key in list(parts):
        cover, alarms, jumps = (
            np.concatenate([rows_of([], width), *rows])
            for width, rows in zip(_WIDTHS, parts.pop(key), strict=True)
        )
        tables[key] = cover, alarms, jumps
    return tables, ends


def stored_past(key: TrackKey, tables: Tables, end: TrackEnd, reach: int) -> Past:
    whole = []
    for rows, packed, width in zip(tables, end.tails, _WIDTHS, strict=True):
        tail = _unpack(packed, width)  # some of its rows may have become final since
        whole.append(np.concatenate((rows, tail[tail[:, 0] >= rows[-1:, 1].max(initial=NEVER)])))
    cover, alarms, jumps = whole
    return Past(
        *(*key, end.follows, cover, alarms, jumps),
        *(end.first, end.last, end.period, end.max_gap, end.gaps),
        low=end.low,
        high=end.high,
        reach=reach,
        first_period=end.first_period,
        periods=table_from(end.periods, 2),
        stale=end.stale,
        resumes=end.resumes,
    )


def _final(track: Track) -> tuple[GrowingTable, ...]:
    return track.final_cover, track.final_alarms, track.final_jumps


def _end(track: Track, follows: str | None, resumes: dict[int, int | None]) -> TrackEnd:
    previewed = zip((track.cover, track.alarms, track.jumps), _final(track), strict=True)
    tails = [_pack(rows[len(final.rows) :]) for rows, final in previewed]
    times = (track.first, track.last, track.period, track.max_gap, track.gaps)
    periods = track.first_period, to_bytes(track.periods)
    return TrackEnd(follows, tails, *times, track.low, track.high, *periods, track.stale, resumes)


def _first_difference(old: Ints, new: Ints, kept_from: int) -> int:
    """The start of the first row that only one of them has, or FOREVER."""
    old, new = (rows[rows[:, 1] > kept_from] for rows in (old, new))
    shared = min(len(old), len(new))
    at = int(np.flatnonzero((old[:shared] != new[:shared]).any(axis=1)).min(initial=shared))
    return min(int(rows[at : at + 1, 0].min(initial=FOREVER)) for rows in (old, new))


def _pack(rows: Ints) -> bytes:
    """Starts as steps and the rest as distances from them, with the bytes grouped for zlib."""
    small = np.where(rows == NO_TIME, NO_TIME, rows - rows[:, :1])
    small[:, 0] = np.diff(rows[:, 0], prepend=0)
    return np.frombuffer(to_bytes(small), np.uint8).reshape(-1, 8 * rows.shape[1]).T.tobytes()


def _unpack(packed: bytes, width: int) -> Ints:
    planes = np.frombuffer(packed, np.uint8).reshape(8 * width, len(packed) // (8 * width))
    small = table_from(planes.T.tobytes(), width)
    starts, small[:, 0] = small[:, :1].cumsum(axis=0), 0
    return np.where(small == NO_TIME, NO_TIME, small + starts)
