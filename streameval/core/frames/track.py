"""What is remembered of a stream's frames or heartbeats once they are forgotten."""

import math
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from streameval.core.array_bytes import table_from, to_bytes
from streameval.core.frames.confirmation import ALARM_WIDTH, POINT, Found, Points
from streameval.core.spans import NO_SPANS, GrowingTable, rows_of
from streameval.records import Ints
from streameval.setting_keys import Confirm
from streameval.times import FOREVER, NEVER, NO_TIME

NO_POINTS: Points = np.empty(0, POINT)
NOT_STALE = (FOREVER, NEVER)
NO_ALARMS = rows_of([], ALARM_WIDTH)
_WIDTHS = {"cover": 2, "alarms": ALARM_WIDTH, "jumps": 2, "periods": 2}  # as `confirm` finds them
_KEPT_PERIODS = 256
_WAITING_ROWS = 1 << 16
_PART_ROWS = 8  # what a part costs in memory beside its rows


class Track:
    """The intervals of one track. `FrameBank` fills it in.

    The `final_` tables only grow, or are replaced whole. The other attributes are as of the
    bank's last preview: as if the data ended with the frames that are still in the reorder buffer.
    """

    __slots__ = (
        *("index", "feed", "asset", "confirm", "final_cover", "final_alarms", "final_jumps"),
        *("cover", "alarms", "jumps", "first", "last", "period", "max_gap", "gaps"),
        *("low", "high", "final_until", "changed_from", "final_periods", "kept_from"),
        *("schedule", "stale", "first_period", "periods", "gone_until"),
    )

    def __init__(self, index: int, feed: int, asset: str, confirm: Confirm) -> None:
        self.index, self.feed, self.asset, self.confirm = index, feed, asset, confirm
        self.final_cover = GrowingTable(NO_SPANS)
        self.final_alarms = GrowingTable(NO_ALARMS)
        self.final_jumps = GrowingTable(NO_SPANS)
        self.final_periods = GrowingTable(NO_SPANS)  # (t, period), wherever that changed
        self.periods = NO_SPANS
        self.kept_from = NEVER  # the tables have every row that ends after this
        self.gone_until = NO_TIME  # with a past: the last frame that it stands for; see `seam`
        self.schedule = NO_POINTS  # what its operating points come to
        self.stale = NOT_STALE  # the span whose intervals were made by keys that no longer hold
        self.cover, self.alarms, self.jumps = NO_SPANS, NO_ALARMS, NO_SPANS
        self.first = self.last = NO_TIME
        self.period = self.first_period = self.max_gap = self.gaps = 0
        self.low, self.high = math.inf, -math.inf  # scores, signed so that over is high
        self.final_until = NEVER
        self.changed_from = FOREVER  # its asset resets this when it has caught up

    @property
    def started(self) -> bool:
        return self.first != NO_TIME

    @property
    def covered_until(self) -> int:
        return self.cover.item(-1, 1) if len(self.cover) else NEVER

    @property
    def sign(self) -> int:
        return 1 if self.confirm.direction == "above" else -1

    def points(self) -> Points:
        """Its schedule, behind a row for the keys of the settings."""
        confirm = self.confirm
        signed = self.sign * confirm.threshold, self.sign * confirm.clears_at
        first = np.array([(NEVER, *signed, confirm.frames, confirm.clear_frames)], POINT)
        return np.concatenate((first, self.schedule))

    def scheduled_keys(self) -> list[tuple[int, Confirm]]:
        """Its schedule, with the thresholds as a user would write them."""
        changes = []
        for t, threshold, clear, frames, clear_frames in self.schedule.tolist():
            levels = {"threshold": self.sign * threshold, "clear_threshold": self.sign * clear}
            counts = {"frames": frames, "clear_frames": clear_frames}
            changes.append((t, structs.replace(self.confirm, **levels, **counts)))
        return changes

    @property
    def confirm_frames(self) -> int:
        """How many frames start an alarm, by the latest keys."""
        return int(self.schedule["frames"][-1]) if len(self.schedule) else self.confirm.frames

    def periods_at(self, times: Ints, first_period: int) -> Ints:
        """The period for the steps that begin at these times."""
        rows = self.final_periods.rows
        periods: Ints = np.append(first_period, rows[:, 1])
        return periods[np.searchsorted(rows[:, 0], times, "right")]

    def mark_stale(self, start: int, end: int) -> None:
        self.stale = min(self.stale[0], start), max(self.stale[1], end)

    def near(self, times: Ints, max_jump: int) -> NDArray[np.bool_]:
        """Which of `times` are within `max_jump` of one of its frames."""
        if not self.started:
            return np.zeros(len(times), np.bool_)
        near = (times >= self.first - max_jump) & (times <= self.last + max_jump)
        for before, after in self.jumps.tolist():
            near &= (times <= before + max_jump) | (times >= after - max_jump)
        return near

    def dump(self) -> dict[str, Any]:
        tables = {name: getattr(self, f"final_{name}").rows for name in _WIDTHS}
        stored = {"index": self.index, "stale": self.stale, "kept_from": self.kept_from}
        return stored | {name: to_bytes(rows) for name, rows in tables.items()}

    def load(self, stored: dict[str, Any]) -> None:
        start, end = stored.get("stale", NOT_STALE)
        self.stale, self.kept_from = (start, end), stored.get("kept_from", NEVER)
        self.set_tables(*(table_from(stored.get(n, b""), width) for n, width in _WIDTHS.items()))

    def tables(self) -> list[Ints]:
        return [getattr(self, f"final_{name}").rows for name in _WIDTHS]

    def set_tables(self, *tables: Ints) -> None:
        """Replace the final tables, or the first few: cover, alarms, jumps, periods."""
        for name, rows in zip(_WIDTHS, tables, strict=False):
            setattr(self, f"final_{name}", GrowingTable(rows))
        self.changed_from = NEVER

    def forget(self, before: int) -> None:
        """Drop the intervals that end by `before`, but for the last covered one.

        The asset's clock is read from that one.
        """
        cover, alarms = self.final_cover.rows, self.final_alarms.rows
        gone = min(int(np.searchsorted(cover[:, 1], before, "right")), max(0, len(cover) - 1))
        cover_tail, alarms_tail = self.cover[len(cover) :], self.alarms[len(alarms) :]
        self.final_cover = GrowingTable(cover[gone:])
        self.final_alarms = GrowingTable(alarms[alarms[:, 1] > before])
        self.final_periods = GrowingTable(self.final_periods.rows[-_KEPT_PERIODS:])
        self.kept_from = max(self.kept_from, before)
        self.cover = self.final_cover.with_tail(cover_tail)
        self.alarms = self.final_alarms.with_tail(alarms_tail)


class FoundRows:
    """Gathers the final rows of many passes, because handing them out costs a call per track."""

    def __init__(self, tracks: list[Track]) -> None:
        self._tracks, self._count = tracks, 0
        self._parts: tuple[list[tuple[Ints, Ints]], ...] = ([], [], [], [])

    def add(self, found: Found, offsets: Ints) -> None:
        """What the confirmation kernel returned."""
        for table, count in enumerate(offsets[-1].tolist()):
            if count:
                edges = offsets[:, table]
                owners = np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])
                self._parts[table].append((owners, found[table][:count].copy()))
                self._count += count + _PART_ROWS
        if self._count > _WAITING_ROWS:
            self.hand_out()

    def hand_out(self) -> None:
        for parts, name in zip(self._parts, _WIDTHS, strict=True):
            if parts:
                owners, rows = (np.concatenate(column) for column in zip(*parts, strict=True))
                rows, counts = rows[np.argsort(owners, kind="stable")], np.bincount(owners)
                used, start = np.flatnonzero(counts), 0
                for k, end in zip(used.tolist(), counts.cumsum()[used].tolist(), strict=True):
                    getattr(self._tracks[k], f"final_{name}").extend(rows[start:end])
                    start = end
                parts.clear()
        self._count = 0
