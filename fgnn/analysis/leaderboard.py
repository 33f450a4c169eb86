"""Rank models by their RAUC under the worst of all attacks, and tell a lead from noise."""

from collections import defaultdict

import pandas as pd

from fgnn.analysis.rauc import rauc
from fgnn.analysis.summary import intervals
from fgnn.results.labels import label
from fgnn.results.runs import VICTIM, Run, short, varying


def entry_names(runs: list[Run]) -> dict[Run, str]:
    """Each run's model and defence, with any user's class and what tells it from its namesakes."""
    groups, names = defaultdict(list), {}
    for run in runs:
        groups[run.defender].append(run)
    for defender, group in groups.items():
        settings = [run.settings for run in group]
        keys = [key for key in varying(settings, VICTIM) if not key.endswith("._target_")]
        for run, own in zip(group, settings, strict=True):
            code = (x for key, x in own.items() if key.startswith(VICTIM) and "_target_" in key)
            named = [x for x in code if not x.startswith("fgnn.")]
            names[run] = label(defender, named + [f"{short(x)}={own[x]}" for x in keys if x in own])
    return names


def envelopes(runs: pd.DataFrame) -> pd.DataFrame:
    """The lowest accuracy at or below each budget: a row for each model and split.

    A cell is NaN unless the model has met all attacks that any other has at that budget.

    Args:
        runs: Those of one dataset under evasion, with `model`, `split`, `attack`, `budget`, and
            the accuracies `clean` and `value`. Several seeds give their mean.
    """
    cells = runs.groupby(["model", "split", "budget", "attack"]).value.mean().unstack([2, 3])
    everyone = pd.MultiIndex.from_product(cells.index.levels)
    lowest = cells.reindex(everyone).T.groupby("budget").agg(lambda x: x.min(skipna=False)).T
    lowest[0.0] = runs.groupby(["model", "split"]).clean.mean()
    return lowest.sort_index(axis=1).cummin(axis=1)


def raucs(curves: pd.DataFrame, floors: pd.Series) -> pd.DataFrame:
    """[split, model]: the RAUC of each whole one of the `envelopes`, above its split's floor."""
    areas = {
        (model, split): rauc([curve], floors[split]) if curve.notna().all() else float("nan")
        for (model, split), curve in curves.iterrows()
    }
    return pd.Series(areas, dtype=float).unstack(0)


def ranking(areas: pd.DataFrame, curves: pd.DataFrame) -> list[str]:
    """The models that have all their `areas`, the best first. The mean accuracy breaks a tie."""
    means = {"area": areas.mean(skipna=False), "mean": curves.mean(axis=1).groupby("model").mean()}
    return list(pd.DataFrame(means).dropna().sort_values(list(means), ascending=False).index)


def paired(values: pd.DataFrame) -> pd.DataFrame:
    """For each two columns of `values` [split, model], the first minus the second.

    The result has `mean`, `margin` and `n` as from `intervals`, and `is_clear` where the interval
    leaves out 0. Its index is the pair.
    """
    long = values.melt(var_name="model", ignore_index=False).dropna().reset_index(names="split")
    pairs = long.merge(long, on="split", suffixes=("", "_other"))
    pairs = pairs.assign(value=pairs.value - pairs.value_other)
    gaps = intervals(pairs, ["model", "model_other"]).set_index(["model", "model_other"])
    return gaps.assign(is_clear=gaps["mean"].abs() > gaps.margin)


def all_pairs(values: pd.DataFrame) -> pd.DataFrame:
    """`paired`, with intervals that all hold together at 95%. `values` has no gaps.

    This is Tukey's method, with the splits as blocks. It takes all models to be equally noisy, and
    so can tell that noise from a few splits.
    """
    from scipy.stats import studentized_range  # slow to import

    gaps, (splits, models) = paired(values), values.shape
    if not (freedom := (splits - 1) * (models - 1)) > 0:
        return gaps
    centred = values - values.mean()
    variance = (centred.sub(centred.mean(axis=1), axis=0) ** 2).sum().sum() / freedom
    margin = studentized_range.ppf(0.95, models, freedom) * (variance / splits) ** 0.5
    return gaps.assign(margin=margin, is_clear=gaps["mean"].abs() > margin)
