"""The measured discrepancies of `protocol=bound`, against their bound."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fgnn.results.labels import measure

KINDS = {"steepest": "Features, steepest", "noise": "Features, random", "edges": "Edges, random"}


def compare_with_bound(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each measurement of the labelled `runs` whose perturbation `epsilon` is not 0.

    Its `panel` is the kind of perturbation, and `n` counts the finished runs of its cell.
    `as_trained` marks the order `beta` of training. `amplification` is the discrepancy over ε.
    `slack` is the bound over the discrepancy, in orders of magnitude, or NaN if the output did not
    move. `exceeds` marks a broken bound.
    """
    runs = measure(runs[runs.status == "ok"], "beta")
    runs["n"] = runs.groupby(["row", "column"]).run.transform("size")
    points = pd.DataFrame(_measurements(runs))
    if points.empty:
        return points
    points = points[points.epsilon != 0].merge(runs)
    moved = points.discrepancy.where(points.discrepancy != 0)
    points["slack"] = points.log10_bound - np.log10(moved)
    points["exceeds"] = points.slack < -1e-3  # at T = 0 the two are equal, up to rounding
    points["amplification"] = points.discrepancy / points.epsilon
    return points.assign(as_trained=points.beta == points.value)


def summarise_bound(points: pd.DataFrame) -> pd.Series:
    """Means over the runs, at the order of training: β, L, log₁₀ E, and each kind's amplification.

    The amplification is that of the smallest perturbation.
    """
    smallest = points[points.as_trained].drop_duplicates(["run", "panel"])
    shared = smallest.drop_duplicates("run")[["beta", "lipschitz", "log10_envelope"]].mean()
    by_kind = smallest.groupby("panel").amplification.mean()
    return pd.concat([shared, by_kind.reindex(KINDS.values())])


def _measurements(runs: pd.DataFrame) -> Iterator[dict[str, object]]:
    """One for each run, kind of perturbation, order and size, the smallest first."""
    for kind, title in KINDS.items():
        for run in runs.run:
            prefix, curves = f"bound/{kind}/", run.record.get("curves", {})
            own = {x.removeprefix(prefix): curves[x] for x in curves if x.startswith(prefix)}
            for row in zip(*own.values(), strict=True):
                yield {"run": run, "panel": title, **dict(zip(own, row, strict=True))}
