import csv
import hashlib
import json

import pytest

from streameval.analysis.api import report
from streameval.errors import StreamevalError
from tests.report.made import fault, frames, noisy_fleet, write
from tests.support import CASES, RULE_CASES, assert_holds, command, public_data


@pytest.mark.parametrize("case", RULE_CASES, ids=lambda case: case.name)
def test_every_worked_case_gives_its_figures_and_a_page(case, tmp_path):
    small = (case / "trace.jsonl").stat().st_size < 100_000  # the others are drawn elsewhere
    result = report(case / "trace.jsonl", case / "settings.toml", out=tmp_path if small else None)
    assert_holds(result, json.loads((case / "expected.json").read_text()))
    if small:
        assert json.loads((tmp_path / "report.json").read_text()) == result


def test_a_range_gives_what_replay_gives_and_the_parts_add_up(capsys, tmp_path):
    regimes = [
        {"type": "regime", "asset": "a", "t": t, "name": n} for t, n in ((900, "x"), (2000, "y"))
    ]
    trace = write(tmp_path, noisy_fleet() + regimes)
    flags = ("--from", "510", "--until", "4105", "--sample", "10s", "--threshold", "0.7", "--json")
    replayed = json.loads(command(capsys, "replay", trace, *flags)[1])
    result = json.loads(command(capsys, "report", trace, "--out", tmp_path / "out", *flags)[1])
    assert_holds(result["models"], replayed["models"])
    block = result["models"]["m"]
    for table in ("classes", "regimes", "assets"):
        rows = list(block[table].values())
        losses = [row["cost"]["loss"] for row in rows]
        assert len(rows) == 3
        assert losses == sorted(losses, reverse=True)
        for key in ("tp", "fn", "fp"):
            assert sum(row["events"][key] for row in rows) == block["events"][key] > 0
    with open(tmp_path / "out" / "ledger.csv") as file:
        verdicts = [row["verdict"] for row in csv.DictReader(file)]
    assert verdicts.count("missed") == block["events"]["fn"]
    assert result["sources"][0]["sha256"] == hashlib.sha256(trace.read_bytes()).hexdigest()
    assert result["settings_sha256"] != report(trace)["settings_sha256"]


def test_the_design_bound_stands_against_each_deadline(tmp_path):
    settings = {
        "models": {"default": {"frames": 3, "feature_window": "2s"}},
        "classes": {"belt": {"deadline": "200ms"}},
    }
    block = report(CASES / "rules/three-frames/trace.jsonl", settings, out=tmp_path)["models"][
        "default"
    ]
    bearing, belt = block["timing"]["bearing"], block["timing"]["belt"]
    assert bearing["design_bound"]["bound"] == 3.5
    assert (bearing["parts"]["window"], bearing["parts"]["confirmation"]) == (2.5, 1)
    assert (belt["deadline"], belt["late"]) == (0.2, 1)
    assert any("longer than the deadline of class belt" in text for text in block["warnings"])
    page = (tmp_path / "report.html").read_text().replace("\u00a0", " ")
    assert "2 s + 3 × 500 ms = 3.5 s" in page
    assert "a recall for each class but one FPR" in page


def test_the_four_parts_add_up_to_the_delay(tmp_path):
    stream = frames("a", "m", 50, [(12, 18)])
    stream |= {
        "received": [t + 0.25 for t in stream["t"]],
        "emitted": [t + 0.75 for t in stream["t"]],
    }
    block = report(write(tmp_path, [stream, fault("a", 10)]), {"confirm": {"frames": 2}})["models"][
        "m"
    ]
    parts = {"count": 1, "window": 2, "confirmation": 1, "transport": 0.25, "inference": 0.5}
    assert (block["timing"]["any"]["parts"], block["delay"]["max"]) == (parts, 3.75)


def test_scenarios_and_the_composite(tmp_path):
    records = [frames("a", "m", 1020, [(102, 105), (500, 501)]), fault("a", 100), fault("a", 300)]
    settings = {"sample": "100s", "scenarios": {"winter": {"miss": 4, "false_alarm": 2}}}
    block = report(write(tmp_path, records), settings, delay_weight=0.2)["models"]["m"]
    found = {scenario["name"]: scenario for scenario in block["scenarios"]}
    losses = {"your costs": 2, "winter": 6, "critical": 11, "balanced": 2, "auxiliary": 6}
    assert {name: scenario["loss"] for name, scenario in found.items()} == losses
    assert block["timeliness"] == pytest.approx((0.8 + 0) / 2)
    # 2 faults at 10 weigh against 10 negatives at 1.
    weights = {"recall": 0.8 * 20 / 30, "fpr": 0.8 * 10 / 30, "delay": 0.2}
    assert found["critical"]["weights"] == pytest.approx(weights)
    composite = weights["recall"] * 0.5 + weights["fpr"] * 0.9 + 0.2 * 0.4
    assert found["critical"]["composite"] == pytest.approx(composite)
    assert [found[name]["cheaper_than_silence"] for name in ("critical", "balanced")] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("trained", "leaking", "clean"),
    [
        ({"trained_until": 50}, {"start": 49}, {"start": 50}),
        ({"trained_from": 50}, {"until": 51}, {"until": 50}),
        ({"trained_from": 20, "trained_until": 30}, {}, {"start": 30}),
    ],
)
def test_an_overlap_with_training_is_refused(tmp_path, trained, leaking, clean):
    trace, settings = write(tmp_path, [frames("a", "m", 100)]), {"models": {"m": trained}}
    with pytest.raises(StreamevalError, match=r"leakage.*--(from|until) 1970"):
        report(trace, settings, **leaking)
    assert report(trace, settings, **clean)["models"]["m"]["validity"]["trained"]


