"""The dropping rate of the ST-SparseGCN paper, as reconstructed from its prose.

DR(r) = (Acc₀ − Acc(r)) / Acc₀, where Acc₀ is plain GCN's clean accuracy for every defender. So it
can be negative, and lower is better. mDR is its mean over the attacked rates.
"""

import pandas as pd

from fgnn.analysis.summary import average


def drop_rates(attacked: pd.DataFrame, clean_gcn: pd.DataFrame) -> pd.DataFrame:
    """DR for each `dataset`, `attack`, `budget` and `model`, beside its `baseline` Acc₀.

    Args:
        attacked: Runs with those four columns, and their accuracy as `value`.
        clean_gcn: Plain GCN's finished runs on the clean graph. Where they have several labels as
            `model`, a dataset has no baseline.
    """
    single = clean_gcn[clean_gcn.groupby("dataset").model.transform("nunique") == 1]
    # Rate 0 of each attack repeats the same trainings.
    trainings = single.drop_duplicates(["dataset", "seed", "split_seed"])
    cells = average(attacked, ["dataset", "attack", "budget", "model"])
    means = trainings.groupby("dataset").value.mean()
    baseline = cells.dataset.map(means).astype(float).where(lambda x: x > 0)  # empty, it stays text
    return cells.assign(baseline=baseline, value=(baseline - cells.value) / baseline)


def mean_drop_rates(rates: pd.DataFrame) -> pd.DataFrame:
    """mDR for each dataset, attack and model of `drop_rates`. NaN if a rate has no result."""
    needed = rates.groupby(["dataset", "attack"]).budget.transform("nunique")
    found = rates.groupby(["dataset", "attack", "model"]).value.transform("count")
    complete = rates.assign(value=rates.value.where(found == needed))
    return average(complete, ["dataset", "attack", "model"])
