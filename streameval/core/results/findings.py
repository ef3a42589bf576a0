"""The facts behind the warnings of rule 10. Like tallies, they add up across shards."""

import math
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
from msgspec import Struct

from streameval.batch import DEFAULT
from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.context import Context
from streameval.core.assets.stream import Stream
from streameval.core.results.judgement import Judgement
from streameval.core.spans import contains
from streameval.names import skeleton
from streameval.records import ANY, Ints, StreamKey
from streameval.times import DAY, NEVER, SECOND

EXAMPLES = 3
_STALE = 7 * DAY
_UNJUDGED = {
    m.AWAITING_LABELS: "awaiting_labels",
    m.NOT_DUE: "not_due",
    m.BEFORE_START: "began_late",
    m.OFF_DUTY: "off_duty",
    m.FROZEN: "evicted_faults",
    m.OTHER_CLASS: "classes_do_not_meet",
    m.OTHER_ASSET: "assets_do_not_meet",
}


class Sightings(Struct, gc=False):
    """How often something was seen, where first in the order of names, and over what range."""

    count: int = 0
    examples: tuple[str, ...] = ()
    low: float = math.inf
    high: float = -math.inf

    def add(
        self, count: int, examples: Iterable[str], low: float = math.inf, high: float = -math.inf
    ) -> None:
        self.count += count
        if low < self.low:
            self.low = low
        if high > self.high:
            self.high = high
        for name in examples:
            has_place = len(self.examples) < EXAMPLES or name < self.examples[-1]
            if has_place and name not in self.examples:
                self.examples = tuple(sorted((*self.examples, name))[:EXAMPLES])


class Findings(dict[tuple[str, str, str], Sightings]):
    """By (fact, model, class). The last two are empty where they do not apply."""

    def of(self, fact: str, model: str = "", cls: str = "") -> Sightings:
        return self.get((fact, model, cls)) or self.setdefault((fact, model, cls), Sightings())

    def seen(self, fact: str, model: str = "", cls: str = "") -> Sightings:
        """As `of`, but it adds no entry."""
        return self.get((fact, model, cls)) or Sightings()

    def merge(self, other: "Findings") -> None:
        for key, finding in other.items():
            self.of(*key).add(finding.count, finding.examples, finding.low, finding.high)


