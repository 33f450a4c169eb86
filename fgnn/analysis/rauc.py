"""The relative area under the envelope curve (RAUC) of Mujkanovic et al. (2022)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

LARGEST = 0.15  # share of the edges, up to which the area is taken
MLP_ACCURACY = {"cora": 0.65, "citeseer": 0.67}  # their constants


def rauc(curves: Iterable[pd.Series], mlp: float) -> float:
    """∫ max(a(b) − mlp, 0) db / (0.15 · (1 − mlp)) from 0 to 0.15, for one split.

    The envelope a is the pointwise minimum of the curves. Each is made non-increasing, is
    interpolated linearly, and holds its last value.

    Args:
        curves: For each attack, the accuracy as a fraction, indexed by the share of the edges
            flipped. Each includes the clean accuracy at 0.
        mlp: The accuracy of a model that reads no edge.
    """
    budgets = np.linspace(0, LARGEST, 6001)
    falling = (curve.sort_index().cummin() for curve in curves)
    envelope = np.min([np.interp(budgets, curve.index, curve) for curve in falling], axis=0)
    return float(np.trapezoid(np.maximum(envelope - mlp, 0), budgets) / (LARGEST * (1 - mlp)))


def split_raucs(runs: pd.DataFrame, mlp: float) -> tuple[list[float], list[float]]:
    """The budgets of the split that has got furthest, and the RAUC of each split that has them all.

    Both are empty unless some split has a clean result and an attacked one.

    Args:
        runs: One model's, with `split_seed`, `attack`, `budget` and the accuracy as `value`.
            Several seeds on one split give their mean.
        mlp: As for `rauc`.
    """
    splits = [x for _, x in runs.dropna(subset="value").groupby("split_seed") if 0 in set(x.budget)]
    budgets = max((sorted(set(x.budget)) for x in splits), key=len, default=[])
    if len(budgets) < 2:
        return [], []
    areas = []
    for split in (x[x.budget.isin(budgets)] for x in splits if set(budgets) <= set(x.budget)):
        clean, attacks = split[split.budget == 0], split[split.budget > 0].groupby("attack")
        curves = (pd.concat([clean, x]).groupby("budget").value.mean() for _, x in attacks)
        areas.append(rauc(curves, mlp))
    return budgets, areas
