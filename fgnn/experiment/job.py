"""A run that has passed every check, with its parts built."""

import copy
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.data.dataset import Dataset
from fgnn.defenses import GraphFilter
from fgnn.errors import NotApplicableError
from fgnn.experiment import parts, runtime, settings
from fgnn.experiment.settings import Config
from fgnn.graph import Graph
from fgnn.models import GraphModel
from fgnn.models.base import uses_edge_weights
from fgnn.storage import cache_folder, check_writable


@dataclass(frozen=True)
class Job:
    """A run that has passed every check.

    Attributes:
        config: With null for each setting that has no effect on this run.
        dataset: The clean data.
        attack: None for `attack=none`.
        defense: None for `defense=none`.
        not_applicable: Why the run makes no sense on this data, if it does not.
    """

    config: Config
    dataset: Dataset
    attack: FlipAttack | None
    defense: GraphFilter | None
    not_applicable: str | None

    @staticmethod
    def prepare(config: Config) -> "Job":
        """Load the data and build every part once, so that a bad setting fails before training."""
        settings.check(config)
        runtime.choose_device(config["device"])
        check_writable(Path(str(config["output_dir"]), "runs"), "output_dir")
        config = copy.deepcopy(config)
        attack, defense = parts.build_attack(config), parts.build("defense", config["defense"])
        dataset = parts.build_dataset(config)
        model = parts.build_model(config, dataset)
        parts.build_protocol(config)
        if attack is not None:
            config["attack"].update(_settled(attack, config["attack"], dataset))
        if isinstance(model, GraphModel):
            config["model"].update(dict.fromkeys(model.unused_settings()))
        if config["solver"]["T"] is None:
            config["solver"]["name"] = None
        try:
            if defense is not None:
                _check_defense(defense, model, dataset.graph)
        except NotApplicableError as error:
            return Job(config, dataset, attack, defense, str(error))
        return Job(config, dataset, attack, defense, None)

    @property
    def id(self) -> str:
        return settings.run_id(self.config, self.dataset.fingerprints)


def _settled(attack: FlipAttack, part: Config, dataset: Dataset) -> Config:
    """The attack's settings that the data decides. Without a budget, none has an effect."""
    settled = attack.settle(Target.of(dataset, attack.sees_test_labels())) if attack.rate else {}
    if attack.budget(dataset.graph) == 0:
        return dict.fromkeys(part.keys() - {"name", "_target_", "rate"})
    if settled.get("source") != "published":
        check_writable(cache_folder() / "attacks", "FGNN_CACHE")
    return settled


def _check_defense(defense: GraphFilter, model: nn.Module, graph: Graph) -> None:
    defense.check(graph)
    own = isinstance(model, GraphModel)
    if defense.gives_weights and not own and not uses_edge_weights(model, graph.num_features):
        raise NotApplicableError(
            f"This defense weighs the edges, and {type(model).__name__} ignores edge weights. "
            "Use a model that takes them, or defense=jaccard."
        )
