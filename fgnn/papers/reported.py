"""The numbers that Kang et al. (2024) report, as printed. `reported.csv` has the accuracies."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from fgnn.results.runs import Run
from fgnn.results.settings import Config

CREDIT = (
    'Paper: Kang et al., "Coupling Graph Neural Networks with Fractional Order Continuous '
    'Dynamics: A Robustness Study" (AAAI 2024).'
)
TOLERANCE = 3  # points within which a cell counts as reproduced
MISPRINT = "† The paper repeats its GCN column here; Pro-GNN, its source, has {}."
# Pro-GNN's numbers for GAT on Cora, by rate.
_CORA_GAT = {0.1: 75.61, 0.15: 69.78, 0.2: 59.94, 0.25: 54.78}
_PUBLISHED = "fgnn.data.published."  # a user's graph may be called cora too
# Table 6: injected nodes, and edges for each.
_BUDGETS = {"cora": (60, 20), "citeseer": (90, 10), "pubmed": (200, 100), "computers": (300, 150)}
# Table 4, which is headed "Inf. Time(s)".
_INFERENCE = {
    "f_grand": 18.74,
    "grand": 16.40,
    "f_graphbel": 64.90,
    "graphbel": 78.51,
    "f_graphcon": 21.33,
    "graphcon": 18.27,
}
_OTHER_MACHINE = "The paper gives its times in seconds, from its own machine: compare only ratios."


@dataclass(frozen=True)
class Reported:
    """A published number, with its `text` as printed and any `note` that it needs."""

    mean: float
    deviation: float | None
    text: str
    note: str | None = None


def beside(run: Run, table: str | None, metric: str = "test_acc") -> Reported | None:
    """The published number for the same experiment, if there is one.

    Args:
        run: Any run of the cell.
        table: The number of the paper's table.
        metric: What the cell shows.
    """
    if not run.settings.get("dataset._target_", _PUBLISHED).startswith(_PUBLISHED):
        return None
    if metric == "inference_seconds" and table == "4":
        return _inference(run.settings)
    return _accuracy(run.settings, table) if metric == "test_acc" else None


def _accuracy(settings: Config, table: str | None) -> Reported | None:
    attacked = _flips(settings) if table == "1" else _injection(settings, table == "3")
    if attacked is None:
        return None
    dataset, model = settings["dataset.name"], settings["model.name"]
    cell = _cells().get((table, dataset, *attacked, model, settings["defense.name"]))
    if cell is None:
        return None
    mean, deviation, text = float(cell.mean), float(cell.std), f"{cell.mean} ± {cell.std}"
    if (dataset, model) == ("cora", "gat") and attacked[1] in _CORA_GAT:
        figures = ", ".join(f"{value} at {key}" for key, value in _CORA_GAT.items())
        return Reported(mean, deviation, f"{text} †", MISPRINT.format(figures))
    return Reported(mean, deviation, text)


def _flips(settings: Config) -> tuple[str, float | None] | None:
    """Table 1 is on the published split and attacked graphs, so it is set beside no others."""
    rate = settings.get("attack.rate", 0 if settings["attack.name"] == "none" else None)
    published = "dataset.split_seed" not in settings and "attack.seed" not in settings
    if settings["protocol.name"] != "poisoning" or not published:
        return None
    return "metattack" if rate == 0 else settings["attack.name"], rate


def _injection(settings: Config, white_box: bool) -> tuple[str, None] | None:
    """The paper's attacks aim at the test nodes, without labels and with its Table 6's budgets."""
    nodes, edges = _BUDGETS.get(settings["dataset.name"], (None, None))
    theirs = {"attack.nodes": nodes, "attack.edges": edges, "attack.target": "test"}
    theirs["attack.knows_labels"] = False
    same = all(settings.get(key, value) == value for key, value in theirs.items())
    same = same and settings.get("attack.white_box", False) == white_box
    if settings["protocol.name"] == "inductive" and (same or settings["attack.name"] == "none"):
        return settings["attack.name"], None
    return None


def _inference(settings: Config) -> Reported | None:
    setup = [settings.get(key) for key in ("dataset.name", "solver.T", "solver.step_size")]
    time = _INFERENCE.get(settings["model.name"])
    if time is None or setup != ["cora", 10, 1]:
        return None
    return Reported(time, None, f"{time:.2f} s", _OTHER_MACHINE)


@cache
def _cells() -> dict[tuple[object, ...], Any]:
    rows = pd.read_csv(Path(__file__).with_name("reported.csv"), dtype=str, na_filter=False)
    return {
        (x.table, x.dataset, x.attack, float(x.rate) if x.rate else None, x.model, x.defense): x
        for x in rows.itertuples()
    }
