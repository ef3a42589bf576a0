"""What `replay` asks of a fed engine, and what it gets back from it or from a cluster."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streameval.core.engine import Engine
from streameval.core.results.evaluation import Evaluation
from streameval.core.results.views import Verdict


class Question(NamedTuple):
    window: int | None
    between: tuple[int, int]
    with_verdicts: bool


class Answer(NamedTuple):
    evaluation: Evaluation
    verdicts: Iterable[Verdict]  # in time order
    notes: Sequence[str] = ()  # on the reading


def ask(engine: Engine, question: Question) -> Answer:
    evaluation = engine.evaluate(question.window, between=question.between)
    verdicts = engine.ledger(between=question.between) if question.with_verdicts else ()
    return Answer(evaluation, verdicts)
