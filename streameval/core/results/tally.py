"""Tallies add up across streams, time and machines. Ratios are worked out last."""

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct, field

from streameval.core.confidence.intervals import tally_intervals
from streameval.core.results.reviewed import alarm_figures
from streameval.records import ANY, Ints
from streameval.settings import Settings
from streameval.times import DAY, HOUR, NEVER, SECOND, format_time


def _no_samples() -> Ints:
    return np.empty(0, np.int64)


class Tally(Struct, eq=False, gc=False):
    """What one model did on one class. Times are nanoseconds."""

    # Faults, under their own class.
    detected: int = 0
    late: int = 0
    no_data: int = 0
    already_on: int = 0
    silent: int = 0
    pending: int = 0
    excluded: int = 0
    unwatched: int = 0
    not_due: int = 0  # of the pending ones: the data stops before their window ends
    borrowed: int = 0  # detected or missed, by a stream that is not of their class
    # False pieces and time, under the stream's class.
    false_alarms: int = 0
    faulty_on: int = 0
    faulty_off: int = 0
    healthy_on: int = 0
    healthy_off: int = 0
    covered: int = 0
    elapsed: int = 0  # from the stream's start to the cutoff, while on duty
    # The same outside the zones of all the asset's faults, whatever their class.
    fault_free_false: int = 0
    fault_free_time: int = 0
    # Alarms, by the first of these that they overlap.
    in_zone: int = 0
    in_exclusion: int = 0
    real: int = 0
    nuisance: int = 0
    unsure: int = 0
    unreviewed: int = 0
    # Those of the reviewed ones that were drawn, and that a `sampled` review overlaps.
    drawn_real: int = 0
    drawn_nuisance: int = 0
    drawn_unsure: int = 0
    # Fault-free time that is healthy for at least one of the model's streams. Each asset's
    # stands under one of the model's classes, so only the sum over them means anything.
    fault_free_asset_time: int = 0
    # One sample of each per detection, in the same order.
    delays: Ints = field(default_factory=_no_samples)
    leads: Ints = field(default_factory=_no_samples)
    named: dict[str, int] = {}  # judged faults by the class that the model named; ANY: none
    has_stream: bool = False
    since: int = NEVER  # stored history before this lacks the fault-free and alarm counts

    @property
    def missed(self) -> int:
        return self.late + self.no_data + self.already_on + self.silent

    @property
    def judged(self) -> int:
        return self.detected + self.missed

    @property
    def healthy(self) -> int:
        return self.healthy_on + self.healthy_off

    def true_negatives(self, sample: int) -> int:
        """Holds for one (model, class), after the sum over assets."""
        return max(0, self.negatives(sample) - self.false_alarms)

    def chances(self, sample: int) -> int:
        """FP + TN: how often it could have raised a false alarm."""
        return max(self.false_alarms, self.negatives(sample))

    def negatives(self, sample: int) -> int:
        return (2 * self.healthy + sample) // (2 * sample)


_FIELDS = Tally.__struct_fields__
COUNTS = _FIELDS[: _FIELDS.index("delays")]
_counts_of = attrgetter(*COUNTS)
FAULT_FIELDS = (*_FIELDS[: _FIELDS.index("false_alarms")], "delays", "leads", "named")
Tallies = dict[tuple[str, str], Tally]  # by (model, class)


def total(tallies: Iterable[Tally]) -> Tally:
    parts = list(tallies)
    if len(parts) <= 1:
        return parts[0] if parts else Tally()
    return Tally(
        **dict(zip(COUNTS, map(sum, zip(*map(_counts_of, parts), strict=True)), strict=True)),
        delays=np.concatenate([part.delays for part in parts]),
        leads=np.concatenate([part.leads for part in parts]),
        named=dict(sum((Counter(part.named) for part in parts if part.named), Counter[str]())),
        has_stream=any(part.has_stream for part in parts),
        since=max(part.since for part in parts),
    )


def merge_tallies(parts: Iterable[Tallies]) -> Tallies:
    groups: dict[tuple[str, str], list[Tally]] = {}
    for part in parts:
        for key, tally in part.items():
            groups.setdefault(key, []).append(tally)
    return {key: total(group) for key, group in groups.items()}


def by_model(tallies: Tallies) -> dict[str, dict[str, Tally]]:
    """Each model's tallies by class, both in the order of their names."""
    models: dict[str, dict[str, Tally]] = {}
    for model, cls in sorted(tallies):
        models.setdefault(model, {})[cls] = tallies[model, cls]
    return models


def ratio(numerator: float, denominator: float) -> float | None:
    """None, never 0, when it is undefined."""
    return numerator / denominator if denominator else None


