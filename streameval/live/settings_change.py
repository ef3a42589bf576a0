"""Moves a sidecar to new settings, while it goes on receiving and answering."""

import logging
from collections.abc import Callable

from streameval.core.realiasing import Realiasing
from streameval.core.results.rewritten import GivenVerdicts, rewritten
from streameval.core.settings_move import rejudged
from streameval.live.deriver import Deriver, FolderMemoirs
from streameval.live.sidecar import Sidecar
from streameval.settings import Settings
from streameval.state.applier import Applier

log = logging.getLogger("streameval")


class SettingsChange:
    """First `begin`, on the loop's thread or before it runs. Then `finish`, beside it."""

    def __init__(self, sidecar: Sidecar, deriver: Deriver) -> None:
        self.note: str | None = None  # what the last change did to past verdicts
        self._sidecar, self._deriver = sidecar, deriver
        self._before: GivenVerdicts | None = None
        self._touched: set[tuple[str, str]] = set()

    def begin(self, settings: Settings) -> None:
        """From here on, new records are judged by `settings`. If this raises, nothing changed."""
        sidecar = self._sidecar
        if settings.raw == sidecar.engine.settings.raw:
            return
        with sidecar.lock:
            before, engine = sidecar.engine.verdicts_so_far(), sidecar.engine.changed_to(settings)
            if sidecar.store is not None:
                Realiasing(sidecar.engine, engine, FolderMemoirs(sidecar.store.tiers)).run()
                sidecar.store.archive.max_future = settings.live.max_future
            self._touched = rejudged(sidecar.engine.settings, engine.intake)
            sidecar.replace(Applier(engine, sidecar.applier.memory))
        self._before, self.note = before, None
        sidecar.checkpoint()

    def finish(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Mend the past. False if it was stopped; the next start then goes on with that."""
        if not self._deriver.catch_up(should_stop):
            return False
        if (before := self._before) is not None:
            with self._sidecar.lock:
                engine, self._before = self._sidecar.engine, None
                faults, false_alarms = rewritten(
                    before, engine.verdicts_so_far(before), self._touched
                )
                notices = [n for n in engine.evaluate().warnings() if n.code == "old_keys"]
            for notice in notices:
                log.warning("%s", notice)
            if faults or false_alarms:
                self.note = (
                    f"the new settings rewrote past verdicts: {faults:,} on faults, and "
                    f"{false_alarms:,} false alarms came or went. If it was the device that "
                    "changed, at a known time, put the settings back and send an `operating_point`"
                )
                log.warning("%s", self.note)
        return True
