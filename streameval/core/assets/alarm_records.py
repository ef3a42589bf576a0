"""A stream's `alarm` records: which of them stand, and which are strays (rules 1 and 3)."""

import hashlib
from collections.abc import Sequence

import numpy as np

from streameval.core.assets.revisions import Revisions, span_of, start_of
from streameval.core.frames.confirmation import ALARM_WIDTH, END, START
from streameval.core.frames.track import NO_ALARMS, Track
from streameval.core.spans import GrowingTable, rows_of
from streameval.records import Alarm, Ints, own_identity
from streameval.times import FOREVER, NEVER, NO_TIME


class AlarmRecords:
    """`rows` are the standing records that are no strays, by start. An open one ends FOREVER."""

    def __init__(self, max_jump: int) -> None:
        self.revisions = Revisions[Alarm]()
        self.rows = NO_ALARMS
        self.strays = 0
        self.latest_start = NEVER
        self.has_folded = False
        self.folded_ids: Ints = np.empty(0, np.int64)  # as sorted digests, which cost 8 bytes each
        self._max_jump = max_jump
        self._standing = NO_ALARMS
        self._table: GrowingTable | None = GrowingTable(NO_ALARMS)  # None: build it again
        self._added: list[Alarm] = []

    def put(self, record: Alarm) -> None:
        if own_identity(record) in self.revisions.latest:
            self._table = None
        elif not record.retracted:
            self._added.append(record)
        self.revisions.put(record)
        if not record.retracted:
            self.latest_start = max(self.latest_start, start_of(record))

    def refresh(self, tracks: Sequence[Track]) -> None:
        """`tracks` are the asset's frames and heartbeats, which tell what is a stray."""
        if self._table is None:
            self._table, self._added = GrowingTable(NO_ALARMS), self.revisions.standing()
            self._standing = NO_ALARMS
        if self._added:
            self._table.extend(rows_of(map(_row, self._added), ALARM_WIDTH))
            rows, self._added = self._table.rows, []
            in_order = (rows[1:, START] >= rows[:-1, START]).all()
            self._standing = rows if in_order else rows[np.argsort(rows[:, START], kind="stable")]
        self.rows, self.strays = self._standing, 0
        if len(self.rows) and tracks and not any(map(self._near_all, tracks)):
            starts = self.rows[:, START]
            near = np.logical_or.reduce([track.near(starts, self._max_jump) for track in tracks])
            self.rows, self.strays = self.rows[near], int((~near).sum())

    def reject_before(self, t: int) -> None:
        if count := int(self.rows[:, START].searchsorted(t)):
            self.rows, self.strays = self.rows[count:], self.strays + count

    def _near_all(self, track: Track) -> bool:
        first, last = self.rows.item(0, START), self.rows.item(-1, START)
        inside = track.first - self._max_jump <= first and last <= track.last + self._max_jump
        return inside and not len(track.jumps)

    def any_open(self, since: int) -> bool:
        recent = self.rows[self.rows[:, START].searchsorted(since) :]
        return bool((recent[:, END] == FOREVER).any())

    def forget(self, before: int, retires: Sequence[int]) -> None:
        """Drop the records that end by `before`.

        It keeps the first, the last to end, and the first after each `retire`: the stream's start,
        clock and return to duty are read from those.
        """
        starts = self.rows[:, START]
        returns = np.searchsorted(starts, np.array(retires, np.int64), "right")
        anchors = {*starts[:1], *starts[returns[returns < len(starts)]]}
        anchors.update(starts[self.rows[:, END] == self.rows[:, END].max(initial=NEVER)])
        kept, ids = set(starts.tolist()), []
        for record in self.revisions.standing():
            start, end = span_of(record)
            end = min([end, *(t for t in retires if t > start)])
            if end <= before and start not in anchors and start in kept:
                del self.revisions.latest[own_identity(record)]
                self._table, self.has_folded = None, True
                if record.id is not None:
                    ids.append(_digest(record.id))
        if ids:
            self.folded_ids = np.sort(np.append(self.folded_ids, ids), kind="stable")

    def unfold(self) -> None:
        """The records that were forgotten are about to be put again."""
        self.has_folded, self.folded_ids = False, self.folded_ids[:0]

    def folded(self, id: str) -> bool:
        """Whether the record with this `id` was forgotten."""
        if not len(self.folded_ids):
            return False
        digest = _digest(id)
        at = int(self.folded_ids.searchsorted(digest))
        return digest in self.folded_ids[at : at + 1]


def _digest(id: str) -> int:
    digest = hashlib.blake2b(id.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _row(record: Alarm) -> tuple[int, ...]:
    start, end = span_of(record)
    raised = start if record.emitted is None else record.emitted
    return start, end, raised, NO_TIME, NO_TIME, NO_TIME
