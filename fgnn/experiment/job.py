"""A run that has passed every check, with its parts built."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from fgnn.attacks.base import Attack
from fgnn.attacks.target import Target
from fgnn.cache import code_revision
from fgnn.data.dataset import Dataset
from fgnn.defenses import Defense
from fgnn.errors import NotApplicableError
from fgnn.experiment import checks, compatibility, parts, runtime
from fgnn.experiment.advice import naming_keys
from fgnn.models import GraphModel
from fgnn.results import settings
from fgnn.results.settings import Config
from fgnn.storage import cache_folder, check_writable

# What is left of an attack whose budget is 0.
_SIZE_KEYS = {"name", "_target_", "rate", "nodes", "edges", "epsilon"}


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
    attack: Attack | None
    defense: Defense | None
    not_applicable: str | None

    @staticmethod
    def prepare(config: Config) -> "Job":
        """Load the data and build every part once, so that a bad setting fails before training."""
        checks.check(config)
        runtime.choose_device(config["device"])
        check_writable(Path(str(config["output_dir"]), "runs"), "output_dir")
        config = copy.deepcopy(config)
        attack, defense = parts.build_attack(config), parts.build_defense(config)
        compatibility.check_timing(config, attack)
        dataset = parts.build_dataset(config)
        model = parts.build_model(config, dataset)
        drawn = not (dataset.fixed_split or dataset.published)
        if drawn and config["dataset"].get("split_seed", 0) is None:
            config["dataset"]["split_seed"] = 0
        if isinstance(model, GraphModel):
            config["model"].update(dict.fromkeys(model.unused_settings()))
        if defense is not None:
            config["defense"].update(dict.fromkeys(defense.unused_settings()))
        if config["solver"]["T"] is None:
            config["solver"]["name"] = None
        job = Job(config, dataset, attack, defense, None)
        try:
            parts.check_protocol(config, job)
            if attack is not None:
                with naming_keys({x: config[x] for x in ("attack", "dataset")}):
                    config["attack"].update(_settled(attack, config["attack"], dataset))
            compatibility.check(model, attack, defense, dataset)
        except NotApplicableError as error:
            return replace(job, not_applicable=str(error))
        return job

    @property
    def id(self) -> str:
        return settings.run_id(self.config, self.dataset.fingerprints)

    @property
    def is_white_box(self) -> bool:
        return compatibility.is_white_box(self.attack, self.dataset)

    @property
    def origin(self) -> Config:
        """The provenance of the run's inputs. `user_code` has a hash for each such part."""
        origin = {"fingerprints": self.dataset.fingerprints, "generated": self.dataset.generated}
        foreign = (x for x in ("model", "attack", "defense") if settings.is_users(self.config[x]))
        code = {x: code_revision(parts.target_of(x, self.config[x]), 0) for x in foreign}
        return origin | ({"user_code": code} if code else {})

    def new_model(self) -> nn.Module:
        """Untrained, with whatever the defence adds to it."""
        model = parts.build_model(self.config, self.dataset)
        return model if self.defense is None else self.defense.wrap(model)


def _settled(attack: Attack, part: Config, dataset: Dataset) -> Config:
    """The attack's settings that the data decides. Without a budget, none has an effect."""
    has_budget = attack.budget(dataset.graph) > 0
    target = Target.of(dataset, attack.sees_test_labels())
    settled = attack.resolve_settings(target) if has_budget or part.get("rate") else {}
    if not has_budget:
        return dict.fromkeys(part.keys() - _SIZE_KEYS)
    if settled.get("source") != "published":
        check_writable(cache_folder() / "attacks", "FGNN_CACHE")
    return settled
