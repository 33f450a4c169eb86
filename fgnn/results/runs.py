"""One run with flat settings, and the settings in which several runs differ."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, cast

from fgnn.results import format1
from fgnn.results.settings import (
    SEEDS,
    Config,
    experiment_settings,
    is_users,
    locations,
    run_id,
)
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
    "sgformer": "SGFormer",
    "sign": "SIGN",
    "appnp": "APPNP",
    "gat": "GAT",
    "gin": "GIN",
    "gcn": "GCN",
    "rgcn": "RGCN",
    "st_sparse_gcn": "ST-SparseGCN",
    "sage": "GraphSAGE",
    "fallback_mlp": "Fallback MLP",
    "taught_mlp": "Taught MLP",
    "mlp": "MLP",
}
FLOOR_NAMES = {"mlp": "MLP", "taught_mlp": "taught MLP"}  # by a result's `floor_model`
# The sections of a configuration that decide what is trained.
VICTIM = ("model", "solver", "train", "defense", "metric")
# As a metric, each of these stands for the task's score on that part: `test` for `test_acc`.
SCORED = ("test", "val", "clean_test", "attacked_val")
FIRST_VERSION = "v1"


@dataclass(frozen=True, eq=False)
class Run:
    """A result, or a manifest's entry for a run that has none."""

    record: Result

    @cached_property
    def settings(self) -> Config:
        """The settings that affect the result, by their dotted keys.

        A component's code is among them as `KEY.code`, unless it is fgnn's own first version. So
        whatever tells runs apart by their settings also keeps two versions apart.
        """
        code = {f"{key}.code": x for key, x in self.code.items() if x != FIRST_VERSION}
        return experiment_settings(self._config) | code

    @property
    def is_of_format1(self) -> bool:
        """Whether it was stored without a record of its code."""
        return "code" not in self.record["provenance"]

    @property
    def code(self) -> dict[str, str]:
        """A version for each of fgnn's components, and a digest for each of the user's."""
        origin = self.record["provenance"]
        return format1.code_of(self.record) if self.is_of_format1 else dict(origin["code"])

    @property
    def key(self) -> tuple[str, str]:
        """Equal for two copies of one run. An id alone is shared by all versions of the code."""
        return self.record["id"], repr(sorted(self.code.items()))

    @cached_property
    def current_id(self) -> str:
        """The id that a run of the same settings gets today."""
        if not self.is_of_format1:
            return str(self.record["id"])
        return run_id(self._config, self.record["provenance"]["fingerprints"])

    @property
    def threat(self) -> dict[str, Any]:
        """As `ThreatModel.describe` gave it."""
        return cast(dict[str, Any], self.record["threat"])

    @property
    def _config(self) -> Config:
        return format1.config_of(self.record) if self.is_of_format1 else self.record["config"]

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
            shared["dataset.fingerprint"] += (
                f"/{fingerprints.get('drawn_from', fingerprints['split'])}"
            )
        return shared

    @property
    def graph_and_split(self) -> tuple[str, str]:
        """The fingerprints of its data and of its split."""
        fingerprints = self.record["provenance"]["fingerprints"]
        return fingerprints["data"], fingerprints["split"]

    @cached_property
    def budget_key(self) -> str:
        """The setting that holds the attack's budget. Empty if it has none."""
        return "" if self.budget is None else f"attack.{self.threat['setting']}"

    @property
    def budget(self) -> float | None:
        """The size of its threat, such as a rate, in that threat's unit."""
        return cast(float | None, self.threat["budget"])

    @property
    def is_clean(self) -> bool:
        """Whether it has no attack, or one with a budget of 0."""
        return self.threat["kind"] == "none" or self.budget == 0

    @property
    def is_targeted(self) -> bool:
        """Whether its attack aims at single nodes."""
        return bool(self.threat["kind"] == "targets")

    @property
    def has_graphs(self) -> bool:
        """Whether it classifies whole graphs."""
        return bool(self.record["task"]["name"] == "graphs")

    @property
    def is_poisoned(self) -> bool:
        """Whether its protocol trains on the attacked graph."""
        return bool(self.threat["stage"] == "poisoning")

    @property
    def attacks_features(self) -> bool:
        """Whether its attack changes the features, and so can harm an MLP too."""
        return "features" in self.threat["changes"].split() and not self.is_clean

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
        return bool(self.threat["knows_labels"])

    @property
    def flags(self) -> dict[str, str]:
        """A sentence for each sign that its attack has failed, by the sign's name."""
        return dict(self.record.get("perturbation", {}).get("flags", {}))

    def is_plain(self, *models: str) -> bool:
        """Whether its `model.name` is among `models`, and it has no defence and no transform."""
        is_bare = self.settings["defense.name"] == "none" and "model.transform" not in self.settings
        return is_bare and self.settings["model.name"] in models

    def victim(self, *without: str) -> str:
        """Equal for runs whose model, defence and training agree in all keys but `without`."""
        own = (x for x in self.settings.items() if x[0].startswith(VICTIM))
        return repr(sorted(x for x in own if x[0] not in without))

    def curve(self, name: str) -> list[float]:
        """The points of a curve. Empty if the run has no such curve, or did not finish."""
        return self.record.get("curves", {}).get(name, []) if self.status == "ok" else []

    def metric_name(self, metric: str) -> str:
        """The key in its `metrics`, also for one of `SCORED`."""
        return f"{metric}_{self.record['task']['metric']}" if metric in SCORED else metric

    def value(self, metric: str) -> float | None:
        """A metric of a finished run. `name@50` is the curve `name` in epoch 50."""
        name, at, epoch = self.metric_name(metric).partition("@")
        if at:
            curve = self.curve(name)
            return float(curve[int(epoch) - 1]) if 0 < int(epoch) <= len(curve) else None
        return cast(float | None, self.record["metrics"].get(name)) if self.status == "ok" else None


def varying(settings: list[Config], sections: tuple[str, ...]) -> list[str]:
    """The keys of `sections` on which the flat `settings` disagree.

    A model from a checkpoint is not trained, and so disagrees with none on how to train.
    A hash of the data, the weights or the code is among them only if the other keys leave two runs
    alike, or if one class has run in two versions.
    """

    def versions(keys: list[str], among: list[Config] = settings) -> int:
        return len({repr([each.get(key) for key in keys]) for each in among})

    keys = sorted(key for key in set().union(*settings) if key.startswith(sections))
    trained = [each for each in settings if "model.checkpoint" not in each]
    keys = [x for x in keys if versions([x], trained if x.startswith("train.") else settings) > 1]
    plain = [key for key in keys if not is_hash(key) or _has_two_versions(key, settings)]
    return plain if plain == keys or versions(plain) == versions(keys) else keys


def _has_two_versions(key: str, settings: list[Config]) -> bool:
    """Whether `key` is a component's code, and differs between runs of one class."""
    pairs = {(x.get(key.removesuffix("code") + "_target_"), x.get(key)) for x in settings}
    return key.endswith(".code") and len(pairs) > len(dict(pairs))


def is_hash(key: str) -> bool:
    """Whether a key tells apart the contents of files, and so cannot be set."""
    return key in ("dataset.fingerprint", "model.checkpoint_hash") or key.endswith(".code")


def short(key: str) -> str:
    """A key without its section: solver.beta → beta, solver.name → solver."""
    return key.removesuffix(".name").split(".", 1)[-1]


@lru_cache(4096)
def natural(text: str) -> tuple[str | float, ...]:
    """A sorting key that puts T=4 before T=10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return tuple(float(part) if index % 2 else part for index, part in enumerate(parts))
