"""Each warning appears when its figure would mislead, and not in a sound evaluation."""

import pytest

from streameval import Evaluator
from streameval.core.results.notices import CODES

YEAR = 365 * 86400


def frames(start=0, end=200, high=range(52, 58), **keys):
    t = list(range(start, end))
    return {"type": "frame", "t": t, "score": [0.9 if s in high else 0.1 for s in t]} | keys


def record(kind, t, **keys):
    return {"type": kind, "t": t} | keys


FAULT = record("fault", 50, end=60)
SOUND = [frames(), FAULT]
CASES = {
    "low_coverage": ([*SOUND, frames(900, 910)], {}, "`max_gap`"),
    "assumed_coverage": ([FAULT, record("alarm", 52, end=55)], {}, "heartbeats"),
    "far_record": ([record("alarm", 10 * YEAR), record("alarm", 56 * YEAR)], {}, "wrong year"),
    "classes_do_not_meet": ([frames(**{"class": "belt"}), FAULT], {}, "classes are 'belt'"),
    "assets_do_not_meet": ([*SOUND, FAULT | {"asset": "P-7"}], {}, "Judged: 1 of 2 faults (50%)"),
    "began_late": ([frames(55), FAULT], {}, "1 fault unwatched"),
    "off_duty": ([frames(0, 30), record("retire", 30), FAULT], {}, "`retire`"),
    "awaiting_labels": ([*SOUND, record("labelled", 40)], {}, "`labelled`"),
    "not_due": ([frames(0, 51), FAULT], {}, "`clock`"),
    "short_window": (SOUND, {"confirm": {"frames": 3}, "match": {"deadline": 2}}, "`deadline`"),
    "threshold_outside": (SOUND, {"confirm": {"threshold": 5}}, "(0.1 to 0.9), so no frame"),
    "little_healthy_time": (SOUND, {"sample": 60}, "healthy time is 3.17m"),
    "chatter": ([frames(high=range(0, 200, 2)), FAULT], {}, "95 false alarms in 19 negatives"),
    "instant_alarms": ([FAULT, record("alarm", 52)], {}, "`seconds`"),
    "worse_than_silence": ([frames(high=[52, 90, 120]), FAULT], {}, "0.900, is worse"),
    "no_models": ([FAULT], {}, "nothing to judge"),
    "no_faults": ([frames()], {}, "--faults"),
    "unequal_watch": ([*SOUND, frames(51, model="b")], {}, "same faults"),
    "unused_settings": (SOUND, {"models": {"Default": {"frames": 2}}}, "[models.Default]"),
    "duplicates": ([*SOUND, frames()], {}, "50% of the frames"),
    "rejected": ([*SOUND, record("frame", 9 * YEAR, score=0)], {}, "stray 1"),
    "max_open": ([frames(), record("fault", 50, open=True)], {"match": {"max_open": 9}}, "`end`"),
    "no_mark": (SOUND, {"wait_for_labels": True}, "`wait_for_labels`"),
}
ONLY_LIVE = {"late", "past_horizon", "evicted", "frozen_history"}  # see test_live.py


def warnings(records, settings):
    evaluator = Evaluator({"sample": 10} | settings)
    evaluator.add(records)
    summary = evaluator.summary()
    return dict(zip(summary["warning_codes"], summary["warnings"], strict=True))


def test_a_sound_evaluation_has_no_warning():
    assert warnings([*SOUND, frames(model="b")], {}) == {}


@pytest.mark.parametrize("code", sorted(set(CODES) - ONLY_LIVE))
def test_warning(code):
    records, settings, words = CASES[code]
    assert words in warnings(records, settings)[code]


def test_braces_in_a_name_stay_text():
    assert "'{x}'" in warnings([*SOUND, FAULT | {"asset": "{x}"}], {})["assets_do_not_meet"]
