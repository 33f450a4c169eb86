"""The floor, as a note under a table and as a line in a plot."""

import pandas as pd

from fgnn.analysis.floor import FLOORS, Floors
from fgnn.report.metrics import Metric

NO_FLOOR = "No floor"  # starts the note that says how to get one


def floor_notes(runs: pd.DataFrame, floors: Floors, metric: Metric) -> list[str]:
    """The floor of each `dataset` in `runs`, or how to get it. Most metrics have none."""
    if metric.key not in FLOORS:
        return []
    datasets = runs[runs.status == "ok"].groupby("dataset", sort=False).run
    scores = {name: floors.mean(own, metric.key) for name, own in datasets}
    notes = []
    names = {name: floors.name(own, metric.key) for name, own in datasets}
    if known := [f"{100 * x:.2f} on {k} ({names[k]})" for k, x in scores.items() if x is not None]:
        note = (
            f"The floor, from a model that reads no edge: {'; '.join(known)}. No attack on the "
            "edges or by injection lowers it."
        )
        if any(x.attacks_features for x in runs.run):
            note += " It is no floor under attacks on the features, which harm that model too."
        notes.append(note)
    if unknown := [str(name) for name, x in scores.items() if x is None]:
        notes.append(
            f"{NO_FLOOR} for {', '.join(unknown)}: add a run of model=mlp attack=none on each "
            "split."
        )
    return notes


def with_floor(points: pd.DataFrame, floors: Floors, metric: Metric) -> pd.DataFrame:
    """Add each `panel`'s `floor` to a chart's points. One with a feature attack gets NaN."""
    panels = (
        x for x in points.groupby("panel").run if not any(run.attacks_features for run in x[1])
    )
    scores = {panel: floors.mean(runs, metric.key) for panel, runs in panels}
    return points.assign(floor=metric.scale * points.panel.map(scores).astype(float))
