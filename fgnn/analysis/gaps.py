"""The difference between two models' scores, with an interval that covers all of its noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Gap:
    """A `mean` difference and half of its interval's width, which is NaN if it has none."""

    mean: float
    margin: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.margin, self.mean + self.margin

    @property
    def is_positive(self) -> bool:
        """Whether the whole interval is above 0."""
        return bool(round(self.mean - self.margin, 9) > 0)

    @property
    def is_negative(self) -> bool:
        return bool(round(self.mean + self.margin, 9) < 0)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.mean:+z.1f}" + (f" [{low:+z.1f}, {high:+z.1f}]" if pd.notna(low) else "")


def gap(first: pd.DataFrame, second: pd.DataFrame, is_one_training: bool, level: float) -> Gap:
    """The mean of `first` minus that of `second`.

    The spread between the seeds covers the training, the attack, and the targets as far as these
    differ between the seeds. What a node adds to several seeds alike is added to it: the variance
    is clustered two ways, by seed and by node (Cameron, Gelbach and Miller, 2011).

    Args:
        first: [seeds, nodes]: each target's share in a score, which is the mean of its row. NaN
            where a node is no target of that seed. A single column stands for unknown nodes.
        second: The same for the other model, with the same rows and columns.
        is_one_training: Whether the seeds leave out the noise of the first model's training. The
            second model's then stands in for it.
        level: The share of such intervals that are to hold the truth.
    """
    from scipy.special import stdtrit  # slow to import

    others, seeds = second.to_numpy(), len(second)
    differences = first.to_numpy() - others
    by_seed, sizes = np.nanmean(differences, axis=1), np.isfinite(differences).sum(axis=1)
    if seeds < 2:
        return Gap(float(by_seed.mean()), np.nan)
    terms = np.nan_to_num(differences - by_seed[:, None]) / (seeds * sizes[:, None])
    of_nodes, of_cells = (terms.sum(axis=0) ** 2).sum(), (terms**2).sum()
    of_seeds = max(by_seed.var(ddof=1) / seeds, of_cells)  # a few seeds may agree by chance
    if is_one_training:
        of_seeds += np.nanmean(others, axis=1).var(ddof=1)
    variance = of_seeds + max(of_nodes - of_cells, 0)
    freedom = (seeds - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf  # Satterthwaite's
    return Gap(float(by_seed.mean()), float(stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance)))


def shares(metric: str, targets: pd.DataFrame, score: float) -> pd.Series:
    """For each target, a number such that their mean is `score`, and their spread its noise.

    These are the metric's influence values; for the ROC AUC, DeLong's placements.

    Args:
        metric: `acc`, `balanced_acc` or `auc`.
        targets: Each with its `label`, whether the model `is_right`, and its `margin`.
        score: The metric on all of them, as a fraction.
    """
    labels, values = targets.label, targets.is_right.astype(float)
    if metric == "acc":
        return values - values.mean() + score
    sizes = labels.map(labels.value_counts())
    if metric == "auc":
        suspicion = targets.margin.where(labels == 1, -targets.margin)
        below = (suspicion.rank() - suspicion.groupby(labels).rank()) / (len(labels) - sizes)
        values = below.where(labels == 1, 1 - below)
    weights = len(labels) / sizes / (1 if metric == "auc" else labels.nunique())
    return weights * (values - values.groupby(labels).transform("mean")) + score
