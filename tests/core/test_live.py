"""What the engine does differently in a sidecar: lateness, the horizon and the limits."""

import numpy as np
import pytest

from streameval.core.engine import Engine
from streameval.errors import RecordError, StreamevalError
from streameval.parsing import parse_record
from streameval.settings import Settings
from streameval.times import SECOND

NOW = 1_760_000_000


def sidecar(**live):
    return Engine(Settings({"sample": 10, "live": {"windows": ["60s", "all"]} | live}), live=True)


def send(engine, kind, t, **keys):
    engine.add(parse_record({"type": kind, "t": t} | keys))


def run(engine, start, end, step=1, **keys):
    """Frames with an alarm in the first 3 s of every 100."""
    t = np.arange(start, end, step)
    send(engine, "frame", t, score=(t % 100 < 3) * 1.0, **keys)


def events(engine):
    return engine.evaluate().summary()["models"]["default"]["events"]


def test_only_assets_that_were_heard_from_or_listed_are_judged():
    engine = sidecar(assets=["listed"])
    run(engine, 0, 50)
    for asset in ("listed", "elsewhere"):
        send(engine, "fault", 10, asset=asset)
    assert engine.assets() == ["default", "listed"]
    run(engine, 0, 50, asset="elsewhere")
    assert events(engine)["tp"] + events(engine)["pending"] == 1


def test_a_frame_behind_lateness_is_counted_and_left_out():
    engine = sidecar()
    run(engine, 10, 50)
    send(engine, "frame", 47.5, score=1)
    send(engine, "frame", 46.5, score=1)
    assert (engine.input_counts().late, events(engine)["fp"]) == (1, 1)
    assert "late" in engine.evaluate().summary()["warning_codes"]


@pytest.mark.parametrize("step", [1, 20])
@pytest.mark.parametrize("position", [0, 3, 40])
@pytest.mark.parametrize("strays", [[5], [2_085_978_496], [5, 2_085_978_496, 2_300_000_000]])
def test_strays_cost_only_themselves(strays, position, step):
    engine, clean = sidecar(), sidecar()
    run(clean, NOW, NOW + 100 * step, step)
    run(engine, NOW, NOW + position * step, step)
    for t in strays:
        send(engine, "frame", t, score=1)
    run(engine, NOW + position * step, NOW + 100 * step, step)
    counts = engine.input_counts()
    assert (counts.rejected, counts.late, counts.frames) == ({"stray": len(strays)}, 0, 100)
    assert events(engine) == events(clean)


@pytest.mark.parametrize("step", [1, 20])
def test_lone_frames_far_ahead_make_nothing_late(step):
    engine = sidecar(horizon=5000)
    for part in range(3):
        run(engine, NOW + part * 200, NOW + (part + 1) * 200, step)
        send(engine, "frame", NOW + 40_000 + part * 10_000, score=0)
        engine.fold()
    send(engine, "fault", NOW, end=NOW + 5)
    assert (engine.input_counts().late, events(engine)["tp"]) == (0, 1)


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("kind", ["alarm", "fault"])
def test_1970_on_an_asset_of_alarms_alone_costs_only_itself(kind, position, live):
    records = [("alarm", NOW), ("fault", NOW + 99), ("alarm", NOW + 100), ("alarm", NOW + 500)]
    engine, clean = (Engine(sidecar().settings, live=live) for _ in range(2))
    for record in records:
        send(clean, *record)
    for record in [*records[:position], (kind, 5), *records[position:]]:
        send(engine, *record)
        engine.evaluate()
        engine.fold()
    counts = engine.input_counts()
    assert events(engine) == events(clean)
    assert counts.rejected.get("stray", 0) + counts.past_horizon == 1


def test_a_clock_set_back_for_good_is_late_not_stray():
    engine = sidecar()
    run(engine, NOW, NOW + 50)
    run(engine, 0, 30)
    assert (engine.input_counts().late, engine.input_counts().rejected) == (30, {})


@pytest.mark.parametrize("fold", [False, True])
def test_truth_past_the_horizon_is_counted_and_changes_nothing(fold):
    engine = sidecar(horizon=1000)
    send(engine, "fault", 99, end=110, id="old")
    run(engine, 0, 5000)
    if fold:
        engine.fold()
    before = events(engine)
    send(engine, "fault", 99, end=110, id="old")  # sent again: no change
    send(engine, "fault", None, id="old", rev=1, retracted=True)
    send(engine, "fault", 3899, end=3910)
    assert (engine.input_counts().past_horizon, events(engine)) == (2, before)
    send(engine, "fault", 4099, end=4110)
    assert (events(engine)["tp"], events(engine)["fp"]) == (2, 48)
    assert "past_horizon" in engine.evaluate().summary()["warning_codes"]


