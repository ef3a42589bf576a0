"""The wording of each warning, by code. Each names the setting or record that mends it."""

# {faults} and {streams} are counts with their noun; {where} names the first assets or classes.
OF_A_MODEL = {
    "old_keys": (
        "on {where}, the present settings and operating points hold from {until}. Earlier time "
        "keeps what earlier ones gave, because its frames or intervals are not kept. If a backlog "
        "or an alias reached that far back, an alarm there may be split, missing or another "
        "asset's."
    ),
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
    "clock_jump": (
        "frames are more than `max_jump` apart on {streams} ({where}), as when a device starts in "
        "1970, and faults in between count as missed. Set its clock. For the past, send `retire` "
        "just after its last wrong frame, or narrow the range with --from."
    ),
    "two_sources": (
        "alarm records are joined with the alarms that its scores confirm, on {streams} ({where}). "
        "If they come from another system, give them a `model` of their own."
    ),
    "classes_do_not_meet": (
        "{faults} unwatched: no stream is of their class ({where}), and the model's classes are "
        "{classes}. Give both the same `class`, or give the model class `any`.{unclassed} {judged}"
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
        "{faults} pending: labels are not yet complete at their onset ({where}). {mark} {judged}"
    ),
    "not_due": (
        "{faults} pending: the data stops before their window ends ({where}). If the model "
        "stopped early while the asset ran on, send a `clock` record. {judged}"
    ),
    "evicted_faults": (
        "{faults} unwatched: they were labelled after the model's alarms of that time had been "
        "evicted ({where}). Raise `max_intervals`, or replay the records. {judged}"
    ),
    "short_window": (
        "{faults} had a window shorter than `frames` x `period` (class {where}), too short to "
        "confirm an alarm in. Lower `frames`, or widen `deadline` or `grace`."
    ),
}
OF_ALL = {
    "deriving": (
        "late frames, operating points or changed settings are being worked into the figures, "
        "which may yet change."
    ),
    "max_open": (
        "{faults} stayed open until `max_open` ({where}), and that time is not scored as "
        "healthy. Close them with an `end`, or change `max_open`."
    ),
    "no_mark": (
        "no labels are marked complete on {where}, so nothing there is judged. Send a "
        "`labelled` record, or turn `wait_for_labels` off."
    ),
    "stale_mark": (
        "the `labelled` mark is up to {longest} behind on {where}, and nothing after it is judged. "
        "Send a later mark, or set `label_delay` to have it move by itself."
    ),
    "excluded_by_regime": (
        "{faults} excluded: their onset lies in one of `exclude_regimes` ({where}). A work order "
        "is often written after the machine has stopped; if so, amend it to when the fault began."
    ),
    "misnamed_asset": (
        "{faults} left out: nothing was sent under their asset's name ({where}), though it nearly "
        "matches that of a judged asset. Send them again under the right name."
    ),
    "frozen_history": (
        "the range reaches into history that is frozen into totals on {streams} ({where}), so its "
        "false alarms and time are right only to within a time bucket. Raise `horizon` or "
        "`max_intervals`, or replay the records."
    ),
}
OF_INPUT = {
    "late": (
        "{count} came more than `lateness` behind their stream and are left out (a late `retire` "
        "is only estimated). Raise `lateness`, or replay the records."
    ),
    "past_horizon": (
        "{count} would change history older than `horizon`, and did not revise these figures. "
        "Raise `horizon`, or replay the journal."
    ),
    "evicted": (
        "streams went past `max_intervals`, so their history was frozen early, and later labels "
        "cannot revise it. Other streams keep theirs. Cure the chatter with `clear_frames`, or "
        "raise `max_intervals`."
    ),
}
# These are decided from the tallies.
OF_FIGURES = {
    "threshold_outside": (
        "the threshold lies outside every score ({low:.6g} to {high:.6g}), so {which} frame is "
        "over it. Set `threshold` or `direction`."
    ),
    "no_time": (
        "no fault and no healthy time is judged. Check --from and --until, the exclusions, and "
        "how far labels are marked complete."
    ),
    "little_healthy_time": (
        "healthy time is {healthy}, under 10 samples of {sample}, so event FPR and the cost "
        "score are coarse. Lower `sample`."
    ),
    "chatter": (
        "{alarms} in {negatives} of {sample}, so event FPR is stuck at 1. Raise `clear_frames`, "
        "or lower `sample`."
    ),
    "instant_alarms": (
        "all alarms are instants, so the `seconds` matrix says nothing. Use the `events` matrix, "
        "or give alarms an `end`."
    ),
    "worse_than_silence": (
        "its cost score, {score:.3f}, is worse than silence: a model that never alarms scores "
        "{score_never:.3f}. Check `miss` and `false_alarm`, or tune `threshold` and `frames`."
    ),
    "alarms_before_onsets": (
        "an alarm ended shortly before {near} of {misses} that it missed. If a fault's time is "
        'when its work order was written, `early = "{early}"` under [match] would match them.'
    ),
    "few_faults": (
        "recall rests on {faults}, so it may be anywhere from {low:.0%} to {high:.0%}. Precision, "
        "F1 and the cost score are as unsure."
    ),
    "no_models": "no frame, heartbeat or alarm was read, so there is nothing to judge.",
    "no_faults": (
        "no fault is known, so recall is undefined and any alarm counts as false. Send `fault` "
        "records, or give --faults.{hint}"
    ),
    "unequal_watch": (
        "the models did not all watch the same faults and time, so these figures do not compare "
        "them fairly. `report --baseline` and `rank` use only what all of them watched."
    ),
    "unused_operating_point": (
        "operating points for {where} (asset/model/class) meet no stream of frames, and change "
        "nothing. Check their `asset`, `model` and `class`."
    ),
    "unused_settings": (
        "the settings under [{table}] apply to nothing, while '{near}' has none. Check the name."
    ),
    "duplicates": (
        "{share:.0%} of the frames repeat a time of their stream, and only the score most toward "
        "alarm counts. Check that times have all their digits, and that `asset`, `model` and "
        "`class` tell the streams apart."
    ),
    "rejected": "rejected: {count} ({reasons}).{hint}",
}
