"""Reads a state folder of format 1, which has a journal and a whole checkpoint, and no tiers."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from streameval.core.engine import Engine
from streameval.setting_keys import Match
from streameval.settings import Settings
from streameval.state.applier import Applier, Memory
from streameval.state.blocks import UNREADABLE, Block, is_torn, read_blocks
from streameval.state.entries import Entry, decode_entry, decode_names, format_wall
from streameval.state.folder import OLD_LABELS, segment_name, segments_among
from streameval.state.pinned import FolderView
from streameval.state.reader import Admit, SegmentNames

_DURATIONS = {
    *("sample", "period", "max_gap", "max_jump", "lateness", "horizon", "max_future"),
    *("early", "grace", "merge_gap", "max_open", "deadline", "assumed_duration"),
}


class OldCheckpoint(Struct):
    number: int
    judging: str  # Settings.judging
    bounds: dict[str, int]  # the [live] settings that decided what was let in
    engine: bytes
    memory: Memory

    def restore(self, present: Settings) -> Applier:
        """Under the settings that it was made with. Raises StreamevalError if it is damaged."""
        settings = present if self.judging == present.judging() else self.settings()
        return Applier(Engine.restore(settings, self.engine, live=True), self.memory)

    def settings(self) -> Settings:
        """Format 1 kept only the keys that decide verdicts, which are all that matter here."""
        was = json.loads(self.judging)
        defaults = {key: structs.asdict(Match())[key] for key in was["match"]}
        raw = {key: was[key] for key in ("sample", "wait_for_labels", "confirm", "match")}
        raw["live"] = self.bounds | {key: was[key] for key in ("lateness", "assets")}
        raw["classes"] = {name: defaults | keys for name, keys in was["classes"].items()}
        raw["models"] = {name: {"classes": each} for name, each in was["alarm_classes"].items()}
        raw["shadows"] = {name: {"model": model} for name, model in was["shadows"].items()}
        for path, keys in was["narrowed"]:
            table = raw if len(path) == 2 else raw["models"]  # two parts name a shadow
            for part in path:
                table = table.setdefault(part, {})
            table.update(keys)
        return Settings(_with_units(raw))


def _with_units(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _with_units(value)
        if isinstance(value, dict)
        else f"{value}ns"
        if key in _DURATIONS
        else value
        for key, value in table.items()
        if value is not None
    }


def read_old_checkpoint(view: FolderView, name: str) -> OldCheckpoint | None:
    """None if it is not there, or damaged."""
    for block in read_blocks(view.read(name) if name in view.sizes() else b"", format=1):
        try:
            return msgspec.msgpack.decode(block.body, type=OldCheckpoint)
        except UNREADABLE:
            break
    return None


class OldJournal:
    """The labels of the segments that made room, then the entries of the others."""

    def __init__(self, view: FolderView, admit: Admit = lambda stream: None) -> None:
        self.number = 0  # of the last entry read
        self.bytes_read = 0
        self.gone_until: int | None = None
        self._view, self._names = view, SegmentNames(admit)
        self._full_until: int | None = None
        self._damaged, self._has_damaged_end = 0, False

    def losses(self) -> list[str]:
        """What the entries read so far lack, in words, apart from a start that is gone."""
        losses = []
        if self._full_until is not None:
            losses.append(
                "the journal lacks frames and heartbeats that came while it could not be "
                f"written, last at {format_wall(self._full_until)}"
            )
        if damaged := max(self._damaged, self._has_damaged_end):
            losses.append(f"{damaged:d} of the journal's entries are damaged or missing")
        return losses

    def entries(self) -> Iterator[Entry]:
        sizes = self._view.sizes()
        firsts = segments_among(sizes)
        if OLD_LABELS in sizes and firsts[:1] != [1]:
            end = 0
            for block in self._blocks(OLD_LABELS):
                self._damaged, end = self._damaged + (block.start != end), block.end
                if (entry := self._entry(block)) is not None:
                    self.gone_until = entry.wall
                    yield entry
        for first in firsts:
            self._names.forget()
            for block in self._blocks(segment_name(first)):
                # A torn end leaves no hole in the numbers, since a restart takes up its number.
                self._damaged += max(0, block.number - self.number - 1)
                if (entry := self._entry(block)) is not None:
                    self._full_until = entry.wall if entry.thinned else self._full_until
                    yield entry

    def _blocks(self, name: str) -> Iterator[Block]:
        data, end = self._view.read(name), 0
        for block in read_blocks(data, format=1):
            end = block.end
            yield block
        self._has_damaged_end |= not is_torn(data[end:])
        self.bytes_read += len(data)

    def _entry(self, block: Block) -> Entry | None:
        if block.number <= self.number:  # it may still name the streams of those to come
            self._names.learn(decode_names(block.body))
            return None
        self.number = block.number
        try:
            entry, names = decode_entry(block.body)
        except ValueError:
            self._damaged += 1
            return None
        self._names.learn(names)
        self._damaged += not self._names.apply(entry)
        return entry
