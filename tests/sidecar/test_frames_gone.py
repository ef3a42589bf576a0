"""Where the cap has taken frames, the figures stay exact or say that they may not be."""

import json
import shutil
from pathlib import Path

import pytest

from streameval.errors import SettingsError
from streameval.settings import Settings
from streameval.settings_text import to_toml
from streameval.state import archive_upkeep
from tests.sidecar.rig import T0, Rig, events, fault, frames, replayed
from tests.support import assert_holds

# Written by 0.1.0, with frozen totals and its journal's start gone. Never make it again.
FROZEN = Path(__file__).parent / "format-1-frozen"
RENAMED = {"aliases": {"old": "new"}}
THREE = {"confirm": {"frames": 3}}


class Plant:
    """A sidecar whose archive is cut at will, beside one that loses nothing."""

    def __init__(self, folder, capsys, settings):
        self.folder, self.capsys, self.sent = folder, capsys, []
        self.rig = Rig(folder / "state", settings)

    def send(self, *records):
        self.rig.send(*records)
        self.sent += records

    def cut(self, *later):
        """The cap takes all that was sent before, and leaves the `later` records."""
        self.rig.sidecar.checkpoint()
        archive = self.rig.sidecar.store.archive
        sealed = archive.seals.stop
        self.send(*later)
        while archive.files and archive.files[0].seals[0] < sealed:
            archive_upkeep.drop_oldest(archive)
        self.rig.sidecar.checkpoint()

    def summaries(self):
        """Live, after a restart, and of a replay."""
        rig, config = self.rig, self.folder / "settings.toml"
        rig.deriver.catch_up()
        rig.sidecar.checkpoint()
        config.write_text(to_toml(rig.settings.raw))
        replay, _ = replayed(self.capsys, self.folder / "state", "--config", config)
        self.rig = Rig(self.folder / "state", rig.settings.raw)
        return rig.summary(), self.rig.summary(), replay

    def assert_exact(self):
        whole = Rig(None, self.rig.settings.raw | {"live": {"lateness": "1d"}})
        whole.send(*self.sent)
        found = self.summaries()
        for summary in found:
            assert summary["models"] == whole.summary()["models"]
            assert "old_keys" not in summary["warning_codes"]
        assert found[0]["input"]["frames"] == whole.summary()["input"]["frames"]

    def assert_warned(self):
        assert all("old_keys" in summary["warning_codes"] for summary in self.summaries())


@pytest.fixture
def plant(tmp_path, capsys):
    return lambda settings=None: Plant(tmp_path, capsys, settings)


@pytest.mark.parametrize("settings", [{}, THREE])
def test_a_backlog_that_starts_at_the_cut_splits_no_alarm(plant, settings):
    plant = plant(settings)
    plant.send(frames(0, 100, range(90, 100)))
    plant.cut(frames(200, 100))
    plant.send(frames(102, 98, range(102, 110)))
    plant.assert_exact()


@pytest.mark.parametrize("times", [range(100), [*range(50), *range(50, 100, 10)]])
def test_a_run_or_a_change_of_period_that_the_cut_hides_is_warned_of(plant, times):
    plant = plant(THREE)
    plant.send([frames(at, 1, [99])[0] for at in times])
    plant.cut(frames(200, 100))
    plant.send(frames(100, 50, [100, 101]))
    plant.assert_warned()


def test_a_replay_goes_on_exactly_from_a_stream_that_was_wholly_gone(plant):
    plant = plant(THREE)
    plant.send(frames(0, 100, [99]))
    plant.cut()
    plant.send(frames(100, 50, [100, 101]))
    plant.assert_exact()


@pytest.mark.parametrize(("settings", "pause"), [({}, 0), ({}, 2), (THREE, 30)])
def test_two_names_that_are_gone_are_joined_with_the_step_between(plant, settings, pause):
    plant = plant(settings)
    plant.send(frames(0, 100, range(90, 100), asset="old"))
    plant.send(frames(100 + pause, 100, range(110), asset="new"))
    for name, times in {"old": range(0, 100, 10), "new": range(110, 200, 10)}.items():
        for cls in ("any", "seal"):
            beat = {"type": "heartbeat", "asset": name, "model": "plc", "class": cls}
            plant.send([beat | {"t": T0 + at} for at in times])
    plant.cut(frames(200 + pause, 50, asset="new"))
    plant.rig.change_to(settings | RENAMED)
    plant.assert_exact()


@pytest.mark.parametrize(("settings", "start"), [(THREE, 100), ({}, 80)])
def test_names_that_run_into_each_other_lose_no_time_and_are_warned_of(plant, settings, start):
    plant = plant(settings)
    plant.send(frames(0, 100, [99], asset="old"), frames(start, 100, asset="new"))
    plant.cut()
    plant.rig.change_to(settings | RENAMED)
    plant.assert_warned()
    assert (
        sum(plant.rig.summary()["models"]["default"]["seconds"][k] for k in ("tn", "fp"))
        == start + 100
    )


