"""The expected values are worked out from the formulas, not by the code under test."""

import math

import pytest
from pytest import approx

from streameval.analysis.ranking.api import rank
from streameval.errors import StreamevalError
from tests.ranking.helpers import (
    ANCHORS,
    F1,
    METRICS,
    NORM,
    RANKING,
    WEIGHTS,
    by_name,
    f1_rows,
    metrics,
    row,
    scoring_file,
)

RAW = {f"{RANKING}.objective": "score_raw", f"{RANKING}.reason": "the contract says so"}
TWO = metrics({"F1_macro": "max", "recall": "max"})


@pytest.fixture
def ranked(tmp_path):
    return lambda rows, *changes: rank(results=rows, scoring=scoring_file(tmp_path, *changes))


@pytest.mark.parametrize("direction", ["max", "min"])
@pytest.mark.parametrize(
    ("scheme", "references", "expected"),
    [
        ("zscore", {}, -1),
        ("zscore", {"μ_ref": "suite", "σ_ref": "suite"}, -4 / math.sqrt(11.5)),
        ("zscore", {"mu_ref": "anchors", "sigma_ref": "anchors"}, -1.5),
        ("zscore", {"\N{MICRO SIGN}_ref": "anchors", "sigma_ref": "task"}, -3),
        ("minmax", {"min_ref": "task", "max_ref": "task"}, 0),
        ("minmax", {"min_ref": "anchors", "max_ref": "anchors"}, -0.25),
        ("minmax", {"min_ref": "anchors", "max_ref": "suite"}, -0.125),
        ("fixed-anchor", None, 0.25),
    ],
)
def test_normalisation(ranked, direction, scheme, references, expected):
    rows = f1_rows("t", a=[0, 2], b=[3, 3]) + f1_rows("u", a=[6], b=[10])
    changes = metrics({"F1_macro": direction}) | {
        f"{NORM}.scheme": scheme,
        f"{NORM}.params.{scheme}": references,
        f"{ANCHORS}.anchors": ["x", "y"],
        f"{ANCHORS}.anchor_scores": {"x": {"F1_macro": 2}, "y": {"F1_macro": 6}},
    }
    mirror = {"zscore": 0, "minmax": 1, "fixed-anchor": 2}[scheme]
    task = ranked(rows, changes).breakdown["models"]["a"]["tasks"]["t"]
    assert task["raw"] == {"F1_macro": 1}
    assert task["normalized"]["F1_macro"] == approx(
        expected if direction == "max" else mirror - expected
    )


def test_a_negative_anchor_does_not_turn_the_order_round(ranked):
    board = ranked(f1_rows(a=[-1], b=[-4]), metrics({"F1_macro": "max"}, {"F1_macro": -2}))
    assert by_name(board) == {"a": 1.5, "b": 0}


@pytest.mark.parametrize(("scheme", "neutral"), [("zscore", 0), ("minmax", 0.5)])
def test_no_spread_gives_the_neutral_value_and_a_warning(ranked, scheme, neutral):
    rows = f1_rows(a=[0.1, 0.2], b=[0.15, 0.15])  # equal but for rounding error
    board = ranked(rows, F1, {NORM: {"scheme": scheme}})
    assert by_name(board) == {"a": neutral, "b": neutral}
    assert "F1_macro has no spread" in board.warnings[0]


def test_the_worst_of_two_near_equals_is_not_negative_by_rounding_error(ranked):
    changes = {NORM: {"scheme": "minmax"}, f"{METRICS}.combine": "geomean"}
    for step in range(1, 9):
        rows = f1_rows(a=[0.7], b=[0.7 + step * 1e-7])
        assert by_name(ranked(rows, F1, changes)) == {"b": 1, "a": 0}


def test_references_that_cross_are_refused(ranked):
    crossed = {f"{NORM}.scheme": "minmax", f"{NORM}.params.minmax.min_ref": "anchors"}
    with pytest.raises(StreamevalError, match="turn the order round"):
        ranked(f1_rows(a=[0.1], b=[0.2]), F1, crossed)


@pytest.mark.parametrize(
    ("combine", "weights", "expected"),
    [
        ("weighted_mean", None, 8.5),
        ("geomean", None, 4),
        ("harmonic", None, 32 / 17),
        ("weighted_mean", {"F1_macro": 3, "recall": 1}, 4.75),
        ("geomean", {"F1_macro": 3, "recall": 1}, 2),
        ("harmonic", {"F1_macro": 3, "recall": 1}, 64 / 49),
    ],
)
def test_combining_metrics(ranked, combine, weights, expected):
    rows = [row("a", F1_macro=1, recall=16), row("zero", F1_macro=0, recall=0)]
    board = ranked(rows, TWO, {f"{METRICS}.combine": combine, f"{METRICS}.weights": weights})
    assert by_name(board) == by_name(board, "score_raw") == approx({"a": expected, "zero": 0})


