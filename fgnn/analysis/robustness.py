"""Worst cases over attacks, the areas under them, and signs that an attack failed.

The functions take runs with the columns `model`, `threat`, `attack`, `kind`, `budget`, `seed`,
`split_seed`, `targets`, `status` and `value`. Budget 0 is the clean graph.
"""

import numpy as np
import pandas as pd

from fgnn.analysis.summary import average, differences

SEEDS = ["seed", "split_seed", "targets"]
CELL = ["model", "threat", "budget"]
RANDOM, TRANSFERRED, ADAPTIVE = "random", "transferred", "adaptive"


def from_clean(attacked: pd.DataFrame) -> pd.DataFrame:
    """Each attack's score by budget and seed, starting at its runs' `clean` score.

    Several attacked graphs give their mean. Attacks that do not apply stay, without a value.
    """
    clean = attacked.clean.mask(attacked.status == "not applicable")
    starts = attacked.assign(budget=0.0, value=clean)
    return average(pd.concat([starts, attacked], ignore_index=True), [*CELL, "attack", *SEEDS])


def worst_case(runs: pd.DataFrame) -> pd.DataFrame:
    """The lowest accuracy over the attacks, for each model, threat, budget and seed.

    It is NaN unless every attack that applies has a result for that seed.
    """
    attacks = runs.attack.where(runs.status != "not applicable")
    needed = attacks.groupby([runs[key] for key in CELL]).transform("nunique")
    values = runs.groupby([*CELL, *SEEDS])["value"]
    lowest = values.transform("min").where(values.transform("count") == needed)
    return runs.assign(value=lowest).drop_duplicates([*CELL, *SEEDS])[[*CELL, *SEEDS, "value"]]


def areas(worst: pd.DataFrame) -> pd.DataFrame:
    """The mean of `worst_case` over the budgets from 0 to the largest, by the trapezoid rule.

    There is a row for each model, threat and seed. It is NaN if some budget has no result.
    """
    rows = []
    for (model, threat), own in worst.groupby(["model", "threat"]):
        budgets = np.union1d(own.budget, [0])
        curves = own.pivot(index=SEEDS, columns="budget", values="value").reindex(columns=budgets)
        means = np.trapezoid(curves.to_numpy(), budgets) / budgets[-1]
        rows += [(model, threat, *seeds, x) for seeds, x in zip(curves.index, means, strict=True)]
    return pd.DataFrame(rows, columns=["model", "threat", *SEEDS, "value"]).astype({"value": float})


def adaptive_gaps(runs: pd.DataFrame, kind: str) -> pd.DataFrame:
    """For each seed, the worst case under attacks of `kind` minus that under adaptive attacks."""
    given, adaptive = (runs[(runs.kind == x) & (runs.budget > 0)] for x in (kind, ADAPTIVE))
    return differences(worst_case(given), worst_case(adaptive), [*CELL, *SEEDS]).assign(kind=kind)


def weak_attacks(runs: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Where the adaptive attack leaves more accuracy than another `kind`, by over `tolerance`."""
    gaps = pd.concat([adaptive_gaps(runs, x) for x in (RANDOM, TRANSFERRED)], ignore_index=True)
    excess = average(gaps.assign(value=-gaps.value), [*CELL, "kind"])
    return excess[excess.value > tolerance].sort_values("budget")


def rises(runs: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Each attack's largest mean rise over `tolerance`, from `budget_low` to a higher `budget`."""
    pairs = runs.merge(runs, on=["model", "threat", "attack", *SEEDS], suffixes=("", "_low"))
    pairs = pairs.assign(value=pairs.value - pairs.value_low)[pairs.budget > pairs.budget_low]
    means = average(pairs, [*CELL, "attack", "budget_low"]).sort_values(["value", "budget_low"])
    largest = means[means.value > tolerance].drop_duplicates(["model", "attack"], keep="last")
    return largest.sort_values(["threat", "attack"])


def without_adaptive(runs: pd.DataFrame) -> pd.DataFrame:
    """Each `model` and `threat` whose worst case, at some budget, has no adaptive attack in it."""
    adaptive = worst_case(runs[runs.kind == ADAPTIVE]).dropna()
    cells = runs.loc[runs.budget > 0, CELL].merge(adaptive, on=CELL, how="left")
    return cells.loc[cells.value.isna(), ["model", "threat"]].drop_duplicates()
