"""Backlogs, late operating points and changed settings, in a sidecar with its state folder."""

import json
import random
import signal

import numpy as np
import pytest

from streameval.client import Producer
from streameval.errors import SettingsError
from streameval.records import StreamKey
from streameval.times import format_time
from tests.sidecar.process import serve, wait_for
from tests.sidecar.rig import T0, Rig, command, events, fault, frames, replayed
from tests.support import CASES, assert_holds

IDLE_OFF = '[live]\nidle = "off"\n'


def settled(rig):
    rig.deriver.catch_up()
    return rig.summary()


def assert_equals_its_replay(rig, capsys, folder, *flags):
    summary = settled(rig)
    rig.sidecar.sync()
    replay, _ = replayed(capsys, folder, *flags)
    assert (summary["models"], summary["input"]) == (replay["models"], replay["input"])
    return summary


def test_a_backlog_counts_in_any_order_and_through_a_kill(tmp_path, capsys):
    rig, backlog = Rig(tmp_path), frames(100, 3000, alarms=range(1000, 1010))
    rig.send(frames(0, 100), frames(3100, 50), fault(1000, 1020))
    assert events(rig.summary()) == (0, 1, 0)
    random.Random(1).shuffle(backlog)
    rig.send(backlog[:1000], frames(3150, 50))
    rig.deriver.catch_up()
    rig.send(backlog[900:2000])
    rig.sidecar.checkpoint()
    rig.send(backlog[2000:], frames(3200, 50))
    assert rig.summary()["input"]["late"] == 0
    assert "deriving" in rig.summary()["warning_codes"]
    rig.sidecar.sync()
    summary = assert_equals_its_replay(Rig(tmp_path), capsys, tmp_path)
    assert (events(summary), summary["input"]["duplicates"]) == ((1, 0, 0), 100)


def test_frames_far_ahead_make_no_good_frame_late(tmp_path, capsys, monkeypatch):
    rig, ahead = Rig(tmp_path), 20 * 3600
    rig.send(frames(0, 5000), frames(ahead, 3), fault(5100, 5120))
    archive, starts = rig.sidecar.store.archive, []
    chunks = archive.chunks
    monkeypatch.setattr(archive, "chunks", lambda *a: starts.append(a[1]) or chunks(*a))
    for start in range(5000, 5200, 20):
        starts.clear()
        rig.send(frames(start, 20, alarms=[5105]))
        rig.deriver.catch_up()
    assert min(starts) > (T0 + 5000) * 10**9, "each round should go on from the last"
    assert events(assert_equals_its_replay(rig, capsys, tmp_path)) == (1, 0, 0)


def test_only_frames_past_the_horizon_stay_late(tmp_path):
    rig = Rig(tmp_path, {"live": {"horizon": 1000, "windows": ["all"]}})
    rig.send(frames(0, 100), frames(200, 2300), frames(2600, 400))
    rig.sidecar.checkpoint()
    rig.send(frames(100, 100), frames(2500, 100), frames(2490, 5))
    counts = settled(rig)["input"]
    assert [counts[key] for key in ("frames", "duplicates", "late")] == [2900, 5, 100]
    rig.change_to({"live": {"horizon": 10_000, "windows": ["all"]}})
    summary = rig.summary()
    assert (summary["input"]["late"], summary["models"]["default"]["coverage"]) == (0, 1)


def test_without_a_state_folder_a_backlog_is_late():
    rig = Rig()
    rig.send(frames(100, 100), frames(0, 100))
    assert settled(rig)["input"]["late"] == 100


def test_a_point_that_is_late_amended_or_retracted_revises_even_frozen_history(tmp_path):
    rig = Rig(tmp_path, {"live": {"horizon": 500, "windows": ["all"]}})
    rig.send(fault(100, 120), fault(600, 620), frames(0, 3000, alarms=[105, 605]))
    rig.sidecar.checkpoint()
    point = {"type": "operating_point", "id": "p", "threshold": 0.95}
    for keys, expected in [
        ({"t": T0 + 500}, (1, 1, 0)),
        ({"t": T0, "rev": 1}, (0, 2, 0)),
        ({"rev": 2, "retracted": True}, (2, 0, 0)),
    ]:
        rig.send(point | keys)
        summary = settled(rig)
        assert events(summary) == expected
        assert not {"old_keys", "past_horizon"} & set(summary["warning_codes"])
        rig.sidecar.checkpoint()
    assert events(Rig(tmp_path, rig.settings.raw).summary()) == (2, 0, 0)


def two_models(rig):
    for model in ("a", "b"):
        rig.send(frames(0, 1000, alarms=[105, 700], model=model))
    rig.send(fault(100, 120))


