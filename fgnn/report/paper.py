"""The accuracies that Kang et al. (2024) report, as printed, from `reported.csv`."""

import csv
from functools import cache
from pathlib import Path

from fgnn.experiment.settings import Config

CREDIT = (
    'Paper: Kang et al., "Coupling Graph Neural Networks with Fractional Order Continuous '
    'Dynamics: A Robustness Study" (AAAI 2024).'
)
MISPRINT = "† The paper repeats its GCN column here; Pro-GNN, its source, has {}."
# Pro-GNN's figures for GAT on Cora, by rate.
_CORA_GAT = {0.1: 75.61, 0.15: 69.78, 0.2: 59.94, 0.25: 54.78}
_CELL = ("table", "dataset", "attack", "rate", "model", "defense")


def reported(settings: Config, table: str | None) -> tuple[str, str | None] | None:
    """The paper's "mean ± deviation" for a run's flat settings, and a note on it if it needs one.

    Table 1 is on the published split and attacked graphs, so it is set beside no others.
    """
    rate = settings.get("attack.rate", 0 if settings["attack.name"] == "none" else None)
    published = "dataset.split_seed" not in settings and "attack.seed" not in settings
    if table != "1" or settings["protocol.name"] != "poisoning" or not published:
        return None
    dataset, model = settings["dataset.name"], settings["model.name"]
    attack = "metattack" if rate == 0 else settings["attack.name"]
    cell = _cells().get(("1", dataset, attack, rate, model, settings["defense.name"]))
    if cell is None:
        return None
    if (dataset, model) == ("cora", "gat") and rate in _CORA_GAT:
        figures = ", ".join(f"{value} at {key}" for key, value in _CORA_GAT.items())
        return f"{cell} †", MISPRINT.format(figures)
    return cell, None


@cache
def _cells() -> dict[tuple[object, ...], str]:
    with Path(__file__).with_name("reported.csv").open(newline="") as file:
        rows = [row | {"rate": row["rate"] and float(row["rate"])} for row in csv.DictReader(file)]
    return {tuple(row[key] for key in _CELL): f"{row['mean']} ± {row['std']}" for row in rows}