def test_frames_that_come_while_a_rename_is_worked_in_hide_none_before_them(plant):
    plant = plant()
    plant.send(frames(0, 60, asset="old"))
    plant.cut(frames(60, 60, range(60, 63), asset="new"))
    plant.rig.change.begin(renamed := Settings(RENAMED))
    plant.rig.settings = renamed
    plant.send(frames(120, 60, asset="new"))
    plant.assert_exact()


def test_a_name_whose_frames_are_kept_joins_one_that_is_cut_later(plant):
    plant = plant()
    plant.send(frames(100, 100, asset="new"))
    plant.cut(frames(200, 50, asset="new"), frames(0, 100, [50], asset="old"))
    plant.rig.change_to(RENAMED)
    plant.assert_exact()


def test_time_that_is_gone_goes_with_the_name_that_sent_it(plant):
    plant = plant(RENAMED)
    plant.send(frames(0, 100, [15, 99], asset="old"), fault(10, 20, asset="old"))
    plant.cut(frames(100, 100, [100, 150], asset="new"))
    for settings in ({}, {"aliases": {"old": "newer"}}, RENAMED):
        plant.rig.change_to(settings)
        plant.assert_exact()


def test_names_that_cannot_be_parted_any_more_are_warned_of_for_good(plant):
    plant = plant(RENAMED)
    plant.send(frames(0, 100, [15], asset="old"), frames(100, 100, asset="new"))
    plant.cut(frames(200, 50, asset="new"))
    plant.rig.change_to({})
    plant.assert_warned()
    assert events(plant.rig.summary()) == (0, 0, 1)


@pytest.mark.parametrize(
    "steps", [[THREE | RENAMED], [THREE, THREE | RENAMED], [RENAMED, THREE | RENAMED]]
)
def test_a_rename_does_not_hide_that_old_time_keeps_old_keys(plant, steps):
    plant = plant()
    plant.send(frames(0, 100, [15], asset="old"))
    plant.cut()
    for settings in steps:
        plant.rig.change_to(settings)
    plant.assert_warned()


@pytest.fixture
def frozen(tmp_path):
    folder = shutil.copytree(FROZEN / "state", tmp_path / "state")
    return folder, Settings.load(FROZEN / "settings.toml").raw


def test_a_rename_keeps_the_totals_that_format_1_froze(frozen):
    (folder, raw), expected = frozen, json.loads((FROZEN / "expected.json").read_text())
    before = Rig(folder, raw).sidecar.engine.snapshot([None])
    other_limit = {"live": raw["live"] | {"max_intervals": 9999}}
    for aliases, more in [("b", {}), ("b", other_limit), ("c", other_limit), ("", other_limit)]:
        rig = Rig(folder, raw | more | {"aliases": {"pump": aliases} if aliases else {}})
        assert_holds(summary := rig.summary(), expected)
        assert "old_keys" not in summary["warning_codes"]
        after = rig.sidecar.engine.snapshot([None])
        for key, given in after.given.items():
            assert given - after.withdrawn[key] == before.given[key] - before.withdrawn[key]


def test_frozen_totals_are_joined_with_later_data_but_never_given_up(frozen):
    rig = Rig(*frozen)
    tp, fn, fp = events(rig.summary(), "cnn")
    rig.send(frames(0, 20, asset="twin", model="cnn"), fault(2010, 2020, asset="new"))
    rig.send(frames(2000, 50, [2015], asset="new", model="cnn"))
    with pytest.raises(SettingsError, match="only totals"):
        rig.change_to(frozen[1] | {"aliases": {"twin": "pump"}})
    rig.send(fault(100, 110, asset="new"))
    rig.change_to(frozen[1] | {"aliases": {"pump": "new"}})
    summary = rig.summary()
    assert events(summary, "cnn") == (tp + 1, fn, fp)
    assert "old_keys" in summary["warning_codes"]  # the totals lack the fault at 100


def test_a_backlog_among_the_steps_that_set_the_period_is_warned_of(plant):
    plant = plant()
    plant.send([frames(at, 1)[0] for at in (0, 3, 6)])
    plant.cut([frames(at, 1)[0] for at in (9, 12, *range(100, 200, 3))])
    plant.send(frames(13, 10))
    plant.assert_warned()


def test_a_rename_counts_no_label_twice_toward_the_limit(tmp_path):
    live = {"live": {"max_labels": 3}}
    rig = Rig(tmp_path, live)
    rig.send(
        frames(0, 60, [11, 31], asset="old"), *(fault(t, t + 5, asset="old") for t in (10, 30))
    )
    rig.change_to(live | RENAMED)
    assert (events(rig.summary()), rig.summary()["input"]["rejected"]) == ((2, 0, 0), {})


def test_time_off_duty_ends_at_a_frame_that_is_gone(plant):
    plant = plant()
    warming_up = [frame | {"score": None} for frame in frames(100, 20, asset="old")]
    plant.send(frames(0, 50, asset="old"), {"type": "retire", "asset": "old", "t": T0 + 50})
    plant.send(warming_up, frames(120, 50, asset="old"), fault(110, 115, asset="old"))
    plant.cut(frames(170, 50, asset="old"))
    plant.assert_exact()
    plant.rig.change_to(RENAMED)
    plant.assert_exact()
