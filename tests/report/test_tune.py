import csv
import json
import tomllib

import numpy as np
import pytest

from streameval.analysis.api import report, tune
from streameval.analysis.tuning.points import Point
from streameval.errors import StreamevalError
from streameval.replay import trace as traces
from streameval.replay.loading import load
from streameval.setting_keys import parse_moment
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER
from streameval.traces.inputs import Inputs
from tests.report.made import fault, frames, noisy_fleet, write
from tests.support import assert_holds, command

BASE = {"sample": "10s", "cost": {"miss": 5}}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return write(tmp_path_factory.mktemp("fleet"), noisy_fleet())


def replayed(trace, raw, result, model="m"):
    engine, split = load(Inputs((str(trace),)), Settings(raw)).engine, parse_moment(result["split"])
    parts = {"earlier": (NEVER, split), "held_out": (split, FOREVER)}
    return {
        k: engine.evaluate(between=part).summary()["models"][model] for k, part in parts.items()
    }


def test_every_point_equals_a_replay(trace):
    grid = {"thresholds": (0.3, 0.55), "frames": (1, 3), "clear_frames": (1, 4)}
    result = tune(trace, BASE, clear_margins=(0, 0.1), **grid)
    assert result["split"] == "1970-01-01T01:10:00Z"
    points = result["models"]["m"]["points"]
    assert len(points) == 16
    for point in points:
        expected = replayed(trace, BASE | {"confirm": {k: point[k] for k in Point._fields}}, result)
        for part, figures in expected.items():
            assert_holds(figures, point[part])


def test_the_printed_settings_give_the_held_out_figures(capsys, trace, tmp_path):
    flags = ("--sample", "10s", "--miss", "5", "--out", tmp_path)
    status, text, _ = command(capsys, "tune", trace, *flags)
    result = json.loads((tmp_path / "tune.json").read_text())
    block = result["models"]["m"]
    assert status == 0
    assert 190 <= len(block["points"]) <= 201
    assert block["earlier"]["cost"]["loss"] == min(
        p["earlier"]["cost"]["loss"] for p in block["points"]
    )
    assert block["point"]["frames"] > 1  # the spikes last one frame
    assert block["held_out"]["cost"]["loss"] < block["present"]["held_out"]["cost"]["loss"]
    assert_holds(
        block["held_out"]["events"],
        replayed(trace, BASE | tomllib.loads(text), result)["held_out"]["events"],
    )
    with open(tmp_path / "points.csv") as file:
        assert len(list(csv.DictReader(file))) == 2 * len(block["points"])


def test_a_gate_overrules_the_cheapest_point(trace):
    grid = {"thresholds": (0.4,), "frames": (1, 8)}
    settings = {"cost": {"miss": 5}}
    assert tune(trace, settings, **grid)["models"]["m"]["point"]["frames"] == 8
    block = tune(trace, settings | {"gates": {"max_delay_p95": "4s"}}, **grid)["models"]["m"]
    # 63 detections cannot bound a P95, and the result says so.
    assert (block["point"]["frames"], block["meets_gates"]) == (1, "estimates")


def test_a_point_that_passes_is_a_go_in_the_report_of_the_same_time(trace):
    settings = BASE | {"gates": {"min_recall": 0.9, "max_fpr": 0.01}}
    result = tune(trace, settings)
    block = result["models"]["m"]
    assert block["meets_gates"] == "passes"
    pasted = settings | tomllib.loads(block["settings"])
    assert report(trace, pasted, until=result["split"])["verdict"] == "go"
    later = report(trace, pasted, start=result["split"])["models"]["m"]
    assert later["gates"] == block["held_out"]["gates"]


def test_the_held_out_part_does_not_shape_the_choice(trace, tmp_path):
    records = noisy_fleet()
    for record in records:
        if record["type"] == "frame":
            record["score"][4200:] = [7.0] * 1800
    one, other = (tune(t, BASE)["models"]["m"] for t in (trace, write(tmp_path, records)))
    assert one["point"] == other["point"]
    assert [p["threshold"] for p in one["points"]] == [p["threshold"] for p in other["points"]]
    assert not one["warnings"]
    assert one["held_out"]["events"]["fp"] < other["held_out"]["events"]["fp"]


