import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fgnn.analysis import robustness
from fgnn.analysis.leaderboard import all_pairs
from fgnn.analysis.summary import clustered_intervals, intervals, rank_rows


def attacked(*rows):
    frame = pd.DataFrame(rows, columns=["attack", "budget", "seed", "value", "status"])
    return frame.assign(model="m", threat="edges", split_seed=-1, targets=-1)


def test_an_interval_is_students_and_needs_two_values():
    runs = pd.DataFrame({"model": list("aaaab"), "value": [1, 2, np.nan, 6, 5]})
    first, second = intervals(runs, ["model"]).itertuples()
    expected = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert (first.mean - first.margin, first.mean + first.margin) == pytest.approx(expected)
    assert (first.n, second.n, np.isnan(second.margin)) == (3, 1, True)


@pytest.mark.parametrize(("seed_spread", "graph_spread"), [(1, 0), (0, 1), (1, 1)])
def test_an_interval_covers_the_truth_when_some_graphs_met_fewer_seeds(seed_spread, graph_spread):
    trials, rng = 2000, np.random.default_rng(0)
    design = [(0, seed) for seed in range(10)] + [(g, seed) for g in (1, 2) for seed in range(3)]
    graph, seed = np.array(design).T
    values = (
        rng.normal(0, seed_spread, (trials, 10))[:, seed]
        + rng.normal(0, graph_spread, (trials, 3))[:, graph]
    )
    pairs = pd.DataFrame(design * trials, columns=["attack_seed", "seed"]).assign(
        split_seed=0, trial=np.arange(trials).repeat(len(design)), value=values.ravel()
    )
    found = clustered_intervals(pairs, ["trial"])
    assert (found["mean"].abs() <= found.margin).mean() > 0.9


def test_crossed_graphs_and_seeds_add_their_variances_and_paired_ones_do_not():
    trials, rng = 1500, np.random.default_rng(0)
    values = rng.normal(size=(trials, 10, 1)) + rng.normal(size=(trials, 1, 10))
    index = pd.MultiIndex.from_product(
        map(range, values.shape), names=["trial", "attack_seed", "seed"]
    )
    pairs = pd.DataFrame({"value": values.ravel(), "split_seed": 0}, index).reset_index()
    for design in (pairs, pairs[pairs.seed == pairs.attack_seed]):
        found = clustered_intervals(design, ["trial"])
        assert 0.935 < (found["mean"].abs() <= found.margin).mean() < 0.975


def test_a_board_of_equal_models_has_a_false_lead_one_time_in_twenty():
    rng = np.random.default_rng(0)
    boards = rng.normal(size=(4000, 3, 12)) + 5 * rng.normal(size=(4000, 3, 1))
    residuals = boards - boards.mean(1, keepdims=True) - boards.mean(2, keepdims=True)
    noise = (residuals - residuals.mean((1, 2), keepdims=True)).std((1, 2))
    margins = all_pairs(pd.DataFrame(boards[0])).margin.iloc[0] * noise / noise[0]
    assert 0.04 < (np.ptp(boards.mean(1), axis=1) > margins).mean() < 0.06


def test_a_worst_case_needs_every_attack_that_applies():
    runs = attacked(
        ("a", 0.1, 0, 60, "ok"),
        ("b", 0.1, 0, 50, "ok"),
        ("c", 0.1, 0, np.nan, "not applicable"),
        ("a", 0.1, 1, 70, "ok"),
        ("b", 0.1, 1, np.nan, "failed"),
    )
    np.testing.assert_equal(robustness.worst_case(runs).value.to_numpy(), [50, np.nan])


def test_an_area_weighs_each_budget_by_its_step_and_needs_them_all():
    points = [(0, 0, 80), (0.1, 0, 60), (0.4, 0, 40), (0, 1, 80), (0.4, 1, 40)]
    worst = robustness.worst_case(attacked(*(("a", *point, "ok") for point in points)))
    np.testing.assert_allclose(robustness.areas(worst).value, [55, np.nan])


def test_means_that_print_alike_share_a_rank():
    cells = pd.DataFrame({"row": [0, 0, 0, 1], "mean": [70.001, 70.002, 60, 50]})
    np.testing.assert_equal(rank_rows(cells)["rank"].to_numpy(), [1, 1, 2, np.nan])


def test_none_and_nan_are_one_group():
    keys = {"a": pd.Series(["x", None, np.nan, "x", None], dtype=object), "b": [1, 1, 1, None, 2]}
    groups = intervals(pd.DataFrame(keys | {"value": [1.0, 2, 4, 8, 16]}), ["a", "b"])
    assert groups["mean"].tolist() == [1, 3, 8, 16]
