"""`streameval measure`: from files to series, and from series to figures and baselines."""

import json
from statistics import fmean

import numpy as np
import pytest

from streameval import measures
from tests.measures import naive_measures as naive
from tests.measures.comparing import ON_NAB, SMALL, assert_equal, flags, write_trace
from tests.replay.commands import command
from tests.report.made import write
from tests.support import public_data

CASES = {case["series"]: case for case in SMALL["cases"]}


def measured(*arguments):
    result = command("measure", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def only_model(*arguments):
    (block,) = measured(*arguments)["models"].values()
    return block


@pytest.fixture
def small(tmp_path):
    """The three small cases as the assets of one model."""
    scores = {("m", name): case["scores"] for name, case in CASES.items()}
    return write_trace(tmp_path, scores, {name: case["faults"] for name, case in CASES.items()})


def jsonl(folder, *records):
    return write(folder, records)


def frames(scores, t=None, **keys):
    times = range(len(scores)) if t is None else t
    pairs = zip(times, scores, strict=True)
    return [{"type": "frame", "t": at, "score": score, **keys} for at, score in pairs]


def fault(t, end, **keys):
    return {"type": "fault", "t": t, "end": end, **keys}


def test_each_asset_gets_the_values_of_the_originals(small):
    asked = ["all", "vus:window=11", "one-to-one:collar=2s", "pa_k_f1:k=50"]
    asked += ["range_based:recall_alpha=0.5,cardinality=reciprocal,bias=front"]
    asked += [
        "szcore:toleranceStart=1,toleranceEnd=2,maxEventDuration=5,minDurationBetweenEvents=2"
    ]
    board = measured(*small, *(f"--measure={text}" for text in asked))
    compared = set()
    for asset, case in CASES.items():
        block = board["models"]["m"]["assets"][asset]
        for each in case["all_scores"] + case["at_threshold"][0]["results"]:
            name, given = each["measure"].replace("range", "range_based"), each["params"]
            if name == "nab":
                assert_equal(block[name][given["profile"]], each["value"])
            elif (
                name in block and board["measures"][name]["parameters"] == given and "value" in each
            ):
                value = each["value"] if name != "pa_k_f1" else {"f1": each["value"]}
                assert_equal(block[name], {k: v for k, v in value.items() if "by_fault" not in k})
            else:
                continue
            compared.add(name)
    assert compared == set(board["measures"])
    assert "TSB-AD" in board["measures"]["vus"]["variant"]


def test_over_assets_nab_sums_events_pool_and_the_rest_is_a_mean(small):
    block = only_model(*small, "--measure", "all", "--measure", "one_to_one:collar=2")
    corpus = [(flags(c["faults"], len(c["scores"])).tolist(), c["scores"]) for c in CASES.values()]
    assert_equal(block["nab"]["reward_low_FN_rate"], naive.nab(corpus, 0.5, "reward_low_FN_rate"))
    assert_equal(block["one_to_one"], {"matched": 5, "precision": 5 / 15, "recall": 5 / 7})
    assert_equal(block["szcore"], {"tp": 2, "fp": 1, "f1": 0.8, "fp_per_day": 86400 / 80})
    mean = fmean(naive.auc(*series)["average_precision"] for series in corpus[:2])
    assert_equal(block["auc"], {"average_precision": mean, "averaged": 2, "left_out": 1})
    assert block["assets"]["no_faults"]["vus"] == {"roc": None, "pr": None}


def test_optimise_finds_one_threshold_for_all_assets_in_either_direction(small, tmp_path):
    corpus = [(flags(c["faults"], len(c["scores"])).tolist(), c["scores"]) for c in CASES.values()]
    block = only_model(*small, "--measure", "nab", "--optimise")
    for profile in naive.PROFILES:
        assert_equal(block["nab"][profile], naive.nab_optimised(corpus, profile))
    best = block["nab"]["standard"]
    assert block["assets"]["no_faults"]["nab"]["standard"]["threshold"] == best["threshold"]
    assert block["baselines"]["silence"]["nab"]["standard"]["tp"] == 0

    scores = {("m", name): [-s for s in case["scores"]] for name, case in CASES.items()}
    mirrored = write_trace(tmp_path, scores, {name: case["faults"] for name, case in CASES.items()})
    below = only_model(*mirrored, "--measure", "nab", "--optimise", "--direction", "below")
    assert_equal(below["nab"]["standard"], best | {"threshold": -best["threshold"]})


def test_only_the_threshold_and_the_direction_apply(small):
    others = ["--frames", 3, "--clear-frames", 4, "--early", 3, "--grace", 5, "--merge-gap", 9]
    assert only_model(*small, *others) == only_model(*small)
    assert only_model(*small, "--threshold", 0.8)["firing_frames"] == 8


def test_frames_that_cannot_be_judged_are_dropped_and_counted(tmp_path):
    scores = [0.1, 0.9, None, 0.8, 0.2, 0.9, 0.9, 0.3, 0.7, 0.1, 0.9, 0.9]
    records = [*frames(scores), *frames([0.6, 0.9], t=[4, 4e9]), fault(3, 5)]
    records += [{"type": "exclude", "t": 5, "end": 7}, {"type": "labelled", "t": 10}]
    block = only_model(jsonl(tmp_path, *reversed(records)), "--early", 2)
    counts = {"no_reading": 1, "duplicate": 1, "stray": 1, "excluded": 2, "unlabelled": 2}
    assert (block["dropped"], block["frames"]) == (counts, 7)
    kept = [0, 0, 1, 1, 0, 0, 0], [0.1, 0.9, 0.8, 0.6, 0.3, 0.7, 0.1]
    assert_equal(block["vus"], vars(measures.vus(*kept)))
    assert block["szcore"]["seconds"] == 7


def test_szcore_and_the_collar_keep_to_the_clock_across_a_shutdown(tmp_path):
    t = [10 * i for i in range(40)] + [86_400 + 10 * i for i in range(40)]
    scores = [float(i in (13, 39, 40)) for i in range(80)]
    trace = jsonl(tmp_path, *frames(scores, t), fault(100, 120))
    block = only_model(trace, "--measure", "szcore", "--measure", "one_to_one:collar=30")
    assert_equal(block["szcore"], {"tp": 1, "fp": 2, "seconds": 800, "fp_per_day": 216})
    assert_equal(block["one_to_one"], {"matched": 1, "alarms": 2})
    assert only_model(trace, "--measure", "one_to_one:collar=29.9")["one_to_one"]["matched"] == 0


def test_a_stream_meets_the_faults_of_its_class_and_a_shadow_has_its_own_threshold(tmp_path):
    records = frames([0, 1, 0, 0, 0, 0], model="m", **{"class": "leak"})
    records += frames([0, 0.6, 0, 0, 0.9, 0], model="m", **{"class": "wear"})
    records += [fault(1, 2, **{"class": "leak"}), fault(4, 5, **{"class": "wear"})]
    (config := tmp_path / "s.toml").write_text('[shadows.strict]\nmodel = "m"\nthreshold = 0.8\n')
    models = measured(jsonl(tmp_path, *records), "--config", config)["models"]
    classes = models["m"]["assets"]["default"]["classes"]
    assert [each["range_based"]["precision"] for each in classes.values()] == [1, 0.5]
    assert [models[name]["range_based"]["precision"] for name in ("m", "strict")] == [0.75, 1]


def test_the_baselines_show_that_point_adjustment_flatters_a_random_score(tmp_path):
    scores = np.random.default_rng(5).random(3000).round(4).tolist()
    trace = write_trace(tmp_path, {("noise", "a"): scores}, {"a": [(500, 800), (2000, 2300)]})
    block = only_model(*trace, "--threshold", 0.97)
    random, always, silence = (block["baselines"][k] for k in ("random", "always", "silence"))
    assert random["pa_k_f1"]["point_adjusted"] > 0.9 > 0.1 > random["pa_k_f1"]["unadjusted"]
    assert_equal(always["pa_k_f1"], {"f1": 1 / 3})
    assert_equal(always["auc"], {"roc": 0.5, "average_precision": 0.2})
    assert (silence["nab"]["standard"]["score"], silence["szcore"]["precision"]) == (0, None)

    firing = only_model(*trace, "--threshold", 0.97, "--measure", "nab:probation=0")
    counts = firing["baselines"]["random"]["nab"]["standard"]
    assert counts["tp"] + counts["fp"] == block["firing_frames"]
    assert only_model(*trace, "--threshold", 0.97) == block
    assert only_model(*trace, "--threshold", 0.97, "--seed", 1)["baselines"]["random"] != random

    text = command("measure", *trace, "--threshold", 0.97, "--measure", "pa_k_f1").out
    row = text.partition("point-adjusted")[2].splitlines()[1]
    assert row.split()[-3:] == [f"{random['pa_k_f1']['point_adjusted']:.3f}", "0.333", "0.000"]
    assert "k = 20" in text


def test_what_would_flatter_a_model_is_said(tmp_path):
    scores = {("whole", "a"): [0.0] * 30, ("whole", "b"): [0.0] * 10 + [1.0] * 20}
    scores["out", "a"] = [0.0] * 8 + [""] * 6 + [1.0] * 16
    trace = write_trace(tmp_path, scores, {"a": [(10, 12), (20, 25)], "b": [(10, 12)]})
    board = measured(*trace)
    said = " ".join(board["warnings"])
    assert "out: 1 fault(s) hold no frame" in said
    assert "whole: affiliation.precision is undefined in 1 of 2" in said
    assert "not like for like" in said
    whole = board["models"]["whole"]
    assert whole["affiliation"]["f1"] == whole["assets"]["b"]["affiliation"]["f1"] / 2


def test_names_stay_text_in_the_tables(tmp_path):
    records = frames([0, 1, 0], model="[bold]m", asset="[/x]")
    result = command("measure", jsonl(tmp_path, *records), "--by-asset", "--measure", "auc")
    assert "[bold]m" in result.out and "[/x]" in result.out


@pytest.mark.parametrize(
    ("flags_given", "text"),
    [
        (["--measure", "afiliation"], "did you mean 'affiliation'?"),
        (["--measure", "vus:windw=3"], "did you mean 'window'?"),
        (["--measure", "vus:50"], "like window=100"),
        (["--measure", "vus:window=wide"], "'wide' is not a number"),
        (["--measure", "vus:window=-1"], "--measure 'vus:window=-1': window must be a whole"),
        (["--measure", "vus:window=1", "--measure", "vus:window=2"], "two values"),
        (["--measure", "auc:k=1"], "no parameters"),
        (["--measure", "auc", "--optimise"], "needs --measure nab"),
        (["--model", "n"], "there is no model 'n'"),
        (["--seed", "-1"], "0 or more"),
        (["--from", "1000"], "no frames to measure"),
        (["--wait-for-labels"], "each is awaiting labels"),
    ],
)
def test_a_mistake_is_named(small, flags_given, text):
    result = command("measure", *small, *flags_given)
    assert (result.status, text in result.err) == (2, True), result.err


@pytest.mark.parametrize("profile", naive.PROFILES)
def test_the_files_of_nab_give_its_scoreboard(profile, tmp_path):
    nab, config = public_data("nab"), tmp_path / "settings.toml"
    published = {
        d: own[profile]["published"] for d, own in ON_NAB["scoreboard"]["detectors"].items()
    }
    config.write_text(
        "".join(f"models.{d}.threshold = {own['threshold']}\n" for d, own in published.items())
    )
    board = measured(
        *(nab / "scores", "--column", "t=row", "--faults", nab / "faults-by-row.csv"),
        *("--config", config, "--measure", "nab"),
    )
    assert len(board["models"]) == 5
    for name, block in board["models"].items():
        assert_equal(block["nab"][profile]["score"], published[name]["score"], name)


@pytest.mark.parametrize(("labelled", "unlabelled"), [(None, 40), (30, 40), (80, 20)])
def test_frames_within_the_label_delay_are_not_taken_for_healthy(tmp_path, labelled, unlabelled):
    records = [
        *frames([0.9 if 10 <= t < 20 or t >= 90 else 0.1 for t in range(100)]),
        fault(10, 20),
    ]
    records += [{"type": "labelled", "t": labelled}] if labelled else []
    (tmp_path / "late.toml").write_text('label_delay = "40s"\n[match]\nearly = "5s"')
    block = only_model(jsonl(tmp_path, *records), "--config", tmp_path / "late.toml")
    assert block["dropped"]["unlabelled"] == unlabelled
    assert block["pa_k_f1"]["unadjusted"] == 1


def test_it_says_that_a_threshold_changed_on_the_device_does_not_apply(tmp_path):
    records = [*frames([0.1, 0.7, 0.1, 0.7]), fault(1, 2)]
    assert not any("operating_point" in w for w in measured(jsonl(tmp_path, *records))["warnings"])
    board = measured(jsonl(tmp_path, *records, {"type": "operating_point", "t": 2, "threshold": 1}))
    assert board["models"]["default"]["firing_frames"] == 2
    assert any("operating_point" in text for text in board["warnings"])
