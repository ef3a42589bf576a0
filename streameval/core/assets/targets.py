"""What the streams of one class on one asset are judged against, as tables for the kernels."""

from collections.abc import Hashable, Iterable
from itertools import starmap
from typing import NamedTuple

import numpy as np

from streameval.core import matching as m
from streameval.core.assets.faults import NO_FAULTS
from streameval.core.spans import ALL_TIME, NO_SPANS, Span, difference, rows_of, union
from streameval.records import Ints
from streameval.times import NEVER

Layers = dict[int, Ints]  # the disjoint spans in which each flag of a step holds; none is empty
_MAX_CHANGES = 16  # more than this are treated as one span
_NO_STEPS = rows_of([(NEVER, 0, 0)], 3)
_NO_PARDONS = rows_of([], 4)


class Difference(NamedTuple):
    """Between two versions of targets. A fault that is new has row -1 in the older one."""

    carried: Ints  # each own fault's row in the older version
    all_carried: Ints  # the same for all of the asset's faults
    spans: list[Span]  # the times that are judged differently


class Role(NamedTuple):
    """Which faults a stream is judged against."""

    own: int | None  # the number of their class; None: all
    also_excused: int = -1  # a class whose zones are excused, though its faults get no verdict


class Targets:
    """All of its tables of faults are by onset."""

    __slots__ = ("all_faults", "faults", "layers", "role", "rows", "tables")

    def __init__(self, all_faults: Ints, role: Role, layers: Layers) -> None:
        classes = all_faults[:, m.CLASS]
        own = np.ones(len(classes), np.bool_) if role.own is None else classes == role.own
        self.all_faults, self.role, self.layers = all_faults, role, layers
        self.faults, self.rows = all_faults if own.all() else all_faults[own], np.flatnonzero(own)
        excusing = all_faults[own | (classes == role.also_excused)]
        is_all = len(excusing) == len(all_faults)
        zones = layers.get(m.ANY_ZONE, NO_SPANS) if is_all else union(excusing)
        steps = _steps(self.faults, zones, layers)
        self.tables: m.Truth = (self.faults, steps, _pardons(excusing))

    def since(self, before: "Targets") -> Difference:
        old, new = before.all_faults, self.all_faults
        if before is NO_TARGETS:
            return Difference(np.full(len(self.rows), -1), np.full(len(new), -1), [ALL_TIME])
        all_carried = carried_rows(fault_keys(old), fault_keys(new))
        own_rows = np.full(len(old) + 1, -1)
        own_rows[before.rows] = np.arange(len(before.rows))
        carried = own_rows[all_carried[self.rows]]
        if before.role != self.role:
            return Difference(carried, all_carried, [ALL_TIME])
        same = np.flatnonzero(all_carried >= 0)
        same = same[(old[all_carried[same]] == new[same]).all(axis=1)]
        zones = union(np.delete(old, all_carried[same], axis=0), np.delete(new, same, axis=0))
        if len(zones) > _MAX_CHANGES:
            zones = rows_of([(zones[0, 0], zones[-1, 1])], 2)
        pairs = [
            (before.layers.get(flag, NO_SPANS), self.layers.get(flag, NO_SPANS))
            for flag in (before.layers.keys() | self.layers.keys()) - {m.ANY_ZONE}
        ]
        spans = [(start, end) for start, end in zones.tolist()]
        return Difference(carried, all_carried, [*spans, *filter(None, starmap(difference, pairs))])


def carried_rows(old: Iterable[Hashable], new: Iterable[Hashable]) -> Ints:
    """Where each key of `new` is in `old`, or -1."""
    rows = {key: row for row, key in enumerate(old)}
    return np.array([rows.get(key, -1) for key in new], np.int64)


def fault_keys(faults: Ints) -> list[tuple[int, int]]:
    """A fault stays the same fault as long as its class and onset do."""
    return list(zip(faults[:, m.CLASS].tolist(), faults[:, m.ONSET].tolist(), strict=True))


def _steps(faults: Ints, zones: Ints, common: Layers) -> Ints:
    if not common:
        return _NO_STEPS
    faulty = union(faults[faults[:, m.IS_EXCLUDED] == 0, m.ONSET : m.END + 1])
    layers = common | {m.OWN_ZONE: zones, m.FAULTY: faulty}
    # Each span's start adds its layer's flag, and its end takes that away again.
    edges = np.concatenate([[NEVER], *(spans.ravel() for spans in layers.values())])
    changes = np.array([0, *layers]).repeat([1, *(spans.size for spans in layers.values())])
    changes[2::2] *= -1
    order = edges.argsort(kind="stable")
    times, flags = edges[order], changes[order].cumsum()
    is_last = np.concatenate((times[1:] != times[:-1], [True]))
    times, flags = times[is_last], flags[is_last]
    is_excused = flags & (m.OWN_ZONE | m.EXCLUDED_TIME | m.FOUND_REAL) > 0
    steps = np.zeros((len(times), 3), np.int64)
    steps[:, 0], steps[:, 1] = times, flags + m.EXCUSED * is_excused
    steps[1:, 2] = ((times[1:] - times[:-1]) * is_excused[:-1]).cumsum()
    return steps


def _pardons(faults: Ints) -> Ints:
    rows = faults[faults[:, m.PARDON] != NEVER]
    if not len(rows):
        return _NO_PARDONS
    rows = rows[np.argsort(rows[:, m.WINDOW_START], kind="stable")]
    starts, ends = rows[:, m.WINDOW_START], rows[:, m.WINDOW_END]
    return np.column_stack((starts, ends, np.maximum.accumulate(ends), rows[:, m.PARDON]))


NO_TARGETS = Targets(NO_FAULTS, Role(None), {})
