"""`tune`: whether to change anything, points by asset or class, and holding out assets."""

import tomllib

import numpy as np
import pytest

from streameval.analysis.api import report, tune
from streameval.errors import StreamevalError
from tests.report.made import fault, frames, noisy_fleet, write
from tests.support import command

BASE = {"sample": "10s", "cost": {"miss": 5}}
GRID = {"thresholds": (0.3, 0.5, 0.7), "frames": 1}


def levels(asset, calm, faulty, onsets=range(100, 3950, 100), cls="any", seed=0):
    """A stream whose healthy score has spikes up to `calm`, and whose faults reach `faulty`."""
    score = np.where(np.random.default_rng(seed).random(4000) < 0.02, calm, 0.0)
    for t in onsets:
        score[t : t + 10] = faulty
    stream = frames(asset, "m", 4000, cls=cls) | {"score": score.tolist()}
    return [stream, *(fault(asset, t, cls=cls) for t in onsets)]


def held_out(trace, result, settings=BASE):
    pasted = settings | tomllib.loads(result["models"]["m"]["settings"])
    return report(trace, pasted, start=result["split"])["models"]["m"]


def test_assets_get_points_of_their_own_only_where_their_data_calls_for_one(tmp_path):
    records = [*levels("quiet", 0.2, 0.4), *levels("loud", 0.6, 0.8), *levels("loud 2", 0.6, 0.8)]
    records += levels("loud 3", 0.6, 0.8)
    records += [*levels("even", 0.1, 0.9), *levels("new", 0.2, 0.4, onsets=[500, 3500])]
    trace = write(tmp_path, records)
    result = tune(trace, BASE, by="asset", **GRID)
    block = result["models"]["m"]
    found = {name: (g["point"]["threshold"], g["why"]) for name, g in block["by"]["groups"].items()}
    assert found == {
        "quiet": (0.3, "its own"),
        "loud": (0.7, "no clear gain"),
        "loud 2": (0.7, "no clear gain"),
        "loud 3": (0.7, "no clear gain"),
        "even": (0.7, "no clear gain"),
        "new": (0.7, "too few faults"),
    }
    assert block["by"]["advice"]["more_caught"] == 12
    assert block["held_out"]["events"] == held_out(trace, result)["events"]
    assert (block["held_out"]["events"]["fn"], block["held_out"]["events"]["fp"]) == (1, 0)


def test_classes_get_points_of_their_own(capsys, tmp_path):
    belt = levels("a", 0.2, 0.4, range(100, 3950, 100), "belt")
    trace = write(tmp_path, belt + levels("a", 0.6, 0.8, range(150, 3950, 100), "seal", seed=1))
    result = tune(trace, BASE, by="class", **GRID)
    block = result["models"]["m"]
    assert {c: g["point"]["threshold"] for c, g in block["by"]["groups"].items()} == {
        "belt": 0.3,
        "seal": 0.7,
    }
    assert block["by"]["advice"]["action"] == "change"
    assert block["held_out"]["cost"]["loss"] == held_out(trace, result)["cost"]["loss"] == 0
    flags = "--by", "class", "--try-thresholds", "0.3,0.5,0.7", "--try-frames", 1, "--miss", 5
    text = command(capsys, "tune", trace, *flags)[1]
    assert "Points of their own are worth it" in text
    assert tomllib.loads(text) == tomllib.loads(block["settings"])


def test_points_that_fit_only_the_tuning_part_are_not_worth_it(tmp_path):
    records = [record for asset in "abde" for record in levels(asset, 0.6, 0.8)]
    drifting = levels("c", 0.2, 0.4)
    drifting[0]["score"][2800:] = levels("c", 0.6, 0.8)[0]["score"][2800:]
    by = tune(write(tmp_path, records + drifting), BASE, by="asset", **GRID)["models"]["m"]["by"]
    assert by["groups"]["c"]["own"]
    assert by["advice"]["action"] == "keep"
    assert by["advice"]["fewer_false_alarms"] < 0


def runs_to_failure(count=10):
    records = []
    for asset in map(str, range(count)):
        stream = frames(asset, "m", 1000, [(100, 101), (950, 1000)])
        records += [stream, fault(asset, 940, 60)]
    return records


def test_runs_to_failure_are_held_out_by_asset(tmp_path):
    trace = write(tmp_path, runs_to_failure())
    with pytest.raises(StreamevalError, match="--holdout-by asset"):
        tune(trace, BASE)
    result = tune(trace, BASE, holdout_by="asset", out=tmp_path / "out")
    block = result["models"]["m"]
    assert (result["split"], len(result["held_out_assets"])) == (None, 3)
    assert [block[part]["events"]["tp"] for part in ("earlier", "held_out")] == [7, 3]
    assert (block["point"]["frames"], block["advice"]["fewer_false_alarms"]) == (2, 3)


def test_held_out_assets_do_not_shape_the_choice(tmp_path):
    records = noisy_fleet(assets="abcd", length=2000)
    one = tune(write(tmp_path, records), BASE, holdout_by="asset", frames=2)
    for record in records:
        if record["type"] == "frame" and record["asset"] in one["held_out_assets"]:
            record["score"] = [7.0] * 2000
    other = tune(write(tmp_path, records), BASE, holdout_by="asset", frames=2)
    assert one["held_out_assets"] == other["held_out_assets"]
    chosen_on = [[p["earlier"] for p in each["models"]["m"]["points"]] for each in (one, other)]
    assert chosen_on[0] == chosen_on[1]


@pytest.mark.parametrize(
    ("present", "action"), [(0.3, "change"), (0.7, "keep")], ids=("noisy", "already best")
)
def test_the_advice_is_to_change_only_for_a_gain(tmp_path, present, action):
    settings = BASE | {"confirm": {"threshold": present}}
    result = tune(write(tmp_path, levels("a", 0.6, 0.8)), settings, out=tmp_path / "out", **GRID)
    block = result["models"]["m"]
    saved = block["present"]["held_out"]["cost"]["loss"] - block["held_out"]["cost"]["loss"]
    assert (block["advice"]["action"], block["advice"]["loss_saved"]["estimate"]) == (action, saved)
    page = (tmp_path / "out" / "tune.html").read_text()
    assert page.index("Change the settings" if saved else "Keep the") < page.index("<table")


def test_a_gain_of_one_false_alarm_is_not_shown(tmp_path):
    records = levels("a", 0, 0.8)
    records[0]["score"][50] = records[0]["score"][3050] = 0.6
    assert tune(write(tmp_path, records), BASE, **GRID)["models"]["m"]["advice"]["action"] == (
        "unclear"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "class"}, "one score for all classes"),
        ({"by": "asset", "holdout_by": "asset"}, "a held-out asset has no point"),
        ({"by": "pump"}, "asset or class"),
        ({"holdout_by": "asset"}, "two assets or more"),
        ({"by": "asset", "models": "strict"}, "is a shadow"),
    ],
)
def test_mistakes(tmp_path, options, message):
    settings = {"shadows": {"strict": {"model": "m"}}}
    with pytest.raises(StreamevalError, match=message):
        tune(write(tmp_path, levels("a", 0.6, 0.8)), settings, **options)