def test_a_health_index_keeps_its_hysteresis_and_narrower_tables_are_named(tmp_path):
    records = noisy_fleet(models=("a.b c",))
    for record in records:
        if record["type"] == "frame":
            record["score"] = [100 - 100 * score for score in record["score"]]
    model = {
        "direction": "below",
        "threshold": 20,
        "clear_threshold": 25,
        "by_asset": {"a": {"frames": 9}},
    }
    block = tune(write(tmp_path, records), BASE | {"models": {"a.b c": model}})["models"]["a.b c"]
    keys = tomllib.loads(block["settings"])["models"]["a.b c"]
    assert 40 < keys["threshold"] < 80
    assert keys["clear_threshold"] == pytest.approx(keys["threshold"] + 5)
    assert block["held_out"]["events"]["recall"] > 0.9
    assert 'Remove frames from [models."a.b c".by_asset.a]' in block["settings"]


@pytest.mark.parametrize(
    ("gates", "flags", "status"),
    [
        ("max_delay_p95 = '1ms'", [], 1),
        ("min_recall = 0.99", [], 0),
        ("min_recall = 0.99", ["--require-verdict"], 3),
        ("min_recall = 0.5", ["--require-verdict"], 0),
    ],
)
def test_exit_status(capsys, trace, tmp_path, gates, flags, status):
    (tmp_path / "s.toml").write_text(f"[gates]\n{gates}")
    grid = ("--try-thresholds", "0.4:0.6:3", "--try-frames", "2,3")
    assert (
        command(capsys, "tune", trace, "--config", tmp_path / "s.toml", *grid, *flags)[0] == status
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--holdout", "30"], "--holdout"),
        (["--holdout", "0.999"], "no judged fault before"),
        (["--try-frames", "0"], "whole number"),
        (["--try-frames", "1.5"], "whole number"),
        (["--try-frames", "nan"], "whole number"),
        (["--try-thresholds", "a,b"], "write a list"),
        (["--try-thresholds", "inf"], "finite"),
        (["--try-thresholds", "0:1:2000"], "too many"),
        (["--try-clear-margins", "-1"], "0 or more"),
        (["--from", "9000"], "no time was observed"),
    ],
)
def test_mistakes(capsys, trace, flags, message):
    status, _, error = command(capsys, "tune", trace, *flags)
    assert status == 2
    assert message in error


def test_alarms_alone_and_training_time_are_refused(tmp_path):
    with pytest.raises(StreamevalError, match="has no frames"):
        tune(write(tmp_path, [{"type": "alarm", "asset": "a", "t": 5}, fault("a", 1)]))
    with pytest.raises(StreamevalError, match="leakage"):
        tune(write(tmp_path, [frames("a", "m", 99)]), {"models": {"m": {"trained_until": 5}}})


def test_a_choice_that_loses_to_the_present_settings_is_pointed_out(trace):
    block = tune(trace, BASE, thresholds=(0.99,), frames=(1,))["models"]["m"]
    assert block["warnings"] == ["On the held-out part, the present settings are cheaper."]


def test_a_long_trace_is_not_swept_where_it_would_only_chatter(tmp_path):
    score = np.random.default_rng(1).random(150_000).round(4)
    score[1000:1020] = 2
    stream = frames("a", "m", 0) | {"t": list(range(len(score))), "score": score.tolist()}
    result = tune(write(tmp_path, [stream, fault("a", 1000, 20)]), frames=(1, 8))
    points = result["models"]["m"]["points"]
    loosest = {n: min(p["threshold"] for p in points if p["frames"] == n) for n in (1, 8)}
    assert loosest == pytest.approx({1: 1 - 10_020 / 105_000, 8: 0.75}, abs=0.02)


def test_a_held_out_part_without_faults_is_pointed_out(tmp_path):
    records = [r for r in noisy_fleet() if r["type"] == "frame" or r["t"] < 4000]
    block = tune(write(tmp_path, records), BASE, thresholds=0.4, frames=2)["models"]["m"]
    assert "no judged fault" in block["warnings"][0]


def test_a_trace_is_read_once_if_it_fits_in_memory_and_tunes_the_same_if_not(trace, monkeypatch):
    readings, read = [], traces.read_source
    monkeypatch.setattr(traces, "read_source", lambda *given: readings.append(1) or read(*given))
    held = tune(trace, BASE, frames=(2,))
    assert len(readings) == 1
    monkeypatch.setattr(traces, "HELD_ROWS", 10_000)
    assert tune(trace, BASE, frames=(2,)) == held
    assert len(readings) == 1 + 3


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_model_that_detects_nothing_is_drawn_without_complaint(tmp_path):
    trace = write(tmp_path, [frames("a", "m", 400), fault("a", 100), fault("a", 350)])
    result = tune(trace, thresholds=[0.5], frames=[1], out=tmp_path / "out")
    assert result["models"]["m"]["held_out"]["events"]["tp"] == 0
