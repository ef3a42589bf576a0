"""The scoring rules, written as plainly as possible, to check the engine against.

It imports nothing of the product, keeps every record and works everything out afresh. It takes
valid records as maps, with numbers for times, and the settings as a mapping shaped like the file.
A set of times is a list of half-open (start, end) pairs, in nanoseconds.
"""

import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import pairwise
from math import floor, inf, isnan
from types import SimpleNamespace

import numpy as np

SECOND = 10**9
YEAR_1971, YEAR_2000 = 31_536_000 * SECOND, 946_684_800 * SECOND
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND}
UNITS |= {"m": 60 * SECOND, "h": 3600 * SECOND, "d": 86400 * SECOND}
ALWAYS = (-inf, inf)
POINT_KEYS = ("threshold", "clear_threshold", "frames", "clear_frames")
MISSED = ("late", "no_data", "already_on", "silent")
REVIEWED = ("real", "nuisance", "unsure")


# Sets of times


def union(spans):
    result = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(result[-1][1], end))
        else:
            result.append((start, end))
    return result


def both(these, those):
    return union((max(a, c), min(b, d)) for a, b in these for c, d in those if a < d and c < b)


def less(these, those):
    edges = [-inf, *(edge for span in union(those) for edge in span), inf]
    return both(these, list(zip(edges[::2], edges[1::2], strict=True)))


def holds(spans, t):
    return any(start <= t < end for start, end in spans)


def length(spans):
    return sum(end - start for start, end in spans)


# Settings and records


def duration(value):
    if isinstance(value, str):
        number, unit = re.fullmatch(r"([\d.]+)([a-z]+)", value).groups()
        return round(Fraction(number) * UNITS[unit])
    return None if value is None else round(Fraction(str(value)) * SECOND)


def layered(plain, durations, *tables):
    """Defaults, overridden by each table in turn."""
    keys = plain | durations
    for table in tables:
        keys |= table
    return SimpleNamespace(**keys | {key: duration(keys[key]) for key in durations})


def followed(settings, model):
    shadow = settings.get("shadows", {}).get(model)
    return model if shadow is None else shadow.get("model", "default")


def confirm_settings(settings, asset, model, cls):
    own = settings.get("models", {}).get(followed(settings, model), {})
    return layered(
        {"threshold": 0.5, "direction": "above", "frames": 1, "clear_frames": 1}
        | {"clear_threshold": None},
        {"period": None, "max_gap": None, "max_jump": "365d"},
        settings.get("confirm", {}),
        own,
        own.get("by_class", {}).get(cls, {}),
        own.get("by_asset", {}).get(asset, {}),
        settings.get("shadows", {}).get(model, {}),
    )


def class_settings(settings, cls):
    return layered(
        {"miss": 1, "false_alarm": 1, "fresh": False},
        {"early": 0, "grace": 0, "merge_gap": 0, "max_open": "7d"}
        | {"deadline": None, "assumed_duration": None},
        settings.get("match", {}),
        settings.get("cost", {}),
        settings.get("classes", {}).get(cls, {}),
    )


class Row:
    """A record with its defaults filled in and its times in nanoseconds."""

    def __init__(self, raw):
        raw = {key: value for key, value in raw.items() if value not in (None, "")}
        self.type, self.cls = raw["type"], str(raw.get("class", "any"))
        self.asset, self.model = str(raw.get("asset", "default")), str(raw.get("model", "default"))
        self.stream = (self.asset, self.model, self.cls)
        unit = UNITS[raw.get("unit", "s")]
        self.t, self.end, self.received, self.emitted = (
            nanoseconds(raw.get(key), unit) for key in ("t", "end", "received", "emitted")
        )
        if self.end is not None:
            self.end = max(self.end, self.t + 1)
        self.raised = self.t if self.emitted is None else self.emitted
        self.score = None if isnan(raw.get("score", np.nan)) else raw["score"]
        self.id, self.rev = str(raw["id"]) if "id" in raw else None, raw.get("rev", 0)
        self.idle = raw.get("idle", False)
        self.given = {key: raw[key] for key in POINT_KEYS if key in raw}
        self.named_class = str(raw["class"]) if "class" in raw else None
        self.open, self.retracted = raw.get("open", False), raw.get("retracted", False)
        self.name, self.verdict = raw.get("name"), raw.get("verdict")
        self.sampled = raw.get("sampled", False)


def nanoseconds(value, unit):
    if isinstance(value, float):
        return round(Fraction(value) * unit / 1000) * 1000
    return None if value is None else value * unit


def read(records, settings):
    """Rows by type. A batch is its frames, and a shadow has a copy of its model's records."""
    rows = defaultdict(list)
    for raw in records:
        while (asset := str(raw.get("asset", "default"))) in settings.get("aliases", {}):
            raw = raw | {"asset": settings["aliases"][asset]}
        singles = [raw]
        if isinstance(raw.get("t"), list):
            columns = [key for key in raw if isinstance(raw[key], list)]
            singles = [raw | {key: raw[key][i] for key in columns} for i in range(len(raw["t"]))]
        for single in singles:
            row = Row(single)
            rows[row.type].append(row)
            if row.type in ("frame", "heartbeat", "alarm", "retire"):
                for shadow in settings.get("shadows", {}):
                    if followed(settings, shadow) == row.model:
                        rows[row.type].append(Row(single | {"model": shadow}))
    return rows


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