def test_validity_counts_what_was_left_out(tmp_path):
    records = [
        frames("a", "m", 1000, gaps=[(200, 300)]),
        *(fault("a", t) for t in (250, 295, 420, 600, 950)),
        {"type": "exclude", "asset": "a", "t": 400, "end": 450},
        {"type": "labelled", "asset": "a", "t": 900},
        *(
            {"type": "regime", "asset": "a", "t": t, "name": n}
            for t, n in ((600, "surge"), (610, "calm"))
        ),
    ]
    block = report(write(tmp_path, records))["models"]["m"]
    expected = {
        "coverage": 800 / 900,
        "observed_seconds": 750,
        "excluded_seconds": 50,
        "unlabelled_seconds": 100,
        "faults_during_outages": 2,
        "regimes_without_healthy_time": ["surge"],
    }
    assert_holds(block["validity"], expected)
    assert any("surge" in text for text in block["warnings"])


def test_operator_load(tmp_path):
    def alarm(asset, t, length=1):
        return {"type": "alarm", "asset": asset, "t": t, "end": t + length}

    records = [alarm("a", t) for t in (0, 20, 40, 590, 5000, 5010)] + [alarm("b", 300, 119_700)]
    load = report(write(tmp_path, records))["models"]["default"]["operator_load"]
    assert load["per_10_minutes"] == pytest.approx(7 / 200)
    assert (load["peak_10_minutes"], load["peak_at"]) == (5, "1970-01-01T00:00:00Z")
    assert (load["chattering"]["assets"], load["standing"]["assets"]) == ({"a": 3}, {"b": 1})


def test_a_baseline_is_compared_only_where_both_watched(tmp_path):
    hits = [(t, t + 3) for t in (100, 700, 800)]
    records = [
        frames("a", "old", 1000, [*hits, (50, 51), (404, 406), (650, 651), (660, 661)]),
        frames(
            "a", "new", 1000, [(402, 405), (500, 503), (670, 671)], start=300, gaps=[(690, 750)]
        ),
        *(fault("a", t) for t in (100, 400, 500, 600, 700, 800)),
    ]
    pair = report(write(tmp_path, records), baseline="old", out=tmp_path / "out")["comparisons"][
        "new"
    ]
    assert_holds(
        pair, {"faults": 4, "faults_left_out": 2, "caught_by_both": 1, "false_alarms": [1, 2]}
    )
    assert [f["t"] for f in pair["only_candidate"]] == ["1970-01-01T00:08:20Z"]
    assert [f["t"] for f in pair["only_baseline"]] == ["1970-01-01T00:13:20Z"]
    found = {name: each["estimate"] for name, each in pair["differences"].items()}
    assert found == pytest.approx(
        {"recall": 0, "false_alarms_per_day": -144, "loss": -1, "delay": -2}
    )


def test_models_that_agree_on_little_are_not_shown_to_be_equal(tmp_path):
    records = [frames("a", model, 100, [(10, 12)]) for model in ("old", "new")] + [fault("a", 10)]
    differences = report(write(tmp_path, records), baseline="old")["comparisons"]["new"][
        "differences"
    ]
    for name in ("recall", "false_alarms_per_day", "loss"):
        assert (
            differences[name]["low"]
            < differences[name]["estimate"]
            == 0
            < differences[name]["high"]
        )


def test_the_same_input_gives_the_same_bytes(tmp_path):
    trace = write(tmp_path, noisy_fleet(length=1000))
    for out in ("one", "two"):
        report(trace, out=tmp_path / out)
    for name in ("report.html", "report.json", "ledger.csv"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_the_five_nab_detectors(tmp_path):
    nab = public_data("nab")
    result = report(
        nab / "scores",
        nab / "settings.toml",
        faults=nab / "faults.csv",
        baseline="numenta",
        out=tmp_path,
    )
    assert_holds(result["models"], json.loads((nab / "expected.json").read_text())["models"])
    assert (tmp_path / "report.html").stat().st_size < 2_500_000
