"""From format 1 to format 2, in place.

The new files are written beside the old ones, and the marker changes last. A kill before that
leaves a folder of format 1, whose migration starts again. After it, the old files are just deleted.
"""

import logging
import time
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

import msgpack
import numpy as np
from msgspec import structs

from streameval.batch import FrameBatch
from streameval.core.engine import Engine
from streameval.errors import StreamevalError
from streameval.parsing import parse_record
from streameval.records import Alarm, Clock, Exclusion, Heartbeat, identity
from streameval.settings import Settings
from streameval.state import archive_upkeep
from streameval.state.applier import Applier
from streameval.state.archive_files import FRAMES, HEARTBEATS
from streameval.state.checkpointer import Checkpointer
from streameval.state.entries import Entry, Item
from streameval.state.folder import (
    CHECKPOINT,
    HISTORY,
    OLD_CHECKPOINT,
    OLD_LABELS,
    OLD_PREVIOUS,
    archive_seals,
    segment_name,
    segments_among,
    write_marker,
)
from streameval.state.format1 import OldCheckpoint, OldJournal, read_old_checkpoint
from streameval.state.manifest import Series
from streameval.state.pinned import FolderView
from streameval.state.tiers import Tiers
from streameval.times import MAX_TIME, NEVER

_SEAL_ROWS, _SEAL_ENTRIES = 2**19, 200_000
_TELL_EVERY = 10  # seconds
_GONE = "the journal's start is gone"  # the id of format 1's exclusions for lost alarm records

log = logging.getLogger("streameval")


