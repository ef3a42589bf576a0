"""From files to an engine that has seen all of them, and what `replay` asks of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streameval.batch import StreamTable, join
from streameval.core.engine import Engine
from streameval.core.results.evaluation import Evaluation
from streameval.core.results.views import Verdict
from streameval.core.trials import PointsToTry
from streameval.records import Frame, FrameBatch
from streameval.replay.feeding import ReplayEngine, feed
from streameval.replay.trace import Trace
from streameval.settings import Settings
from streameval.traces.columns.frame_rows import holds_labels_alone
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.source import Source


@dataclass(frozen=True)
class Replay:
    engine: ReplayEngine
    notes: list[str]  # on how the files were read; the engine has the warnings
    sources: list[Source]


class Query(NamedTuple):
    window: int | None
    between: tuple[int, int]
    with_verdicts: bool


class Answer(NamedTuple):
    evaluation: Evaluation
    verdicts: Iterable[Verdict]  # in time order
    notes: Sequence[str] = ()  # on the reading


def ask(engine: Engine, query: Query) -> Answer:
    evaluation = engine.evaluate(query.window, between=query.between)
    verdicts = engine.ledger(between=query.between) if query.with_verdicts else ()
    return Answer(evaluation, verdicts)


def load(inputs: Inputs, settings: Settings, *, progress: bool = False, jobs: int = 1) -> Replay:
    """Evaluate the inputs, whatever the order of their rows. `jobs` parts are read at a time."""
    trace = Trace(find_sources(inputs, settings), settings, jobs=jobs, progress=progress)
    return load_trace(trace, settings, progress=progress)


def load_trace(
    trace: Trace, settings: Settings, *, progress: bool = False, points: PointsToTry | None = None
) -> Replay:
    live = any(source.is_state for source in trace.sources)
    if live:  # it judges the sidecar's assets, but need not keep to a sidecar's limits
        settings = settings.overridden(
            "live", horizon="48000d", max_streams=2**31, max_labels=2**31
        )
    engine = feed(trace.records, settings, live=live, progress=progress, points=points)
    trace.notes.survey.check()
    engine.set_roster(trace.notes.survey.roster())
    engine.reading_warnings = tuple(trace.notes.warnings())
    for reason, count in trace.notes.rejected.items():
        engine.reject(reason, count)
    return Replay(engine, trace.notes.remarks(), trace.sources)


def frame_batches(trace: Trace) -> Iterator[FrameBatch]:
    """Every frame, in no particular order."""
    for record in trace.records():
        if isinstance(record, Frame | FrameBatch) and not holds_labels_alone(record):
            yield join([record], StreamTable()) if isinstance(record, Frame) else record
