"""A run as a report sees it: its flat settings, its name and its figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

from fgnn.results.settings import LOCATIONS, SEEDS, Config, is_users, result_settings
from fgnn.results.store import Result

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

# How hard an attack is. The first that a run has is its strength.
STRENGTHS = ("attack.rate", "attack.nodes", "attack.epsilon")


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
        drawn = isinstance(self.settings.get("dataset.split_seed"), int)
        shared["dataset.split"] = "drawn" if drawn else "fixed"
        fingerprints = self.record["provenance"]["fingerprints"]
        shared["dataset.fingerprint"] = fingerprints["data"]
        # A user's function may change its split, and no setting would tell.
        if not drawn and is_users(self.record["config"]["dataset"]):
            shared["dataset.fingerprint"] += f"/{fingerprints['split']}"
        return shared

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
