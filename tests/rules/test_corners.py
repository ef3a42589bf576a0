"""Small cases that random scenarios reach only now and then."""

from tests import naive
from tests.rules.checking import check_both_views, check_windows, play
from tests.rules.scenarios import Scenario

FOLDING = {"live": {"horizon": "100s", "windows": ["all"], "lateness": 0, "settle": 0}}


def frames(times, **keys):
    return [{"type": "frame", "t": t, "score": 0.0} | keys for t in times]


def heartbeats(times, **keys):
    return [{"type": "heartbeat", "t": t} | keys for t in times]


def alarm(t, **keys):
    return {"type": "alarm", "t": t} | keys


def seconds(engine, key, model="default", cls="any"):
    return getattr(engine.evaluate().tallies[model, cls], key) / naive.SECOND


def test_the_settings_of_class_any_do_not_reach_the_classes_that_its_heartbeats_stand_for():
    model = {"classes": ["any", "wear", "leak"], "by_class": {"any": {"max_gap": 100}}}
    settings = {"confirm": {"period": 1}, "models": {"default": model}}
    steps = [*heartbeats([0, 20]), *heartbeats([40], **{"class": "leak"})]
    engine = play(Scenario(settings, steps), check_windows)
    assert [seconds(engine, "covered", cls=cls) for cls in model["classes"]] == [21, 2, 3]


def test_an_alarm_is_a_stray_by_the_max_jump_of_its_own_stream():
    settings = {"models": {"relay": {"max_jump": 10}}}
    steps = [*frames([0, 1000]), alarm(10, model="relay"), alarm(11, model="relay")]
    assert play(Scenario(settings, steps), check_windows).input_counts().rejected == {"stray": 1}


def test_a_window_keeps_pending_faults_in_a_range_that_starts_after_the_cutoff():
    steps = [*frames([0, 1]), {"type": "fault", "t": 50}]
    engine = play(Scenario({}, steps), check_windows)
    between = (40 * naive.SECOND, 60 * naive.SECOND)
    assert engine.evaluate(naive.SECOND, between=between).tallies["default", "any"].pending == 1


def test_a_first_frame_that_proves_to_be_a_stray_leaves_nothing_in_frozen_time():
    now = 1_770_000_000
    steps = [*frames([0], model="unset clock"), alarm(now, model="relay")]
    steps += [*frames(range(now, now + 300)), "fold"]
    steps += frames([now + 298, now + 299], model="unset clock")
    engine = play(Scenario(FOLDING, steps, live=True), check_both_views)
    assert seconds(engine, "covered", "relay") == 300
    assert engine.input_counts().past_horizon == 0


def test_first_heartbeats_are_counted_as_past_the_horizon_if_assumed_coverage_is_frozen():
    steps = [alarm(0), alarm(500), "fold", *heartbeats([501, 502])]
    engine = play(Scenario(FOLDING, steps, live=True), lambda *_: None)
    assert engine.input_counts().past_horizon == 1


def test_a_clock_that_falls_back_into_frozen_time_is_counted_as_past_the_horizon():
    steps = [alarm(0), alarm(500), "fold", alarm(500, retracted=True)]
    engine = play(Scenario(FOLDING, steps, live=True), lambda *_: None)
    assert engine.input_counts().past_horizon == 1


def test_a_recent_retraction_that_comes_before_its_alarm_is_not_past_the_horizon():
    steps = [*map(alarm, [0, 10, 20, 500]), "fold", alarm(510, retracted=True, rev=1), alarm(510)]
    engine = play(Scenario(FOLDING, steps, live=True), check_both_views)
    assert engine.input_counts().past_horizon == 0


def test_a_first_mark_that_takes_a_window_into_frozen_time_is_counted_as_past_the_horizon():
    settings = {"live": FOLDING["live"] | {"windows": ["80s"]}}
    for mark, count in ((450, 0), (350, 1)):
        steps = [*frames(range(500)), "fold", {"type": "labelled", "t": mark}]
        engine = play(Scenario(settings, steps, live=True), lambda *_: None)
        assert engine.input_counts().past_horizon == count


def test_a_frozen_alarm_that_is_amended_to_a_recent_time_does_not_count_twice():
    steps = [alarm(0), alarm(10, id="a"), alarm(500), "fold", "restore", alarm(490, id="a", rev=1)]
    engine = play(Scenario(FOLDING, steps, live=True), lambda *_: None)
    assert engine.evaluate().tallies["default", "any"].false_alarms == 3
    assert engine.input_counts().past_horizon == 1