# Rule 1: frames give coverage


def without_duplicates(frames, confirm):
    def rank(frame):
        sign = -1 if confirm.direction == "above" else 1
        received = frame.t if frame.received is None else frame.received
        return frame.score is None, sign * (frame.score or 0), frame.raised, received

    return [min(same, key=rank) for _, same in sorted(grouped(frames, lambda f: f.t).items())]


def without_strays(frames, confirm):
    near = set()
    for first, second in pairwise(frames):
        if second.t - first.t <= confirm.max_jump:
            near |= {first.t, second.t}
    return [frame for frame in frames if frame.t in near] or frames


def reaches(frames, confirm):
    """For each frame: where its cover ends, and whether a gap or the end of the data follows."""
    steps = [second.t - first.t for first, second in pairwise(frames)]
    period = first_period = confirm.period or lower_median(steps[:9] or [SECOND])
    since_change = []
    for frame, step in zip(frames, [*steps, inf], strict=False):
        max_gap = confirm.max_gap or 5 * period
        yield frame, frame.t + (min(period, step) if step > max_gap else step), step > max_gap
        nine = since_change = [*since_change, step][-9:]
        odd = all(each > max_gap for each in nine) or all(5 * each < period for each in nine)
        if len(nine) == 9 and odd and not (confirm.period or confirm.max_gap):
            period, since_change = max(first_period, lower_median(nine)), []


