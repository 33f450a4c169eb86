"""A fractional model against its twin, stopped where both are equally accurate on clean data."""

from itertools import pairwise

import pandas as pd

from fgnn.analysis.audit import Audit
from fgnn.analysis.robustness import SEEDS
from fgnn.analysis.summary import average
from fgnn.results.labels import measure


def grids(points: pd.DataFrame) -> pd.DataFrame:
    """The points of each `family` and `attack` whose twin (β = 1) has results at several T.

    `points` has a row for each `model`, attack and seed, with its `beta`, its `clean` validation
    accuracy and its attacked test accuracy as `value`. The result also says whether the point
    `has_results`, and has the number of `twins` that do.
    """
    counts = points.groupby(["model", "attack"])[["clean", "value"]].transform("count")
    points = points.assign(has_results=counts.all(axis="columns"))
    twins = points.model.where(points.has_results & (points.beta == 1))
    points["twins"] = twins.groupby([points.family, points.attack]).transform("nunique")
    return points[points.twins > 1]


def gains_over_twin(points: pd.DataFrame) -> pd.DataFrame:
    """For each row of `grids`, its attacked accuracy minus the twin's at equal clean accuracy.

    `unmatched` marks a seed for which no T of the twin has that clean accuracy. The gain is NaN
    for a seed that lacks one of the twin's results.
    """
    keys = ["family", "attack", *SEEDS]
    twins = points[points.beta == 1].dropna(subset=["clean", "value"]).sort_values("T")
    paths = {key: list(zip(x.clean, x.value, strict=True)) for key, x in twins.groupby(keys)}
    gains, unmatched = [], []
    for point in points.itertuples():
        path = paths.get(tuple(getattr(point, key) for key in keys), [])
        known = len(path) == point.twins and pd.notna(point.clean + point.value)
        attacked, matched = when_reached(path, point.clean) if known else (float("nan"), True)
        gains.append(point.value - attacked)
        unmatched.append(not matched)
    return points.assign(value=gains, unmatched=unmatched)


def when_reached(path: list[tuple[float, float]], clean: float) -> tuple[float, bool]:
    """The attacked accuracy where a `path` of (clean, attacked), by rising T, reaches `clean`.

    The first crossing counts. A path that starts above `clean` gives its start, and one that
    stays below gives its most accurate point; both with False. No test accuracy decides the place.
    """
    if path[0][0] >= clean:
        return path[0][1], path[0][0] == clean
    for (x0, y0), (x1, y1) in pairwise(path):
        if x1 >= clean:
            return y0 + (y1 - y0) * (clean - x0) / (x1 - x0), True
    return max(path, key=lambda xy: xy[0])[1], False


def grids_of(audit: Audit) -> pd.DataFrame:
    """The points of an audit's (β, T) `grids`, under each attack that a family met."""
    return grids(_grid_points(audit))


def _grid_points(audit: Audit) -> pd.DataFrame:
    """A row for each model, attack and seed, with poisoning first."""
    runs = audit.runs
    clean = average(measure(runs[runs.threat == "clean"], "val", 100), ["model", *SEEDS])
    points = average(runs[runs.threat != "clean"], ["model", "threat", "attack", "budget", *SEEDS])
    points["evades"] = points.threat != "poisoning"
    points = points.sort_values(["evades", "threat", "attack", "budget"])
    points["attack"] = [
        f"{'evasion' if x.evades else 'poisoning'} by {x.attack} "
        f"at {audit.budget_text(x.threat, x.budget)}"
        for x in points.itertuples()
    ]
    for key in ("beta", "T"):
        points[key] = [float(run.settings.get(f"solver.{key}", "nan")) for run in points.run]
    validation = clean.set_index(["model", *SEEDS]).value.rename("clean")
    return points.drop(columns="clean").join(validation, ["model", *SEEDS])
