import re

import pytest

from streameval.errors import SettingsError
from streameval.records import StreamKey
from streameval.settings import Settings
from streameval.times import DAY, SECOND

NARROWED = {
    "confirm": {"threshold": 0.1, "frames": 2},
    "models": {
        "cnn": {
            "threshold": 0.2,
            "by_class": {"belt": {"threshold": 0.3}},
            "by_asset": {"p1": {"threshold": 0.4}},
        }
    },
    "shadows": {"strict": {"model": "cnn", "frames": 5}},
}


@pytest.mark.parametrize(
    ("key", "threshold", "frames"),
    [
        (("p1", "other", "belt"), 0.1, 2),
        (("p2", "cnn", "any"), 0.2, 2),
        (("p2", "cnn", "belt"), 0.3, 2),
        (("p1", "cnn", "belt"), 0.4, 2),
        (("p1", "strict", "belt"), 0.4, 5),
    ],
)
def test_the_most_specific_setting_wins(key, threshold, frames):
    confirm = Settings(NARROWED).confirm(StreamKey(*key))
    assert (confirm.threshold, confirm.frames) == (threshold, frames)


def test_a_flag_beats_every_narrowing():
    settings = Settings(NARROWED).overridden("confirm", threshold=0.9)
    assert settings.confirm(StreamKey("p1", "cnn", "belt")).threshold == 0.9


def test_classes_inherit_and_set_the_largest_early():
    settings = Settings(
        {"match": {"grace": 3}, "cost": {"miss": 4}, "classes": {"belt": {"early": "1d"}}}
    )
    assert (settings.match("belt").grace, settings.cost("belt").miss) == (3 * SECOND, 4)
    assert settings.largest_early == DAY


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ({"confirm": {"treshold": 1}}, "unknown key confirm.treshold; did you mean 'threshold'?"),
        ({"threshold": 1}, "it belongs under [confirm]"),
        ({"cost": {"sample": 1}}, "it belongs at the top"),
        ({"sample": 0}, "sample: must be longer than zero"),
        ({"models": {"m": {"max_gap": "0s"}}}, "models.m.max_gap: must be longer than zero"),
        ({"confirm": {"frames": 0}}, "confirm.frames = 0"),
        ({"cost": {"miss": 1e307}}, "cost.miss = 1e+307"),
        ({"confirm": {"threshold": float("nan")}}, "finite"),
        ({"confirm": {"clear_threshold": 0.6}}, "on its alarm side"),
        (
            {"confirm": {"clear_threshold": 0.4}, "shadows": {"s": {"threshold": 0.3}}},
            "model s: clear_threshold 0.4 is above threshold 0.3",
        ),
        ({"confirm": {"direction": "below", "clear_threshold": 0.4}}, "is below threshold"),
        ({"live": {"windows": ["soon"]}}, "'soon' is not a duration"),
        ({"gates": {"min_accuracy": 0.9}}, "accuracy is refused as a gate"),
        ({"gates": {"min_recall": 90}}, "gates.min_recall = 90"),
        ({"models": {"threshold": 1}}, "[models.NAME]"),
    ],
)
def test_mistakes_name_their_place(raw, words):
    with pytest.raises(SettingsError, match=re.escape(words)):
        Settings(raw)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "settings.toml"
    path.write_bytes('[models."Süd"]\r\ntrained_until = 1970-01-02\r\n'.encode(encoding))
    assert Settings.load(path).model("Süd").trained_until == DAY


def test_only_what_changes_verdicts_changes_the_judging():
    plain = Settings().judging()
    assert Settings({"cost": {"miss": 9}, "classes": {"a": {"miss": 2}}}).judging() == plain
    assert Settings({"classes": {"a": {"grace": 2}}}).judging() != plain
    assert Settings({"models": {"a": {"frames": 2}}}).judging() != plain


def test_an_unclosed_string_of_backslashes_is_refused(tmp_path):
    """Not after a search that doubles with each of them."""
    path = tmp_path / "settings.toml"
    path.write_text('files = "' + "\\" * 200 + "\nsample = 46\n")
    with pytest.raises(SettingsError, match="line 1"):
        Settings.load(path)
