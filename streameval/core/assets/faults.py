"""Fault records become merged faults, with windows and zones (rule 3)."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from streameval.core import matching as m
from streameval.core.assets.context import Context
from streameval.core.jit import kernel
from streameval.core.results.views import FaultView
from streameval.records import Fault, Ints
from streameval.setting_keys import Match
from streameval.times import FOREVER, NEVER, SECOND

NO_FAULTS: Ints = np.empty((0, m.FAULT_WIDTH), np.int64)
_OPEN, _ONSET_ALONE = FOREVER, NEVER  # in the place of a record's end


class MergedFaults:
    """Those of one asset, by onset. They are kept as a table, and made objects when read."""

    __slots__ = ("_class_names", "_ids", "classes", "ran_out", "reach", "rows")

    def __init__(self, records: Iterable[Fault], context: Context) -> None:
        self.ran_out: list[int] = []  # when open ones reach `max_open`
        self.reach = NEVER  # the end of the last zone; of an open fault, only its onset counts
        by_class: dict[str, list[Fault]] = {}
        for record in sorted(records, key=lambda record: (record.t, record.id or "")):
            by_class.setdefault(record.cls, []).append(record)
        self.classes, self._class_names = tuple(sorted(by_class)), context.classes.names
        tables, ids = [NO_FAULTS], list[str | None]()
        for cls in self.classes:
            rows, named = self._merged(by_class[cls], context.settings.match(cls))
            rows[:, m.CLASS] = context.classes.number(cls)
            tables.append(rows)
            ids += named
        self.rows = np.concatenate(tables)  # as the matching kernel takes them
        if len(self.classes) > 1:
            order = self.rows[:, m.ONSET].argsort(kind="stable")
            self.rows, ids = self.rows[order], [ids[row] for row in order.tolist()]
        self._ids = msgspec.msgpack.encode(ids)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[FaultView]:
        return iter(self.at(range(len(self))))

    def at(self, rows: Iterable[int]) -> list[FaultView]:
        ids, names, chosen = msgspec.msgpack.decode(self._ids), self._class_names, list(rows)
        cells = self.rows[chosen, : m.IS_EXCLUDED + 1].tolist()
        return [
            FaultView(names[cls], ids[row], onset, end, start, window_end, zone_end, excluded > 0)
            for row, (start, zone_end, window_end, onset, end, cls, excluded) in zip(
                chosen, cells, strict=True
            )
        ]

    def _merged(self, members: list[Fault], match: Match) -> tuple[Ints, list[str | None]]:
        """The rows of one class's faults, each with the id of its first member that has one."""
        ends = [(_OPEN if f.open else _ONSET_ALONE) if f.end is None else f.end for f in members]
        spans = np.array([[f.t for f in members], ends], np.int64)
        deadline = -1 if match.deadline is None else match.deadline
        keys = match.early, match.grace, deadline, match.merge_gap, match.max_open
        rows, row_of, ran_out, reach = _merge(spans[0], spans[1], *keys, _assumed_duration(match))
        rows[:, m.FRESH], self.reach = match.fresh, max(self.reach, int(reach))
        self.ran_out += ran_out[ran_out < FOREVER].tolist()
        ids: list[str | None] = [None] * len(rows)
        for member, row in zip(members, row_of.tolist(), strict=True):
            ids[row] = ids[row] or member.id
        return rows, ids


@kernel
def _merge(
    onsets: Ints,
    ends: Ints,
    early: int,
    grace: int,
    deadline: int,
    merge_gap: int,
    max_open: int,
    assumed: int,
) -> tuple[Ints, Ints, Ints, int]:
    """The merged rows, the row of each record, when each row ran out, and their reach."""
    size = len(onsets)
    rows, row_of = np.zeros((size, m.FAULT_WIDTH), np.int64), np.empty(size, np.int64)
    ran_out, reach, count, first = np.full(size, FOREVER), NEVER, 0, 0
    while first < size:
        last, latest = first, onsets[first]
        while last < size and onsets[last] <= latest + merge_gap:
            has_end = _ONSET_ALONE < ends[last] < _OPEN
            latest = max(latest, max(ends[last], onsets[last] + 1) if has_end else onsets[last])
            last += 1
        onset, next_onset = onsets[first], onsets[last] if last < size else FOREVER
        end, has_open, has_onsets_alone = latest, False, True
        for i in range(first, last):
            row_of[i] = count
            has_onsets_alone &= ends[i] == _ONSET_ALONE
            if ends[i] == _ONSET_ALONE:
                end = max(end, min(onsets[i] + assumed, FOREVER))
            elif ends[i] == _OPEN:
                has_open, limit = True, onsets[i] + max_open
                end = max(end, min(limit, next_onset))
                if limit < next_onset:
                    ran_out[count] = min(ran_out[count], limit)
        window_end = min(end + grace if deadline < 0 else onset + deadline + 1, FOREVER)
        zone_end = min(max(window_end, end + grace), FOREVER)
        reach = max(reach, onset + 1 if has_open else zone_end)
        row = rows[count]
        row[m.WINDOW_START], row[m.WINDOW_END] = max(onset - early, NEVER), window_end
        row[m.ONSET], row[m.END], row[m.ZONE_END] = onset, end, zone_end
        # With onsets alone, alarms that start in its window are excused up to here.
        row[m.PARDON] = min(onset + max_open, FOREVER) if has_onsets_alone else NEVER
        count, first = count + 1, last
    return rows[:count], row_of, ran_out[:count], reach


def _assumed_duration(match: Match) -> int:
    if match.assumed_duration is not None:
        return max(1, match.assumed_duration)
    return 60 * SECOND if match.deadline is None else max(1, match.deadline)