def lower_median(steps):
    return sorted(steps)[(len(steps) - 1) // 2]


# Rule 2: confirmation gives alarms


@dataclass
class Alarm:
    start: int
    end: float
    raised: int
    open: bool = False
    run: tuple = ()  # the frames that confirmed it
    pieces: list = field(default_factory=list)  # the starts of its FPs, as ranges


def keys_at(t, confirm, points, own):
    """The keys in force at `t`. `points` are those of the stream, and `own` a shadow's keys."""
    keys = {key: getattr(confirm, key) for key in POINT_KEYS}
    if keys["clear_threshold"] is None:
        keys["clear_threshold"] = keys["threshold"]
    for when in sorted({point.t for point in points if point.t <= t}):
        given = {}
        now = [point for point in points if point.t == when]
        for point in sorted(now, key=lambda p: (p.asset != "*", bool(p.named_class), p.id or "")):
            given |= {key: value for key, value in point.given.items() if key not in own}
        if "clear_threshold" in own:
            given["clear_threshold"] = confirm.clear_threshold
        if "threshold" in given and "clear_threshold" not in given:
            distance = Decimal(str(keys["threshold"])) - Decimal(str(keys["clear_threshold"]))
            given["clear_threshold"] = float(Decimal(str(given["threshold"])) - distance)
        keys |= given
        calmer = min if confirm.direction == "above" else max
        keys["clear_threshold"] = calmer(keys["threshold"], keys["clear_threshold"])
    return SimpleNamespace(**keys)


def confirmed_alarms(frames, confirm, points=(), own=()):
    def over(score, threshold):
        return score >= threshold if confirm.direction == "above" else score <= threshold

    alarms, on, run, quiet = [], False, [], 0
    for frame, covered_to, gap_follows in reaches(frames, confirm):
        keys = keys_at(frame.t, confirm, points, own)
        if frame.score is None:
            on, run = False, []
        elif on:
            quiet = 0 if over(frame.score, keys.clear_threshold) else quiet + 1
            on = quiet < keys.clear_frames
        else:
            run = [*run, frame] if over(frame.score, keys.threshold) else []
            if len(run) >= keys.frames:
                alarms.append(Alarm(frame.t, covered_to, frame.raised, run=tuple(run)))
                on, run, quiet = True, [], 0
        if on:
            alarms[-1].end = covered_to
        if gap_follows:
            on, run = False, []
    return alarms


def merged_alarms(alarms):
    merged = []
    for alarm in sorted(alarms, key=lambda alarm: alarm.start):
        if merged and alarm.start < merged[-1].end:
            last = merged[-1]
            # Of two raised at once, the one that frames confirmed gives the parts of the delay.
            first = min(last, alarm, key=lambda alarm: (alarm.raised, not alarm.run))
            merged[-1] = Alarm(last.start, max(last.end, alarm.end), first.raised, run=first.run)
        else:
            merged.append(alarm)
    return merged


# Rule 3: ground truth can be late, amended and retracted


def standing(rows, identity):
    best = {}
    for row in rows:
        if identity(row) not in best or row.rev >= best[identity(row)].rev:
            best[identity(row)] = row
    return [row for row in best.values() if not row.retracted]


def merged_faults(rows, match):
    """The faults of one asset and class."""
    cascades, latest = [], -inf
    for row in sorted(rows, key=lambda row: row.t):
        if row.t > latest + match.merge_gap:
            cascades.append([])
        cascades[-1].append(row)
        latest = max(latest, row.t if row.end is None else row.end)

    assumed = next(
        d for d in (match.assumed_duration, match.deadline, 60 * SECOND) if d is not None
    )
    next_onsets = [*(members[0].t for members in cascades[1:]), inf]
    for members, next_onset in zip(cascades, next_onsets, strict=True):
        ends = [row.end for row in members if row.end is not None]
        ends += [min(row.t + match.max_open, next_onset) for row in members if row.open]
        bare = [row for row in members if row.end is None and not row.open]
        onset, end = members[0].t, max(ends + [row.t + max(assumed, 1) for row in bare])
        window_end = end + match.grace if match.deadline is None else onset + match.deadline + 1
        yield SimpleNamespace(
            cls=members[0].cls,
            match=match,
            onset=onset,
            end=end,
            window=(onset - match.early, window_end),
            zone=(onset - match.early, max(window_end, end + match.grace)),
            open=any(row.open for row in members),
            onsets_alone=len(bare) == len(members),
        )


# Rules 1 to 4: from records to assets and their streams


@dataclass
class Stream:
    model: str
    cls: str
    seen: list = field(default_factory=list)  # the times of its frames, or else of its heartbeats
    covered: list = field(default_factory=list)
    alarms: list = field(default_factory=list)
    is_union: bool = False


def union_of(members):
    """A model's class streams as one, for the faults that have no class."""
    stream = Stream(members[0].model, "any", is_union=True)
    stream.start = min(member.start for member in members)
    on_duty = [span for s in members for span in less([(s.start, inf)], s.off_duty)]
    stream.off_duty = less([(stream.start, inf)], on_duty)
    stream.alarms = merged_alarms([replace(a, pieces=[]) for s in members for a in s.alarms])
    stream.on = union((alarm.start, alarm.end) for alarm in stream.alarms)
    covered = union([span for member in members for span in member.covered] + stream.on)
    stream.covered = less(covered, stream.off_duty)
    return stream


class Judgement:
    """All verdicts on these records. `live` and `settled` are the two views of rule 9."""

    def __init__(self, records, settings, *, live=False, settled=False):
        self.settings, self.settled = settings, settled
        self.sample = duration(settings.get("sample", "5m"))
        self.rows = read(records, settings)
        self.input = Counter()
        self.frames = self.accepted(grouped(self.rows["frame"], lambda r: r.stream), self.input)
        heartbeats = self.accepted(grouped(self.rows["heartbeat"], lambda r: r.stream), self.input)
        signs_of_life = self.frames | {(*k, 0): v for k, v in heartbeats.items()}
        alarms = standing(self.rows["alarm"], lambda row: (row.stream, row.id or row.t))
        dated = {a.asset for a in alarms if a.t >= YEAR_2000} - {key[0] for key in signs_of_life}

        def clock_not_set(row):
            return row.asset in dated and row.t < YEAR_1971

        self.alarms = self.accepted_alarms(alarms, signs_of_life, clock_not_set)
        self.list_models([*self.frames, *heartbeats])
        self.heartbeats = self.accepted(self.heartbeats_in_use(), Counter())

        faults = standing(self.rows["fault"], lambda r: (r.asset, r.id or (r.cls, r.t)))
        self.input["strays"] += sum(map(clock_not_set, faults))
        self.faults = grouped((f for f in faults if not clock_not_set(f)), lambda row: row.asset)
        self.exclusions = standing(self.rows["exclude"], lambda r: (r.asset, r.id or r.t))
        self.reviews = standing(self.rows["review"], lambda r: (r.asset, r.id or r.t))
        names = {asset for asset, _, _ in [*self.frames, *heartbeats, *self.alarms]}
        listed = settings.get("live", {}).get("assets", [])
        names |= {name for name in self.faults if not live or name in listed}
        self.assets = {name: self.asset(name) for name in sorted(names)}

    def confirm(self, stream):
        return confirm_settings(self.settings, *stream)

    def accepted(self, streams, counts):
        result = {}
        for stream, rows in streams.items():
            distinct = without_duplicates(rows, self.confirm(stream))
            kept = result[stream] = without_strays(distinct, self.confirm(stream))
            if stream[1] not in self.settings.get("shadows", {}):
                counts[rows[0].type] += len(kept)
                counts["duplicates"] += len(rows) - len(distinct)
                counts["strays"] += len(distinct) - len(kept)
        return result

    def accepted_alarms(self, alarms, signs_of_life, clock_not_set):
        def stray(alarm):
            max_jump = self.confirm(alarm.stream).max_jump
            rows = [r for key, rows in signs_of_life.items() if key[0] == alarm.asset for r in rows]
            far = rows and all(abs(row.t - alarm.t) > max_jump for row in rows)
            return far or clock_not_set(alarm)

        shadows = self.settings.get("shadows", {})
        self.input["strays"] += sum(1 for a in alarms if stray(a) and a.model not in shadows)
        return grouped((alarm for alarm in alarms if not stray(alarm)), lambda row: row.stream)

    def list_models(self, running):
        self.running = {model for _, model, _ in running}
        self.alarm_classes = {model: set() for model in self.running}
        for _, model, cls in self.alarms:
            self.alarm_classes.setdefault(model, set()).add(cls)
        declared = self.settings.get("models", {})
        for model in [*declared, *self.settings.get("shadows", {})]:
            for cls in declared.get(followed(self.settings, model), {}).get("classes", []):
                self.alarm_classes.setdefault(model, set()).add(cls)

    def heartbeats_in_use(self):
        with_frames = {(asset, model) for asset, model, _ in self.frames}
        streams = defaultdict(list)
        for row in self.rows["heartbeat"]:
            if row.cls == "any" and (row.asset, row.model) in with_frames:
                continue
            for cls in (row.cls == "any" and self.alarm_classes[row.model]) or [row.cls]:
                if (row.asset, row.model, cls) not in self.frames:
                    streams[row.asset, row.model, cls].append(row)
        return streams

    def stream(self, key):
        """A stream as far as it is known before its asset's clock is."""
        stream, confirm = Stream(*key[1:]), self.confirm(key)
        rows = self.frames.get(key) or self.heartbeats.get(key, [])
        stream.seen = [row.t for row in rows]
        stream.covered = union(
            (row.t, end)
            for row, end, _ in reaches(rows, confirm)
            if row.type == "heartbeat" or row.score is not None
        )
        points = [
            point
            for point in standing(
                self.rows["operating_point"],
                lambda row: (row.asset, row.id or (row.model, row.named_class, row.t)),
            )
            if point.asset in ("*", key[0])
            and point.model == followed(self.settings, key[1])
            and point.named_class in (None, key[2])
        ]
        own = self.settings.get("shadows", {}).get(key[1], {})
        stream.alarms = confirmed_alarms(self.frames.get(key, []), confirm, points, own)
        for row in self.alarms.get(key, []):
            end = inf if row.open else row.t + 1 if row.end is None else row.end
            stream.alarms.append(Alarm(row.t, end, row.raised, row.open))
        signs = stream.seen + [alarm.start for alarm in stream.alarms]
        stream.start = min(signs, default=inf)
        retires = [row.t for row in self.rows["retire"] if (row.asset, row.model) == key[:2]]
        stream.off_duty = union((t, min((s for s in signs if s > t), default=inf)) for t in retires)
        for alarm in stream.alarms:
            alarm.end = min([alarm.end, *(t for t in retires if t > alarm.start)])
        return stream

    def asset(self, name):
        keys = {key for key in [*self.frames, *self.heartbeats, *self.alarms] if key[0] == name}
        for model in self.alarm_classes.keys() - self.running:
            keys |= {(name, model, cls) for cls in self.alarm_classes[model]}
        streams = [self.stream(key) for key in sorted(keys)]
        faults = [
            fault
            for cls, rows in grouped(self.faults.get(name, []), lambda row: row.cls).items()
            for fault in merged_faults(rows, class_settings(self.settings, cls))
        ]

        told = [row for row in self.rows["clock"] if row.asset == name]
        last_rev = max((row.rev for row in told if row.idle), default=0)
        clock_records = [row.t for row in told if not row.idle or row.rev == last_rev]
        starts = [stream.start for stream in streams]
        ends = [end for stream in streams for _, end in stream.covered] + clock_records
        ends += [a.start + 1 if a.open else a.end for stream in streams for a in stream.alarms]
        if not any(stream.seen for stream in streams):
            starts += [fault.zone[0] for fault in faults]
            if not clock_records:
                ends += [fault.onset + 1 if fault.open else fault.zone[1] for fault in faults]
        begins, clock = min(starts), max(ends, default=-inf)

        for stream in streams:
            for alarm in stream.alarms:
                alarm.end = min(alarm.end, clock)
            stream.alarms = merged_alarms(stream.alarms)
            stream.on = union((alarm.start, alarm.end) for alarm in stream.alarms)
            if not stream.seen:
                stream.start, stream.covered = begins, [(begins, clock)]
            stream.covered = less(union(stream.covered + stream.on), stream.off_duty)

        asset = SimpleNamespace(name=name, begins=begins, clock=clock, streams=streams)
        asset.faults = faults
        excluded = [span_of(row) for row in self.exclusions if row.asset in (name, "*")]
        asset.exclusions = union(excluded + self.excluded_regimes(asset))
        asset.reviews = [row for row in self.reviews if row.asset == name]
        asset.by_model = grouped(streams, lambda stream: stream.model)
        asset.unions = [
            union_of(members)
            for members in asset.by_model.values()
            if self.settings.get("match", {}).get("unclassed") == "any_class"
            and all(stream.cls != "any" for stream in members)
        ]
        self.set_cutoff(asset)
        asset.verdicts = list(self.verdicts(asset))
        for stream in streams + asset.unions:
            self.divide_time(asset, stream)
        return asset

    def excluded_regimes(self, asset):
        rows = [row for row in self.rows["regime"] if row.asset == asset.name]
        regimes = dict(sorted((row.t, row.name) for row in rows))
        spans = pairwise([*regimes, asset.clock])
        return [s for s in spans if regimes[s[0]] in self.settings.get("exclude_regimes", [])]

    def set_cutoff(self, asset):
        marks = [row.t for row in self.rows["labelled"] if row.asset in (asset.name, "*")]
        asset.mark = max(marks, default=-inf if self.settings.get("wait_for_labels") else inf)
        if "label_delay" in self.settings:
            asset.mark = max([*marks, asset.clock - duration(self.settings["label_delay"])])
        classes = [None, *self.settings.get("classes", {})]
        early = max(class_settings(self.settings, cls).early for cls in classes)
        asset.as_of, asset.cutoff = asset.clock, min(asset.clock, asset.mark - early)
        if self.settled:
            asset.as_of -= duration(self.settings.get("live", {}).get("settle", "5s"))
            asset.cutoff = min(asset.as_of, asset.mark) - early

    # Rule 5: each fault gets one verdict per stream

    def verdicts(self, asset):
        for fault in asset.faults:
            for model in self.alarm_classes:
                streams = [s for s in asset.streams if s.model == model and judges(s, fault)]
                if fault.cls == "any":
                    streams += [stream for stream in asset.unions if stream.model == model]
                for stream in streams or [None]:
                    verdict, alarm = self.verdict(asset, stream, fault)
                    yield SimpleNamespace(
                        model=model, stream=stream, fault=fault, verdict=verdict, alarm=alarm
                    )

    def verdict(self, asset, stream, fault):
        if stream is None:
            return "unwatched", None
        if holds(asset.exclusions, fault.onset):
            return "excluded", None
        if fault.onset < stream.start or holds(stream.off_duty, fault.onset):
            return "unwatched", None
        if fault.onset >= asset.mark:
            return "pending", None
        start, end = fault.window
        hits = [a for a in stream.alarms if a.start < end and start < a.end and a.raised < end]
        ringing = [a for a in stream.alarms if fault.match.fresh and a.start < start < a.end]
        if hits := [alarm for alarm in hits if alarm not in ringing]:
            first = min(hits, key=lambda alarm: alarm.raised)
            if self.settled and max(first.raised, fault.onset) >= asset.as_of:
                return "pending", None
            return "detected", first
        if end > asset.as_of:
            return "pending", None
        if ringing:
            return "already_on", None
        if both(stream.on, [fault.zone]):
            return "late", None
        return "silent" if both(stream.covered, [fault.window]) else "no_data", None

    # Rule 6: false alarms and negatives

    def divide_time(self, asset, stream):
        own = [
            f for f in asset.faults if (f.cls == "any" if stream.is_union else judges(stream, f))
        ]
        has_union = any(each.model == stream.model for each in asset.unions)
        faults = own + [fault for fault in asset.faults if has_union and fault.cls == "any"]
        lingering = [
            (alarm.start, min(alarm.end, fault.onset + fault.match.max_open))
            for fault in faults
            for alarm in stream.alarms
            if fault.onsets_alone and fault.window[0] <= alarm.start < fault.window[1]
        ]
        zones = [fault.zone for fault in faults]
        real = [span_of(review) for review in asset.reviews if review.verdict == "real"]
        excused = union(zones + asset.exclusions + real + lingering)
        stream.fault_free = less([ALWAYS], [fault.zone for fault in asset.faults])
        for alarm in stream.alarms:
            span = [(alarm.start, alarm.end)]
            reviews = [review for review in asset.reviews if both(span, [span_of(review)])]
            kinds = ["in_zone"] * bool(both(span, zones))
            kinds += ["in_exclusion"] * bool(both(span, asset.exclusions))
            kinds += [kind for kind in REVIEWED if any(r.verdict == kind for r in reviews)]
            alarm.kind = [*kinds, "unreviewed"][0]
            alarm.draw = draw(asset.name, stream, alarm.start)
            share = self.settings.get("review_sample", 0.1)
            alarm.drawn = not alarm.kind.startswith("in_") and alarm.draw < share
            alarm.in_sample = alarm.drawn and any(review.sampled for review in reviews)
            free = less(span, both(span, excused))
            # The pieces start at every `sample`-th nanosecond of the free time.
            limit, passed = length(free), 0
            if free != span:
                limit -= limit % self.sample
            for start, end in free:
                stop = min(end, start + limit - passed, max(asset.cutoff, start))
                alarm.pieces.append(range(start + -passed % self.sample, stop, self.sample))
                passed += end - start

        covered = both(stream.covered, [(-inf, asset.cutoff)])
        observed = less(covered, asset.exclusions)
        healthy = less(observed, excused)
        counted = [(f.onset, f.end) for f in own if not holds(asset.exclusions, f.onset)]
        faulty = both(observed, counted)
        stream.times = {
            "faulty_on": both(faulty, stream.on),
            "faulty_off": less(faulty, stream.on),
            "healthy_on": both(healthy, stream.on),
            "healthy_off": less(healthy, stream.on),
            "fault_free_time": both(healthy, stream.fault_free),
            "covered": covered,
            "elapsed": less([(stream.start, asset.cutoff)], stream.off_duty),
        }

    # Rules 7 and 8: metrics, over a rolling window or a range of time

    def tallies(self, window=None, between=ALWAYS, assets=None):
        """By (model, class): a Counter, and a (delay, lead) for each detection."""
        result = defaultdict(lambda: (Counter(), []))
        for name in self.assets if assets is None else assets:
            asset = self.assets[name]
            since = -inf if window is None else min(asset.cutoff, between[1]) - window
            counted = []
            for row in asset.verdicts:
                fault, row.falls_at = row.fault, inf
                if row.verdict == "detected":
                    row.falls_at = max(row.alarm.raised, fault.onset)
                elif row.verdict in MISSED:
                    row.falls_at = fault.window[1]
                counts, samples = result[row.model, fault.cls]  # listed in every window
                if holds([between], fault.onset) and row.falls_at < inf:
                    counted.append(row)
                if row.falls_at >= since and holds([between], fault.onset):
                    counts[row.verdict] += 1
                    counts["not_due"] += row.verdict == "pending" and fault.onset < asset.mark
                    if row.falls_at < inf:
                        counts["borrowed"] += row.stream.is_union or row.stream.cls != fault.cls
                    if row.verdict == "detected":
                        samples.append(delay_and_lead(fault, row.alarm))
            for rows in grouped(counted, lambda row: (row.model, id(row.fault))).values():
                model, fault = rows[0].model, rows[0].fault
                streams = [stream for stream in asset.by_model[model] if stream.cls != "any"]
                if streams and fault.cls != "any" and min(row.falls_at for row in rows) >= since:
                    result[model, fault.cls][0]["named", class_named(streams, fault)] += 1
            start, end = max(since, between[0]), between[1]
            for stream in asset.streams:
                counts, _ = result[stream.model, stream.cls]
                counts["has_stream"] = 1
                for alarm in stream.alarms:
                    counts["false_alarms"] += false_pieces(alarm, start, end)
                    if alarm.pieces:
                        free = both(stream.fault_free, [(start, end)])
                        counts["fault_free_false"] += sum(false_pieces(alarm, *s) for s in free)
                    if start <= alarm.start < end:
                        counts[alarm.kind] += 1
                        counts[f"drawn_{alarm.kind}"] += alarm.in_sample
                for key, spans in stream.times.items():
                    counts[key] += length(both(spans, [(start, end)]))
            for stream in asset.unions if any(f.cls == "any" for f in asset.faults) else ():
                for key in ("faulty_on", "faulty_off"):
                    result[stream.model, "any"][0][key] += length(
                        both(stream.times[key], [(start, end)])
                    )
            for streams in asset.by_model.values():
                free = union(span for stream in streams for span in stream.times["fault_free_time"])
                counts, _ = result[streams[0].model, streams[0].cls]
                counts["fault_free_asset_time"] += length(both(free, [(start, end)]))
        return dict(result)

    def summary(self, window=None, between=ALWAYS):
        tallies, models = self.tallies(window, between), {}
        for model, keys in grouped(tallies, lambda key: key[0]).items():
            classes = {cls: tallies[model, cls] for _, cls in keys}
            by_class = {cls: self.figures({cls: classes[cls]}) for cls in classes}
            borrowing = {cls for cls, (counts, _) in classes.items() if counts["borrowed"]}
            undefined = {cls for cls in borrowing if not classes[cls][0]["has_stream"]}
            for cls in classes.keys() & undefined.union(["any"] if borrowing else []):
                by_class[cls]["events"] |= {"precision": None, "f1": None}
            models[model] = self.figures(classes, "fault_free_asset_time")
            models[model] |= {"classes": by_class, "diagnosis": diagnosis(classes)}
        return {"models": models}

    def figures(self, classes, free_time="fault_free_time"):
        total, samples, tn = Counter(), [], 0
        loss = worst = loss_never = loss_always = 0
        for cls, (counts, own_samples) in classes.items():
            cost = class_settings(self.settings, cls)
            healthy = counts["healthy_on"] + counts["healthy_off"]
            fp, fn = counts["false_alarms"], sum(counts[reason] for reason in MISSED)
            own_tn = max(0, floor(Fraction(healthy, self.sample) + Fraction(1, 2)) - fp)
            loss += cost.miss * fn + cost.false_alarm * fp
            worst += cost.miss * (counts["detected"] + fn) + cost.false_alarm * (fp + own_tn)
            loss_never += cost.miss * (counts["detected"] + fn)
            loss_always += cost.false_alarm * (fp + own_tn)
            total, samples, tn = total + counts, samples + own_samples, tn + own_tn

        missed = {reason: total[reason] for reason in MISSED}
        times = [total[key] for key in ("faulty_on", "faulty_off", "healthy_on", "healthy_off")]
        losses = {"score": loss, "score_never": loss_never, "score_always": loss_always}
        alarms = {kind: total[kind] for kind in (*REVIEWED, "unreviewed")}
        worth, counted = total["in_zone"] + total["real"], total["in_zone"] + sum(alarms.values())
        return {
            "events": matrix(total["detected"], sum(missed.values()), total["false_alarms"], tn)
            | {verdict: total[verdict] for verdict in ("pending", "excluded", "unwatched")},
            "seconds": matrix(*(time / SECOND for time in times)),
            "missed": {k: count for k, count in missed.items() if count or k != "already_on"},
            "fault_free": {
                "false_alarms": total["fault_free_false"],
                "seconds": total[free_time] / SECOND,
                "false_alarms_per_day": ratio(
                    total["fault_free_false"], total[free_time] / UNITS["d"]
                ),
            },
            "alarms": alarms
            | {
                "raised": counted + total["in_exclusion"],
                "explained": total["in_zone"] + total["in_exclusion"],
                "worth_raising": {
                    "low": ratio(worth, counted),
                    "high": ratio(worth + total["unsure"] + total["unreviewed"], counted),
                },
            },
            "false_alarms_per_hour": ratio(total["false_alarms"], sum(times[2:]) / UNITS["h"]),
            "coverage": ratio(total["covered"], total["elapsed"]),
            "delay": quantiles([delay / SECOND for delay, _ in samples]),
            "lead": quantiles([lead / SECOND for _, lead in samples]),
            "cost": {"loss": loss} | {k: ratio(worst - lost, worst) for k, lost in losses.items()},
        }


def judges(stream, fault):
    return stream.cls in ("any", fault.cls)


def span_of(row):
    return row.t, inf if row.open else row.t + 1 if row.end is None else row.end


def draw(asset, stream, start):
    mixed = zlib.crc32(f"{asset}\0{stream.model}\0{stream.cls}".encode())
    for half in reversed(divmod(start % 2**64, 2**32)):
        mixed ^= half
        for factor in (0x45D9F3B, 0x45D9F3B, 1):
            mixed = (mixed ^ mixed >> 16) * factor % 2**32
    return mixed / 2**32


def class_named(streams, fault):
    """`any` if no class is named."""
    candidates = []
    for stream in streams:
        in_time = [a for a in stream.alarms if a.raised < fault.window[1]]
        if alarms := [a for a in in_time if both([(a.start, a.end)], [fault.window])]:
            time = length(both([(a.start, a.end) for a in alarms], [fault.window]))
            candidates.append((-time, min(alarm.raised for alarm in alarms), stream.cls))
    return min(candidates)[2] if candidates else "any"


def diagnosis(classes):
    if not any(counts["has_stream"] for cls, (counts, _) in classes.items() if cls != "any"):
        return None
    found = {"confusion": defaultdict(dict), "undetected": {}, "wrong_class": 0}
    for true, (counts, _) in classes.items():
        for (_, named), count in ((k, n) for k, n in counts.items() if isinstance(k, tuple)):
            if named == "any":
                found["undetected"][true] = count
            else:
                found["confusion"][true][named] = count
                found["wrong_class"] += count * (named != true)
    return found


def delay_and_lead(fault, alarm):
    lead = min(max(0, fault.onset - alarm.raised), fault.match.early)
    return max(0, alarm.raised - fault.onset), lead


def parts_of_delay(fault, alarm):
    """Window, confirmation, transport and inference, if frames confirmed the alarm."""
    if not alarm.run:
        return None, None, None, None
    first, last = alarm.run[0], alarm.run[-1]
    received = last.t if last.received is None else min(last.received, alarm.raised)
    return first.t - fault.onset, last.t - first.t, received - last.t, alarm.raised - received


def false_pieces(alarm, start=-inf, end=inf):
    """How many of an alarm's FPs start in [start, end)."""

    def before(starts, t):
        return len(range(starts.start, max(starts.start, min(starts.stop, t)), starts.step))

    return sum(max(0, before(starts, end) - before(starts, start)) for starts in alarm.pieces)


def ratio(numerator, denominator):
    return numerator / denominator if denominator else None


def matrix(tp, fn, fp, tn):
    return {"tp": tp, "fn": fn, "fp": fp, "tn": tn} | {
        "accuracy": ratio(tp + tn, tp + fn + fp + tn),
        "recall": ratio(tp, tp + fn),
        "precision": ratio(tp, tp + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "fpr": ratio(fp, fp + tn),
        "fnr": ratio(fn, tp + fn),
    }


def quantiles(samples):
    shares = {"median": 0.5, "p95": 0.95, "p99": 0.99, "max": 1}
    values = {k: float(np.quantile(samples, q)) if samples else None for k, q in shares.items()}
    return {"count": len(samples)} | values


# Rule 11: intervals and live gates


def intervals(block):
    """Of one model's or class's figures: (low, high) of recall, and of false alarms an hour."""
    from scipy import stats

    events, hours = block["events"], (block["seconds"]["fp"] + block["seconds"]["tn"]) / 3600
    faults, fp = events["tp"] + events["fn"], events["fp"]
    recall = (
        stats.binomtest(events["tp"], faults).proportion_ci(method="wilson") if faults else (0, 1)
    )
    low, high = (
        stats.chi2.ppf(0.025, 2 * fp) / 2 if fp else 0,
        stats.chi2.ppf(0.975, 2 * fp + 2) / 2,
    )
    return tuple(recall), (low / hours, high / hours) if hours else (0, None)


def fault_shortfall(judgement, model, gate, limit, cls=None):
    outcomes = defaultdict(list)
    for name, asset in judgement.assets.items():
        for row in asset.verdicts:
            fault = (row.fault.onset, name, row.fault.cls)
            if row.model != model or cls not in (None, row.fault.cls):
                continue
            if gate == "min_recall" and row.verdict in ("detected", *MISSED):
                outcomes[fault].append(row.verdict != "detected")
            elif gate == "max_delay_p95" and row.verdict == "detected":
                outcomes[fault].append(delay_and_lead(row.fault, row.alarm)[0] > limit * SECOND)
    allowed, sums = 1 - limit if gate == "min_recall" else 0.05, []
    for odds in (6, 1.5):
        worse, total = odds * allowed / (1 - allowed + odds * allowed), 0
        for _, faults in sorted(grouped(outcomes, lambda fault: fault[0]).items()):
            for bad in (np.mean(outcomes[fault]) for fault in faults):
                total += bad * np.log(worse / allowed) + (1 - bad) * np.log(
                    (1 - worse) / (1 - allowed)
                )
            total = min(max(total, 0), 2 * 6.6)
        sums.append(total / 6.6)
    return max(sums)


def surprise(count, expected):
    return count * np.log(count / expected) - count + expected if count else expected


@cache
def in_window(judgement, hours):
    return judgement.summary(hours * UNITS["h"])["models"]


def spent(judgement, model, gate, limit, hours):
    """The count or loss in a window, what is allowed, and the unit of both."""
    block = in_window(judgement, hours)[model]
    if gate == "max_fpr":
        return block["events"]["fp"], limit * (block["events"]["fp"] + block["events"]["tn"]), 1
    if gate == "max_false_alarms_per_day":
        free = block["fault_free"]
        return free["false_alarms"], limit * free["seconds"] / 86400, 1
    worst, dearest = 0, 0
    for cls, each in block["classes"].items():
        cost, events = class_settings(judgement.settings, cls), each["events"]
        prices = [cost.miss] * (events["tp"] + events["fn"])
        prices += [cost.false_alarm] * (events["fp"] + events["tn"])
        worst, dearest = worst + sum(prices), max([dearest, *prices])
    return block["cost"]["loss"], (1 - limit) * worst, dearest or 1


def count_shortfall(judgement, model, gate, limit):
    plain = 0
    for days in (1, 7, 30, 90):
        count, allowed, unit = spent(judgement, model, gate, limit, 24 * days)
        if count > allowed:
            plain = max(plain, surprise(count / unit, allowed / unit) / 12)
    if plain <= 0.5:
        return plain
    ages = [*range(6, 72, 6), *range(72, 720, 24), *range(720, 2161, 144)]
    totals = [(0, 0, 1), *(spent(judgement, model, gate, limit, age) for age in ages)]
    unit, most = totals[-1][2], 0
    for stake in (1 / 64, 1 / 16, 1 / 4, 1, 4):
        product = 1
        for newer, older in pairwise(totals):
            count, allowed = (older[0] - newer[0]) / unit, (older[1] - newer[1]) / unit
            product *= (1 + stake * count) / (1 + stake * allowed)
            most = max(most, product)
    return max(0.5, plain / 10, min(plain, np.log(most) / 12))


# Rule 12: symptoms

SLOT = 47 * UNITS["m"]


def symptoms(judgement, asset, stream):
    if holds(stream.off_duty, 2**62) or stream.model in judgement.settings.get("shadows", {}):
        return set()
    now = (asset.clock - 1) // SLOT * SLOT
    since = max(now - 30 * UNITS["d"], stream.start)
    zones = [fault.zone for fault in asset.faults]
    counted = less([(since, now + 1)], zones + asset.exclusions + stream.off_duty)
    changes = {row.t: row.name for row in judgement.rows["regime"] if row.asset == asset.name}

    def regime(t):
        return changes.get(max((start for start in changes if start <= t), default=None))

    def quarters(values):
        return [sum(values[-60:][at : at + 15]) for at in (0, 15, 30, 45)]

    def halves(rows):
        """The older half by regime, and the rows of the newer half whose regime is known there."""
        past = grouped(rows[: len(rows) // 2], lambda row: row[0])
        known = [row for row in rows[len(rows) // 2 :] if len(past.get(row[0], ())) >= 20]
        return past, known[-60:] if min(len(rows) // 2, len(known)) >= 60 else []

    found, watched = set(), both(counted, stream.covered)
    slots = [t for t in range(since // SLOT * SLOT, now + 1, SLOT) if holds(watched, t)]
    if len(slots) >= 60 and sum(holds(stream.on, t) for t in slots[-60:]) >= 57:
        found.add("stuck_on")

    frames = judgement.frames.get((asset.name, stream.model, stream.cls), [])
    readings = grouped((f for f in frames if f.score is not None), lambda f: f.t // SLOT)
    firsts = [readings[slot][0] for slot in sorted(readings)[-720:]]
    samples = [(regime(f.t), f.score, f.t) for f in firsts if holds(counted, f.t)]
    before = list(samples)
    while before and before[-1][1] == samples[-1][1]:
        before.pop()
    if len(samples) - len(before) >= 60:
        recent = {row[0] for row in samples[-60:]}
        alike = [score for name, score, _ in before if name in recent]
        moved = len(alike) >= 20 and sum(a != b for a, b in pairwise(alike)) >= len(alike) / 2
        if moved or (len(before) < 20 and samples[-1][1] not in (0, 1)):
            found.add("flatline")

    past, recent = halves([row for row in samples if not holds(stream.on, row[2])])
    threshold, sides = judgement.confirm((asset.name, stream.model, stream.cls)).threshold, []
    for name, score, _ in recent:
        usual = sorted(row[1] for row in past[name])
        median, outer = usual[len(usual) // 2], len(usual) // 20
        matters = abs(score - median) > abs(threshold - median) / 20
        sides.append(matters * ((score > usual[-1 - outer]) - (score < usual[outer])))
    if any(min(quarters([each == side for each in sides])) > 7 for side in (1, -1)):
        found.add("score_shift")

    raised = Counter(a.start // SLOT for a in stream.alarms if holds(counted, a.start))
    past, recent = halves([(regime(t), raised[t // SLOT]) for t in slots if t < now])
    rates = {name: (sum(row[1] for row in rows) + 1) / len(rows) for name, rows in past.items()}
    seen = np.array(quarters([count for _, count in recent]))
    usual = np.array(quarters([rates[name] for name, _ in recent]))
    for beyond, bound in ((seen > usual * 3, usual * 3), (seen < usual / 3, usual / 3)):
        if beyond.all() and surprise(seen.sum(), bound.sum()) >= 12:
            found.add("alarm_rate_shift")
    return found
