"""Statistics of single nodes: their accuracy by degree, and what a lower order β does to them."""

import numpy as np
import pandas as pd

from fgnn.analysis.summary import clustered_intervals, differences
from fgnn.results.nodes import nodes_of
from fgnn.results.runs import Run

# The highest degree in each band, and its name.
DEGREES = {2: "up to 2", 5: "3–5", 10: "6–10", 20: "11–20", np.inf: "above 20"}
_SEEDS = ["seed", "attack_seed", "split_seed"]


def target_rows(runs: pd.DataFrame) -> pd.DataFrame:
    """Each row of `runs` once for each of its targets, with the columns of `nodes_of`."""
    nodes = pd.concat([nodes_of(run).assign(run=run) for run in runs.run])
    return runs.merge(nodes.drop(columns="budget"), on="run")


def accuracy_by_degree(targets: pd.DataFrame) -> pd.DataFrame:
    """From `target_rows`: each run's accuracy in %, as `value`, in each `band` of `DEGREES`."""
    targets = targets.assign(band=np.searchsorted(list(DEGREES), targets.degree))
    is_right = (targets.prediction == targets.label).groupby(
        [targets.run, targets.band], sort=False
    )
    return targets.assign(value=100 * is_right.transform("mean")).drop_duplicates(["run", "band"])


def against_order_one(runs: pd.DataFrame) -> pd.DataFrame:
    """Each fractional cell's `value` minus that at β = 1, as rows of `clustered_intervals`.

    A pair agrees in its row, its seeds and all that is trained but β, so also in T.
    """
    orders = np.array([run.settings.get("solver.beta", np.nan) for run in runs.run], float)
    runs = runs.assign(family=list(map(_family, runs.run)), beta=orders)
    keys = ["row", "family", *_SEEDS]
    pairs = differences(runs[runs.beta < 1], runs[runs.beta == 1].drop_duplicates(keys), keys)
    return clustered_intervals(pairs, ["row", "column"]) if len(pairs) else pairs


def _family(run: Run) -> str:
    name = run.settings.get("model.twin_of", run.settings["model.name"])
    return f"{name} {run.victim('model.name', 'model.twin_of', 'solver.beta')}"
