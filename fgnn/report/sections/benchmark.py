"""Accuracy and RAUC beside those of Mujkanovic et al., for the sweeps with the hint `benchmark`.

`reported_benchmark.csv` has their means over five splits, from the curves that they published in
LoadingByte/are-gnn-defenses-robust (MIT licence).
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from fgnn.analysis.rauc import LARGEST, MLP_ACCURACY, rauc, split_raucs
from fgnn.report.document import Table
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.results.runs import Run

PLACE = 5

_NOTES = [
    "Test accuracy in % by the share of the edges flipped: the mean over n splits. The difference "
    "is ours minus the published figure, so below 0 our attack leaves less.",
    'Published: Mujkanovic et al., "Are Defenses for Graph Neural Networks Robust?" (NeurIPS '
    "2022), for their tuned models and the authors' variant of GNNGuard. They are means over five "
    "splits, so with n below 5 a difference is partly that between splits.",
    "RAUC is the area between the accuracy and an MLP's (65% on Cora, 67% on Citeseer) up to 15% "
    "of the edges, as a share of the largest possible. Theirs rests on twenty budgets. Ours rests "
    "on those named, and straight lines between few budgets overstate a convex curve.",
    "Like for like, the published RAUC is computed again from their mean accuracy at our budgets. "
    "That can be about 0.001 below the mean of their splits' RAUCs.",
]
_HELD = "held: the last accuracy stands for all budgets up to 15%, which can only raise the RAUC."
_SVD = (
    "† fgnn's SVD sets a negative degree to 0, and does not collapse as theirs does. The two are "
    "different models, so the published figures are no target."
)


def blocks(study: Study) -> Iterator[Table]:
    if not study.hints.get("benchmark"):
        return
    runs = study.measure(Metric(study.score))
    runs = runs.assign(budget=runs.budget.mask(runs.run.map(lambda run: run.is_clean), 0))
    runs = runs[runs.run.map(_is_comparable)]
    budgets = sorted(set(runs.budget))
    rows: list[list[str]] = []
    for dataset, of_dataset in runs.groupby("dataset", sort=False):
        for _, own in of_dataset.groupby("column"):
            rows += _rows(dataset, own, budgets)
    if rows:
        rates = [f"{100 * x:g}%" if x else "clean" for x in budgets]
        header = ["dataset", "model", *rates, "RAUC", "like for like", "RAUC rests on"]
        notes = _NOTES + [_HELD] * any(row[-1].endswith("held") for row in rows)
        notes += [_SVD] * any(row[1].endswith("†") for row in rows)
        if unfinished := sum(~runs.status.isin(["ok", "not applicable"])):
            notes.append(f"{unfinished} of the {len(runs)} runs have no result.")
        yield Table(f"{study.title}: beside the published figures", header, 2, rows, notes)


def _is_comparable(run: Run) -> bool:
    """Whether it flips edges with the test labels known, on one of their graphs and splits."""
    is_theirs = run.settings.get("dataset.split_method") == "mujkanovic"
    flips = run.is_clean or (run.threat["kind"] == "edges" and run.sees_test_labels)
    return is_theirs and flips and run.settings["dataset.name"] in MLP_ACCURACY


def _rows(dataset: str, runs: pd.DataFrame, budgets: list[float]) -> Iterator[list[str]]:
    """One model's figures, and under them the published ones and the differences."""
    settings = runs.run.iloc[0].settings
    key = tuple(settings[f"{part}.name"] for part in ("protocol", "dataset", "model", "defense"))
    mlp = MLP_ACCURACY[settings["dataset.name"]]
    used, areas = split_raucs(runs.assign(value=runs.value / 100), mlp)
    by_attack = runs.groupby(["budget", "split_seed", "attack"]).value.mean()
    splits = by_attack.groupby(["budget", "split_seed"]).min().groupby("budget")
    area = pd.Series(areas, dtype=float).mean()
    ours = [*splits.mean().reindex(budgets), area, area]
    counts = [*splits.count().reindex(budgets), len(areas), 0]
    texts = [x + f" (n={n:g})" * (n > 0) for x, n in zip(_texts(ours), counts, strict=True)]
    basis = ", ".join(f"{100 * x:g}" for x in used) + "%" if used else "–"
    basis += ", held" * bool(used and used[-1] < LARGEST)
    yield [dataset, runs.model.iloc[0], *texts, basis]
    if key in _published().index:
        curve = _published().loc[key].drop("rauc").rename(float)
        is_known = used and set(used) <= set(curve.index)
        alike = rauc([curve.loc[used] / 100], mlp) if is_known else float("nan")
        theirs = [*curve.reindex(budgets), _published().loc[key].rauc, alike]
        gaps = [x - y for x, y in zip(ours, theirs, strict=True)]
        caveat = ", for another SVD †" * (settings["defense.name"] == "svd")
        yield ["", f"published{caveat}", *_texts(theirs), ""]
        yield ["", "difference", *_texts(gaps, "+z"), ""]


def _texts(values: list[float], sign: str = "") -> list[str]:
    """A row's accuracies, and then its two RAUCs."""
    digits = zip(values, [1] * (len(values) - 2) + [3, 3], strict=True)
    return [f"{x:{sign}.{places}f}" if pd.notna(x) else "–" for x, places in digits]


@cache
def _published() -> pd.DataFrame:
    path = Path(__file__).parents[1] / "reported_benchmark.csv"
    return pd.read_csv(path, index_col=["protocol", "dataset", "model", "defense"])
