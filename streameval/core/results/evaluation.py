"""The result of judging: tallies, and the summary that is worked out from them."""

import functools
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from streameval.core.results.findings import Findings
from streameval.core.results.input_counts import InputCounts
from streameval.core.results.notices import Notice, notices
from streameval.core.results.tally import Tallies, by_model, merge_tallies, model_figures
from streameval.settings import Settings
from streameval.times import SECOND


class Evaluation(Struct, frozen=True, eq=False):
    settings: Settings
    tallies: Tallies
    input: InputCounts
    findings: Findings | None  # None where warnings were not asked for
    reading_warnings: tuple[str, ...] = ()  # what was assumed or left out in reading files

    def warnings(self) -> list[Notice]:
        if self.findings is None:
            return []
        of_reading = [Notice("reading", None, text) for text in self.reading_warnings]
        return of_reading + notices(self.tallies, self.findings, self.input, self.settings)

    def has_scores(self, model: str, cls: str) -> bool:
        """Whether any of these streams had a reading, and not only alarm records."""
        findings = self.findings or Findings()
        return any(findings.seen(side, model, cls).count for side in ("crosses", "over", "under"))

    def summary(self) -> dict[str, Any]:
        """What `replay --json` prints and /summary answers."""
        classes = by_model(self.tallies)
        models = {model: model_figures(each, self.settings) for model, each in classes.items()}
        warnings = self.warnings()
        return {
            "models": models,
            "sample": self.settings.sample / SECOND,
            "input": structs.asdict(self.input),
            "warnings": [str(warning) for warning in warnings],
            "warning_codes": [warning.code for warning in warnings],
        }


def merge_evaluations(parts: Sequence[Evaluation]) -> Evaluation:
    """Add up shards that hold different assets and were given the same roster."""
    findings = Findings()
    for part in parts:
        findings.merge(part.findings or Findings())
    counts = functools.reduce(InputCounts.combined, (part.input for part in parts))
    return Evaluation(parts[0].settings, merge_tallies(p.tallies for p in parts), counts, findings)