def test_a_change_reads_only_the_frames_that_it_touches_and_counts_what_it_rewrote(
    tmp_path, monkeypatch
):
    rig, read = Rig(tmp_path), set()
    two_models(rig)
    chunks = rig.sidecar.store.archive.chunks
    watched = lambda stream, *rest: read.add(stream.model) or chunks(stream, *rest)  # noqa: E731
    monkeypatch.setattr(rig.sidecar.store.archive, "chunks", watched)
    rig.change_to({"match": {"grace": 10}})
    assert (read, rig.change.note) == (set(), None)
    rig.change_to({"shadows": {"s": {"model": "a", "frames": 2}}})
    assert (read, rig.change.note, events(rig.summary(), "s")) == ({"a"}, None, (0, 1, 0))
    read.clear()
    rig.change_to({"models": {"b": {"threshold": 0.95}}})
    assert (read, list(rig.summary()["models"])) == ({"b"}, ["a", "b"])
    assert "1 on faults, and 1 false alarm" in rig.change.note
    assert "`operating_point`" in rig.change.note
    with pytest.raises(SettingsError, match="a model of this name has sent records"):
        rig.change_to({"shadows": {"b": {"model": "a"}}})


def test_what_a_backlog_changes_meanwhile_is_not_laid_to_a_new_shadow(tmp_path):
    rig = Rig(tmp_path)
    rig.send(frames(0, 100), frames(200, 100), fault(150, 160), frames(100, 100, alarms=[155]))
    rig.change_to({"shadows": {"s": {"frames": 2}}})
    assert (events(rig.summary()), rig.change.note) == ((1, 0, 0), None)


