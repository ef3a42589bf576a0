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
        self._listed = frozenset(intake.engine.settings.live.assets)
        self._heard = dict.fromkeys([*intake.engine.assets(), *sorted(self._listed)], now)
        # Time passed while the sidecar was down, too. More than the horizon is a wrong wall clock.
        down = wall - (intake.memory.last_entry or wall)
        down = down if 0 <= down <= intake.engine.settings.live.horizon else 0
        self._downtime = dict.fromkeys(self._heard, down)
        # Its time when last heard (None: it never was), and its max_gap.
        self._silent: dict[str, tuple[int | None, int]] = {}
        self._look_again: dict[str, int] = {}  # at listed assets that have nothing to judge yet
        self._next_tick = now

    def hear(self, assets: Mapping[str, int]) -> None:
        for asset, when in assets.items():
            if when > self._heard.get(asset, 0):
                self._heard[asset] = when
                self._silent.pop(asset, None)
                self._downtime.pop(asset, None)

    def tick(self, now: int, wall: int) -> list[Clock]:
        idle = self._intake.engine.settings.live.idle
        if idle is None or now < self._next_tick:
            return []
        clocks = []
        for asset in [asset for asset, heard in self._heard.items() if now - heard >= idle]:
            silence = now - self._heard[asset]
            if asset not in self._silent:
                if now < self._look_again.get(asset, now):
                    continue
                status = self._intake.engine.asset_status(asset)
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
                clocks.append(Clock(asset, min(t, MAX_TIME)))
        if clocks:
            period = max(min(idle // 6, 5 * SECOND), len(clocks) * SECOND // _RECORDS_A_SECOND)
            self._next_tick = now + period
        return clocks

    def _when_heard(self, status: AssetStatus, wall: int) -> int | None:
        """The asset's time when its silence began, which was at `wall`."""
        if status.present is None:
            return None
        down = self._downtime.pop(status.name, 0)
        # A lone frame that is not in the future may well be the first after an outage.
        believable = not all(s.assumed for s in status.streams) and status.clock <= wall - down
        return (status.clock if believable else status.present) + down
