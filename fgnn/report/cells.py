"""Sort runs into the rows and columns of a table. A cell pools seeds and nothing else."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from fgnn.experiment.settings import SEEDS, Config, result_settings
from fgnn.experiment.store import Result

# The papers' order and spelling. Other models follow, under their own names.
MODELS = {
    "f_grand": "F-GRAND",
    "grand": "GRAND",
    "f_graphbel": "F-GraphBel",
    "graphbel": "GraphBel",
    "f_graphcon": "F-GraphCON",
    "graphcon": "GraphCON",
    "gat": "GAT",
    "gcn": "GCN",
    "rgcn": "RGCN",
    "st_sparse_gcn": "ST-SparseGCN",
    "sage": "GraphSAGE",
    "mlp": "MLP",
}

Row = tuple[str, str, float | None]  # dataset, attack, rate
Column = tuple[int, str]  # the model's place in MODELS, and the heading


@dataclass(frozen=True)
class Run:
    """A result, or a manifest's entry for a run that has none."""

    record: Result

    @cached_property
    def settings(self) -> Config:
        return result_settings(self.record["config"])

    @cached_property
    def cell_settings(self) -> Config:
        """All that two runs of one cell must share."""
        shared = {key: value for key, value in self.settings.items() if key not in SEEDS}
        # A drawn split is another experiment than the published one.
        shared["dataset.split"] = "drawn" if "dataset.split_seed" in self.settings else "fixed"
        return shared | {"dataset.fingerprint": self.record["provenance"]["fingerprints"]["data"]}

    @property
    def status(self) -> str:
        return str(self.record.get("status", "missing"))

    def value(self, metric: str) -> float | None:
        """A metric of a finished run. `name@50` is the curve `name` in epoch 50."""
        if self.status != "ok":
            return None
        name, at, epoch = metric.partition("@")
        if not at:
            return cast(float | None, self.record["metrics"].get(name))
        curve = self.record.get("curves", {}).get(name, [])
        return float(curve[int(epoch) - 1]) if 0 < int(epoch) <= len(curve) else None


Cells = dict[tuple[Row, Column], list[Run]]


def sort_into_cells(runs: list[Run]) -> Cells:
    """A label names the settings in which its runs differ from others of the same name."""
    dataset = _differences(runs, ("dataset",), lambda x: x["dataset.name"])
    # Rate 0 is the clean graph, whatever the attack's other settings.
    attack = _differences(runs, ("attack",), lambda x: (x["attack.name"], not x.get("attack.rate")))
    model = _differences(
        runs,
        ("model", "solver", "train", "defense", "protocol"),
        lambda x: (x["dataset.name"], x["model.name"], x["defense.name"]),
    )
    cells = defaultdict(list)
    for run in runs:
        settings = run.settings
        generated = ["generated"] if run.record["provenance"]["generated"] else []
        row = (
            _label(settings["dataset.name"], generated + dataset(run)),
            _label(settings["attack.name"], attack(run)),
            settings.get("attack.rate"),
        )
        name, defense = str(settings["model.name"]), settings["defense.name"]
        heading = MODELS.get(name, name) + ("" if defense == "none" else f" + {defense}")
        place = list(MODELS).index(name) if name in MODELS else len(MODELS)
        cells[row, (place, _label(heading, model(run)))].append(run)
    return cells


def _differences(
    runs: list[Run], sections: tuple[str, ...], name: Callable[[Config], Hashable]
) -> Callable[[Run], list[str]]:
    """For a run, `key=value` for each key of `sections` that varies among runs of its `name`."""
    namesakes = defaultdict(list)
    for run in runs:
        namesakes[name(run.settings)].append(run.cell_settings)
    varying = {key: _varying(settings, sections) for key, settings in namesakes.items()}
    return lambda run: [
        f"{_short(key)}={run.cell_settings.get(key)}"
        for key in varying[name(run.settings)]
        if key in run.cell_settings or key == "train.patience"  # elsewhere null means unused
    ]


def _varying(settings: list[Config], sections: tuple[str, ...]) -> list[str]:
    def versions(keys: list[str]) -> int:
        return len({repr([each.get(key) for key in keys]) for each in settings})

    keys = sorted({key for each in settings for key in each} - {"attack.rate"})
    keys = [key for key in keys if key.partition(".")[0] in sections and versions([key]) > 1]
    # The data's fingerprint is named only where the other settings leave two graphs alike.
    plain = [key for key in keys if key != "dataset.fingerprint"]
    return plain if versions(plain) == versions(keys) else keys


def _short(key: str) -> str:
    """solver.beta → beta, solver.name → solver."""
    return key.removesuffix(".name").split(".", 1)[-1]


def _label(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else name


def row_order(row: Row) -> tuple[object, ...]:
    dataset, attack, rate = row
    return natural(dataset), attack != "none", natural(attack), rate or 0


def natural(text: str) -> list[str | float]:
    """Sorts T=4 before T=10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
