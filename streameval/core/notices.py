"""Says when a figure would mislead, and which setting mends it (rule 10)."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from streameval.core.findings import EXAMPLES, Finding, Findings
from streameval.core.input_counts import InputCounts
from streameval.core.tally import Tallies, Tally, by_model, cost_figures, total
from streameval.settings import Settings
from streameval.times import format_duration

# {faults} and {streams} are counts with their noun; {where} names the first assets or classes.
_OF_A_MODEL = {
    "low_coverage": (
        "coverage is under half of the elapsed time on {streams} ({where}). If frames come in "
        "bursts or only on change, raise `max_gap`; if the model was taken off, send `retire`."
    ),
    "assumed_coverage": (
        "coverage is assumed on {streams} ({where}), so an outage counts as healthy time. Send "
        "heartbeats to have it measured."
    ),
    "far_record": (
        "more than `max_jump` passes without any record on {streams} ({where}), and counts as "
        "healthy time. Look for a record with a wrong year, or send heartbeats."
    ),
    "classes_do_not_meet": (
        "{faults} unwatched: no stream is of their class ({where}), and the model's classes are "
        "{classes}. Give both the same `class`, or give the model class `any`. {judged}"
    ),
    "assets_do_not_meet": (
        "{faults} unwatched: the model sent nothing under their asset's name ({where}); it did "
        "under {assets}. Check that the `asset` names agree. {judged}"
    ),
    "began_late": (
        "{faults} unwatched: the model began after their onset ({where}). Check the clocks and "
        "time zones, or narrow the range with --from. {judged}"
    ),
    "off_duty": "{faults} unwatched: the model was off duty after a `retire` ({where}). {judged}",
    "awaiting_labels": (
        "{faults} pending: labels are not yet complete at their onset ({where}). Send a "
        "`labelled` record. {judged}"
    ),
    "not_due": (
        "{faults} pending: the data stops before their window ends ({where}). If the model "
        "stopped early while the asset ran on, send a `clock` record. {judged}"
    ),
    "short_window": (
        "{faults} had a window shorter than `frames` x `period` (class {where}), too short to "
        "confirm an alarm in. Lower `frames`, or widen `deadline` or `grace`."
    ),
}
_OF_ALL = {
    "max_open": (
        "{faults} stayed open until `max_open` ({where}), and that time is not scored as "
        "healthy. Close them with an `end`, or change `max_open`."
    ),
    "no_mark": (
        "no labels are marked complete on {where}, so nothing there is judged. Send a "
        "`labelled` record, or turn `wait_for_labels` off."
    ),
    "frozen_history": (
        "the range reaches into history that is frozen into totals on {streams} ({where}); false "
        "alarms and time from there are left out. Raise `horizon`, or replay the journal."
    ),
}
_OF_INPUT = {
    "late": (
        "{count} came more than `lateness` behind their stream and are left out (a late `retire` "
        "is only estimated). Raise `lateness`, or replay the records."
    ),
    "past_horizon": (
        "{count} would change history older than `horizon`, and did not revise these figures. "
        "Raise `horizon`, or replay the journal."
    ),
    "evicted": (
        "streams went past `max_intervals`, so history was frozen early and later labels cannot "
        "revise it. Cure the chatter with `clear_frames`, or raise `max_intervals`."
    ),
}
CODES = (
    *_OF_A_MODEL,
    *("threshold_outside", "instant_alarms", "little_healthy_time", "chatter"),
    *("worse_than_silence", "unequal_watch", "no_models", "no_faults", "unused_settings"),
    *_OF_ALL,
    *_OF_INPUT,
    "rejected",
)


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
    general = (*_about_all(models, findings, settings), *_about_input(counts))
    return found + [Notice(code, None, text[0].upper() + text[1:]) for code, text in general]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(names: Iterable[str], more: bool = False) -> str:
    return ", ".join([*(f"'{name}'" for name in names), *["..."] * more])


def _filled(template: str, finding: Finding, **extra: str) -> str:
    more = len(finding.examples) == EXAMPLES < finding.count
    return template.format(
        faults=_counted(finding.count, "fault"),
        streams=_counted(finding.count, "stream"),
        where=_listed(finding.examples, more),
        **extra,
    )


def _about_model(
    model: str, classes: Mapping[str, Tally], findings: Findings, settings: Settings
) -> Iterator[tuple[str, str]]:
    streams = {cls: seen for cls in classes if (seen := findings.seen("streams", model, cls)).count}
    all_ = total(classes.values())
    judged = all_.detected + all_.missed
    due = judged + all_.pending + all_.unwatched
    assets = sorted({name for seen in streams.values() for name in seen.examples})[:EXAMPLES]
    extra = {
        "judged": f"Judged: {judged:,} of {_counted(due, 'fault')} ({judged / max(1, due):.0%}).",
        "classes": _listed(streams),
        "assets": _listed(assets) or "no name",
    }
    for code, template in _OF_A_MODEL.items():
        if (finding := findings.seen(code, model)).count:
            yield code, _filled(template, finding, **extra)
    for cls in streams:
        for code, text in _about_class(model, cls, classes[cls], findings, settings.sample):
            yield code, f"class {cls}: {text}" if len(streams) > 1 else text
    if (
        findings.seen("instant_alarms", model).count
        and not findings.seen("lasting_alarms", model).count
    ):
        yield (
            "instant_alarms",
            (
                "all alarms are instants, so the `seconds` matrix says nothing. Use the `events` "
                "matrix, or give alarms an `end`."
            ),
        )
    cost = cost_figures(classes, settings)
    score, never = cost["score"], cost["score_never"]
    if judged and score is not None and never is not None and score < never - 1e-12:
        yield (
            "worse_than_silence",
            (
                f"its cost score, {score:.3f}, is worse than silence: a model that never alarms "
                f"scores {never:.3f}. Check `miss` and `false_alarm`, or tune `threshold` and `frames`."
            ),
        )


def _about_class(
    model: str, cls: str, tally: Tally, findings: Findings, sample: int
) -> Iterator[tuple[str, str]]:
    sides = [side for side in ("crosses", "over", "under") if findings.seen(side, model, cls).count]
    if sides in (["over"], ["under"]):
        scores = findings.seen(sides[0], model, cls)
        yield (
            "threshold_outside",
            (
                f"the threshold lies outside every score ({scores.low:.6g} to {scores.high:.6g}), so "
                f"{'every' if sides == ['over'] else 'no'} frame is over it. Set `threshold` or "
                "`direction`."
            ),
        )
    if tally.healthy < 10 * sample:
        yield (
            "little_healthy_time",
            (
                f"healthy time is {format_duration(tally.healthy)}, under 10 samples of "
                f"{format_duration(sample)}, so event FPR and the cost score are coarse. Lower `sample`."
            ),
        )
    if tally.false_alarms > tally.negatives(sample):
        yield (
            "chatter",
            (
                f"{_counted(tally.false_alarms, 'false alarm')} in "
                f"{_counted(tally.negatives(sample), 'negative')} of {format_duration(sample)}, so "
                "event FPR is stuck at 1. Raise `clear_frames`, or lower `sample`."
            ),
        )


def _about_all(
    models: Mapping[str, Mapping[str, Tally]], findings: Findings, settings: Settings
) -> Iterator[tuple[str, str]]:
    if not models:
        yield "no_models", "no frame, heartbeat or alarm was read, so there is nothing to judge."
    elif not findings.seen("faults").count:
        yield (
            "no_faults",
            (
                "no fault is known, so recall is undefined and every alarm counts as false. Send "
                "`fault` records, or give --faults."
            ),
        )
    if _watched_unequally(models, findings):
        yield (
            "unequal_watch",
            (
                "the models did not all watch the same faults and time, so these figures do not "
                "compare them fairly. `report --baseline` and `rank` use only what all of them watched."
            ),
        )
    for code, template in _OF_ALL.items():
        if (finding := findings.seen(code)).count:
            yield code, _filled(template, finding)
    classes = {cls for each in models.values() for cls in each}
    for section, seen in (("models", set(models)), ("classes", classes)):
        named = set(settings.raw.get(section, ()))
        folded = {name.casefold(): name for name in sorted(seen - named)}
        for name in sorted(named - seen):
            for near in difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.8):
                yield (
                    "unused_settings",
                    (
                        f"the settings under [{section}.{name}] apply to nothing, while "
                        f"'{folded[near]}' has none. Check the name."
                    ),
                )


def _watched_unequally(models: Mapping[str, Mapping[str, Tally]], findings: Findings) -> bool:
    if len(models) < 2:
        return False
    covered = [max(tally.covered for tally in classes.values()) for classes in models.values()]
    faults = {findings.seen("judged_faults", model).count for model in models}
    return len(faults) > 1 or min(covered) < 0.95 * max(covered)


def _about_input(counts: InputCounts) -> Iterator[tuple[str, str]]:
    for code, template in _OF_INPUT.items():
        if count := getattr(counts, code):
            yield code, template.format(count=_counted(count, "record"))
    if counts.rejected:
        reasons = ", ".join(
            f"{reason} {count:,}" for reason, count in sorted(counts.rejected.items())
        )
        hint = " A stray has no frame within `max_jump`." if "stray" in counts.rejected else ""
        yield (
            "rejected",
            f"rejected: {_counted(sum(counts.rejected.values()), 'record')} ({reasons}).{hint}",
        )
