"""A configuration as a `Scenario`: with its parts built, and every check passed."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torch import nn

from fgnn import seeds
from fgnn.attacks import Attack
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import TARGET_SETTINGS, TargetedAttack, is_targeted
from fgnn.attacks.targeted.selection import check_targets
from fgnn.data.dataset import Dataset
from fgnn.defenses import Compose
from fgnn.errors import ModelError, NotApplicableError, SettingError
from fgnn.evaluation import certification, runtime
from fgnn.evaluation.scenario import Scenario
from fgnn.experiment import checks, parts
from fgnn.experiment.advice import naming_keys
from fgnn.experiment.pretrained import Pretrained
from fgnn.foreign import seeded
from fgnn.models import GraphModel
from fgnn.results import settings
from fgnn.results.settings import Config
from fgnn.storage import cache_folder, check_writable
from fgnn.training.settings import Training

# What is left of an attack whose budget is 0.
_SIZE_KEYS = {"name", "_target_", "rate", "nodes", "edges", "epsilon"}


@dataclass(frozen=True, kw_only=True)
class Job(Scenario):
    """A run that has passed every check.

    Attributes:
        config: With null for each setting that has no effect on this run.
        not_applicable: Why the run makes no sense on this data, if it does not.
        broken: What the user's model raised when it was tried. That fails this run alone.
    """

    config: Config
    not_applicable: str | None = None
    broken: ModelError | None = None

    @staticmethod
    def prepare(config: Config) -> "Job":
        """Load the data and build every part once, so that a bad setting fails before training."""
        checks.check(config)
        runtime.choose_device(config["device"])
        check_writable(Path(str(config["output_dir"]), "runs"), "output_dir")
        with seeded(seeds.derive("victim", config["seed"])):
            job, model, pretrained = _build(copy.deepcopy(config))
            try:
                with naming_keys({"protocol": config["protocol"]}):
                    parts.check_protocol(job.config, job)
                with naming_keys(parts.by_key(config)):
                    if job.attack is not None:
                        part = job.config["attack"]
                        part |= _resolved(job.attack, part, job.dataset)
                # Defences first, as adversarial training has keys that injection has too.
                sections = parts.defense_parts(config) | parts.by_key(config)
                with naming_keys(sections | {"train": config["train"]}):
                    certification.check(job, model)
                if pretrained:
                    pretrained.check(job, job.config)
            except NotApplicableError as error:
                return replace(job, not_applicable=str(error))
            except ModelError as error:
                return replace(job, broken=error)
        return job

    @property
    def id(self) -> str:
        return settings.run_id(self.config, self.dataset.fingerprints)

    @property
    def is_poisoning(self) -> bool:
        return bool(self.config["protocol"]["name"] == "poisoning")

    @property
    def origin(self) -> Config:
        """The provenance of the run's inputs. `user_code` has a hash for each such part."""
        origin = {"fingerprints": self.dataset.fingerprints, "generated": self.dataset.generated}
        foreign = settings.users_parts({x: self.config[x] for x in ("model", "attack", "defense")})
        code = {key: parts.code_hash(key, part) for key, part in foreign.items()}
        return origin | ({"user_code": code} if code else {})


def _build(config: Config) -> tuple[Job, nn.Module, Pretrained | None]:
    """The job, its bare model and its checkpoint. Nulls what has no effect in `config`."""
    attack, defenses = parts.build_attack(config), parts.build_defenses(config)
    if attack is not None and not attack.can_poison and config["protocol"]["name"] == "poisoning":
        raise SettingError(
            f"attack={config['attack']['name']} attacks a trained model, so it cannot run under "
            "protocol=poisoning. Use protocol=inductive or protocol=evasion."
        )
    if is_targeted(attack):
        config["attack"] |= _target_settings(attack)
    dataset = parts.build_dataset(config)
    if settings.users_parts({x: config[x] for x in ("attack", "defense", "protocol")}):
        dataset = dataset.clone()  # later runs share the original
    model, defense = parts.build_model(config, dataset), Compose(defenses.values())
    build_model = partial(parts.build_model, copy.deepcopy(config), dataset)

    drawn = not (dataset.fixed_split or dataset.published)
    if drawn and config["dataset"].get("split_seed", 0) is None:
        config["dataset"]["split_seed"] = 0
    if isinstance(model, GraphModel):
        config["model"].update(dict.fromkeys(model.unused_settings()))
    for key, member in defenses.items():
        parts.defense_parts(config)[key].update(dict.fromkeys(member.unused_settings()))
    if config["solver"]["T"] is None:
        config["solver"]["name"] = None
    if pretrained := Pretrained.of(config):
        config["model"]["checkpoint_hash"] = pretrained.hash
        config["train"] = dict.fromkeys(config["train"])
    job = Job(
        config=config,
        dataset=dataset,
        build=partial(pretrained.load, build_model, defense)
        if pretrained
        else lambda: defense.wrap(build_model()),
        training=None if pretrained else Training(**config["train"]),
        attack=attack,
        defense=defense,
        seed=config["seed"],
        attack_seed=config["attack"]["seed"] or 0,
        rerun=config["rerun"],
        title=settings.describe(config),
    )
    return job, model, pretrained


def _resolved(attack: Attack, part: Config, dataset: Dataset) -> Config:
    """The attack's settings that the data decides. Without a budget, none has an effect."""
    has_budget = attack.budget(dataset.graph) > 0
    target = Target.of(dataset, attack.sees_test_labels())
    if is_targeted(attack):
        check_targets(attack, dataset)
    resolved = attack.resolve_settings(target) if has_budget or part.get("rate") else {}
    if not has_budget:
        return dict.fromkeys(part.keys() - _SIZE_KEYS - _deciding_targets(attack))
    if resolved.get("source") != "published":
        check_writable(cache_folder() / "attacks", "FGNN_CACHE")
    return {key: x for key, x in resolved.items() if key in part or x is not None}


def _target_settings(attack: TargetedAttack) -> Config:
    """With their defaults filled in, so that a result states them, and equal runs have one id."""
    found = {key: getattr(attack, key) for key in ("rate", *TARGET_SETTINGS)}
    return {key: list(x) if isinstance(x, tuple) else x for key, x in found.items()}


def _deciding_targets(attack: Attack) -> set[str]:
    """The keys that matter even without a budget, as they decide which nodes are scored."""
    if not is_targeted(attack):
        return set()
    return {*TARGET_SETTINGS, "target", *["seed"] * (attack.target_nodes == "margin")}
