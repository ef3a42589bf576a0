"""A snapshot of the engine as Prometheus series."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from streameval import __version__
from streameval.core.confidence.gate import gates_of
from streameval.core.confidence.intervals import rests_on_few_faults
from streameval.core.confidence.live_gates import STATUSES, fault_shortfall, recall_gate
from streameval.core.results.findings import Findings
from streameval.core.results.reviewed import alarm_figures
from streameval.core.results.tally import Tally, by_model, diagnosis, figures, ratio, total
from streameval.live.monitoring.asset_series import asset_details, asset_states
from streameval.live.monitoring.counters import Counters
from streameval.live.monitoring.metric_list import DELAY_BUCKETS, NOTE_CODE, Series
from streameval.live.monitoring.scrape import Scrape
from streameval.settings import Settings
from streameval.times import NEVER, SECOND

_RATIOS = {
    "recall_ratio": "recall",
    "precision_ratio": "precision",
    "f1_ratio": "f1",
    "false_positive_ratio": "fpr",
}
_INTERVALS = {
    "recall_bound_ratio": "recall",
    "false_alarms_per_hour_bound": "false_alarms_per_hour",
}
_BOUNDS = np.array([round(bound * SECOND) for bound in DELAY_BUCKETS])


def all_series(scrape: Scrape, now: int, counters: Counters | None = None) -> list[Series]:
    """Health always, then as many whole groups as `max_series` has room for."""
    groups = [list(_health(scrape, now)), *_groups(scrape, now)]
    if counters is not None:
        is_deriving = (scrape.whole.findings or Findings()).seen("deriving").count > 0
        groups = counters.steady(groups, scrape.taken, is_deriving=is_deriving)
    groups += asset_states(scrape)
    series = groups[0]
    room, dropped = scrape.whole.settings.live.max_series - len(series) - 1, 0
    for group in groups[1:]:
        if len(group) <= room:
            series += group
            room -= len(group)
        else:
            dropped += len(group)
    # These are only for looking at, so their loss is not among `series_dropped`, which alerts.
    series += asset_details(scrape, 0 if dropped else room)
    return [*series, ("series_dropped", (), dropped)]


def _groups(scrape: Scrape, now: int) -> Iterator[list[Series]]:
    """The most important first. Part of a group would give a wrong sum, so none is split."""
    settings = scrape.whole.settings
    models = by_model(scrape.whole.tallies)
    windows = {name: by_model(evaluation.tallies) for name, evaluation in scrape.windows.items()}
    warnings: dict[str | None, Counter[str]] = {
        None: Counter(NOTE_CODE for _ in scrape.health.notes)
    }
    for notice in scrape.whole.warnings():
        warnings.setdefault(notice.model, Counter())[notice.code] += 1
    yield [("warnings", ("", code), n) for code, n in warnings[None].items()]
    yield list(_settings(scrape, now))
    retired, recent = scrape.retired_models(), Counter[str]()
    for activity in scrape.activity.values():
        recent.update(activity.recent_alarms)
    names = sorted(models, key=lambda model: model in settings.shadows)
    for model in names:
        group = list(_verdicts(model, total(models[model].values()), scrape))
        group += [("warnings", (model, code), n) for code, n in warnings.get(model, {}).items()]
        group += [("recent_alarms", (model,), recent[model]), *_gates(model, scrape)]
        if model in retired:
            group.append(("model_retired", (model,), 1))
        if model in settings.shadows:
            group.append(("shadow_info", (model, settings.shadows[model]), 1))
        for window, tallies in windows.items():
            group += _rolling((model, window), tallies.get(model, {}), settings)
        yield group
    yield list(_costs({cls for _, cls in scrape.whole.tallies}, settings))
    for model in names:
        yield [
            series
            for window, tallies in windows.items()
            for cls in models[model]
            for series in _class((model, window, cls), tallies.get(model, {}).get(cls, Tally()))
        ]
    for part in (_reviews, _diagnosis):
        for model in names:
            yield [
                series
                for window, tallies in windows.items()
                for series in part((model, window), tallies.get(model, {}))
            ]


def _settings(scrape: Scrape, now: int) -> Iterator[Series]:
    settings = scrape.whole.settings
    yield "settings_checksum", (), zlib.crc32(settings.judging().encode())
    for gate in gates_of(settings):
        yield "gate_limit", (gate.name, gate.cls or ""), gate.limit
    if (delay := settings.label_delay) is not None:
        newest = max((activity.mark for activity in scrape.activity.values()), default=NEVER)
        yield "label_delay_seconds", (), delay / SECOND
        yield "mark_age_seconds", (), max(0, now - newest) / SECOND if newest > NEVER else None


def _gates(model: str, scrape: Scrape) -> Iterator[Series]:
    recall = recall_gate(scrape.whole.settings)
    yield "recall_limit_ratio", (model,), recall.limit
    shortfall = fault_shortfall(recall, scrape.snapshot.judgement, model)
    yield "recall_shortfall_ratio", (model,), shortfall
    for gate, status, shortfall in scrape.gates.get(model, ()):
        labels = (model, gate.name, gate.cls or "")
        yield "gate_shortfall_ratio", labels, shortfall
        for each in STATUSES:
            yield "gate_status", (*labels, each), each == status


def _rolling(
    labels: tuple[str, str], classes: Mapping[str, Tally], settings: Settings
) -> Iterator[Series]:
    tally = total(classes.values())
    block = figures(classes, settings)
    for name, key in _RATIOS.items():
        for level in ("events", "seconds"):
            yield name, (*labels, level), block[level][key]
    yield "false_alarms_per_hour", labels, block["false_alarms_per_hour"]
    yield "delay_median_seconds", labels, block["delay"]["median"]
    yield "delay_p95_seconds", labels, block["delay"]["p95"]
    yield "cost_score", labels, block["cost"]["score"]
    yield "cost_score_never", labels, block["cost"]["score_never"]
    yield "coverage_ratio", labels, block["coverage"]
    bounds = block["plain_intervals"]
    for name, key in _INTERVALS.items():
        for end in ("low", "high"):
            is_defined = bounds[key]["estimate"] is not None
            yield name, (*labels, end), bounds[key][end] if is_defined else None
    if rests_on_few_faults(tally):
        yield "few_faults", labels, 1
    yield from _counts("", labels, tally)
    yield "fault_free_false_positives", labels, block["fault_free"]["false_alarms"]
    yield "fault_free_seconds", labels, block["fault_free"]["seconds"]
    within = np.searchsorted(np.sort(tally.delays), _BOUNDS, side="right").tolist()
    for bound, count in zip(DELAY_BUCKETS, within, strict=True):
        yield "delay_seconds_bucket", (*labels, str(bound)), count
    yield "delay_seconds_bucket", (*labels, "+Inf"), len(tally.delays)


def _counts(prefix: str, labels: tuple[str, ...], tally: Tally) -> Iterator[Series]:
    yield f"{prefix}true_positives", labels, tally.detected
    yield f"{prefix}false_negatives", labels, tally.missed
    yield f"{prefix}false_positives", labels, tally.false_alarms
    yield f"{prefix}healthy_seconds", labels, tally.healthy / SECOND


def _class(labels: tuple[str, ...], tally: Tally) -> Iterator[Series]:
    yield "class_recall_ratio", labels, ratio(tally.detected, tally.judged)
    yield from _counts("class_", labels, tally)


def _reviews(labels: tuple[str, str], classes: Mapping[str, Tally]) -> Iterator[Series]:
    tally = total(classes.values())
    alarms = alarm_figures(tally)
    for review in ("explained", "real", "nuisance", "unsure", "unreviewed"):
        yield "alarms_by_review", (*labels, review), alarms[review]
    yield "alarms_in_zone", labels, tally.in_zone
    for bound, share in alarms["worth_raising"].items():
        yield "worth_raising_ratio", (*labels, bound), share
    if (sample := alarms["sample"])["reviewed"]:
        yield "sampled_alarms", labels, sample["reviewed"]
        for bound in ("estimate", "low", "high"):
            yield "sampled_worth_raising_ratio", (*labels, bound), sample[bound]


def _diagnosis(labels: tuple[str, str], classes: Mapping[str, Tally]) -> Iterator[Series]:
    if (found := diagnosis(classes)) is not None:
        yield "wrong_class_faults", labels, found["wrong_class"]
        for cls, row in found["confusion"].items():
            yield from (("diagnosed_faults", (*labels, cls, named), n) for named, n in row.items())
        for cls, count in found["undetected"].items():
            yield "undetected_faults", (*labels, cls), count


def _costs(classes: Iterable[str], settings: Settings) -> Iterator[Series]:
    for cls in sorted(classes):
        yield "class_miss_cost", (cls,), settings.cost(cls).miss
        yield "class_false_alarm_cost", (cls,), settings.cost(cls).false_alarm


def _verdicts(model: str, tally: Tally, scrape: Scrape) -> Iterator[Series]:
    snapshot = scrape.snapshot
    for verdict in ("detected", "missed", "false_alarm"):
        key = (model, verdict)
        yield "verdicts_given_total", key, snapshot.given.get(key, 0)
        yield "verdicts_withdrawn_total", key, snapshot.withdrawn.get(key, 0)
    for reason in ("late", "no_data", "silent", *["already_on"] * scrape.whole.settings.any_fresh):
        yield "missed_faults", (model, reason), getattr(tally, reason)
    for verdict in ("pending", "unwatched", "excluded"):
        yield "unjudged_faults", (model, verdict), getattr(tally, verdict)
    yield "alarms_raised_total", (model,), snapshot.given.get((model, "alarm"), 0)


def _health(scrape: Scrape, now: int) -> Iterator[Series]:
    health, counts = scrape.health, scrape.snapshot.input
    yield "build_info", (__version__, health.kernels), 1
    for kind, count in {**counts.records, "frame": counts.frames}.items():
        yield "records_total", (kind,), count
    for reason, count in counts.rejected.items():
        yield "records_rejected_total", (reason,), count
    for source, up in (("mqtt", health.mqtt_connected), ("labels", health.label_file_ok)):
        if up is not None:
            yield "source_up", (source,), up
    last_label = health.started if health.last_label is None else health.last_label
    plain = {
        "sample_seconds": scrape.whole.settings.sample / SECOND,
        "start_time_seconds": health.started / SECOND,
        "ready": health.ready,
        "messages_total": health.messages,
        "duplicate_messages_total": health.duplicate_messages,
        "sequence_gaps_total": health.sequence_gaps,
        "records_past_horizon_total": counts.past_horizon,
        "duplicate_frames_total": counts.duplicates,
        "late_frames_total": counts.late,
        "evicted_total": counts.evicted,
        "clock_steps_total": sum(health.clock_steps.values()),
        "label_age_seconds": max(0, now - last_label) / SECOND,
        "settings_ok": health.settings_ok,
    }
    if health.journal_bytes is not None:
        plain |= {"journal_bytes": health.journal_bytes, "disk_full": health.disk_full}
    if (state := health.state) is not None:
        plain |= {"state_cap_bytes": state.cap or 0}
        plain |= {} if state.cap_days is None else {"state_cap_seconds": state.cap_days * 86_400}
        for name, tier in state.tiers.items():
            yield "state_bytes", (name,), tier.bytes
            if tier.since is not None:
                yield "state_oldest_time_seconds", (name,), tier.since / SECOND
    for name, value in plain.items():
        yield name, (), value
