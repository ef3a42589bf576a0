"""A limit of `[gates]`, and the report's rule for it: the whole interval decides.

A gate does not take a figure at its face where the way it is counted flatters a model: class
streams multiply the negatives, data that stops early hides misses, and an alarm that is stuck on
has few pieces. `python -m bench false_go` simulates each of these.
"""

from typing import NamedTuple

from msgspec import structs

from streameval.core.confidence.evidence import STUCK, Cell, Evidence
from streameval.core.confidence.intervals import Interval
from streameval.records import ANY
from streameval.setting_keys import Gates
from streameval.settings import Settings
from streameval.times import DAY, SECOND

PASS, FAIL, OPEN = "pass", "fail", "open"
GATE_METRICS = {
    "min_recall": "recall",
    "max_fpr": "fpr",
    "max_false_alarms_per_day": "false_alarms_per_day",
    "max_delay_p95": "delay_p95",
    "min_score": "score",
}


class Gate(NamedTuple):
    name: str
    limit: float  # a delay is in seconds
    cls: str | None

    @property
    def metric(self) -> str:
        return GATE_METRICS[self.name]

    def admits(self, value: float | None) -> bool:
        if value is None:
            return False
        return value >= self.limit if self.name.startswith("min") else value <= self.limit

    def interval(self, evidence: Evidence, scale: float = 1.0) -> Interval:
        """What it holds to its limit. `evidence` is that of its `scope`."""
        readings = [evidence]
        if self.metric in ("fpr", "score") and has_class_streams(evidence):
            readings.append(_as_one_stream(evidence, pooled=self.metric == "fpr"))
        worst = min if self.name.startswith("min") else max
        found = [reading.interval(self.metric, scale) for reading in readings]
        known = [each.estimate for each in found if each.estimate is not None]
        lows = [each.low for each in found]
        if self.metric in ("recall", "score") and evidence.total.not_due:
            missed = (reading.changed(_with_not_due_missed) for reading in readings)
            lows += [reading.interval(self.metric, scale).low for reading in missed]
        return Interval(worst(known, default=None), worst(lows), worst(e.high for e in found))

    def status(self, evidence: Evidence, scale: float = 1.0) -> str:
        if self.is_stuck(evidence):
            return FAIL
        interval = self.interval(evidence, scale)
        ends = self.admits(interval.low) + self.admits(interval.high)
        return OPEN if interval.estimate is None else (FAIL, OPEN, PASS)[ends]

    def is_stuck(self, evidence: Evidence) -> bool:
        """Whether it would pass an alarm that never ends, and the model's hardly does."""
        if self.metric != "false_alarms_per_day":
            return False
        allowed_share = self.limit * evidence.settings.sample / DAY
        return allowed_share > STUCK and evidence.ringing_share > STUCK

    def scope(self, evidence: Evidence) -> Evidence:
        return evidence if self.cls is None else evidence.for_class_gates(self.cls)


def has_class_streams(evidence: Evidence) -> bool:
    return sum(tally.has_stream for tally in evidence.classes.values()) > 1


def _as_one_stream(evidence: Evidence, *, pooled: bool) -> Evidence:
    """With the assets' fault-free time shared among the classes, and not counted for each."""
    share = evidence.healthy_days * DAY / (sum(evidence.column("fault_free_time")) or 1)

    def change(cell: Cell) -> Cell:
        false, time = cell.tally.fault_free_false, round(cell.tally.fault_free_time * share)
        tally = structs.replace(cell.tally, false_alarms=false, healthy_on=0, healthy_off=time)
        return cell._replace(tally=tally, cls=ANY if pooled else cell.cls)

    return evidence.changed(change)


def _with_not_due_missed(cell: Cell) -> Cell:
    """Where the data stops inside a window, a detection counts at once but a miss never does."""
    if not (tally := cell.tally).not_due:
        return cell
    return cell._replace(tally=structs.replace(tally, silent=tally.silent + tally.not_due))


def gates_of(settings: Settings) -> list[Gate]:
    tables: dict[str | None, Gates] = {None: settings.gates}
    tables.update(settings.class_gates.items())
    return [
        Gate(name, limit / SECOND if name == "max_delay_p95" else limit, cls)
        for cls, table in tables.items()
        for name in GATE_METRICS
        if (limit := getattr(table, name)) is not None
    ]
