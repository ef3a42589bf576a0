"""Ranking from traces. Times are seconds, with a frame each second."""

import json

import numpy as np
import pytest
from pytest import approx
from sklearn.calibration import calibration_curve

from streameval.analysis.ranking.api import rank
from streameval.errors import StreamevalError
from tests.ranking.helpers import WEIGHTS, by_name, metrics, read_csv, scoring_file
from tests.sidecar.process import serve
from tests.support import ROOT, RULE_CASES, command, public_data

EXAMPLE = ROOT / "docs" / "examples" / "scoring.yaml"
SETTINGS = {"sample": 10}


def frames(asset, model, over=(), span=(0, 100), cls=None, **columns):
    t = list(range(*span))
    record = {"type": "frame", "asset": asset, "model": model, "class": cls, "t": t}
    return record | {"score": [float(one in over) for one in t]} | columns


def fault(asset, t, cls=None):
    return {"type": "fault", "asset": asset, "class": cls, "t": t, "end": t + 5}


@pytest.fixture
def ranked(tmp_path):
    """The leaderboard, and the rows of the results table by (model, task, run)."""

    def ranked(records, names=("events.f1",), settings=SETTINGS, **options):
        trace = tmp_path / "trace.jsonl"
        trace.write_text("".join(json.dumps(record) + "\n" for record in records))
        changes = metrics(dict.fromkeys(names, "max")), {"scoring.stability.gating.min_runs": 2}
        scoring = scoring_file(tmp_path, *changes)
        board = rank(trace, settings, scoring=scoring, out=tmp_path / "out", **options)
        rows = read_csv(tmp_path / "out" / "results_from_traces.csv")
        return board, {(row["model_id"], row["task"], row["run"]): row for row in rows}

    return ranked


def counts(rows, model, task="any"):
    """TP, FN and FP, by run."""
    return {
        run: tuple(int(row[f"events.{key}"]) for key in ("tp", "fn", "fp"))
        for (*place, run), row in rows.items()
        if place == [model, task]
    }


def test_assets_without_faults_are_pooled_the_same_way_for_every_model(ranked):
    records = [fault("b", 20), fault("c", 20)]
    records += [frames(asset, "eager", over=[20]) for asset in "abcd"]
    records += [frames(asset, "silent") for asset in "abcd"]
    board, rows = ranked(records)
    assert counts(rows, "eager") == {"a .. b": (1, 0, 1), "c .. d": (1, 0, 1)}
    assert counts(rows, "silent") == {"a .. b": (0, 1, 0), "c .. d": (0, 1, 0)}
    assert by_name(board) == approx({"eager": 2 / 3, "silent": 0})
    assert {row["samples"] for row in rows.values()} == {"21"}  # a fault and 195 s of health
    assert list(counts(ranked(records, ["events.fpr"])[1], "eager")) == list("abcd")


def test_only_faults_and_time_that_all_watched_count(ranked):
    records = [fault(asset, t) for asset in "abc" for t in (20, 60)]
    records += [frames(asset, "old", over=[10, 60, 90]) for asset in "abc"]
    records += [
        frames("a", "new", over=[60], span=(40, 100)),
        frames("b", "new", over=[20], span=(0, 50)),
        {"type": "retire", "asset": "b", "model": "new", "t": 50},
    ]
    board, rows = ranked(records)
    assert counts(rows, "old") == {"a": (1, 0, 1), "b": (0, 1, 1)}
    assert counts(rows, "new") == {"a": (1, 0, 0), "b": (1, 0, 0)}
    assert any("4 fault(s)" in text and "a, b, c" in text for text in board.warnings)
    assert counts(ranked(records, models="old")[1], "old") == dict.fromkeys("abc", (1, 1, 2))


def test_a_dead_model_is_not_spared_its_misses(ranked):
    records = [fault(asset, 60) for asset in "ab"]
    records += [frames(asset, "alive", over=[60]) for asset in "ab"]
    records += [frames(asset, "dead", span=(0, 30)) for asset in "ab"]
    board, rows = ranked(records)
    assert counts(rows, "dead") == dict.fromkeys("ab", (0, 1, 0))
    assert any("dead covered only 30%" in text for text in board.warnings)


def test_a_fault_that_is_pending_for_one_model_counts_for_none(ranked):
    records = [fault("a", 20), fault("b", 20), fault("b", 98)]
    records += [frames(asset, "slow", over=[20]) for asset in "ab"]
    records += [frames("a", "quick", over=[20]), frames("b", "quick", over=[20, 98])]
    _, rows = ranked(records)
    assert counts(rows, "quick") == counts(rows, "slow") == dict.fromkeys("ab", (1, 0, 0))


def two_classes():
    records = [fault(a, t, cls) for a in "ab" for t, cls in ((20, "belt"), (60, "seal"))]
    for asset in "ab":
        records += [
            frames(asset, "general", over=[20, 80]),
            frames(asset, "special", over=[20], cls="belt"),
            frames(asset, "special", over=[10, 40, 60], cls="seal"),
            frames(asset, "narrow", over=[20], cls="belt"),
        ]
    return records