def matrix_ratios(tp: int, fn: int, fp: int, tn: int) -> dict[str, float | None]:
    return {
        "accuracy": ratio(tp + tn, tp + fn + fp + tn),
        "recall": ratio(tp, tp + fn),
        "precision": ratio(tp, tp + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "fpr": ratio(fp, fp + tn),
        "fnr": ratio(fn, tp + fn),
    }


def figures(classes: Mapping[str, Tally], settings: Settings) -> dict[str, Any]:
    """One model's block of the summary, over the classes given."""
    all_ = total(classes.values())
    tn = sum(tally.true_negatives(settings.sample) for tally in classes.values())
    events = {"tp": all_.detected, "fn": all_.missed, "fp": all_.false_alarms, "tn": tn}
    ns = {
        "tp": all_.faulty_on,
        "fn": all_.faulty_off,
        "fp": all_.healthy_on,
        "tn": all_.healthy_off,
    }
    unjudged = {"pending": all_.pending, "excluded": all_.excluded, "unwatched": all_.unwatched}
    free_time = fault_free_time(classes)
    return {
        "events": events | unjudged | matrix_ratios(**events),
        "seconds": {key: value / SECOND for key, value in ns.items()} | matrix_ratios(**ns),
        "missed": {"late": all_.late, "no_data": all_.no_data, "silent": all_.silent}
        | ({"already_on": all_.already_on} if settings.any_fresh else {}),
        "false_alarms_per_hour": ratio(all_.false_alarms * HOUR, all_.healthy),
        "plain_intervals": tally_intervals(all_),
        "coverage": ratio(all_.covered, all_.elapsed),
        "judged": ratio(all_.judged, all_.judged + all_.pending + all_.unwatched),
        "delay": _quantiles(all_.delays),
        "lead": _quantiles(all_.leads),
        "cost": cost_figures(classes, settings),
        "fault_free": {
            "false_alarms": all_.fault_free_false,
            "seconds": free_time / SECOND,
            "false_alarms_per_day": ratio(all_.fault_free_false * DAY, free_time),
            "since": _since(all_),
        },
        "alarms": alarm_figures(all_) | {"since": _since(all_)},
    }


def model_figures(classes: Mapping[str, Tally], settings: Settings) -> dict[str, Any]:
    """A model's whole block of the summary."""
    by_class = {cls: figures({cls: tally}, settings) for cls, tally in classes.items()}
    # A stream of class `any` counts its detections under the faults' classes and its false
    # alarms under its own, so neither class has both parts of a precision.
    any_lends = any(tally.borrowed for tally in classes.values())
    for cls, tally in classes.items():
        if any_lends if cls == ANY else tally.borrowed and not tally.has_stream:
            by_class[cls]["events"] |= {"precision": None, "f1": None}
    return figures(classes, settings) | {"diagnosis": diagnosis(classes), "classes": by_class}


def fault_free_time(classes: Mapping[str, Tally]) -> int:
    """What `max_false_alarms_per_day` divides by, for all of a model's classes or for one."""
    tallies = classes.values()
    if sum(tally.has_stream for tally in tallies) > 1:
        return sum(tally.fault_free_asset_time for tally in tallies)
    return sum(tally.fault_free_time for tally in tallies)


def diagnosis(classes: Mapping[str, Tally]) -> dict[str, Any] | None:
    """Which class was named for which. None for a model that can name none."""
    if not any(tally.has_stream for cls, tally in classes.items() if cls != ANY):
        return None
    rows = {cls: dict(sorted(tally.named.items())) for cls, tally in classes.items()}
    undetected = {cls: row.pop(ANY) for cls, row in rows.items() if ANY in row}
    return {
        "confusion": {cls: row for cls, row in rows.items() if row},
        "undetected": undetected,
        "wrong_class": sum(sum(row.values()) - row.get(cls, 0) for cls, row in rows.items()),
        "since": _since(max(classes.values(), key=lambda tally: tally.since)),
    }


def _since(tally: Tally) -> str | None:
    return None if tally.since == NEVER else format_time(tally.since)


def _quantiles(samples: Ints) -> dict[str, float | None]:
    # numpy's linear interpolation, without the 100 µs that np.quantile takes to set itself up.
    ordered, result = np.sort(samples), dict[str, float | None](count=len(samples))
    for name, share in (("median", 0.5), ("p95", 0.95), ("p99", 0.99), ("max", 1.0)):
        result[name] = None
        if len(ordered):
            rank, part = divmod(share * (len(ordered) - 1), 1)
            low, high = int(ordered[int(rank)]), int(ordered[int(rank) + (part > 0)])
            result[name] = (low + (high - low) * part) / SECOND
    return result


def cost_figures(classes: Mapping[str, Tally], settings: Settings) -> dict[str, float | None]:
    loss = never = always = 0.0
    for cls, tally in classes.items():
        cost = settings.cost(cls)
        loss += cost.miss * tally.missed + cost.false_alarm * tally.false_alarms
        never += cost.miss * tally.judged
        always += cost.false_alarm * tally.chances(settings.sample)
    worst = never + always
    return {
        "loss": loss,
        "score": ratio(worst - loss, worst),
        "score_never": ratio(always, worst),
        "score_always": ratio(never, worst),
    }