@pytest.mark.parametrize("combine", ["geomean", "harmonic"])
def test_a_negative_value_is_named(ranked, combine):
    with pytest.raises(StreamevalError, match=r"recall of a on t is -0\.5"):
        ranked([row("a", F1_macro=1, recall=-0.5)], TWO, {f"{METRICS}.combine": combine})


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"scheme": "uniform"}, 0.5),
        ({"scheme": "sample_share"}, 0.2),
        ({"scheme": "expert", "w_i": {"t": 9, "u": 1}, "source": "FMEA", "owner": "ops"}, 0.9),
    ],
)
def test_combining_tasks(ranked, weights, expected):
    rows = [row("a", "t", 1, 20, F1_macro=1), *(row("a", "u", n, 40, F1_macro=0) for n in (1, 2))]
    assert by_name(ranked(rows, F1, {WEIGHTS: weights})) == {"a": expected}


def test_expert_weights_must_fit_the_tasks(ranked):
    weights = {"scheme": "expert", "w_i": {"T": 1}, "source": "FMEA", "owner": "ops"}
    with pytest.raises(StreamevalError, match="weighs T, but the tasks are t"):
        ranked(f1_rows(a=[1]), F1, {WEIGHTS: weights})


def test_units_are_converted_in_results_anchors_and_raw_scores(ranked):
    rows = [
        row("a", **{"latency_ms.p99": 100, "delay.p95": 0.5}),
        row("b", **{"latency_s.p99": 0.3, "delay_ms.p95": 100}),
    ]
    anchor = {"latency_s.p99": 0.2, "delay.p95": 1}
    changes = metrics({"latency_ms.p99": "min", "delay.p95": "min"}, anchor)
    assert list(by_name(ranked(rows, changes)).items()) == [("a", 1.5), ("b", 1.2)]
    by_raw = by_name(ranked(rows, changes, RAW), "score_raw")
    assert list(by_raw.items()) == [("b", -0.2), ("a", -0.3)]
    with pytest.raises(StreamevalError, match=r"row 1: .* disagree"):
        ranked([rows[0] | rows[1]], changes)


def test_a_declared_path_metric_is_a_column_in_seconds(ranked):
    path = {"delta_form": "general", "path": "gamma(ell)", "measure": "d ell"}
    changes = metrics({"T_arr": "min", "wait_ms": "min"}) | {"metrology.metrics.T_arr": path}
    assert by_name(ranked([row("a", T_arr=2, wait_ms=1000)], changes), "score_raw") == {"a": -1.5}


@pytest.mark.parametrize(
    ("tie_break", "order"),
    [([], "zabc"), (["QPS"], "zcba"), (["-QPS"], "zbca"), (["ECE", "-QPS", "model_id"], "zcab")],
)
def test_scores_equal_to_nine_decimals_go_to_the_tie_break(ranked, tie_break, order):
    rows = [
        row("c", F1_macro=0.5 + 3e-10, QPS=2, ECE=1),
        row("b", F1_macro=0.5 + 2e-10, QPS=1, ECE=0),
        row("a", F1_macro=0.5, ECE=1),  # without a value it loses the tie, whichever way
        row("z", F1_macro=0.5 + 2e-9, QPS=0, ECE=0),
    ]
    assert "".join(by_name(ranked(rows, F1, {f"{RANKING}.tie_break": tie_break}))) == order


@pytest.mark.parametrize(
    ("buckets", "sizes"),
    [
        ({"b": "top28%", "a": "top 5%"}, {"a": 2, "b": 5}),
        ({"b": 20, "a": ">=24", "none": 99}, {"a": 2, "b": 4}),
        ({"a": 25, "b": "top10%"}, {"a": 1, "b": 2}),
    ],
)
def test_a_model_gets_the_best_bucket_that_fits(ranked, buckets, sizes):
    rows = [row(f"m{n}", F1_macro=n) for n in range(1, 26)]
    board = ranked(rows, F1, {f"{RANKING}.buckets": buckets})
    expected = ["a"] * sizes["a"] + ["b"] * sizes["b"]
    assert [one.bucket for one in board.rows] == expected + [""] * (25 - len(expected))
    boundary = board.breakdown["buckets"][-1]
    assert (boundary["last_rank"], boundary["least_score"]) == (len(expected), 26 - len(expected))
    assert board.breakdown["model_count"] == 25


def test_a_model_that_lacks_something_is_named_and_moves_no_reference(ranked):
    rows = f1_rows("t", a=[1], b=[2], c=[90], d=[70]) + f1_rows("u", a=[1], b=[2], d=[None])
    board = ranked(rows, F1, {NORM: {"scheme": "minmax"}})
    assert by_name(board) == {"b": 1, "a": 0}
    assert board.unranked == {"c": "lacks task u", "d": "lacks F1_macro on u"}


@pytest.mark.parametrize("version", ["v1", "1.10", "V1.2.3", 1, "", None])
def test_versions_on_the_stability_line_pass(ranked, version):
    assert by_name(ranked([row("a", F1_macro=1, version=version)], F1)) == {"a": 1}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"version": "v2.0"}, "'v2.0' is outside the stability_line v1"),
        ({"version": "v10.1"}, "outside the stability_line"),
        ({"run": 1}, "run 1 of a on t is also at results, row 1"),
        ({"task": None}, "`task` is missing"),
        ({"samples": None}, "`samples` is missing"),
        ({"samples": -1}, "negative"),
        ({"F1_macro": "good"}, "not a number"),
        ({"F1_macro": math.inf}, "too large"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(ranked, bad, message):
    with pytest.raises(StreamevalError, match=f"row 2: .*{message}"):
        ranked([row("a", F1_macro=1), row("a", run=2, F1_macro=1) | bad], F1)
