"""How the cap is shared out, how far back each tier reaches, and how long the cap will last."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from streameval.state.archive import Archive
from streameval.state.archive_files import INDEX
from streameval.state.folder import (
    CHECKPOINT,
    FORMAT,
    HISTORY,
    archive_seals,
    read_format,
    segment_number,
)
from streameval.state.format1 import OldJournal
from streameval.state.pinned import Pinned
from streameval.state.tiers import Stored, Tiers
from streameval.times import DAY, FOREVER, NEVER

DEFAULT_CAP = 10**9
_USUAL_BYTES = 5.3  # of a frame, until there are enough sealed ones to measure
_ENOUGH_ROWS = 1000  # of a series


class Budget(NamedTuple):
    cap: int
    series: int
    checkpoint: int  # its size

    @property
    def tail(self) -> int:
        """The size of the journal at which a checkpoint empties it."""
        return min(self.cap // 16, 32 * 2**20)

    @property
    def small_file(self) -> int:
        """Smaller files of the archive are merged, so that each series' blocks are long."""
        return min(self.cap // 32, max(self.cap // 512, 2**13 * self.series))

    @property
    def for_tiers(self) -> int:
        """The room for the archive and history. The rest holds files while they are replaced."""
        return self.cap - 2 * self.tail - 3 * self.small_file - 2 * self.checkpoint


class Tier(Struct, frozen=True):
    bytes: int
    since: int | None  # None while it is empty


class StateInfo(Struct, frozen=True, kw_only=True):
    """The archive's `since` is the time of a frame. The others' are times of arrival."""

    format: int
    bytes: int
    cap: int | None
    tiers: dict[str, Tier]  # journal, archive, history
    streams: int = 0
    frames: int = 0  # with the heartbeats, and those still in the journal
    bytes_per_frame: float | None = None
    bytes_per_day: float | None = None  # at today's rate
    cap_days: float | None = None  # of frames that the cap will hold at that rate
    has_dropped_frames: bool = False


def describe(tiers: Tiers, sizes: Mapping[str, int], cap: int | None) -> StateInfo:
    archive = tiers.archive
    files, loose = archive.files, archive.unsealed.rows()
    index = np.concatenate([np.zeros(0, INDEX), *(file.index for file in files)])
    reaches = np.array([archive.reaches.get(series, NEVER) for series in archive.ids], np.int64)
    firsts = np.concatenate((np.maximum(index["first"], reaches[index["series"]]), loose["t"]))
    sealed, stored = int(index["count"].sum()), sum(file.size for file in files)
    per_frame = stored / sealed if sealed else None
    is_measured = sealed >= _ENOUGH_ROWS * len(archive.ids) or bool(archive.reaches)
    per_day = _rows_per_day(archive) * (per_frame if per_frame and is_measured else _USUAL_BYTES)
    history = sizes.get(HISTORY, 0)
    budget = Budget(cap or DEFAULT_CAP, len(archive.ids), sizes.get(CHECKPOINT, 0))
    return StateInfo(
        format=FORMAT,
        bytes=sum(sizes.values()),
        cap=budget.cap,
        tiers={
            "journal": Tier(
                sum(n for f, n in sizes.items() if segment_number(f)), tiers.journal_since
            ),
            "archive": Tier(
                sum(n for name, n in sizes.items() if archive_seals(name)),
                int(firsts.min()) if len(firsts) else None,
            ),
            "history": Tier(history, tiers.history.since),
        },
        streams=len({stream for _, stream in archive.ids}),
        frames=sealed + len(loose["t"]),
        bytes_per_frame=per_frame,
        bytes_per_day=per_day or None,
        cap_days=max(0, budget.for_tiers - history) / per_day if per_day else None,
        has_dropped_frames=bool(archive.reaches),
    )


def _rows_per_day(archive: Archive) -> float:
    """By the rows' own times, so that neither a backlog nor downtime is taken for today's rate.

    It goes by the newest files, back to one that is a day older than the newest rows.
    """
    loose = archive.unsealed.rows()
    parts: list[tuple[Any, ...]] = []  # of columns: series, count, first, last
    if len(loose["t"]):
        parts.append((loose["series"], 1, loose["t"], loose["t"]))
    newest = float(np.median(loose["t"])) if parts else None
    for index in (file.index for file in reversed(archive.files) if len(file.index)):
        middle = float(np.median(index["last"]))
        newest = middle if newest is None else newest
        if middle < newest - DAY and sum(len(part[0]) for part in parts) > 2 * len(archive.ids):
            break
        parts.append((index["series"], index["count"], index["first"], index["last"]))
    size = len(archive.ids)
    counts, first, last = np.zeros(size, np.int64), np.full(size, FOREVER), np.full(size, NEVER)
    for series, count, firsts, lasts in parts:
        np.add.at(counts, series, count)
        np.minimum.at(first, series, firsts)
        np.maximum.at(last, series, lasts)
    return float(((counts - 1) / np.maximum(last - first, 1))[last > first].sum()) * DAY


def describe_folder(folder: Path) -> tuple[StateInfo, list[str]]:
    """Its description, and what was found damaged on the way."""
    if read_format(folder) == FORMAT:
        stored = Stored(folder)
        info = describe(stored, stored.view.sizes(), stored.history.manifest.cap)
        return info, stored.damage.notes
    sizes = (view := Pinned(folder)).sizes()
    journal = OldJournal(view)
    since = next((entry.wall for entry in journal.entries() if not entry.thinned), None)
    tiers = {"journal": Tier(sum(n for name, n in sizes.items() if segment_number(name)), since)}
    is_pruned = journal.gone_until is not None
    return StateInfo(
        format=1, bytes=sum(sizes.values()), cap=None, tiers=tiers, has_dropped_frames=is_pruned
    ), []