def test_a_task_is_a_fault_class_and_class_any_answers_in_each(ranked):
    board, rows = ranked(two_classes())
    assert counts(rows, "general", "belt")["a"] == (1, 0, 1)
    assert counts(rows, "general", "seal")["a"] == (0, 1, 1)
    assert counts(rows, "special", "belt")["a"] == (1, 0, 0)
    assert counts(rows, "special", "seal")["a"] == (1, 0, 2)
    assert board.unranked == {"narrow": "lacks task seal"}
    assert board.breakdown["gating"]["shared_runs"]


def test_false_alarms_of_a_class_without_faults_are_not_free(ranked):
    records = two_classes() + [frames(asset, "special", over=[5], cls="ice") for asset in "ab"]
    assert counts(ranked(records)[1], "special", "belt")["a"] == (1, 0, 1)


def test_a_group_is_judged_on_the_classes_that_all_watch(ranked):
    board, rows = ranked(two_classes(), groups={"all": "*"})
    assert counts(rows, "special", "all")["a"] == counts(rows, "narrow", "all")["a"] == (1, 0, 0)
    assert any("narrow does not watch for seal" in text for text in board.warnings)


def test_f1_macro_and_figures_by_class(ranked):
    names = ["F1_macro", "classes.seal.events.recall"]
    board, rows = ranked(two_classes(), names, groups={"all": "*"}, models=["general", "special"])
    f1 = {model: float(rows[model, "all", "a"]["F1_macro"]) for model in ("general", "special")}
    assert f1 == approx({"general": (2 / 3 + 0) / 2, "special": (1 + 1 / 2) / 2})
    assert by_name(board) == approx({"special": (3 / 4 + 1) / 2, "general": (1 / 3 + 0) / 2})
    assert not board.breakdown["gating"]["shared_runs"]


def test_one_asset_is_cut_into_blocks_of_time(ranked):
    records = [frames("a", "m", over=[20, 220, 330], span=(0, 400))]
    records += [fault("a", t) for t in (20, 120, 220)]
    board, rows = ranked(records)
    assert list(counts(rows, "m").values()) == [(1, 0, 0), (0, 1, 0), (1, 0, 1)]
    assert any("runs are blocks" in text for text in board.warnings)
    assert list(counts(ranked(records, block=200)[1], "m").values()) == [(1, 1, 0), (1, 0, 1)]
    narrowed = ranked(records, block=100, start=100, until=300)[1]
    assert list(counts(narrowed, "m").values()) == [(0, 1, 0), (1, 0, 0)]


def test_ece_qps_and_latency_count_each_frame_once(ranked):
    rng, t = np.random.default_rng(0), np.arange(100)
    score, latency = rng.random(100), rng.integers(1, 200, 100) / 1000
    stamps = {"received": (t + 0.25).tolist(), "emitted": (t + 0.25 + latency).tolist()}
    records = [fault(asset, 20) for asset in "ab"]
    for asset in "ab":
        records += [
            frames(asset, "m", score=score.tolist(), **stamps),
            frames(asset, "m", span=(50, 100)),  # duplicates, with lower scores
            frames(asset, "health", score=(1 - score).tolist(), **stamps),
            frames(asset, "logits", score=(score * 9).tolist(), **stamps),
            frames(asset, "untimed"),
        ]
    settings = SETTINGS | {
        "match": {"grace": 10},
        "models": {"health": {"direction": "below"}},
        "shadows": {"shadow": {"model": "m", "frames": 2}},
    }
    board, rows = ranked(records, ["ECE", "QPS", "latency_s.p99"], settings)
    labelled = (t < 25) | (t >= 35)
    observed, predicted = calibration_curve((t // 5 == 4)[labelled], score[labelled], n_bins=10)
    ece = np.average(
        abs(observed - predicted), weights=np.histogram(score[labelled], 10, (0, 1))[0]
    )
    for model in ("m", "health", "shadow"):
        found = [float(rows[model, "any", "a"][key]) for key in ("ECE", "QPS", "latency_ms.p99")]
        assert found == approx([ece, 1, 1000 * np.quantile(latency, 0.99)])
    assert board.unranked == {"logits": "lacks ECE on any", "untimed": "lacks latency_s.p99 on any"}
    assert "logits has scores outside 0..1, so it has no ECE." in board.warnings


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([frames("a", "m")], {}, "no fault that every model was judged on"),
        ([frames("a", "m"), frames("b", "n"), fault("a", 9)], {}, "no time that all of m, n"),
        ([fault("a", 9)], {}, "no model to judge"),
        ([frames("a", "m")], {"names": ["recall"]}, "did you mean .*events.recall"),
        ([frames("a", "m")], {"groups": {"g": "P-*"}}, "no asset matches P-"),
        ([frames("a", "cnn")], {"models": ["cn"]}, "did you mean 'cnn'"),
        ([frames("a", "m")], {"settings": {"models": {"m": {"trained_until": 50}}}}, "leakage"),
        ([frames("a", "m")], {"block": "1ns"}, "make it longer"),
    ],
)
def test_what_cannot_be_ranked_says_why(ranked, records, options, message):
    with pytest.raises(StreamevalError, match=message):
        ranked(records, **options)


