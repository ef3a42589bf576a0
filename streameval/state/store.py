"""A state folder in use: when to sync, when to checkpoint, and staying under the cap."""

import contextlib
import errno
import time
from collections.abc import Generator, Iterator, Sequence

from msgspec import structs

from streameval.records import FrameBatch, Heartbeat
from streameval.state import archive_upkeep
from streameval.state.applier import Applier
from streameval.state.archive_files import ArchiveFile
from streameval.state.checkpointer import Turn
from streameval.state.entries import Entry
from streameval.state.folder import (
    FORMAT_1_FILES,
    UNFINISHED,
    archive_seals,
    folder_size,
    own_sizes,
    segment_name,
    segment_number,
    segments_among,
    sync_path,
)
from streameval.state.info import DEFAULT_CAP as DEFAULT_CAP
from streameval.state.info import Budget, StateInfo, describe
from streameval.state.journal import Journal
from streameval.state.recovery import Recovery
from streameval.state.tiers import thinning_note

SYNC_AFTER = 0.7  # seconds; each sync writes a page of flash again
BACKLOG = 16 * 2**20  # bytes that wait in memory while the disk cannot be written
_RETRY = 5  # seconds
# The most that a restart has to read after the checkpoint, and that waits in memory.
_TAIL_ENTRIES, _TAIL_SECONDS, _TAIL_ROWS, _TAIL_ROWS_A_SERIES = 50_000, 600, 2**19, 256
_CHECKPOINT_RATE = 2000  # bytes a second: the clock calls for a large checkpoint less often
_BULK = 1  # seconds; frames that fill the memory sooner are sealed without a checkpoint
_SLICE = 0.02  # seconds of upkeep in one round of the loop
_VERIFY_AT_ONCE, _VERIFY_EVERY = 64 * 2**20, 86_400  # bytes, at the start; seconds


