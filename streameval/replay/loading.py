"""From files to an engine that has seen all of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from streameval.core.engine import Engine
from streameval.records import Frame, FrameBatch
from streameval.replay.batches import as_batch
from streameval.replay.feeding import feed
from streameval.replay.trace import Trace
from streameval.settings import Settings
from streameval.traces.inputs import Inputs, Source, find_sources


@dataclass(frozen=True)
class Replay:
    engine: Engine
    notes: list[str]  # what the user should know of how the files were read
    sources: list[Source]


def load(inputs: Inputs, settings: Settings, *, progress: bool = False, jobs: int = 1) -> Replay:
    """Evaluate the inputs, whatever the order of their rows. `jobs` parts are read at a time."""
    trace = Trace(find_sources(inputs, settings), settings, jobs=jobs, progress=progress)
    return load_trace(trace, settings, progress=progress)


def load_trace(trace: Trace, settings: Settings, *, progress: bool = False) -> Replay:
    live = any(source.is_state for source in trace.sources)
    if live:  # it judges the sidecar's assets, but need not keep to a sidecar's limits
        settings = settings.overridden(
            "live", horizon="48000d", max_streams=2**31, max_labels=2**31
        )
    engine = feed(trace.records, settings, live=live, progress=progress)
    for reason, count in trace.notes.rejected.items():
        engine.reject(reason, count)
    return Replay(engine, trace.notes.lines(), trace.sources)


def frame_batches(trace: Trace) -> Iterator[FrameBatch]:
    """Every frame, in no particular order."""
    for record in trace.records():
        if isinstance(record, Frame | FrameBatch):
            yield as_batch(record) if isinstance(record, Frame) else record