def test_the_table_that_it_writes_ranks_the_same(ranked, tmp_path):
    records = [*two_classes(), fault("b", 80, "belt")]
    board, _ = ranked(records, baseline="general")
    table = tmp_path / "out" / "results_from_traces.csv"
    again = rank(results=table, scoring=tmp_path / "scoring.yaml", baseline="general")
    assert again.rows == board.rows
    assert board.rows[0].ci_low < board.rows[0].ci_high


def test_a_sidecar_s_journal_ranks_as_the_records_that_it_was_sent(ranked, tmp_path):
    records = two_classes()
    with serve("--state", tmp_path / "state", settings='[live]\nidle = "off"') as sidecar:
        sidecar.send(records)
        sidecar.wait_frames(800)
    board, _ = ranked(records, ["events.f1", "ECE"], baseline="general")
    options = {"scoring": tmp_path / "scoring.yaml", "baseline": "general", "out": tmp_path / "j"}
    assert rank(tmp_path / "state", SETTINGS, **options).rows == board.rows


def test_nab_runs_add_up_to_the_expected_counts(tmp_path, capsys):
    nab = public_data("nab")
    inputs = [nab / "scores", "--faults", nab / "faults.csv", "--config", nab / "settings.toml"]
    options = ["--scoring", EXAMPLE, "--out", tmp_path, "--baseline", "windowedGaussian", "--json"]
    status, out, _ = command(capsys, "rank", *inputs, *options)
    assert status == 0
    assert len(json.loads(out)["leaderboard"]) == 5
    rows = read_csv(tmp_path / "results_from_traces.csv")
    for model, expected in json.loads((nab / "expected.json").read_text())["models"].items():
        for key in ("tp", "fn", "fp"):
            found = sum(int(row[f"events.{key}"]) for row in rows if row["model_id"] == model)
            assert found == expected["events"][key]


@pytest.mark.parametrize("case", RULE_CASES, ids=lambda case: case.name)
def test_one_model_s_runs_add_up_to_its_summary(tmp_path, case):
    scoring = scoring_file(tmp_path, metrics({"cost.loss": "min"}), {WEIGHTS: None})
    trace, settings = case / "trace.jsonl", case / "settings.toml"
    for model, block in json.loads((case / "expected.json").read_text())["models"].items():
        rank(trace, settings, scoring=scoring, models=model, groups={"all": "*"}, out=tmp_path)
        rows = read_csv(tmp_path / "results_from_traces.csv")
        for key in block["events"].keys() & {"tp", "fn", "fp"}:
            assert sum(int(row[f"events.{key}"]) for row in rows) == block["events"][key]


@pytest.mark.parametrize("idle", ["between campaigns", "unlabelled"])
def test_blocks_are_sized_by_the_time_that_was_observed(ranked, idle):
    later = 100_000 if idle == "between campaigns" else 500
    records = [frames("a", "m", span=(start, start + 500)) for start in (0, later)]
    records += [fault("a", start + t) for start in (0, later) for t in range(20, 500, 50)]
    if idle == "unlabelled":
        records += [frames("a", "m", span=(1000, 20_000))]
        records += [{"type": "labelled", "asset": "a", "t": 1000}]
    _, rows = ranked(records)
    assert len(rows) == 10
    assert sum(int(row["samples"]) for row in rows.values()) == 20 + 90


def test_a_class_whose_name_ends_like_a_unit_has_no_unit(ranked):
    records = [fault(asset, 20, "phase_h") for asset in "ab"]
    records += [frames(asset, "m", over=[20]) for asset in "ab"]
    board, _ = ranked(records, ("classes.phase_h.events.recall", "events.recall"))
    assert by_name(board, "score_raw") == {"m": 1}


def test_the_manifest_says_how_the_traces_were_cut(ranked, tmp_path):
    records = [
        fault("a", 20),
        fault("a", 70),
        frames("a", "m"),
        frames("a", "late", span=(30, 100)),
    ]
    board, _ = ranked(records, block="50s", until=90, groups={"all": "*"})
    assert json.loads((tmp_path / "out" / "export_manifest.json").read_text())["options"] == {
        "models": [],
        "groups": {"all": ["*"]},
        "block": 50,
        "from": None,
        "until": "1970-01-01T00:01:30Z",
        "reading": {},
    }
    assert not any("fairly" in text for text in board.warnings)  # the runs are like with like
