"""streameval state info, check and backup"""

import json
import shutil
import threading
import tomllib

import numpy as np
import pytest

from streameval.settings import Settings
from streameval.settings_text import to_toml
from streameval.state import backup
from streameval.times import SECOND
from tests.sidecar.rig import T0, Rig, events, frames
from tests.sidecar.test_damage import flip
from tests.sidecar.test_format_1 import EXPECTED, HERE
from tests.sidecar.test_state import CAP, overfill
from tests.support import CASES, assert_holds, command


def test_info_says_how_far_each_tier_reaches_and_how_long_the_cap_lasts(tmp_path, capsys):
    rig, rng = Rig(tmp_path), np.random.default_rng(0)
    for asset in range(40):
        t = (T0 + np.arange(3000)) * SECOND + rng.integers(-10_000, 10_000, 3000) * 1000
        score = rng.random(3000, np.float32).astype(float)
        rig.send(
            {"type": "frame", "asset": f"p{asset}", "t": t.tobytes(), "score": score.tobytes()}
        )
    rig.sidecar.checkpoint()
    rig.send(*frames(3000, 1, asset="p0"))
    status, out, _ = command(capsys, "state", "info", tmp_path, "--json")
    info = json.loads(out)
    assert (status, info["format"], info["streams"], info["frames"]) == (0, 2, 40, 120_001)
    assert info["tiers"]["archive"]["since"] == "2023-11-14T22:13:19Z"
    assert info["tiers"]["history"]["since"] <= info["tiers"]["journal"]["since"]
    assert 5 < info["bytes_per_frame"] < 5.4
    assert info["cap_days"] == pytest.approx(0.93e9 / (40 * 86_400 * 5.15), rel=0.02)
    assert "the cap will hold 52 days" in command(capsys, "state", "info", tmp_path)[1]


def test_the_days_that_info_foretells_are_those_that_the_cap_holds(tmp_path, capsys):
    overfill(Rig(tmp_path, cap=CAP))
    info = json.loads(command(capsys, "state", "info", tmp_path, "--json")[1])
    assert (info["cap"], info["has_dropped_frames"]) == (CAP, True)
    assert info["cap_days"] == pytest.approx(info["frames"] / 86_400, rel=0.1)


def test_check_names_what_is_damaged_and_changes_nothing(tmp_path, capsys):
    overfill(Rig(tmp_path, cap=CAP), 20)
    assert command(capsys, "state", "check", tmp_path)[:2] == (0, f"{tmp_path} is whole\n")
    flip(path := min(tmp_path.glob("*.frames")), 800)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, _ = command(capsys, "state", "check", tmp_path)
    assert (status, f"{path.name}: a block is damaged" in out) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_every_backup_of_a_running_sidecar_is_of_one_moment(tmp_path):
    raw = {"confirm": {"threshold": 0.6}, "cost": {"miss": 7}}
    rig, copies = Rig(tmp_path / "state", raw, CAP), []
    feeding = threading.Thread(target=overfill, args=(rig, 300))
    feeding.start()
    while feeding.is_alive() and len(copies) < 25:
        copies.append(tmp_path / f"copy-{len(copies)}")
        assert backup.back_up(tmp_path / "state", copies[-1]) == []
        feeding.join(0.02)
    feeding.join()
    backup.back_up(tmp_path / "state", last := tmp_path / "last")
    for copy in [*copies, last]:
        assert Settings.load(copy / "settings.toml").raw == raw
        restored = Rig(copy, raw, CAP)
        rounds = (summary := restored.summary())["input"]["frames"] // 1000
        assert (restored.health().notes, rounds and events(summary)) == (
            (),
            rounds and (rounds, 0, rounds),
        )
    assert summary == rig.summary()


def test_the_commands_take_format_1_as_it_is(tmp_path, capsys):
    folder = shutil.copytree(HERE / "pruned", tmp_path / "old")
    assert "format 1" in command(capsys, "state", "info", folder)[1]
    assert command(capsys, "state", "check", folder)[0] == 0
    assert command(capsys, "state", "backup", folder, tmp_path / "copy")[0] == 0
    assert (folder / "streameval-state").read_text() == "format 1\n"
    raw = Settings.load(tmp_path / "copy" / "settings.toml").raw
    assert_holds(Rig(tmp_path / "copy", raw).summary(), EXPECTED)


def test_mistakes_are_named(tmp_path, capsys):
    Rig(tmp_path / "state")
    (tmp_path / "file").write_text("precious")
    for arguments, said in [
        (("info", tmp_path / "nowhere"), "not a sidecar's state folder"),
        (("check", tmp_path / "file"), "not a sidecar's state folder"),
        (("backup", tmp_path / "state", tmp_path), "is there already"),
        (("backup", tmp_path / "state", tmp_path / "file"), "is there already"),
        (("backup", tmp_path / "state", tmp_path / "file" / "in"), "no backup was made"),
    ]:
        status, _, err = command(capsys, "state", *arguments)
        assert (status, said in err) == (2, True), err
    assert (tmp_path / "file").read_text() == "precious"


def test_settings_come_back_from_their_text():
    odd = {
        "sample": 1e-05,
        "models": {'a."b"\n\x7f泵😀': {"by_asset": {"": {}}, "classes": ["x"]}, "empty": {}},
        "sources": {"s": {"where": [{"k": True}], "fill": {"x": float("inf")}}},
    } | tomllib.loads("[dates]\na = 2026-03-14\nb = 2026-03-14T08:05:00+01:00")
    files = sorted(CASES.glob("*/*/settings.toml"))
    assert files
    for raw in (odd, *(tomllib.loads(path.read_text("utf-8-sig")) for path in files)):
        assert tomllib.loads(to_toml(raw)) == raw
