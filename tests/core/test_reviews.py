"""The share of alarms worth raising, and its estimate from a drawn sample."""

import json
import random
import tomllib

import pytest

from streameval import Evaluator
from streameval.errors import RecordError, SettingsError
from streameval.settings import Settings
from tests.sidecar.rig import Rig
from tests.support import CASES, assert_holds, command


def read_case(name):
    (folder,) = CASES.glob(f"*/{name}")
    records = [json.loads(line) for line in (folder / "trace.jsonl").read_text().splitlines()]
    settings = tomllib.loads((folder / "settings.toml").read_text())
    return records, settings, json.loads((folder / "expected.json").read_text())


def alarms_of(evaluator, model="default"):
    return evaluator.summary()["models"][model]["alarms"]


def test_unsure_and_unreviewed_alarms_give_the_upper_bound(capsys):
    evaluator = Evaluator()
    evaluator.add(read_case("reviewed-alarms")[0])
    assert alarms_of(evaluator)["worth_raising"] == pytest.approx({"low": 8 / 12, "high": 10 / 12})
    _, table, _ = command(capsys, "replay", CASES / "rules/reviewed-alarms/trace.jsonl")
    assert "66.7%" in table.partition("Worth raising")[2]


@pytest.mark.parametrize(
    "name",
    ["reviewed-alarms", "label-delay", "switched-off", "unclassed-work-order", "wrong-class"],
)
def test_a_case_holds_in_a_sidecar_and_after_its_restart(name, tmp_path):
    records, settings, expected = read_case(name)
    rig = Rig(tmp_path, settings)
    rig.send(*records)
    assert_holds(rig.summary(), expected)
    rig.sidecar.checkpoint()
    assert_holds(Rig(tmp_path, settings).summary(), expected)


def test_the_estimate_is_not_moved_by_reviews_that_people_picked():
    held = 0
    for seed in range(20):
        rng, evaluator = random.Random(seed), Evaluator()
        evaluator.add([{"type": "alarm", "t": 600 * n + seed} for n in range(1000)])
        rows = evaluator.verdicts()
        real = {row["t"] for row in rng.sample(rows, 300)}
        reviews = [
            {"type": "review", "t": row["t"], "sampled": row["drawn"]}
            | {"verdict": "real" if row["t"] in real else "nuisance"}
            for row in rows
            if row["drawn"] or (row["t"] in real and rng.random() < 0.3)
        ]
        evaluator.add(reviews)
        sample = alarms_of(evaluator)["sample"]
        assert 60 < sample["reviewed"] == sum(row["drawn"] for row in rows) < 140
        held += sample["low"] <= 0.3 <= sample["high"]
    assert held >= 17


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "no `verdict`"),
        ({"verdict": "true"}, "real, nuisance, unsure"),
        ({"verdict": "real", "open": True}, "cannot be `open`"),
        ({"verdict": "real", "asset": "*"}, "not for review"),
    ],
)
def test_a_bad_review_is_refused(keys, words):
    with pytest.raises(RecordError, match=words):
        Evaluator().add({"type": "review", "t": 5} | keys)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"aliases": {"a": "b", "b": "a"}}, "in a circle"),
        ({"aliases": {"P": {"07": "pump"}}}, "in quotes"),
        ({"aliases": {"a": "b"}, "models": {"m": {"by_asset": {"a": {}}}}}, "use 'b'"),
        ({"match": {"unclassed": "any"}}, "unwatched or any_class"),
        ({"classes": {"belt": {"unclassed": "any_class"}}}, "belongs under"),
        ({"live": {"label_delay": "14d"}}, "top of the file"),
    ],
)
def test_settings_that_could_mislead_are_refused(settings, words):
    with pytest.raises(SettingsError, match=words):
        Settings(settings)
