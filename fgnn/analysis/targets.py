"""The targets of an audit's runs: a row for each, and who among them fell."""

import numpy as np
import pandas as pd

from fgnn.analysis.gaps import shares
from fgnn.analysis.nodes import DEGREES
from fgnn.results.runs import Run

PREFIX = "attacked_"  # of the curves in which a run stores them
_COLUMNS = ("node", "label", "degree", "clean_prediction", "prediction", "clean_margin", "margin")
MARGINS = ("lowest third", "middle third", "highest third")
EDGES = {20: "up to 20", 40: "21–40", 100: "41–100", np.inf: "above 100"}  # a graph's `degree`


def with_targets(runs: pd.DataFrame) -> pd.DataFrame:
    """Each row of `runs` once for each of its targets, with a number in place of its `run`."""
    own = [_targets(x.run, x.metric, x.clean, x.value) for x in runs.itertuples()]
    targets = pd.concat(own, keys=range(len(own)), names=["run", None]).reset_index("run")
    return runs.assign(run=range(len(runs))).merge(targets, on="run")


def _targets(run: Run, metric: str, clean: float, value: float) -> pd.DataFrame:
    if not run.curve(f"{PREFIX}node"):
        return pd.DataFrame([{"node": -1, "clean_share": clean, "share": value, "constant": 0.0}])
    rows = pd.DataFrame({name: run.curve(PREFIX + name) for name in _COLUMNS})
    for prefix, score in (("clean_", clean), ("", value)):
        is_right = rows[f"{prefix}prediction"] == rows.label
        own = rows.assign(is_right=is_right, margin=rows[f"{prefix}margin"])
        rows[f"{prefix}share"] = 100 * shares(metric, own, score / 100)
    sizes = rows.label.value_counts(normalize=True)
    return rows.assign(constant=100 * (sizes.max() if metric == "acc" else 1 / len(sizes)))


def fallen(targets: pd.DataFrame, are_graphs: bool = False) -> pd.DataFrame:
    """Of the `targets` that were right before the attack, the share in % that it has turned.

    There is a row for each `band` of each `trait`, with its `size`, and the share as `value`.
    """
    right = targets[targets.clean_prediction == targets.label]
    ranks = right.clean_margin.groupby(right.run).rank(pct=True)
    trait, sizes = ("Edges", EDGES) if are_graphs else ("Degree", DEGREES)
    bands = {
        trait: pd.cut(right.degree, [-1, *sizes], labels=list(sizes.values())),
        "Clean margin": pd.cut(ranks, np.linspace(0, 1, 4), labels=MARGINS),
        "Class": right.label.astype(int),
    }
    fell = 100.0 * (right.prediction != right.label)
    found = [
        fell.groupby(x.rename("band"), observed=True).agg(size="size", value="mean").rename(str)
        for x in bands.values()
    ]
    return pd.concat(found, keys=list(bands), names=["trait"]).reset_index()


def recalls(targets: pd.DataFrame) -> pd.DataFrame:
    """For each class, the share in % of its `targets` that are right, `clean` and `attacked`."""
    right = targets[["clean_prediction", "prediction"]].eq(targets.label, axis=0)
    found = 100 * right.groupby(targets.label.astype(int)).mean()
    return found.set_axis(["clean", "attacked"], axis=1)