class Store:
    """One thread uses it. A disk that cannot be written raises nothing here."""

    def __init__(self, recovery: Recovery, cap: int = DEFAULT_CAP) -> None:
        tiers = self.tiers = recovery.tiers
        self.archive, self.history, self.folder = tiers.archive, tiers.history, tiers.view.folder
        self.cap, self.over_cap = cap, False
        self.sync_at: float | None = None  # by time.monotonic
        number = tiers.number
        if segments := segments_among(own_sizes(self.folder)):
            # What a killed sidecar wrote but never synced is about to be acknowledged.
            sync_path(self.folder / segment_name(segments[-1]))
            number = max(number, segments[-1] - 1)
        sync_path(self.folder)
        self.journal, self._checkpointer = Journal(self.folder, number), recovery.checkpointer
        self._checkpoint_at, self._needs_checkpoint = time.monotonic(), True
        self._upkeep_problem: OSError | None = None
        self._is_thinning = self._may_merge = False
        self._merged: Sequence[ArchiveFile] = []
        self._merging: Generator[None, None, None] | None = None
        self._tidy(unfinished=True)
        self.info: StateInfo | None = None
        self._describe()
        self._bytes_before = 0  # what the journal had added at the last checkpoint
        self._verifying: Iterator[int] = archive_upkeep.verify(self.archive)
        self._verify_at, checked = time.monotonic() + _VERIFY_EVERY, 0
        while checked < _VERIFY_AT_ONCE and (size := next(self._verifying, 0)):
            checked += size

    @property
    def size(self) -> int:
        return self._size + self.journal.bytes_added

    @property
    def problem(self) -> str | None:
        error = self.journal.problem or self._upkeep_problem
        return None if error is None else f"{self.folder} cannot be written: {error.strerror}"

    @property
    def has_room(self) -> bool:
        """The next entry will be stored whole, now or when the disk allows."""
        if self.journal.problem is not None and self.journal.unsynced_bytes >= BACKLOG:
            return False
        # Frames wait in memory until they are sealed, so while seals fail their number is bounded.
        return self._upkeep_problem is None or self.archive.unsealed.count < 4 * self._tail_rows()

    @property
    def notes(self) -> list[str]:
        """What its operator should know."""
        over = ["the history and the checkpoint alone are more than --state-cap"]
        return self.tiers.damage.notes + (over if self.over_cap else [])

    def append(self, entry: Entry) -> None:
        if not self.has_room:
            entry, was_thinning, self._is_thinning = self._thinned(entry), self._is_thinning, True
            if not was_thinning:
                self.tiers.damage.lost(thinning_note(entry.wall))
            elif not (entry.items or entry.kept or entry.sequences):
                return
        self.tiers.add(entry)
        # Past this bound even labels wait for the checkpoint, which will hold them.
        if self.journal.problem is None or self.journal.unsynced_bytes <= 2 * BACKLOG:
            self.journal.append(entry)
        if self.sync_at is None:
            self.sync_at = time.monotonic() + SYNC_AFTER

    def sync(self) -> bool:
        """True if all that was appended will outlast a power cut."""
        if not self.journal.sync():
            self.sync_at = time.monotonic() + SYNC_AFTER
            return False
        self.sync_at = None
        if self._is_thinning and self.has_room:  # only a checkpoint keeps what the journal let go
            self._is_thinning, self._needs_checkpoint = False, True
        return True

    def wants_checkpoint(self) -> bool:
        age, size = time.monotonic() - self._checkpoint_at, self._checkpointer.size
        if self.journal.problem is not None or (self._upkeep_problem is not None and age < _RETRY):
            return False
        entries = self.journal.number - self.history.manifest.number
        tail = self.journal.bytes_added - self._bytes_before
        return (
            self._needs_checkpoint
            or tail >= self._budget().tail
            or (self.archive.unsealed.count >= self._tail_rows() and age >= _BULK)
            or (entries >= _TAIL_ENTRIES and tail >= size)
            or (entries > 0 and age >= max(_TAIL_SECONDS, size / _CHECKPOINT_RATE))
        )

    def checkpoint(self, applier: Applier, turn: Turn) -> None:
        """Empty the journal into the other tiers, and drop the oldest frames if need be."""
        if not self.sync():  # a checkpoint is never ahead of the journal
            return
        self.journal.close_segment()
        self.archive.max_future = applier.engine.settings.live.max_future
        self._checkpoint_at, self._needs_checkpoint = time.monotonic(), True
        try:
            archive_upkeep.seal(self.archive)
            self._drop_frames()
            archive_upkeep.seal(self.archive)
            self._checkpointer.save(applier, self.journal.number, self.cap, turn)
            self._tidy()
        except OSError as error:
            self._upkeep_problem = error
            return
        self._needs_checkpoint, self._upkeep_problem, self.tiers.journal_since = False, None, None
        self._bytes_before, self.over_cap = self.journal.bytes_added, self.size > self.cap
        self._describe_at = 0.0

    def tend(self) -> None:
        """A slice of the work between checkpoints: sealing, merging and checking the archive."""
        now, error = time.monotonic(), self.journal.problem or self._upkeep_problem
        if error is not None:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._free_the_disk()
            return
        if now >= self._describe_at:
            self._describe()
        if now >= self._verify_at:
            self._verify_at = now + _VERIFY_EVERY
            self._verifying = archive_upkeep.verify(self.archive)
        try:
            if self.archive.unsealed.count >= self._tail_rows():
                archive_upkeep.seal(self.archive)
            while time.monotonic() < now + _SLICE and (self._merge() or next(self._verifying, 0)):
                pass
        except OSError as failure:
            self._upkeep_problem, self._needs_checkpoint, self._merging = failure, True, None

    def _describe(self) -> None:
        """Bring `info` up to date, for other threads to read."""
        start = time.thread_time()
        with contextlib.suppress(OSError):
            sizes = own_sizes(self.folder)  # with the small files that others write
            self._size = sum(sizes.values()) - self.journal.bytes_added
            self.info = describe(self.tiers, sizes, self.cap)
        # The pause keeps this to a thousandth of a core.
        self._describe_at = time.monotonic() + max(1, 1000 * (time.thread_time() - start))

    def _budget(self) -> Budget:
        return Budget(self.cap, len(self.archive.ids), self._checkpointer.size)

    def _tail_rows(self) -> int:
        return max(_TAIL_ROWS, _TAIL_ROWS_A_SERIES * len(self.archive.ids))

    def _thinned(self, entry: Entry) -> Entry:
        """The entry without its frames and heartbeats.

        Alarm records stay, since a model that sends nothing else would seem to miss its faults.
        """
        for item in entry.items:
            if isinstance(item, FrameBatch | Heartbeat):
                self.archive.lacks(item, entry.wall)
        return structs.replace(entry, items=[*entry.stored_apart()], thinned=True)

    def _merge(self) -> bool:
        """One step. False if there is nothing to do."""
        if self._merging is None and self._may_merge:
            # A restart takes no notice of a file that holds a seal from after the checkpoint.
            files = [f for f in self.archive.files if f.seals[1] < self.history.manifest.seals[1]]
            self._merged = archive_upkeep.worth_merging(files, self._budget().small_file)
            self._merging = (
                archive_upkeep.merge(self.archive, self._merged) if self._merged else None
            )
            self._may_merge = bool(self._merged)
        if self._merging is None:
            return False
        try:
            next(self._merging)
        except StopIteration:
            self._merging = None
            self._size = folder_size(self.folder) - self.journal.bytes_added
        return True

    def _stop_merging(self) -> None:
        if self._merging is not None:
            self._merging.close()
            self._merging = None

    def _drop_frames(self) -> None:
        """Drop the oldest files until the archive fits. They are deleted after the checkpoint."""
        archive, room = self.archive, max(0, self._budget().for_tiers - self.history.end)
        while sum(file.size for file in archive.files) > room:
            if archive.files[0] in self._merged:
                self._stop_merging()
            archive_upkeep.drop_oldest(archive)

    def _free_the_disk(self) -> None:
        """A full disk takes no checkpoint, so frames that are over the cap must go before one."""
        with contextlib.suppress(OSError):
            self._stop_merging()
            self._drop_frames()
            if self._delete(frames_only=True):
                self._checkpoint_at -= _RETRY

    def _tidy(self, *, unfinished: bool = False) -> None:
        """Delete what the checkpoint on the disk has no use for."""
        self._delete(unfinished=unfinished)
        self._may_merge = True

    def _delete(self, *, frames_only: bool = False, unfinished: bool = False) -> bool:
        listed, sizes = {file.name for file in self.archive.files}, own_sizes(self.folder)
        names = [name for name in sizes if archive_seals(name) and name not in listed]
        if not frames_only:
            sealed = self.history.manifest.number
            names += [name for name in sizes if 0 < (segment_number(name) or 0) <= sealed]
            names += [name for name in sizes if name in FORMAT_1_FILES]
            names += [name for name in sizes if unfinished and name.endswith(UNFINISHED)]
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
            del sizes[name]
        self._size = sum(sizes.values()) - self.journal.bytes_added
        return bool(names)