def pruned(folder, settings, names):
    """20 stretches with a detected fault in each, under a cap that holds the frames of a few."""
    rig, rng = Rig(folder, settings, cap=2**20), np.random.default_rng(0)
    for stretch in range(20):
        start, asset = stretch * 20_000, names[stretch * len(names) // 20]
        score = rng.uniform(0, 0.4, 20_000)
        score[1000:1005] = 0.7
        t = (T0 + start + np.arange(20_000)) * 10**9
        rig.send({"type": "frame", "asset": asset, "t": t.tobytes(), "score": score.tobytes()})
        rig.send(fault(start + 1000, start + 1010, asset=asset))
        rig.sidecar.checkpoint()
    return rig


def test_where_frames_are_gone_old_time_keeps_its_intervals_and_a_warning_says_so(tmp_path):
    live = {"live": {"horizon": 50_000, "windows": ["all"]}}
    rig = pruned(tmp_path, live, ["default"])
    reach = rig.sidecar.store.archive.reach(StreamKey())
    kept = sum((T0 + 20_000 * stretch) * 10**9 >= reach for stretch in range(20))
    assert 2 < kept < 10
    rig.change_to(live | {"shadows": {"s": {"frames": 2}}})
    summary = rig.summary()
    assert (events(summary), events(summary, "s")) == ((20, 0, 0), (kept, 0, 0))
    assert "old_keys" not in summary["warning_codes"]
    rig.change_to(live | {"confirm": {"threshold": 0.8}})
    rig.sidecar.checkpoint()
    for summary in (rig.summary(), Rig(tmp_path, rig.settings.raw).summary()):
        assert events(summary) == (20 - kept, kept, 0)
        text = summary["warnings"][summary["warning_codes"].index("old_keys")]
        assert f"hold from {format_time(reach + 10**9)[:16]}" in text
    rig = Rig(tmp_path, rig.settings.raw | {"match": {"early": 5, "deadline": 0}, "sample": 1})
    assert events(rig.summary()) == (20 - kept, kept, 0)
    assert rig.summary()["models"]["default"]["events"]["tn"] == 400_000 - 20 * 15


@pytest.mark.parametrize("names", [["old"], ["old", "new"]])
def test_a_renamed_asset_keeps_the_intervals_of_frames_that_are_gone(tmp_path, capsys, names):
    renamed, config = {"aliases": {"old": "new"}}, tmp_path / "settings.toml"
    config.write_text('[aliases]\nold = "new"\n')
    rig = pruned(tmp_path / "state", renamed if len(names) == 1 else {}, names)
    rig.change_to(renamed)
    rig.sidecar.checkpoint()
    assert rig.summary()["input"]["frames"] == 400_000
    for summary in (rig.summary(), replayed(capsys, tmp_path / "state", "--config", config)[0]):
        assert (events(summary), summary["models"]["default"]["coverage"]) == ((20, 0, 0), 1)


def test_a_second_rename_keeps_them_too(tmp_path, capsys):
    state, config = tmp_path / "state", tmp_path / "settings.toml"
    config.write_text('[aliases]\nold = "new"\nnew = "newer"\n')
    rig = pruned(state, {"aliases": {"old": "new"}}, ["old"])
    rig.change_to({"aliases": {"old": "newer"}})
    assert (events(rig.summary()), rig.change.note) == ((20, 0, 0), None)
    rig.change_to({"aliases": {"old": "new", "new": "newer"}})
    rig.sidecar.checkpoint()
    for summary in (rig.summary(), replayed(capsys, state, "--config", config)[0]):
        assert (events(summary), summary["models"]["default"]["coverage"]) == ((20, 0, 0), 1)


def test_a_new_shadow_does_not_put_its_model_off_duty_where_frames_are_gone(tmp_path, capsys):
    state, config = tmp_path / "state", tmp_path / "settings.toml"
    config.write_text("[shadows.s]\nframes = 2\n")
    rig = Rig(state)
    rig.send(frames(0, 50), {"type": "retire", "t": T0 + 50}, frames(100, 100, alarms=[155]))
    for start in (200, 300):
        rig.sidecar.store.cap = 1
        rig.sidecar.checkpoint()
        rig.change_to({"shadows": {"s": {"frames": 2}}})
        rig.send(frames(start, 100))
    rig.send(fault(150, 160))
    assert rig.sidecar.store.archive.reach(StreamKey()) > (T0 + 200) * 10**9
    for summary in (rig.summary(), replayed(capsys, state, "--config", config)[0]):
        assert events(summary) == (1, 0, 0)


def test_a_longer_early_moves_the_cutoff_back_into_frozen_time(tmp_path):
    live = {"sample": 10, "live": {"horizon": 100, "windows": ["all"]}}
    rig = Rig(tmp_path, live)
    rig.send({"type": "labelled", "t": T0 + 50}, frames(0, 600))
    rig.sidecar.checkpoint()
    rig.change_to(live | {"match": {"early": 20}})
    assert rig.summary()["models"]["default"]["seconds"]["tn"] == 30


def test_without_a_state_folder_a_change_keeps_the_labels_and_the_old_intervals():
    rig = Rig()
    two_models(rig)
    rig.change_to({"models": {"b": {"threshold": 0.95}}, "shadows": {"s": {"model": "a"}}})
    rig.send(fault(1100, 1120), *(frames(1000, 200, alarms=[1105], model=m) for m in "ab"))
    summary = rig.summary()
    assert [events(summary, model) for model in "abs"] == [(2, 0, 1), (1, 1, 1), (1, 0, 0)]
    (text,) = [text for text in summary["warnings"] if "hold from" in text]
    assert text.startswith("Model b") and "2023-11-14T22:29:57Z" in text
    rig.change_to(rig.settings.raw | {"match": {"deadline": 2}})
    assert events(rig.summary(), "a") == (0, 2, 1)


def test_the_plant_s_cases_live_and_points_from_every_door(tmp_path, capsys):
    settings = IDLE_OFF + "[models.burst-then-steady]\nframes = 3\n"
    config = tmp_path / "settings.toml"
    config.write_text(settings)
    with serve("--state", tmp_path / "state", "--config", config) as served:
        for name in ("operating-point", "burst-then-steady"):
            lines = (CASES / "rules" / name / "trace.jsonl").read_text().splitlines()
            served.send([json.loads(line) | {"asset": name, "model": name} for line in lines])
            expected = json.loads((CASES / "rules" / name / "expected.json").read_text())
            wanted = expected["models"]["default"]
            summary = served.wait(
                lambda s, name=name: events(s, name)[0] and "deriving" not in s["warning_codes"]
            )
            assert_holds(summary["models"][name], wanted)

        name = "operating-point"
        with Producer(served.acked, asset=name, model=name) as producer:
            producer.operating_point(0, threshold=0.4, id="early")
        served.wait(lambda summary: events(summary, name) == (2, 0, 0))
        to = ("--asset", name, "--to", served.acked)
        assert command(capsys, "label", "amend", "early", "--threshold", 0.9, *to)[0] == 0
        served.wait(lambda summary: events(summary, name) == (1, 1, 0))
        flags = ("--model", name, "--at", "1200", "--frames", 500)
        status, out, _ = command(capsys, "label", "operating-point", *flags, *to)
        assert (status, "frames=500" in out) == (0, True)
        served.wait(lambda summary: events(summary, name) == (0, 2, 0))

        config.write_text(settings.replace("frames = 3", "frames = 300"))
        served.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "the new settings hold" in served.log())
        assert any("rewrote past verdicts: 1 on faults" in w for w in served.summary()["warnings"])
