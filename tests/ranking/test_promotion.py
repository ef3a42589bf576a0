import numpy as np
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests

from bench import promotion as bench
from streameval.analysis.ranking.api import rank
from streameval.analysis.ranking.promotion import holm
from streameval.errors import StreamevalError
from tests.ranking.helpers import F1, GATING, by_name, f1_rows, metrics, row, scoring_file

OLD = [0.60, 0.72, 0.66]
CLEAR_WIN = [0.81, 0.92, 0.85]


@pytest.fixture
def ranked(tmp_path):
    def ranked(rows, *changes, **options):
        scoring = scoring_file(tmp_path, F1, *changes)
        return rank(results=rows, scoring=scoring, baseline="old", **options)

    return ranked


def new(board):
    return board.breakdown["models"]["new"]["comparison"]


def test_holm_agrees_with_statsmodels():
    rng = np.random.default_rng(1)
    for size in (1, 2, 3, 7, 40):
        p = np.round(rng.random(size) ** 4, 3)  # rounded, for ties and zeros
        assert holm(p.tolist()) == approx(multipletests(p, method="holm")[1], abs=1e-15)


@pytest.mark.parametrize("runs", [3, 10, 300])
def test_one_task_and_a_linear_score_give_the_paired_t_test(ranked, runs):
    rng = np.random.default_rng(runs)
    old = rng.normal(0.7, 0.1, runs)
    better = old + rng.normal(0.02 / runs**0.5, 0.02, runs)
    found, expected = new(ranked(f1_rows(old=old, new=better))), stats.ttest_rel(better, old)
    low, high = expected.confidence_interval()
    assert found["delta"] == approx((low + high) / 2)
    assert found["ci_high"] - found["ci_low"] == approx(high - low, rel=0.03)
    assert found["p"] == approx(expected.pvalue, abs=0.015)


def test_two_tasks_give_welch_s_interval(ranked):
    first, second = np.array([0.1, 0.3, 0.2]), np.array([0.0, 0.1, 0.3, 0.2, 0.5, 0.1])
    rows = f1_rows("t", old=first * 0, new=first) + f1_rows("u", old=second * 0, new=second)
    found = new(ranked(rows, {"scoring.aggregation.weights": None}))
    expected = stats.ttest_ind(first / 2, -second / 2, equal_var=False)
    assert found["degrees_of_freedom"] == approx(expected.df, rel=0.03)
    assert (found["ci_low"], found["ci_high"]) == approx(expected.confidence_interval(), rel=0.03)


def test_a_clear_win_at_three_runs_passes_and_a_clear_loss_does_not(ranked):
    board = ranked(f1_rows(old=OLD, new=CLEAR_WIN, steady=np.add(OLD, 0.1), bad=np.add(OLD, -0.2)))
    assert by_name(board, "promoted") == {"new": True, "steady": True, "old": False, "bad": False}
    assert by_name(board, "p_holm")["bad"] < 0.05


def test_holm_can_take_away_what_one_test_would_give(ranked):
    near = [0.65, 0.80, 0.76]
    assert new(ranked(f1_rows(old=OLD, new=near)))["promoted"]
    found = new(ranked(f1_rows(old=OLD, new=near, x=OLD, y=OLD)))
    assert found["p_holm"] == approx(3 * found["p"])
    assert found["why_not"] == ["adjusted p is not below 0.05"]


def test_every_task_needs_min_runs(ranked):
    rows = f1_rows("t", old=OLD, new=CLEAR_WIN) + f1_rows("u", old=OLD[:2], new=CLEAR_WIN[:2])
    assert new(ranked(rows))["why_not"] == ["every task needs 3 paired runs, and u has 2"]
    assert new(ranked(rows, {f"{GATING}.min_runs": 2}))["promoted"]


def test_one_run_gives_a_difference_and_no_more(ranked):
    lax = {f"{GATING}.min_runs": 1, f"{GATING}.require_ci": False}
    found = new(ranked(f1_rows(old=[0.1], new=[0.9]), lax))
    assert [found[key] for key in ("delta", "ci_low", "p", "promoted")] == [0.8, None, None, False]


def test_copies_of_one_run_give_no_interval(ranked):
    def copies(runs, *changes):
        return new(ranked(f1_rows(old=[0.7] * runs, new=[0.71] * runs), *changes))

    assert copies(30)["ci_low"] is None
    assert not copies(30)["promoted"]
    assert copies(3, {f"{GATING}.require_ci": False})["p"] == stats.binomtest(3, 3).pvalue
    assert copies(30, {f"{GATING}.require_ci": False})["promoted"]


def test_runs_pair_by_name_and_a_skipped_hard_run_wins_nothing(ranked):
    rows = f1_rows(old=[0.1, *OLD], new=[0.1, *OLD])
    board = ranked([one for one in rows[::-1] if (one["model_id"], one["run"]) != ("new", 1)])
    assert board.rows[0].model_id == "new"
    assert (new(board)["delta"], new(board)["p"], new(board)["promoted"]) == (0, 1, False)
    assert "Of the 4 runs of t, new has results in 3" in board.warnings[0]


def test_a_run_without_one_metric_still_counts_for_the_others(ranked):
    rows = [row("old", run=n, recall=0.8, precision=0.5) for n in range(4)]
    rows += [row("new", run=n, recall=0.9, precision=0.5) for n in range(3)]
    rows += [row("new", run=3, recall=0, precision=None)]
    found = new(ranked(rows, metrics({"recall": "max", "precision": "max"})))
    assert found["delta"] == approx((0.675 - 0.8) / 2)


def test_only_the_seed_changes_the_draws(ranked):
    rows = f1_rows(old=OLD, new=CLEAR_WIN)
    first = new(ranked(rows))["ci_low"]
    assert new(ranked(f1_rows(another=OLD) + rows[::-1]))["ci_low"] == first
    other = new(ranked(rows, seed=7))["ci_low"]
    assert first != other == new(ranked(rows, {f"{GATING}.significance.seed": 7}))["ci_low"]


def test_the_baseline_must_be_ranked(ranked):
    with pytest.raises(StreamevalError, match="did you mean 'olde'"):
        ranked(f1_rows(olde=OLD))
    with pytest.raises(StreamevalError, match="old lacks task u"):
        ranked(f1_rows(old=OLD, new=OLD) + f1_rows("u", new=OLD))


@pytest.mark.parametrize("runs", bench.RUNS)
def test_equal_models_are_promoted_at_most_alpha_of_the_time(runs):
    """A short, seeded form of bench/promotion.py, over all its scenarios together."""
    rates = [bench.promotion_rate(scenario, runs, trials=60) for scenario in bench.EQUAL]
    assert 0 < np.mean(rates) <= bench.ALPHA


def test_the_simulation_can_tell_a_sound_test_from_an_unsound_one():
    assert bench.percentile_rate(3, trials=300) > 2 * bench.ALPHA
    as_if_independent = bench.Scenario("", bench.same_in_each_task, tasks=3)
    assert bench.promotion_rate(as_if_independent, 3, trials=150) > 2 * bench.ALPHA
    assert bench.promotion_rate(bench.CLEAR_WIN, 3, trials=100) > 0.9


def test_a_share_in_percent_is_pointed_out(ranked):
    board = ranked(f1_rows(old=OLD, new=[100 * value for value in OLD]))
    assert any("is above 1 for new;" in warning for warning in board.warnings)