def migrate(folder: Path, settings: Settings, should_stop: Callable[[], bool]) -> bool:
    """False if it was stopped, and the folder is still of format 1. Raises OSError."""
    view = FolderView(folder)
    for name in view.sizes():
        if archive_seals(name) or name in (HISTORY, CHECKPOINT):
            (folder / name).unlink()
    log.info("migrating %s from format 1 to format 2", folder)
    migration = _Migration(view, settings)
    total, tell_at = migration.size, time.monotonic() + _TELL_EVERY
    for done in migration.steps():
        if should_stop():
            return False
        if time.monotonic() >= tell_at:
            tell_at = time.monotonic() + _TELL_EVERY
            log.info("migrated %d%% of the journal", 100 * done // max(1, total))
    migration.finish()
    write_marker(folder)
    return True


def is_stand_in(item: Item) -> bool:
    """Whether it is an exclusion for replays, of time that the sidecar has as frozen totals."""
    return isinstance(item, Exclusion) and item.id == _GONE


class _Migration:
    """A whole journal is evaluated again, which gives history the intervals of frozen time too.

    Where the journal lacks anything, the old checkpoint knows more, and the engine goes on from it.
    """

    def __init__(self, view: FolderView, settings: Settings) -> None:
        names = view.sizes()
        self._firsts = segments_among(names)
        self.size = sum(names[segment_name(first)] for first in self._firsts)  # of the journal
        self._tiers, self._journal = Tiers(view), OldJournal(view)
        self._checkpointer = Checkpointer(self._tiers)
        self._old = self._restore(settings)
        self._fresh = None
        if self._old is None or OLD_LABELS not in names:
            self._fresh = Applier(Engine(settings, live=True))
            self._fresh.engine.archived = True
        self._tiers.archive.max_future = self._applier.engine.settings.live.max_future
        self._first_times: dict[Series, int] = {}  # of the rows that arrived first
        self._begun: set[int] = set()  # the streams of frames among those
        self._alarms: dict[Hashable, int] = {}  # the highest rev of each, where some are gone

    @property
    def _applier(self) -> Applier:
        applier = self._fresh or (self._old and self._old[1])
        assert applier is not None
        return applier

    def steps(self) -> Iterator[int]:
        """An entry at a time. Yields how many bytes of the journal are done."""
        tiers, journal = self._tiers, self._journal
        for entry in journal.entries():
            if self._fresh is not None:
                self._fresh.feed(entry)
            if self._old is not None and journal.number > self._old[0].number:
                self._old[1].feed(entry)
            if self._old is not None and journal.gone_until is not None:
                entry.items = list(filter(self._stays, entry.items))
            tiers.add(entry)
            if tiers.archive.unsealed.count >= _SEAL_ROWS or not journal.number % _SEAL_ENTRIES:
                archive_upkeep.seal(tiers.archive)
                self._checkpointer.note_intervals(self._applier.engine)
                tiers.history.commit(self._checkpointer.manifest(self._applier.engine, 0, None))
            yield journal.bytes_read

    def finish(self) -> None:
        tiers, journal = self._tiers, self._journal
        for loss in journal.losses():
            tiers.damage.lost(loss)
        number = max([journal.number, *self._firsts])
        if self._old is not None:
            number = max(number, self._old[0].number)
            if self._fresh is None or journal.losses() or journal.number < self._old[0].number:
                self._fresh = None
                self._carry_over(self._old[0])
        elif journal.gone_until is not None:
            tiers.damage.lost(
                "the checkpoint of format 1 is damaged or missing, and the journal's start is "
                "gone, so the figures start where the journal did"
            )
        archive_upkeep.seal(tiers.archive)
        self._checkpointer.save(self._applier, number, None)

    def _restore(self, settings: Settings) -> tuple[OldCheckpoint, Applier] | None:
        """The checkpoint that 0.1.0 would have taken for these settings, or else the newest."""
        view, found = self._tiers.view, []
        for name in (OLD_CHECKPOINT, OLD_PREVIOUS):
            checkpoint = read_old_checkpoint(view, name)
            if checkpoint is None and name in view.sizes():
                log.warning("%s is damaged", view.folder / name)
                self._tiers.damage.lost(f"{name}, of format 1, was damaged and is not used")
            # With a hole between the two, all the faults in it would seem missed.
            reaches_back = checkpoint and self._firsts[:1] <= [checkpoint.number + 1]
            if checkpoint is not None and (name == OLD_CHECKPOINT or reaches_back):
                found.append(checkpoint)
        for checkpoint in sorted(found, key=lambda each: each.judging != settings.judging()):
            try:
                applier = checkpoint.restore(settings)
            except StreamevalError as error:
                self._tiers.damage.lost(f"a checkpoint of format 1 is damaged, and unused: {error}")
            else:
                applier.engine.archived = True
                return checkpoint, applier
        return None

    def _stays(self, item: Item) -> bool:
        """Whether an item of a journal whose start is gone goes on to the tiers.

        On the way it notes where each series begins, and which alarm records the journal has.
        """
        if isinstance(item, FrameBatch):
            if len(self._begun) < len(item.streams):
                numbers, rows = np.unique(item.row_index(), return_index=True)
                for number, t in zip(numbers.tolist(), item.t[rows].tolist(), strict=True):
                    self._first_times.setdefault((FRAMES, item.streams[number]), t)
                    self._begun.add(number)
        elif isinstance(item, Heartbeat):
            self._first_times.setdefault((HEARTBEATS, item.stream), item.t)
        elif isinstance(item, Alarm):
            key = identity(item)
            self._alarms[key] = max(item.rev, self._alarms.get(key, item.rev))
        return not is_stand_in(item)

    def _carry_over(self, checkpoint: OldCheckpoint) -> None:
        """Give history what only the checkpoint has, and note what even that has not."""
        tiers, engine = self._tiers, self._applier.engine
        is_pruned, items, frozen = self._journal.gone_until is not None, list[Item](), {}
        for name, asset in msgpack.unpackb(checkpoint.engine)["assets"].items():
            before = max((each["frozen_before"] for _, _, each in asset["streams"]), default=NEVER)
            if before > NEVER:
                frozen[name] = before
            for model, _, records, has_folded, _ in asset["alarms"] if is_pruned else ():
                if model not in engine.settings.shadows:
                    items += filter(self._is_unknown, map(parse_record, records))
                if has_folded:  # without its old alarms, a model would seem to miss old faults
                    items.append(
                        Exclusion(asset=name, t=-MAX_TIME, end=before, id=_GONE, reason=_GONE)
                    )
            if is_pruned and asset["clock"] is not None:
                items.append(Clock(name, asset["clock"]))
        tiers.add(Entry(checkpoint.memory.last_entry or time.time_ns(), items))
        tiers.history.manifest = structs.replace(tiers.history.manifest, frozen=frozen)
        for series, track in engine.tracks().items() if is_pruned else ():
            if series[0] != "mixed" and series[1].model not in engine.settings.shadows:
                reach = self._first_times.get(series, track.last + 1)
                if track.started and track.first < reach:
                    tiers.archive.reaches[series] = reach

    def _is_unknown(self, alarm: object) -> bool:
        assert isinstance(alarm, Alarm)
        return self._alarms.get(identity(alarm), alarm.rev - 1) < alarm.rev