def test_folding_keeps_totals_and_delays_and_frees_the_intervals():
    engine = sidecar(horizon=1000)
    send(engine, "fault", 98, end=110)
    run(engine, 0, 50_000)
    before = engine.evaluate().summary()
    engine.fold()
    assert engine.evaluate().summary() == before
    assert len(engine.asset("default").streams[0].alarms) == 10
    assert engine.snapshot([None]).given["default", "alarm"] == 500
    assert "frozen_history" in engine.evaluate(5000 * SECOND).summary()["warning_codes"]


def test_a_first_mark_inside_the_horizon_moves_the_windows_exactly():
    engine = sidecar(horizon=1000)
    run(engine, 0, 5000)
    engine.fold()
    send(engine, "labelled", 4010)
    model = engine.evaluate(60 * SECOND).summary()["models"]["default"]
    assert (model["seconds"]["fp"], model["seconds"]["tn"]) == (3, 57)
    assert engine.input_counts().past_horizon == 0


def test_time_that_awaits_labels_is_not_frozen():
    engine = sidecar(horizon=1000)
    send(engine, "labelled", 50)
    run(engine, 0, 5000)
    engine.fold()
    send(engine, "fault", 99, end=110)
    send(engine, "labelled", 5000)
    assert (events(engine)["tp"], events(engine)["fp"]) == (1, 49)


@pytest.mark.parametrize("kind", ["frame", "alarm"])
def test_chatter_is_evicted_into_totals(kind):
    engine = sidecar(max_intervals=100)
    for start in range(0, 50_000, 10_000):
        if kind == "frame":
            run(engine, start, start + 10_000)
        for t in range(start, start + 10_000, 100) if kind == "alarm" else ():
            send(engine, "alarm", t)
        engine.fold()
    assert events(engine)["fp"] == 500
    assert len(engine.asset("default").streams[0].alarms) <= 101
    assert "evicted" in engine.evaluate().summary()["warning_codes"]


def test_limits_refuse_only_what_is_new():
    engine = sidecar(max_streams=1, max_labels=1)
    run(engine, 0, 10)
    send(engine, "fault", 1, id="a")
    with pytest.raises(RecordError, match="max_streams"):
        run(engine, 0, 10, model="other")
    with pytest.raises(RecordError, match="max_labels"):
        send(engine, "fault", 2, id="b")
    send(engine, "fault", 1, end=2, id="a", rev=1)
    run(engine, 10, 20)
    assert (engine.input_counts().frames, events(engine)["tp"]) == (20, 1)


def test_counters_of_verdicts_never_fall():
    engine = sidecar()
    run(engine, 0, 250)
    assert engine.snapshot([None]).given["default", "false_alarm"] == 3
    send(engine, "fault", 99, end=110, id="w")
    run(engine, 250, 350)  # a new false alarm must not hide the withdrawn one
    snapshot = engine.snapshot([None])
    assert snapshot.given["default", "false_alarm"] == 4
    assert (
        snapshot.withdrawn["default", "false_alarm"] == snapshot.given["default", "detected"] == 1
    )
    engine = Engine.restore(engine.settings, engine.dump())
    send(engine, "fault", None, id="w", retracted=True)
    snapshot = engine.snapshot([None])
    assert (
        snapshot.given["default", "false_alarm"],
        snapshot.withdrawn["default", "detected"],
    ) == (5, 1)


def test_status_shows_who_is_in_alarm_silent_or_retired():
    engine = sidecar()
    run(engine, 0, 102, model="alarming")
    run(engine, 0, 2, model="dead")
    run(engine, 0, 50, model="retired")
    send(engine, "retire", 50, model="retired")
    run(engine, 0, 50, model="blind")
    send(engine, "frame", list(range(50, 102)), score=[None] * 52, model="blind")
    send(engine, "alarm", 20, open=True, model="open")
    send(engine, "alarm", 101, model="instant")
    streams = engine.asset_status("default").streams
    assert {s.model for s in streams if s.alarm_on} == {"alarming", "open"}
    assert {s.model for s in streams if s.silent} == {"dead", "blind"}
    assert {s.model for s in streams if s.retired} == {"retired"}


def test_a_checkpoint_is_refused_under_other_settings_or_when_cut_short():
    engine = sidecar()
    run(engine, 0, 50)
    with pytest.raises(StreamevalError, match="other settings"):
        Engine.restore(engine.settings.overridden("confirm", frames=2), engine.dump())
    with pytest.raises(StreamevalError, match="damaged"):
        Engine.restore(engine.settings, engine.dump()[:-9])
