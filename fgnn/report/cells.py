"""Sort runs into the rows and columns of a table. A cell pools seeds and nothing else."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath  # which splits at either slash
from typing import cast

from fgnn.experiment.settings import LOCATIONS, SEEDS, Config, result_settings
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

_DATASETS = ("cora", "citeseer", "computers", "pubmed")
_ATTACKS = ("none", "pgd_gia", "tdgia", "metagia")
# How hard an attack is. The first that a run has is its strength.
STRENGTHS = ("attack.rate", "attack.nodes", "attack.epsilon")
# These change what a figure means, so a label names them even where all runs agree.
_ALWAYS_NAMED = {"attack.white_box": True, "attack.target": "val", "attack.limits": "reference"}
_SURROGATE = "attack.surrogate_hidden"

Row = tuple[str, str, float | None]  # dataset, attack, strength
Column = tuple[int, str]  # the model's place in MODELS, and the heading


@dataclass(frozen=True)
class Run:
    """A result, or a manifest's entry for a run that has none. Cells also pool `ignored`."""

    record: Result
    ignored: str | None = None

    @cached_property
    def settings(self) -> Config:
        return result_settings(self.record["config"])

    @cached_property
    def cell_settings(self) -> Config:
        """All that two runs of one cell must share."""
        pooled = (*SEEDS, *LOCATIONS, self.ignored)
        shared = {key: value for key, value in self.settings.items() if key not in pooled}
        # A drawn split is another experiment than the published one.
        shared["dataset.split"] = "drawn" if "dataset.split_seed" in self.settings else "fixed"
        return shared | {"dataset.fingerprint": self.record["provenance"]["fingerprints"]["data"]}

    @cached_property
    def strength_key(self) -> str | None:
        return next((key for key in STRENGTHS if key in self.settings), None)

    @property
    def strength(self) -> float | None:
        return self.settings[self.strength_key] if self.strength_key else None

    @property
    def is_clean(self) -> bool:
        return self.settings["attack.name"] == "none" or self.strength == 0

    @property
    def defender(self) -> str:
        """The model as the papers spell it, with its defence."""
        name, defense = str(self.settings["model.name"]), self.settings["defense.name"]
        return MODELS.get(name, name) + ("" if defense == "none" else f" + {defense}")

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


def measured(runs: list[Run], metric: str, scale: float = 1) -> list[float]:
    return [scale * value for run in runs if (value := run.value(metric)) is not None]


Cells = dict[tuple[Row, Column], list[Run]]


def sort_into_cells(runs: list[Run]) -> Cells:
    """A label names the settings in which its runs differ from others of the same name.

    Each dataset has its own budgets and tuned settings, so those are compared within it.
    """
    dataset = _graph_details(runs)
    # Strength 0 is the clean graph, whatever the attack's other settings.
    attack = _differences(
        runs,
        ("attack",),
        lambda x: (x.settings["dataset.name"], x.settings["attack.name"], x.is_clean),
    )
    model = _differences(
        runs,
        ("model", "solver", "train", "defense", "protocol"),
        lambda x: (x.settings["dataset.name"], x.defender),
    )
    cells = defaultdict(list)
    for run in runs:
        settings = run.settings
        generated = ["generated"] if run.record["provenance"]["generated"] else []
        named = [f"{short(key)}={x}" for key, x in _ALWAYS_NAMED.items() if settings.get(key) == x]
        row = (
            _label(settings["dataset.name"], generated + dataset(run)),
            _label(settings["attack.name"], list(dict.fromkeys(attack(run) + named))),
            run.strength,
        )
        name = settings["model.name"]
        place = list(MODELS).index(name) if name in MODELS else len(MODELS)
        cells[row, (place, _label(run.defender, model(run)))].append(run)
    return dict(cells)


