"""A finding for each dataset: which model leads under the most harmful attack, and how surely."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fgnn.analysis.summary import gaps_from, summarise
from fgnn.report.document import Note
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.report.tables import caveats

PLACE = 15


def blocks(study: Study) -> Iterator[Note]:
    # Attacks on a few targets and measurements of the bound are not about the test accuracy.
    is_targeted = any(run.value("target_acc") is not None for run in study.runs)
    if study.score not in study.metrics or is_targeted or study.protocol == "bound":
        return
    metric = Metric("test_auc" if "test_auc" in study.metrics else study.score)
    for _, runs in study.measure(metric).groupby("dataset", sort=False):
        if runs.value.notna().any():
            yield Note(_finding(_hardest_row(runs), metric, study), finding=True)


def _hardest_row(runs: pd.DataFrame) -> pd.DataFrame:
    """Of the attacked rows in which most models have a result, the one with the lowest mean."""
    cells = summarise(runs.dropna(subset="value"), ["row", "column"])
    rows = cells.assign(clean=[run.is_clean for run in cells.run]).groupby("row")
    order = pd.DataFrame(
        {"clean": rows.clean.all(), "few": -rows.size(), "mean": rows["mean"].mean()}
    )
    return runs[runs.row == order.sort_values(list(order)).index[0]]


def _finding(runs: pd.DataFrame, metric: Metric, study: Study) -> str:
    cells = summarise(runs.dropna(subset="value"), ["column"])
    best = next(cells.nlargest(1, "mean").itertuples())
    attack = "without an attack" if best.run.is_clean else f"under {best.condition}"
    score = f"the highest mean {metric.words} of {len(cells)} models,"
    score = score if len(cells) > 1 else f"a mean {metric.words} of"
    words = [f"On {best.dataset} {attack}, {best.model} has {score} {best.mean:.1f}%."]
    if len(cells) > 1:
        words.append(_lead(gaps_from(runs, best.model), len(cells) - 1))
    floor = None if best.run.attacks_features else study.floors.mean(runs.run, metric.key)
    if floor is not None:
        words += _below(cells, metric.scale * floor)
    return " ".join(words + caveats(list(runs.run)))


def _lead(gaps: pd.DataFrame, rivals: int) -> str:
    """How sure the lead is, from the `gaps` between the leader and its so many `rivals`."""
    gaps = gaps.dropna(subset="margin")
    level = gaps[(gaps["mean"] + gaps.margin).round(9) >= 0]
    if len(level):
        others = f", nor of {len(level) - 1} other{'s' * (len(level) > 2)}" * (len(level) > 1)
        nearest = next(level.nlargest(1, "mean").itertuples())
        return f"It is not measurably ahead of {nearest.model} ({_amount(nearest)}){others}."
    if len(gaps) < rivals:
        return "Too few runs are paired by seed to tell whether that lead is real."
    nearest = next(gaps.nlargest(1, "mean").itertuples())
    whom = f"all others, the nearest being {nearest.model}" if rivals > 1 else nearest.model
    return f"It is measurably ahead of {whom} ({_amount(nearest)})."


def _amount(gap: Any) -> str:
    lead, low, high = -gap.mean, -gap.mean - gap.margin, -gap.mean + gap.margin
    return f"{lead:+z.1f} points, 95% interval {low:+z.1f} to {high:+z.1f}, n={gap.n}"


def _below(cells: pd.DataFrame, floor: float) -> list[str]:
    """A sentence on the models whose mean is under the `floor`, if any but an MLP is."""
    others = cells[[run.settings["model.name"] not in ("mlp", "taught_mlp") for run in cells.run]]
    below = list(others.model[others["mean"].round(1) < round(floor, 1)])
    who = f"{below[0]} is" if len(below) == 1 else f"{len(below)} models are"
    return [f"On average, {who} below the floor of {floor:.1f}%."] * bool(below)
