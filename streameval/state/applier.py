"""Applies the journal's entries to the engine, and remembers what the engine does not."""

import logging

from msgspec import Struct

from streameval.core.engine import Engine
from streameval.errors import RecordError
from streameval.records import Clock, Record, type_of
from streameval.state.entries import Entry, Refusal
from streameval.state.future import without_future

MAX_PRODUCERS = 20_000

log = logging.getLogger("streameval")


class Memory(Struct):
    """What outlasts a restart beside the engine."""

    # The last message taken from each (producer, boot). Ordered by last use, so that the first
    # entry is the one to forget.
    sequences: dict[tuple[str, str], int] = {}
    # The idle clock that counts for each asset: its `rev`, its `t`, and the wall clock then.
    idle_clocks: dict[str, tuple[int, int, int]] = {}
    last_label: int | None = None  # by the wall clock, as is the next
    last_entry: int | None = None
    notes: list[str] = []  # what the figures lack
    kept: dict[str, bytes] = {}  # whatever else a part of the sidecar needs, by "owner/name"


class Applier:
    def __init__(self, engine: Engine, memory: Memory | None = None) -> None:
        self.engine = engine
        self.memory = Memory() if memory is None else memory

    def feed(self, entry: Entry) -> list[tuple[int, Refusal]]:
        """Returns what was refused, each with the position of its item."""
        refusals = []
        max_future = self.engine.settings.live.max_future
        for position, item in enumerate(entry.items):
            kept, refusal = without_future(item, entry, max_future)
            if refusal is not None:
                refusals.append((position, refusal))
            try:
                if kept is not None:
                    self.add(kept, entry.wall)
            except RecordError as error:
                refusals.append((position, Refusal(error.reason, 1, str(error))))
            except Exception as error:
                # The entry is in the journal already, so every restart would end here too.
                log.exception("a record could not be evaluated; please report this")
                refusals.append((position, Refusal("internal_error", 1, repr(error))))
        for _, refusal in refusals:
            self.engine.reject(refusal.reason, refusal.count)
        sequences = self.memory.sequences
        for producer, boot, number in entry.sequences:
            sequences.pop((producer, boot), None)
            sequences[producer, boot] = number
            if len(sequences) > MAX_PRODUCERS:
                del sequences[next(iter(sequences))]
        self.memory.last_entry = entry.wall
        for key, value in entry.kept.items():
            if value is None:
                self.memory.kept.pop(key, None)
            else:
                self.memory.kept[key] = value
        return refusals

    def add(self, record: Record, wall: int) -> None:
        """One record that came at `wall`. Raises as `Engine.add` does."""
        self.engine.add(record)
        if isinstance(record, Clock) and record.idle:
            known, made = self.memory.idle_clocks, (record.rev, record.t, wall)
            known[record.asset] = max(made, known.get(record.asset, made))
        elif type_of(record).is_truth:
            self.memory.last_label = wall
