"""Set two models' rows of the audit's frame side by side. `outcomes` describes the frame."""

import numpy as np
import pandas as pd

from fgnn.analysis.gaps import gap
from fgnn.analysis.robustness import SEEDS


def worst_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one model's `rows` under one threat, the lowest run's for each seed and budget."""
    runs = rows.drop_duplicates("run").dropna(subset="value").sort_values("value", kind="stable")
    return rows[rows.run.isin(runs.drop_duplicates([*SEEDS, "budget"]).run)]


class Comparison:
    """Two models' rows under one threat, on the seeds and budgets at which both have a result.

    A model that was trained once meets each of the other's seeds on the same targets.
    """

    def __init__(self, own: pd.DataFrame, other: pd.DataFrame, level: float) -> None:
        self.model, self.control = own.model.iloc[0], other.model.iloc[0]
        has_one_seed = own.seed.nunique() == 1
        if has_one_seed:
            own = own.drop(columns="seed").merge(other[SEEDS].drop_duplicates())
            own["run"] = own.run * (own.seed.max() + 1) + own.seed
        self.budgets = sorted(set(own.budget[own.value.notna()]) & set(other.budget))
        sides = [x[x.budget.isin(self.budgets)] for x in (own, other)]
        numbers = pd.concat(sides)[SEEDS].groupby(SEEDS).ngroup().to_numpy()
        parts = zip(sides, np.split(numbers, [len(sides[0])]), strict=True)
        sides = [x.assign(draw=draws) for x, draws in parts]  # a number for the three seeds
        shared = set(sides[0].draw) & set(sides[1].draw)
        self.runs = [x[x.draw.isin(shared) & ~x.run.duplicated()] for x in sides]
        whole = set.intersection(*(_whole_draws(x, len(self.budgets)) for x in self.runs))
        self.seeds = len(whole)
        if not whole:
            return
        self.worst = [worst_runs(x[x.draw.isin(whole)]) for x in sides]
        clean, attacked = (self._tables(x) for x in ("clean_share", "share"))
        losses = [x - y for x, y in zip(clean, attacked, strict=True)]
        once = has_one_seed or bool(own.is_one_training.any())
        self.clean, self.attacked, self.loss = (
            gap(first, second, once, level) for first, second in (clean, attacked, losses)
        )
        self.scores = [(_mean(x), _mean(y)) for x, y in zip(clean, attacked, strict=True)]
        self.constant = self.worst[0].constant.mean()
        self.sampling_error = np.nan_to_num(clean[0].mean().sem())  # of the model's clean score

    def _tables(self, share: str) -> list[pd.DataFrame]:
        """For each side, [seeds, nodes]: the mean over the budgets."""
        has_nodes = all((x.node >= 0).all() for x in self.worst)
        sides = self.worst if has_nodes else (x.assign(node=-1) for x in self.worst)
        return [x.groupby(["draw", "node"])[share].mean().unstack() for x in sides]


def _whole_draws(runs: pd.DataFrame, budgets: int) -> set[int]:
    counts = runs.budget.where(runs.value.notna()).groupby(runs.draw).nunique()
    return set(counts.index[counts == budgets])


def _mean(table: pd.DataFrame) -> float:
    return float(table.mean(axis=1).mean())
