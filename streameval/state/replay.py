"""A state folder as a trace. Reading takes no lock, so its sidecar may be running."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import cast

import numpy as np
from msgspec import structs

from streameval.batch import StreamTable, join
from streameval.records import Exclusion, FrameBatch, Record
from streameval.settings import Settings
from streameval.state.archive_files import FRAMES
from streameval.state.entries import format_wall
from streameval.state.folder import FORMAT, OLD_CHECKPOINT, read_format
from streameval.state.format1 import OldJournal, read_old_checkpoint
from streameval.state.future import OnRefusal, accepted_records
from streameval.state.pinned import Pinned
from streameval.state.tiers import Stored, Tiers
from streameval.times import MAX_TIME, NEVER, SECOND

Reached = Callable[[float], None]
_BATCH = 2**16
_OTHER_SETTINGS = "its sidecar judges by other settings than this run does"
_FROZEN = "format 1 kept only totals of this time"


def read_state(
    folder: str | Path,
    settings: Settings,
    on_refusal: OnRefusal = lambda reason, count: None,
    notes: list[str] | None = None,
    reached: Reached = lambda share: None,
) -> Iterator[Record]:
    """The records that the sidecar took, late ones too, and a `Past` where frames are gone.

    `on_refusal` hears the reason and the count of the others. `notes` gets what the folder lacks.
    `reached` hears what share of the folder is read.
    """
    folder, said = Path(folder), list[str]()
    read = _read_tiers if read_format(folder) == FORMAT else _read_format_1
    yield from read(folder, settings, on_refusal, said, reached)
    if notes is not None:
        notes += [f"{folder}: {note}" for note in said]


def frames_begin(folder: Path, models: Collection[str]) -> int:
    """The whole second from which none of these models' frames is gone, or NEVER."""
    reaches = Tiers(Pinned(folder)).archive.reaches if read_format(folder) == FORMAT else {}
    gone = [t for (kind, stream), t in reaches.items() if kind == FRAMES and stream.model in models]
    return -(-max(gone, default=NEVER) // SECOND) * SECOND


def _read_tiers(
    folder: Path, settings: Settings, on_refusal: OnRefusal, notes: list[str], reached: Reached
) -> Iterator[Record]:
    stored = Stored(folder)
    archive = stored.archive
    archive.max_future = settings.live.max_future
    yield from accepted_records(stored.history.entries(), archive.max_future, on_refusal)
    if count := archive.count_future():
        on_refusal("future", count)
    gone: dict[str, int] = {}  # by asset
    for (_, stream), reach in archive.reaches.items():
        gone[stream.asset] = max(reach, gone.get(stream.asset, reach))
    for asset, frozen in stored.history.manifest.frozen.items():
        # With neither frames nor intervals, the faults of that time would seem missed.
        if (end := min(frozen, gone.get(asset, NEVER))) > NEVER:
            yield Exclusion(asset=asset, t=-MAX_TIME, end=end, id=_FROZEN, reason=_FROZEN)
    # They go with the records, since they have to be of the same moment as the frames.
    yield from cast(Iterator[Record], stored.pasts())
    sealed = sum(int(file.index["count"].sum()) for file in archive.files)
    done, total = 0, max(1, sealed + len(archive.unsealed.rows()["t"]))
    for signal in stored.signals(settings.aliases):
        yield signal
        done += len(signal.t) if isinstance(signal, FrameBatch) else 1
        reached(done / total)
    if gone:
        notes.append(
            "the archive's start is gone: to stay under its cap it gave up frames until "
            f"{format_wall(max(gone.values()))}. That time keeps the alarms and the "
            "coverage that its sidecar derived, and has none for a new shadow or a tuning point"
        )
    if gone and stored.history.manifest.frozen:
        notes.append(f"the oldest faults are excluded, because {_FROZEN}; its sidecar has those")
    notes += stored.damage.notes
    if stored.settings is not None and stored.settings.judging() != settings.judging():
        notes.append(_OTHER_SETTINGS)


def _read_format_1(
    folder: Path, settings: Settings, on_refusal: OnRefusal, notes: list[str], reached: Reached
) -> Iterator[Record]:
    journal, gathered, rows = OldJournal(view := Pinned(folder)), list[FrameBatch](), 0
    size = max(1, sum(view.sizes().values()))
    for record in accepted_records(journal.entries(), settings.live.max_future, on_refusal):
        if not isinstance(record, FrameBatch):
            yield record
            continue
        gathered.append(record)
        rows += len(record.t)
        if rows >= _BATCH or len(gathered) >= _BATCH // 16:
            yield from _joined(gathered)
            gathered, rows = [], 0
            reached(journal.bytes_read / size)
    yield from _joined(gathered)
    if journal.gone_until is not None:
        notes.append(
            "the journal's start is gone: to stay under its cap it gave up all but the "
            f"labels that it received until {format_wall(journal.gone_until)}"
        )
    notes += journal.losses()
    checkpoint = read_old_checkpoint(view, OLD_CHECKPOINT)
    if checkpoint is not None and checkpoint.judging != settings.judging():
        notes.append(_OTHER_SETTINGS)


def _joined(parts: list[FrameBatch]) -> Iterator[FrameBatch]:
    """As one batch, which names only the streams that it has frames of."""
    if any(len(part.t) for part in parts):
        streams = parts[0].streams
        assert isinstance(streams, StreamTable)
        batch = join(parts, streams)
        used, index = np.unique(batch.row_index(), return_inverse=True)
        names = [streams[number] for number in used]
        yield structs.replace(batch, streams=names, index=index.astype(np.int32), lengths=None)
