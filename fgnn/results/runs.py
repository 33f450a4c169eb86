"""One run with flat settings, and the settings in which several runs differ."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import cast

from fgnn.results.settings import SEEDS, Config, is_users, locations, result_settings
from fgnn.results.store import Result

# The papers' order and spelling. Other models follow, under their own names.
MODELS = {
    "f_grand": "F-GRAND",
    "grand": "GRAND",
    "f_graphbel": "F-GraphBel",
    "graphbel": "GraphBel",
    "f_graphcon": "F-GraphCON",
    "graphcon": "GraphCON",
    "f_rung": "F-RUNG",
    "rung_ode": "RUNG-ODE",
    "rung": "RUNG",
    "soft_median_gdc": "Soft Median GDC",
    "gprgnn": "GPRGNN",
    "appnp": "APPNP",
    "gat": "GAT",
    "gcn": "GCN",
    "rgcn": "RGCN",
    "st_sparse_gcn": "ST-SparseGCN",
    "sage": "GraphSAGE",
    "mlp": "MLP",
}
# The settings that can be an attack's budget, and the threat of each. A run's first one counts.
BUDGETS = {"attack.rate": "edges", "attack.nodes": "injection", "attack.epsilon": "features"}
BUDGETS |= {"attack.flips": "targets"}
# The sections of a configuration that decide what is trained.
VICTIM = ("model", "solver", "train", "defense")
# These tell apart the contents of files, and cannot be set.
HASHES = ("dataset.fingerprint", "model.checkpoint_hash")


@dataclass(frozen=True, eq=False)
class Run:
    """A result, or a manifest's entry for a run that has none."""

    record: Result

    @cached_property
    def settings(self) -> Config:
        """The settings that affect the result, by their dotted keys."""
        return result_settings(self.record["config"])

    @cached_property
    def cell_settings(self) -> Config:
        """All that two runs must share to be pooled in one cell of a table."""
        pooled = {*SEEDS, *locations(self.record["config"])}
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

    @property
    def graph_and_split(self) -> tuple[str, str]:
        """The fingerprints of its data and of its split."""
        fingerprints = self.record["provenance"]["fingerprints"]
        return fingerprints["data"], fingerprints["split"]

    @cached_property
    def budget_key(self) -> str:
        """The setting that holds the attack's budget. Empty if it has none."""
        return next((key for key in BUDGETS if key in self.settings), "")

    @property
    def budget(self) -> float | None:
        """The attack's rate, number of injected nodes, radius, or flips for each target."""
        return self.settings.get(self.budget_key)

    @property
    def is_clean(self) -> bool:
        """Whether it has no attack, or one with a budget of 0."""
        return self.settings["attack.name"] == "none" or self.budget == 0

    @property
    def is_targeted(self) -> bool:
        """Whether its attack aims at single nodes."""
        return "attack.target_nodes" in self.settings

    @cached_property
    def defender(self) -> str:
        """The model as the papers spell it, with its defence."""
        name, defense = str(self.settings["model.name"]), self.settings["defense.name"]
        return MODELS.get(name, name) + ("" if defense == "none" else f" + {defense}")

    @property
    def status(self) -> str:
        """One of ok, diverged, failed, missing and not applicable."""
        return str(self.record.get("status", "missing"))

    @property
    def sees_test_labels(self) -> bool:
        """Whether its attack knows them. Without a record of that, the settings tell."""
        told = self.settings.get("attack.knows_labels") or self.settings["attack.name"] == "dice"
        told = told and self.settings.get("attack.target") != "val" and not self.is_clean
        return bool(self.record.get("perturbation", {}).get("sees_test_labels", told))

    @property
    def flags(self) -> dict[str, str]:
        """A sentence for each sign that its attack has failed, by the sign's name."""
        return dict(self.record.get("perturbation", {}).get("flags", {}))

    def is_plain(self, *models: str) -> bool:
        """Whether its `model.name` is among `models`, and it has no defence."""
        return self.settings["model.name"] in models and self.settings["defense.name"] == "none"

    def victim(self, *without: str) -> str:
        """Equal for runs whose model, defence and training agree in all keys but `without`."""
        own = (x for x in self.settings.items() if x[0].startswith(VICTIM))
        return repr(sorted(x for x in own if x[0] not in without))

    def curve(self, name: str) -> list[float]:
        """The points of a curve. Empty if the run has no such curve, or did not finish."""
        return self.record.get("curves", {}).get(name, []) if self.status == "ok" else []

    def value(self, metric: str) -> float | None:
        """A metric of a finished run. `name@50` is the curve `name` in epoch 50."""
        name, at, epoch = metric.partition("@")
        if at:
            curve = self.curve(name)
            return float(curve[int(epoch) - 1]) if 0 < int(epoch) <= len(curve) else None
        return cast(float | None, self.record["metrics"].get(name)) if self.status == "ok" else None


def varying(settings: list[Config], sections: tuple[str, ...]) -> list[str]:
    """The keys of `sections` on which the flat `settings` disagree.

    A model from a checkpoint is not trained, and so disagrees with none on how to train.
    A hash of the data or the weights is among them only if the other keys leave two runs alike.
    """

    def versions(keys: list[str], among: list[Config] = settings) -> int:
        return len({repr([each.get(key) for key in keys]) for each in among})

    keys = sorted(key for key in set().union(*settings) if key.startswith(sections))
    trained = [each for each in settings if "model.checkpoint" not in each]
    keys = [x for x in keys if versions([x], trained if x.startswith("train.") else settings) > 1]
    plain = [key for key in keys if key not in HASHES]
    return plain if plain == keys or versions(plain) == versions(keys) else keys


def short(key: str) -> str:
    """A key without its section: solver.beta → beta, solver.name → solver."""
    return key.removesuffix(".name").split(".", 1)[-1]


@lru_cache(4096)
def natural(text: str) -> tuple[str | float, ...]:
    """A sorting key that puts T=4 before T=10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return tuple(float(part) if index % 2 else part for index, part in enumerate(parts))
