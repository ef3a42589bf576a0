"""Operating points and the period, beyond what the random scenarios of tests/rules show."""

import json

import numpy as np
import pytest

from streameval import Evaluator, StreamevalError
from tests.sidecar.rig import replayed
from tests.support import command


def point(t, **keys):
    return {"type": "operating_point", "t": t, **keys}


def alarms(scores, *points, settings=None, model="default"):
    evaluator = Evaluator(settings)
    evaluator.add([{"type": "frame", "t": list(range(len(scores))), "score": scores}, *points])
    rows = [row for row in evaluator.verdicts(model=model) if row["kind"] == "alarm"]
    return [tuple(int(row[key][17:19]) for key in ("t", "end")) for row in rows]


def test_a_threshold_alone_keeps_its_distance_to_the_clear_threshold():
    settings = {"confirm": {"threshold": 0.5, "clear_threshold": 0.4}}
    assert alarms([0.6, 0.7, 0.6, 0.59], point(0, threshold=0.7), settings=settings) == [(1, 3)]


def test_a_run_in_progress_goes_on():
    settings = {"confirm": {"frames": 5}}
    assert alarms([1, 1, 1, 1, 0], point(3, frames=2), settings=settings) == [(3, 4)]


def test_at_one_time_a_named_asset_wins_and_then_a_named_class():
    common = point(0, asset="*", threshold=0.1, frames=2, **{"class": "any"})
    own, of_class = point(0, threshold=0.5), point(0, threshold=0.8, **{"class": "any"})
    scores = [0.2, 0.2, 0.6, 0.6, 0.9, 0.9, 0]
    assert alarms(scores, common) == [(1, 6)]
    assert alarms(scores, own, common) == [(3, 6)]
    assert alarms(scores, of_class, own, common) == [(5, 6)]


def test_a_shadow_keeps_its_own_keys_and_follows_the_others():
    settings = {"shadows": {"strict": {"threshold": 0.8}}}
    change = point(0, threshold=0.1, frames=2)
    assert alarms([0.5, 0.9, 0.9, 0], change, settings=settings, model="strict") == [(2, 3)]


def test_points_hold_within_long_stretches_of_frames_that_change_nothing():
    evaluator = Evaluator()
    evaluator.add([point(70_001, threshold=np.float32(0.3)), point(70_040, threshold=0.5)])
    evaluator.add_frames(np.arange(200_000), np.full(200_000, 0.3))
    assert evaluator.summary()["models"]["default"]["seconds"]["fp"] == 39


def test_a_point_behind_forgotten_frames_holds_from_then_on_and_says_so():
    evaluator = Evaluator()
    evaluator.add_frames(range(100), [0.45] * 100)
    evaluator.add(point(50, threshold=0.5))  # it only says again what holds
    assert "old_keys" not in evaluator.summary()["warning_codes"]
    evaluator.add(point(50, threshold=0.4))
    evaluator.add_frames(range(100, 110), [0.45] * 10)
    summary = evaluator.summary()
    assert summary["models"]["default"]["seconds"]["fp"] == 13  # the last three were still held
    text = summary["warnings"][summary["warning_codes"].index("old_keys")]
    assert "hold from 1970-01-01T00:01:37Z" in text


@pytest.mark.parametrize("names", [{"model": "cnn"}, {"asset": "b"}, {"asset": "*", "class": "x"}])
def test_a_point_that_meets_no_frames_is_told_of(names):
    evaluator = Evaluator()
    evaluator.add_frames([0, 1], [0, 0])
    evaluator.add([point(0, frames=2), point(0, asset="*", frames=2)])
    assert "unused_operating_point" not in evaluator.summary()["warning_codes"]
    evaluator.add(point(1, frames=2, **names))
    assert "unused_operating_point" in evaluator.summary()["warning_codes"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({}, "needs one of: threshold"),
        ({"threshold": float("nan")}, "not a finite number"),
        ({"threshold": "0.5"}, "not a finite number"),
        ({"frames": 0}, "frames = 0"),
        ({"frames": 1.5}, "frames = 1.5"),
        ({"frames": 2, "model": "strict"}, "name of a shadow"),
    ],
)
def test_bad_points(keys, said):
    with pytest.raises(StreamevalError, match=said):
        Evaluator({"shadows": {"strict": {"frames": 3}}}).add(point(0, **keys))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_replay_takes_points_from_files_in_any_order(tmp_path, capsys, jobs):
    rows = "".join(f"frame,{t},{asset},0.45\n" for t in range(100) for asset in "ab")
    (tmp_path / "1.csv").write_text("type,t,asset,score\n" + rows)
    (tmp_path / "2.csv").write_text(
        "type;t;asset;id;rev;threshold;frames\n"
        "operating_point;20;*;p;0;0,1;\n"
        "operating_point;50;*;p;1;0,4;\n"
        "operating_point;40;a;;;;11\n"
    )
    late = [
        point(80, asset="b", threshold=0.9, id="q"),
        point(None, asset="b", id="q", retracted=True),
    ]
    (tmp_path / "3.jsonl").write_text("\n".join(map(json.dumps, late)))
    summary, _ = replayed(capsys, *sorted(tmp_path.iterdir()), "--jobs", jobs)
    assert summary["models"]["default"]["seconds"]["fp"] == 40 + 50
    assert not {"old_keys", "unused_operating_point"} & set(summary["warning_codes"])
    assert "operating_point records" in " ".join(command(capsys, "replay", tmp_path)[1].split())


def covered(times, **confirm):
    evaluator = Evaluator({"confirm": confirm})
    evaluator.add_frames(times, np.zeros(len(times)))
    return evaluator.summary()["models"]["default"]["seconds"]["tn"]


def test_the_period_follows_the_stream_up_and_down_but_not_below_its_first():
    slow = [*range(10), *range(69, 69 + 20 * 60, 60)]
    assert covered(slow) == 10 + 8 + 12 * 60
    assert covered(slow, max_gap=5) == covered(slow, period=1) == 30
    quick = slow + [slow[-1] + step / 10 for step in range(1, 1001)]
    assert covered(quick) == 10 + 8 + 11 * 60 + 100 + 1