def graph_labels(runs: list[Run]) -> Callable[[Run], str]:
    """For a run, its dataset's name, with what tells it from other graphs of that name."""
    details = _graph_details(runs)
    return lambda run: _label(run.settings["dataset.name"], details(run))


def _graph_details(runs: list[Run]) -> Callable[[Run], list[str]]:
    settings = _differences(runs, ("dataset",), lambda x: x.settings["dataset.name"])
    files = _file_names(runs)
    return lambda run: files(run) + settings(run)


def _file_names(runs: list[Run]) -> Callable[[Run], list[str]]:
    """For a run on a user's data, its file's name: the same one for all copies of that data."""
    names: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        found = names[run.cell_settings["dataset.fingerprint"]]
        found.add(PureWindowsPath(str(run.settings.get("dataset.path", ""))).name)
    return lambda run: sorted(names[run.cell_settings["dataset.fingerprint"]] - {""})[:1]


def _differences(
    runs: list[Run], sections: tuple[str, ...], name: Callable[[Run], Hashable]
) -> Callable[[Run], list[str]]:
    """For a run, `key=value` for each key of `sections` that varies among runs of its `name`."""
    namesakes = defaultdict(list)
    for run in runs:
        namesakes[name(run)].append(run.cell_settings)
    keys = {key: varying(settings, sections) for key, settings in namesakes.items()}
    for key, settings in namesakes.items():  # a white box has no surrogate, which is no news
        widths = {each.get(_SURROGATE) for each in settings} - {None}
        keys[key] = [x for x in keys[key] if x != _SURROGATE or len(widths) > 1]
    if sections == ("dataset",) and "pyg" in keys:  # its name alone says nothing
        keys["pyg"] = list(dict.fromkeys(["dataset.source", *keys["pyg"]]))
    return lambda run: [
        f"{short(key)}={run.cell_settings.get(key)}"
        for key in keys[name(run)]
        if key != run.strength_key
        and (key in run.cell_settings or key == "train.patience")  # elsewhere null means unused
    ]


def varying(settings: list[Config], sections: tuple[str, ...]) -> list[str]:
    """The keys of `sections` on which the flat `settings` disagree."""

    def versions(keys: list[str]) -> int:
        return len({repr([each.get(key) for key in keys]) for each in settings})

    keys = sorted({key for each in settings for key in each})
    keys = [key for key in keys if key.partition(".")[0] in sections and versions([key]) > 1]
    # The data's fingerprint is named only where the other settings leave two graphs alike.
    plain = [key for key in keys if key != "dataset.fingerprint"]
    return plain if versions(plain) == versions(keys) else keys


def short(key: str) -> str:
    """solver.beta → beta, solver.name → solver."""
    return key.removesuffix(".name").split(".", 1)[-1]


def _label(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else str(name)


def attack_labels(cells: Cells) -> dict[Row, str]:
    """A rate is always named, but a budget that only follows the dataset is not."""
    rows = sorted({row for row, _ in cells}, key=row_order)
    rates = {row for (row, _), runs in cells.items() if runs[0].strength_key == "attack.rate"}
    swept = {row[1] for row in rows if sum(other[:2] == row[:2] for other in rows) > 1}
    labels = {}
    for row in rows:
        named = row[2] is not None and (row in rates or row[1] in swept)
        labels[row] = f"{row[1]} {row[2]:g}" if named else row[1]
    return {row: "clean" if label == "none" else label for row, label in labels.items()}


def row_order(row: Row) -> tuple[object, ...]:
    dataset, attack, strength = row
    return _in_order(dataset, _DATASETS), _in_order(attack, _ATTACKS), strength or 0


def column_order(column: Column) -> tuple[object, ...]:
    return column[0], natural(column[1])


def _in_order(label: str, names: tuple[str, ...]) -> tuple[object, ...]:
    name = label.partition(" ")[0]
    return names.index(name) if name in names else len(names), natural(label)


def natural(text: str) -> list[str | float]:
    """Sorts T=4 before T=10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
