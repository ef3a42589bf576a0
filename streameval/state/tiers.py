"""The three tiers of a state folder together: the journal's tail, the archive and history."""

import heapq
import tomllib
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

from msgspec import structs

from streameval.batch import FrameBatch, StreamKey
from streameval.core.frames.past import Past
from streameval.errors import StreamevalError
from streameval.records import Heartbeat, renamed_stream
from streameval.settings import Settings
from streameval.state.archive import Archive
from streameval.state.archive_files import FRAMES, HEARTBEATS
from streameval.state.checkpoint import UNUSABLE, read_checkpoint
from streameval.state.damage import Damage
from streameval.state.entries import Entry, format_wall
from streameval.state.folder import CHECKPOINT, FORMAT, archive_seals, read_format, segments_among
from streameval.state.history import History
from streameval.state.pinned import FolderView, Pinned
from streameval.state.reader import Admit, JournalReader
from streameval.state.track_changes import TrackReaches, stored_past
from streameval.times import NEVER


class Tiers:
    """Archive and history as of the last checkpoint. `add` gives them each later entry."""

    def __init__(self, view: FolderView, damage: Damage | None = None) -> None:
        self.view, self.damage = view, damage or Damage()
        self.history = History(view, self.damage)
        self.checkpoint = read_checkpoint(view, self.damage)  # until a recovery takes it
        self._choose_manifest()
        manifest = self.history.manifest
        for loss in manifest.losses:
            self.damage.lost(loss)
        self.journal_since: int | None = None  # when its first entry came
        self.number = manifest.number  # of the last entry that `tail` has read
        self.settings = _settings_from(manifest.settings)  # in force at that checkpoint
        self.archive = Archive(view, self.damage, manifest)
        self.archive.max_future = (self.settings or Settings()).live.max_future

    def add(self, entry: Entry) -> None:
        others = []
        if self.journal_since is None:
            self.journal_since = entry.wall
        for item in entry.items:
            if isinstance(item, FrameBatch | Heartbeat):
                self.archive.add(item, entry.wall)
            else:
                others.append(item)
        self.history.add(entry, others, self.archive.max_future)

    def tail(self, admit: Admit = lambda stream: None) -> Iterator[Entry]:
        """The journal's entries, each of which is added as it is read."""
        reader = JournalReader(self.view, self.damage, admit, self.number)
        was_thinned = False
        for entry in reader.entries():
            if entry.thinned and not was_thinned:
                self.damage.lost(thinning_note(entry.wall))
            self.add(entry)
            self.number, was_thinned = reader.number, entry.thinned
            yield entry

    def pasts(self) -> Iterator[Past]:
        """Of the tracks whose oldest frames or heartbeats are gone."""
        if not self.archive.reaches:
            return
        aliases = self.settings.aliases if self.settings else {}
        reaches = TrackReaches(self.archive.reaches, aliases)
        tables, ends = self.history.intervals(None)
        for key, end in sorted(ends.items(), key=lambda each: each[0][0]):  # mixed tracks last
            # Under an old name there is no reach: that track has gone into the new name's.
            if NEVER < end.first < (reach := reaches.of(key, end.follows)):
                yield stored_past(key, tables.pop(key), end, reach)

    def signals(self, aliases: Mapping[str, str]) -> Iterator[FrameBatch | Heartbeat]:
        """All that the archive has, in an order in which nothing is late.

        An asset's names follow each other. Only frames sent under two at once can be late.
        """

        def turn(stream: StreamKey) -> tuple[StreamKey, tuple[int, ...]]:
            return renamed_stream(stream, aliases), self.archive.span(stream) or ()

        for stream in sorted(self.archive.streams(FRAMES), key=turn):
            yield from self.archive.chunks(stream)
        beating = sorted(self.archive.streams(HEARTBEATS), key=turn)
        for _, streams in groupby(beating, lambda stream: renamed_stream(stream, aliases)[:2]):
            yield from heapq.merge(*map(self._heartbeats, streams), key=lambda beat: beat.t)

    def _heartbeats(self, stream: StreamKey) -> Iterator[Heartbeat]:
        for chunk in self.archive.chunks(stream, kind=HEARTBEATS):
            yield from (Heartbeat(stream, t) for t in chunk.t.tolist())

    def _choose_manifest(self) -> None:
        """A kill can leave history one commit ahead of the checkpoint, with the journal whole."""
        checkpoint, latest, names = self.checkpoint, self.history.manifest, self.view.sizes()
        segments = segments_among(names)
        if checkpoint is not None:
            number = checkpoint.manifest.number
            if number >= latest.number or number + 1 in segments:
                self.history.go_back(checkpoint.manifest, checkpoint.history_end)
                return
            self.checkpoint = None
            self.damage.spared("the checkpoint is older than the journal, and is not used")
        elif latest.number and CHECKPOINT not in names and 1 not in segments:
            self.damage.spared(UNUSABLE)
        last = max((seals[1] for seals in map(archive_seals, names) if seals), default=0)
        if last >= latest.seals[1] and latest.number + 1 not in segments:
            # No journal is left to make these files again, so it is history that lacks its end.
            seals = (latest.seals[0], last + 1)
            self.history.go_back(structs.replace(latest, seals=seals), self.history.end + 1)


class Stored(Tiers):
    """A folder of format 2 as it was at one moment, for reading. Its sidecar may be running."""

    def __init__(self, folder: Path) -> None:
        damage = Damage()
        if read_format(folder, damage) != FORMAT:
            raise StreamevalError(
                f"{folder} is in format 1, which has no archive; `streameval serve --state` "
                "migrates it, and `streameval replay` reads it as it is"
            )
        super().__init__(Pinned(folder), damage)
        for _ in self.tail():
            pass


def thinning_note(wall: int) -> str:
    return (
        "the archive lacks frames and heartbeats that came while it could not be written, "
        f"from {format_wall(wall)} on"
    )


def _settings_from(text: str | None) -> Settings | None:
    try:
        return None if text is None else Settings(tomllib.loads(text))
    except ValueError:
        return None
