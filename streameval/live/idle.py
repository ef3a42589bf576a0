"""Rule 9: the clock of an asset that has gone silent runs on with real time."""

from collections.abc import Mapping

from streameval.core.results.views import AssetStatus
from streameval.records import Clock
from streameval.state.intake import Intake
from streameval.times import MAX_TIME, SECOND

_RECORDS_A_SECOND = 50  # with more silent assets than this allows, their clocks tick less often


class IdleClocks:
    """Makes the `clock` records. The caller journals them, so a replay decides the same."""

    def __init__(self, intake: Intake, now: int, wall: int) -> None:
        self._intake = intake
        self._heard = dict.fromkeys(intake.engine.assets(), now)
        # Time passed while the sidecar was down, too. More than the horizon is a wrong wall clock.
        down = wall - (intake.memory.last_entry or wall)
        down = down if 0 <= down <= intake.engine.settings.live.horizon else 0
        self._downtime = dict.fromkeys(self._heard, down)
        self._silent: dict[str, tuple[int, int]] = {}  # its clock when last heard, and its max_gap
        self._next_tick = now

    def hear(self, assets: Mapping[str, int]) -> None:
        for asset, when in assets.items():
            if when > self._heard.get(asset, 0):
                self._heard[asset] = when
                self._silent.pop(asset, None)
                self._downtime.pop(asset, None)

    def tick(self, now: int) -> list[Clock]:
        idle = self._intake.engine.settings.live.idle
        if idle is None or now < self._next_tick:
            return []
        clocks = []
        for asset in [asset for asset, heard in self._heard.items() if now - heard >= idle]:
            if asset not in self._silent:
                status = self._intake.engine.asset_status(asset)
                if status is None or (clock := self._own_clock(status)) is None:
                    del self._heard[asset]
                    continue
                self._silent[asset] = clock + self._downtime.pop(asset, 0), status.max_gap
            clock, max_gap = self._silent[asset]
            if (silence := now - self._heard[asset]) >= max_gap:
                clocks.append(Clock(asset, min(clock + silence, MAX_TIME)))
        if clocks:
            period = max(min(idle // 6, 5 * SECOND), len(clocks) * SECOND // _RECORDS_A_SECOND)
            self._next_tick = now + period
        return clocks

    def _own_clock(self, status: AssetStatus) -> int | None:
        """With alarms alone, the clock reaches to the faults' zones, which says nothing of now."""
        if status.name in self._intake.memory.clocks or not all(s.assumed for s in status.streams):
            return status.clock
        return max((s.last_seen for s in status.streams if s.last_seen is not None), default=None)
