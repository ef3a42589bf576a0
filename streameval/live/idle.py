"""Rule 9: the clock of an asset that has gone silent runs on with real time."""

import logging
from collections.abc import Mapping

from streameval.core.results.views import AssetStatus
from streameval.errors import shown
from streameval.records import Clock
from streameval.state.applier import Applier
from streameval.times import MAX_TIME, NEVER, SECOND, clamp, format_duration

_RECORDS_A_SECOND = 50  # with more silent assets than this allows, their clocks tick less often
_YEAR_2000 = 946_684_800 * SECOND

log = logging.getLogger("streameval")


class IdleClocks:
    """Makes the `clock` records. The caller journals them, so a replay decides the same.

    `now` is a monotonic time, which measures silences, and `wall` is the time of day.
    """

    def __init__(self, applier: Applier, now: int, wall: int) -> None:
        self._applier = applier
        self._listed = frozenset(applier.engine.settings.live.assets)
        self._heard = dict.fromkeys([*applier.engine.assets(), *sorted(self._listed)], now)
        # Clocks also run through downtime. One longer than the horizon means a wrong wall clock.
        down = wall - (applier.memory.last_entry or wall)
        down = down if 0 <= down <= applier.engine.settings.live.horizon else 0
        self._downtime = dict.fromkeys(self._heard, down)
        # By silent asset: its own time when last heard (None if it never was), and its max_gap.
        self._silent: dict[str, tuple[int | None, int]] = {}
        self._look_again: dict[str, int] = {}  # when to check a listed asset that has no streams
        self._next_tick = self._next_check = now
        # By asset whose idle clocks were withdrawn in this silence: its time less the wall clock.
        self._offsets: dict[str, int] = {}

    def hear(self, assets: Mapping[str, int]) -> None:
        for name, when in assets.items():
            asset = self._applier.engine.settings.aliases.get(name, name)
            if when > self._heard.get(asset, NEVER):
                self._heard[asset] = when
                self._silent.pop(asset, None)
                self._downtime.pop(asset, None)
                self._offsets.pop(asset, None)

    def tick(self, now: int, wall: int) -> list[Clock]:
        return self._withdraw(now, wall) or self._run_on(now, wall)

    def _withdraw(self, now: int, wall: int) -> list[Clock]:
        """Replace idle clocks that were made while the wall clock was ahead, now that it is not."""
        if now < self._next_check or wall < _YEAR_2000:
            return []
        clocks, rev = [], min(self._rev() + 1, 2**63 - 1)
        limit = wall + self._applier.engine.settings.live.max_future
        for asset, (_, t, made_at) in self._applier.memory.idle_clocks.items():
            status = self._applier.engine.asset_status(asset) if t > limit else None
            if status is not None:
                self._next_check = now + SECOND
            # If what the asset itself sent is ahead too, this wall clock may be the wrong one.
            if status is not None and all((s.last_seen or 0) <= limit for s in status.streams):
                self._offsets[asset] = t - made_at
                clocks.append(Clock(asset, clamp(wall + t - made_at), True, rev))
                step = format_duration(made_at - wall)
                log.warning(
                    "this machine's clock went back %s; so does that of %s", step, shown(asset)
                )
        return clocks

    def _run_on(self, now: int, wall: int) -> list[Clock]:
        idle = self._applier.engine.settings.live.idle
        if idle is None or now < self._next_tick:
            return []
        clocks, rev = [], self._rev()
        for asset in [asset for asset, heard in self._heard.items() if now - heard >= idle]:
            silence = now - self._heard[asset]
            if asset not in self._silent:
                if now < self._look_again.get(asset, now):
                    continue
                status = self._applier.engine.asset_status(asset)
                if status is None or not status.streams:
                    if asset in self._listed:
                        self._look_again[asset] = now + idle
                    else:
                        del self._heard[asset]
                    continue
                self._silent[asset] = self._when_heard(status, wall - silence), status.max_gap
            clock, max_gap = self._silent[asset]
            if silence >= max_gap:
                t = wall if clock is None else clock + silence
                if asset in self._offsets:  # go by the wall clock, which may be corrected again
                    t = wall + self._offsets[asset]
                clocks.append(Clock(asset, min(t, MAX_TIME), True, rev))
        if clocks:
            period = max(min(idle // 6, 5 * SECOND), len(clocks) * SECOND // _RECORDS_A_SECOND)
            self._next_tick = now + period
        return clocks

    def _rev(self) -> int:
        """The `rev` of idle clocks. All assets share it, so that it outlasts a renaming."""
        return max((rev for rev, _, _ in self._applier.memory.idle_clocks.values()), default=0)

    def _when_heard(self, status: AssetStatus, wall: int) -> int | None:
        """The asset's time when its silence began, which was at `wall`."""
        if status.present is None:
            return None
        down = self._downtime.pop(status.name, 0)
        # A lone frame that is not in the future may well be the first after an outage.
        believable = not all(s.assumed for s in status.streams) and status.clock <= wall - down
        return (status.clock if believable else status.present) + down
