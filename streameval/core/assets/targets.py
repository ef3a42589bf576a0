"""What the streams of one class on one asset are judged against, as tables for the kernels."""

import numpy as np

from streameval.core import matching as m
from streameval.core.spans import contains, difference, rows_of, union
from streameval.records import Ints
from streameval.times import FOREVER, NEVER

_MAX_CHANGES = 16  # more than this are treated as one span
_NO_STEPS = rows_of([(NEVER, 0, 0)], 3)
_NO_PARDONS = rows_of([], 4)


class Targets:
    """Faults by onset and exclusions, with how they differ from the version before."""

    __slots__ = ("carried", "changed", "exclusions", "faults", "tables")

    def __init__(self, faults: Ints, exclusions: Ints, before: "Targets | None") -> None:
        self.faults, self.exclusions = faults, exclusions
        self.tables: m.Truth = (faults, _steps(faults, exclusions), _pardons(faults))
        self.carried = np.full(len(faults), -1)  # each fault's row in the version before
        self.changed = [(NEVER, FOREVER)]
        if before is not None:
            self._compare(before)

    def _compare(self, before: "Targets") -> None:
        old, new = before.faults, self.faults
        rows = {key: row for row, key in enumerate(fault_keys(old))}
        self.carried[:] = [rows.get(key, -1) for key in fault_keys(new)]
        same = np.flatnonzero(self.carried >= 0)
        same = same[(old[self.carried[same]] == new[same]).all(axis=1)]
        zones = union(np.delete(old, self.carried[same], axis=0), np.delete(new, same, axis=0))
        if len(zones) > _MAX_CHANGES:
            zones = rows_of([(zones[0, 0], zones[-1, 1])], 2)
        self.changed = [(start, end) for start, end in zones.tolist()]
        if span := difference(before.exclusions, self.exclusions):
            self.changed.append(span)


def fault_keys(faults: Ints) -> list[tuple[int, int]]:
    """A fault stays the same fault as long as its class and onset do."""
    return list(zip(faults[:, m.CLASS].tolist(), faults[:, m.ONSET].tolist(), strict=True))


def _steps(faults: Ints, exclusions: Ints) -> Ints:
    if not len(faults) and not len(exclusions):
        return _NO_STEPS
    excused = union(faults, exclusions)
    faulty = union(faults[faults[:, m.IS_EXCLUDED] == 0][:, [m.ONSET, m.END]])
    times = np.sort(np.concatenate(([NEVER], excused.ravel(), exclusions.ravel(), faulty.ravel())))
    times = times[np.append(times[1:] != times[:-1], True)]
    is_excused = contains(excused, times)
    flags = m.EXCUSED * is_excused + m.EXCLUDED_TIME * contains(exclusions, times)
    flags += m.FAULTY * contains(faulty, times)
    before = np.concatenate(([0], np.cumsum(np.diff(times) * is_excused[:-1])))
    return np.column_stack((times, flags, before))


def _pardons(faults: Ints) -> Ints:
    rows = faults[faults[:, m.PARDON] != NEVER]
    if not len(rows):
        return _NO_PARDONS
    rows = rows[np.argsort(rows[:, m.WINDOW_START], kind="stable")]
    starts, ends = rows[:, m.WINDOW_START], rows[:, m.WINDOW_END]
    return np.column_stack((starts, ends, np.maximum.accumulate(ends), rows[:, m.PARDON]))
