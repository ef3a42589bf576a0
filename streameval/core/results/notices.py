"""Says when a figure would mislead (rule 10)."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from streameval.core.confidence.intervals import rests_on_few_faults, wilson
from streameval.core.results.findings import EXAMPLES, Findings, Sightings
from streameval.core.results.input_counts import InputCounts
from streameval.core.results.notice_texts import OF_A_MODEL, OF_ALL, OF_FIGURES, OF_INPUT
from streameval.core.results.tally import Tallies, Tally, by_model, cost_figures, total
from streameval.core.results.unused_settings import unused_settings
from streameval.errors import plural
from streameval.settings import Settings
from streameval.times import DAY, HOUR, SECOND, UNITS, format_duration, format_time

_TEXTS = OF_A_MODEL | OF_FIGURES | OF_ALL | OF_INPUT
CODES = tuple(_TEXTS)
_UNCLASSED = ' To judge faults without a class, set `unclassed = "any_class"` under [match].'
_MARK = "Send a `labelled` record."
_Said = tuple[str, str]  # (code, text)


class Notice(Struct, frozen=True):
    code: str
    model: str | None
    text: str

    def __str__(self) -> str:
        return self.text if self.model is None else f"Model {self.model}: {self.text}"


def notices(
    tallies: Tallies, findings: Findings, counts: InputCounts, settings: Settings
) -> list[Notice]:
    models = by_model(tallies)
    found = [
        Notice(code, model, text)
        for model, classes in models.items()
        for code, text in _about_model(model, classes, findings, settings)
    ]
    general = (*_about_all(tallies, findings, settings), *_about_input(counts))
    return found + [Notice(code, None, text[0].upper() + text[1:]) for code, text in general]


def _listed(names: Iterable[str], more: bool = False) -> str:
    return ", ".join([*(f"'{name}'" for name in names), *["..."] * more])


def _rounded_up(ns: float) -> str:
    """A whole number of the largest unit of which there are at least three."""
    units = {"d": DAY, "h": HOUR, "m": 60 * SECOND, **UNITS}
    name = next((name for name, size in units.items() if ns >= 3 * size), "ns")
    return f"{-(-int(ns) // units[name])}{name}"


def _say(code: str, **values: object) -> _Said:
    return code, _TEXTS[code].format(**values)


def _say_found(codes: Iterable[str], findings: Findings, model: str, **more: str) -> list[_Said]:
    found = ((code, findings.seen(code, model)) for code in codes)
    return [_say(code, **_described(finding), **more) for code, finding in found if finding.count]


def _described(finding: Sightings) -> dict[str, str]:
    return {
        "faults": plural(finding.count, "fault"),
        "streams": plural(finding.count, "stream"),
        "longest": format_duration(max(0, finding.high)),
        "where": _listed(finding.examples, len(finding.examples) == EXAMPLES < finding.count),
    }


def _about_model(
    model: str, classes: Mapping[str, Tally], findings: Findings, settings: Settings
) -> Iterator[_Said]:
    streams = {cls: seen for cls in classes if (seen := findings.seen("streams", model, cls)).count}
    all_ = total(classes.values())
    judged = all_.judged
    due = judged + all_.pending + all_.unwatched
    old = findings.seen("old_keys", model)
    assets = sorted({name for seen in streams.values() for name in seen.examples})
    yield from _say_found(
        OF_A_MODEL,
        findings,
        model,
        judged=f"Judged: {judged:,} of {plural(due, 'fault')} ({judged / max(1, due):.0%}).",
        until=format_time(int(old.high) * SECOND) if old.count else "",
        classes=_listed(streams),
        assets=_listed(assets[:EXAMPLES]) or "no name",
        unclassed=_UNCLASSED if findings.seen("unclassed", model).count else "",
        mark=_MARK if settings.label_delay is None else "They are within `label_delay`.",
    )
    near, misses = findings.seen("just_before", model), findings.seen("recent_misses", model).count
    if near.count >= max(3, misses / 2):
        early, faults = _rounded_up(near.high), plural(misses, "fault")
        yield _say("alarms_before_onsets", near=f"{near.count:,}", misses=faults, early=early)
    for cls in streams:
        for code, text in _about_class(model, cls, classes[cls], findings, settings.sample):
            yield code, f"class {cls}: {text}" if len(streams) > 1 else text
    instants, lasting = (findings.seen(f"{kind}_alarms", model) for kind in ("instant", "lasting"))
    if instants.count and not lasting.count:
        yield _say("instant_alarms")
    if rests_on_few_faults(all_):
        _, low, high = wilson(all_.detected, judged)
        yield _say("few_faults", faults=plural(judged, "fault"), low=low, high=high)
    cost = cost_figures(classes, settings)
    score, never = cost["score"], cost["score_never"]
    if judged and score is not None and never is not None and score < never - 1e-12:
        yield _say("worse_than_silence", **cost)


def _about_class(
    model: str, cls: str, tally: Tally, findings: Findings, sample: int
) -> Iterator[_Said]:
    sides = [side for side in ("crosses", "over", "under") if findings.seen(side, model, cls).count]
    if sides in (["over"], ["under"]):
        scores, which = findings.seen(sides[0], model, cls), "every" if "over" in sides else "no"
        yield _say("threshold_outside", low=scores.low, high=scores.high, which=which)
    if not (tally.healthy or tally.judged):
        yield _say("no_time")
    elif tally.healthy < 10 * sample:
        healthy = format_duration(tally.healthy)
        yield _say("little_healthy_time", healthy=healthy, sample=format_duration(sample))
    if tally.false_alarms > tally.negatives(sample):
        yield _say(
            "chatter",
            alarms=plural(tally.false_alarms, "false alarm"),
            negatives=plural(tally.negatives(sample), "negative"),
            sample=format_duration(sample),
        )


def _about_all(tallies: Tallies, findings: Findings, settings: Settings) -> Iterator[_Said]:
    models = by_model(tallies)
    if not models:
        yield _say("no_models")
    elif not findings.seen("faults").count:
        others = _listed(findings.seen("faults_elsewhere").examples)
        hint = f" There are faults only for assets that sent nothing, such as {others}."
        yield _say("no_faults", hint=hint if others else "")
    if _watched_unequally(models, findings):
        yield _say("unequal_watch")
    yield from _say_found(OF_ALL, findings, "")
    unused = [*findings.seen("unused_point").examples]
    for fact, model, cls in sorted(findings):
        if fact == "common_points" and not findings.seen("framed", model, cls).count:
            unused.append(f"*/{model}/{cls or '*'}")
    if unused:
        yield _say("unused_operating_point", where=_listed(unused[:EXAMPLES]))
    # One file may serve a fleet, so a table that applies to nothing here need not be a slip.
    for table, near in unused_settings(settings, tallies, findings):
        if near is not None:
            yield _say("unused_settings", table=table, near=near)


def _watched_unequally(models: Mapping[str, Mapping[str, Tally]], findings: Findings) -> bool:
    if len(models) < 2:
        return False
    covered = [max(tally.covered for tally in classes.values()) for classes in models.values()]
    faults = {findings.seen("judged_faults", model).count for model in models}
    return len(faults) > 1 or min(covered) < 0.95 * max(covered)


def _about_input(counts: InputCounts) -> Iterator[_Said]:
    for code in OF_INPUT:
        if count := getattr(counts, code):
            yield _say(code, count=plural(count, "record"))
    received = counts.records.get("frame", 0) + counts.records.get("heartbeat", 0)
    if counts.duplicates > received / 10:
        yield _say("duplicates", share=counts.duplicates / received)
    if rejected := counts.rejected:
        yield _say(
            "rejected",
            count=plural(sum(rejected.values()), "record"),
            reasons=", ".join(f"{reason} {count:,}" for reason, count in sorted(rejected.items())),
            hint=" A stray is more than `max_jump` from the rest." if "stray" in rejected else "",
        )