def find(judgement: Judgement, at: int, known: Collection[Asset]) -> Findings:
    """What there is to say about one selection of a judgement. `known` need not be judged."""
    findings = Findings()
    _about_names(findings, judgement, known)
    _about_points(findings, judgement.context, known)
    bank, arrears = judgement.context.bank, judgement.context.arrears
    if waiting := len(bank.backlogs) + len(arrears.to_reopen) + arrears.retakes_labels:
        findings.of("deriving").add(waiting, ())
    columns = judgement.judged.T
    _about_faults(findings, judgement.context, columns[:, judgement.selected(at, columns)])
    sums, ranges = judgement.sums[: len(judgement.streams), at], judgement.ranges[:, at].tolist()
    sparse = (sums[:, m.COVERED] < sums[:, m.ELAPSED] - sums[:, m.COVERED]).tolist()
    for (where, stream), is_sparse in zip(judgement.streams, sparse, strict=True):
        asset = judgement.assets[where]
        _about_stream(findings, asset, stream)
        if (until := _old_keys_until(asset, stream)) > max(ranges[where][0], NEVER):
            findings.of("old_keys", stream.model).add(1, [asset.name], high=-(-until // SECOND))
        if _has_clock_jump(asset, stream, *ranges[where]):
            findings.of("clock_jump", stream.model).add(1, [asset.name])
        if is_sparse:
            findings.of("low_coverage", stream.model).add(1, [asset.name])
        (start, end), frozen = ranges[where], stream.frozen_before
        if stream.start < start < frozen or stream.start < end < frozen:
            findings.of("frozen_history").add(1, [asset.name])
    for asset, (start, end) in zip(judgement.assets, ranges, strict=True):
        ran_out, in_regimes = asset.faults.ran_out, asset.excluded_by_regime
        if ran_out and (count := sum(start <= t <= min(end, asset.clock) for t in ran_out)):
            findings.of("max_open").add(count, [asset.name])
        if asset.faults:
            findings.of("faults").add(len(asset.faults), [asset.name])
        if in_regimes and (count := sum(start <= t < end for t in in_regimes)):
            findings.of("excluded_by_regime").add(count, [asset.name])
        if asset.streams and asset.context.settings.label_delay is None:
            _about_mark(findings, asset, min(end, asset.clock))
    return findings


def _about_mark(findings: Findings, asset: Asset, end: int) -> None:
    if asset.mark == NEVER:
        findings.of("no_mark").add(1, [asset.name])
    elif (unjudged := end - asset.mark) > min(_STALE, max(0, end - asset.begins) // 4):
        findings.of("stale_mark").add(1, [asset.name], high=unjudged)


def _about_names(findings: Findings, judgement: Judgement, known: Iterable[Asset]) -> None:
    context, alike = judgement.context, defaultdict[tuple[str, ...], list[str]](list)
    for asset in judgement.assets:
        alike[skeleton(asset.name)].append(asset.name)
    # A sidecar may get a whole fleet's labels, so only a near match is a sign of a slip.
    for asset in known:
        if asset.judged or not (count := asset.labels.faults.count_standing()):
            continue
        if skeleton(asset.name) in alike:
            findings.of("misnamed_asset").add(count, [asset.name])
        else:
            findings.of("faults_elsewhere").add(1, [asset.name])
    for model in context.settings.models:
        for name in context.settings.narrowed_assets(model):
            if names := alike.get(skeleton(name)):
                findings.of("named_asset", model, name).add(1, [name] if name in names else names)


def _about_points(findings: Findings, context: Context, known: Iterable[Asset]) -> None:
    """Operating points that name no stream of frames."""
    for point in context.every_asset.points.standing():
        findings.of("common_points", point.model, point.cls or "").add(1, ())
    for asset in known:
        points = asset.labels.points
        # A sidecar may get the points of other sidecars' assets. One without an asset is a slip.
        if points.latest and (asset.judged or not context.live or asset.name == DEFAULT):
            for model, cls in {(point.model, point.cls) for point in points.standing()}:
                if not any(n == model and cls in (None, c) for n, c in asset.signals.frames):
                    findings.of("unused_point").add(1, [f"{asset.name}/{model}/{cls or '*'}"])


def _old_keys_until(asset: Asset, stream: Stream) -> int:
    """The end of the time that keeps what earlier keys made of it, or NEVER."""
    context, track, until = asset.context, stream.track, NEVER
    if track is not None and track.feed not in context.bank.backlogs:
        until = track.stale[1]
    if outdated := context.arrears.outdated:
        group = asset.name, context.settings.shadows.get(stream.model, stream.model)
        if group in outdated and group not in context.arrears.to_reopen:
            until = max(until, stream.frozen_before)
    return until


def _about_faults(findings: Findings, context: Context, columns: Ints) -> None:
    models, assets = context.models.names, context.assets.names
    verdicts = columns[m.VERDICT]
    judged = verdicts <= m.SILENT
    # A checksum of the faults that each model was judged on, to tell whether they are the same.
    salts = np.array([zlib.crc32(name.encode()) for name in assets], np.int64)
    marks = (columns[m.AT_ONSET] % 1_000_003 + 1) * (salts % 1009 + 1)[columns[m.OF_ASSET]] * judged
    checksums = np.zeros(len(models), np.int64)
    np.add.at(checksums, columns[m.OF_MODEL], marks)
    for model in np.flatnonzero(checksums).tolist():
        findings.of("judged_faults", models[model]).add(int(checksums[model]), [])
    misses = np.flatnonzero(judged & (columns[m.JUST_BEFORE] >= 0))
    missed_by = columns[m.OF_MODEL][misses]
    for model in np.flatnonzero(np.bincount(missed_by)).tolist():
        needed = columns[m.JUST_BEFORE][misses[missed_by == model]]
        findings.of("recent_misses", models[model]).add(len(needed), [])
        near = findings.of("just_before", models[model])
        near.add(int((needed > 0).sum()), [], high=int(needed.max()))
    too_short = judged & (columns[m.TOO_SHORT] > 0)
    odd = columns[:, too_short | (~judged & (verdicts != m.EXCLUDED))]
    facts = np.where(odd[m.VERDICT] <= m.SILENT, m.DETECTED, odd[m.VERDICT])
    by_class = (facts == m.DETECTED) | (facts == m.OTHER_CLASS)
    places = np.where(by_class, odd[m.OF_CLASS], odd[m.OF_ASSET])
    shape = (m.VERDICTS, len(models), max(len(assets), len(context.classes.names)))
    if not len(facts):
        return
    codes, counts = np.unique(
        np.ravel_multi_index((facts, odd[m.OF_MODEL], places), shape), return_counts=True
    )
    for (fact, model, place), count in zip(
        np.column_stack(np.unravel_index(codes, shape)).tolist(), counts.tolist(), strict=True
    ):
        names = context.classes.names if fact in (m.DETECTED, m.OTHER_CLASS) else assets
        if fact == m.OTHER_CLASS and names[place] == ANY:
            findings.of("unclassed", models[model]).add(count, [])
        findings.of(_UNJUDGED.get(fact, "short_window"), models[model]).add(count, [names[place]])


def _about_stream(findings: Findings, asset: Asset, stream: Stream) -> None:
    model, cls, track, alarms = stream.model, stream.cls, stream.track, stream.alarms
    findings.of("streams", model, cls).add(1, [asset.name])
    if track is None:
        findings.of("assumed_coverage", model).add(1, [asset.name])
        if _has_long_silence(asset, stream):
            findings.of("far_record", model).add(1, [asset.name])
    elif stream.has_frames and track.low <= track.high:
        sign = track.sign
        thresholds = [sign * track.confirm.threshold]
        thresholds += track.schedule["threshold"].tolist() if len(track.schedule) else ()
        over = track.high >= min(thresholds)
        fact = "crosses" if over and track.low < max(thresholds) else "over" if over else "under"
        low, high = sorted((sign * track.low, sign * track.high))
        findings.of(fact, model, cls).add(1, (), low, high)
        if len(track.schedule):
            findings.of("follows_points", model).add(1, ())
    if stream.has_frames and asset.context.every_asset.points.latest:
        for named in (cls, ""):
            findings.of("framed", model, named).add(1, ())
    records = asset.signals.alarms.get((model, cls))
    if stream.has_frames and records is not None and len(records.rows):
        findings.of("two_sources", model).add(1, [asset.name])
    if len(alarms):
        lasting = stream.has_frames or (alarms[:, 1] - alarms[:, 0] > 1).any()
        findings.of("lasting_alarms" if lasting else "instant_alarms", model).add(1, ())


def _has_clock_jump(asset: Asset, stream: Stream, start: int, end: int) -> bool:
    """Whether frames lie more than `max_jump` apart, with no exclusion or `retire` between."""
    if stream.track is None or not len(stream.track.jumps):
        return False
    before, after = stream.track.jumps.T
    middles = before // 2 + after // 2
    is_meant = contains(asset.exclusions, middles) | contains(stream.off_duty, middles)
    far = np.minimum(after, end) - stream.track.confirm.max_jump > np.maximum(before, start)
    return bool((far & ~is_meant).any())


def _has_long_silence(asset: Asset, stream: Stream) -> bool:
    """Whether an asset of alarms alone has no record for `max_jump`, as after a wrong year."""
    if asset.signals.started:
        return False
    key = StreamKey(asset.name, stream.model, stream.cls)
    max_jump = asset.context.settings.confirm(key).max_jump
    if asset.clock - stream.start <= max_jump:
        return False
    start = max(stream.start, stream.frozen_before)
    onsets = stream.targets.faults[:, m.ONSET]
    times = np.sort(np.concatenate(([start, asset.clock], stream.alarms[:, 0], onsets)))
    return bool(np.diff(times[times >= start]).max(initial=0) > max_jump)
