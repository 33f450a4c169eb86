"""Means over seeds, paired differences and their 95% intervals."""

from typing import Any

import numpy as np
import pandas as pd


def summarise(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The first row of each group `by`, with the `mean`, sample `std` and count `n` of `value`."""
    firsts, values = _grouped(runs, by)
    return firsts.assign(mean=values.mean().array, std=values.std().array, n=values.count().array)


def average(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The first row of each group `by`, with the group's mean as its `value`."""
    firsts, values = _grouped(runs, by)
    return firsts.assign(value=values.mean().array)


def _grouped(runs: pd.DataFrame, by: list[str]) -> tuple[pd.DataFrame, Any]:
    """The first row of each group, and the groups of `value` in the same order.

    A report groups thousands of small frames, and pandas is slow to group by several columns.
    """
    numbers = np.zeros(len(runs), int)
    for column in by:
        codes, kinds = pd.factorize(runs[column])  # None and NaN alike are -1
        numbers = pd.factorize(numbers * (len(kinds) + 1) + codes)[0]
    return runs.take(np.unique(numbers, return_index=True)[1]), runs["value"].groupby(numbers)


def intervals(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """`summarise`, with `margin`: half of Student's 95% interval, or NaN for a single value."""
    from scipy.special import stdtrit  # slow to import

    groups = summarise(runs, by)
    return groups.assign(margin=stdtrit(groups.n - 1, 0.975) * groups["std"] / np.sqrt(groups.n))


def differences(first: pd.DataFrame, second: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Subtract paired values. A row without a partner, or without a value, is left out.

    Args:
        first: The rows that are returned, with `value` reduced by their partner's.
        second: The partners.
        on: The columns in which a pair agrees, which should include the seeds.
    """
    pairs = first.merge(second[[*on, "value"]], on=on, suffixes=("", "_partner"))
    return pairs.assign(value=pairs.value - pairs.value_partner).dropna(subset="value")


def clustered_intervals(pairs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """`intervals` for differences that may come from several attacked graphs or splits.

    Runs on one graph move together, so the mean of each graph is one observation. Those means share
    the models' seeds, and cannot show how much these matter. So where graphs and seeds are crossed,
    the variances of both are added. In the result, `n` counts the pairs and `graphs` the graphs.
    """
    by_graph = intervals(average(pairs, [*by, "attack_seed", "split_seed"]), by).set_index(by)
    by_seed = intervals(average(pairs, [*by, "seed"]), by).set_index(by)
    counts = {"graphs": by_graph.n, "n": pairs.groupby(by).size()}
    by_seed = by_seed.reindex(by_graph.index)
    # If each graph has its own seeds, or each seed its own graphs, one spread has the other in it.
    is_crossed = counts["n"].reindex(by_graph.index) > np.maximum(by_graph.n, by_seed.n)
    margins = by_graph.margin, by_seed.margin
    margin = np.hypot(*margins).where(is_crossed, np.fmax(*margins))
    return by_graph.assign(margin=margin, **counts).reset_index()


def gaps_from(runs: pd.DataFrame, model: str) -> pd.DataFrame:
    """`clustered_intervals` for each other `model` minus that one, in each `row` of a table."""
    own, on = runs.model == model, ["row", "seed", "attack_seed", "split_seed"]
    return clustered_intervals(differences(runs[~own], runs[own], on), ["row", "model"])


def rank_rows(cells: pd.DataFrame, lowest: bool = False) -> pd.DataFrame:
    """Add `rank`: the place of each `mean` in its `row`, from the highest or the `lowest`.

    Means that agree to two decimals share a place, and one that is alone in its row gets none.
    """
    means = cells["mean"].map(lambda mean: round(mean, 2)).groupby(cells.row)
    ranks = means.rank(method="dense", ascending=lowest)
    return cells.assign(rank=ranks.where(means.transform("count") > 1))
