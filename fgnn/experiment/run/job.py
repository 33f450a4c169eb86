"""A configuration as a `Scenario`: with its parts built, and every check passed."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from torch import nn

from fgnn import reads, seeds
from fgnn.attacks import Attack
from fgnn.attacks.targeted.base import TARGET_SETTINGS, TargetedAttack, is_targeted
from fgnn.attacks.targeted.selection import check_targets
from fgnn.data.dataset import Dataset
from fgnn.defaults import defaults_of
from fgnn.defenses import Compose
from fgnn.defenses.base import resolved
from fgnn.errors import ModelError, NotApplicableError, SettingError
from fgnn.evaluation import certification, runtime
from fgnn.evaluation.protocols import Poisoning, Protocol
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.scoring import task_for
from fgnn.experiment.config import checks, parts
from fgnn.experiment.config.filling import filled
from fgnn.experiment.config.spelling import naming_keys
from fgnn.experiment.run.pretrained import Pretrained
from fgnn.foreign import seeded
from fgnn.models import GraphModel
from fgnn.results import settings
from fgnn.results.settings import Config
from fgnn.solvers.integrate import Solver
from fgnn.storage import check_writable
from fgnn.training.recipe import Recipe
from fgnn.training.settings import Training


@dataclass(frozen=True, kw_only=True)
class Job(Scenario):
    """A run that has passed every check.

    Attributes:
        config: With null for each setting that has no effect on this run.
        protocol: What runs it.
        code: That of each component, by its key, as `parts.code_of` gives it.
        warnings: Reasons to doubt its result that are known beforehand.
        not_applicable: Why the run makes no sense on this data, if it does not.
        broken: What the user's model raised when it was tried. That fails this run alone.
    """

    config: Config
    protocol: Protocol
    code: dict[str, str]
    warnings: tuple[str, ...] = ()
    not_applicable: str | None = None
    broken: ModelError | None = None

    @staticmethod
    def prepare(config: Config, command: str | None = None) -> "Job":
        """Load the data and build every part once, so that a bad setting fails before training.

        The jobs of one sweep share a `command`, which is a token of their own.
        """
        since = len(reads.opened)
        job = Job._checked(config, command)
        return replace(job, code=parts.with_files(job.code, job.config, since))

    @staticmethod
    def _checked(config: Config, command: str | None) -> "Job":
        checks.check(config)
        runtime.choose_device(config["device"])
        check_writable(Path(str(config["output_dir"]), "runs"), "output_dir")
        with seeded(seeds.derive("victim", config["seed"])):
            with naming_keys(config, "dataset"):
                job, model, pretrained = _build(copy.deepcopy(config), command or uuid4().hex[:12])
            try:
                with naming_keys(config, "protocol"):
                    job.protocol.check(job)
                with naming_keys(config):
                    if job.attack is not None:
                        job.config["attack"] |= _resolved(job.attack, job)
                # Defences first, as adversarial training has keys that injection has too.
                with naming_keys(config, "defense"):
                    certification.check(job, model)
                if pretrained:
                    pretrained.check(job, job.config)
                    job = replace(job, warnings=tuple(pretrained.warnings(job)))
            except NotApplicableError as error:
                return replace(job, not_applicable=str(error))
            except ModelError as error:
                return replace(job, broken=error)
        return job

    @property
    def id(self) -> str:
        return settings.run_id(self.config, self.dataset.fingerprints)

    @property
    def description(self) -> Config:
        """The part of its result that is known beforehand."""
        data = {"fingerprints": self.dataset.fingerprints, "generated": self.dataset.generated}
        code = {key: x for key, x in self.code.items() if key != "attack" or self.has_budget}
        return {
            "id": self.id,
            "config": self.config,
            "threat": self.threat.describe(),
            "task": self.recipe.task.describe(),
            "provenance": data | {"code": code},
        }


def _build(config: Config, command: str) -> tuple[Job, nn.Module, Pretrained | None]:
    """The job, its bare model and its checkpoint. Nulls what has no effect in `config`."""
    _state_defaults(config)
    code = _code(config, command)
    attack, defenses = parts.build_attack(config), parts.build_defenses(config)
    protocol = parts.build("protocol", config["protocol"])
    if attack is not None and not attack.can_poison and type(protocol) is Poisoning:
        raise SettingError(
            f"attack={config['attack']['name']} attacks a trained model, so it cannot run under "
            "protocol=poisoning. Use protocol=inductive or protocol=evasion."
        )
    dataset = parts.build_dataset(config)
    if is_targeted(attack) or (
        isinstance(attack, TargetedAttack) and not settings.is_users(config["attack"])
    ):
        config["attack"] |= _budget_settings(attack, dataset)
    if dataset.has_graphs:
        size = Training(**config["train"]).graphs_per_step(len(dataset.split.train))
        config["train"]["batch_size"] = size
    if config["save"]["graph"] and dataset.has_graphs:
        raise SettingError(
            "save.graph=true stores one graph, and the data is a set of graphs. Leave it out, or "
            "take result.data from fgnn.attack."
        )
    if settings.users_parts({x: config[x] for x in ("attack", "defense", "protocol")}):
        dataset = dataset.clone()  # later runs share the original
    if config["save"]["graph"] and dataset.graph.attributes and dataset.graph.attributes.digest:
        raise SettingError(
            "save.graph=true would lose the data's self-loops and further attributes. Leave it "
            "out, or take result.data from fgnn.attack."
        )
    for key, member in defenses.items():
        parts.defense_parts(config)[key].update(member.resolve_settings(dataset.graph))
        defenses[key] = resolved(member, dataset.graph)
    preparation = parts.build_preparation(config)
    build_model = partial(parts.build_model, copy.deepcopy(config), dataset, preparation)
    model, defense = build_model(), Compose(defenses.values())

    drawn = not (dataset.fixed_split or dataset.published)
    if drawn and config["dataset"].get("split_seed", 0) is None:
        config["dataset"]["split_seed"] = 0
    if isinstance(model, GraphModel):
        config["model"].update(dict.fromkeys(model.unused_settings()))
    for key, member in defenses.items():
        parts.defense_parts(config)[key].update(dict.fromkeys(member.unused_settings()))
    if config["solver"]["T"] is None:
        config["solver"]["name"] = None
    task = task_for(config["metric"], dataset)
    config["train"]["monitor"] = Training(**config["train"]).for_metric(task.metric).monitor
    if pretrained := Pretrained.of(config):
        config["model"]["checkpoint_hash"] = pretrained.hash
        config["train"] = dict.fromkeys(config["train"])
        del code["train"]

    users = settings.users_parts({x: config[x] for x in ("model", "defense")})
    recipe = Recipe(
        build=partial(pretrained.load, build_model, defense)
        if pretrained
        else lambda: defense.wrap(build_model()),
        training=None if pretrained else Training(**config["train"]),
        defense=defense,
        split=dataset.split,
        labels=dataset.known_labels,
        seed=config["seed"],
        device=runtime.choose_device(config["device"]),
        task=task,
        code=" ".join(code[key] for key in [*users, "model.transform"] if key in code),
        rerun=config["rerun"],
        title=settings.describe(config),
    )
    job = Job(
        config=config,
        protocol=protocol,
        code=code,
        dataset=dataset,
        recipe=recipe,
        attack=attack,
        stage=protocol.stage,
        attack_seed=config["attack"]["seed"] or 0,
        attack_code=code["attack"] if settings.is_users(config["attack"]) else "",
    )
    return job, model, pretrained


def _state_defaults(config: Config) -> None:
    """A result has all of its settings, also where `_target_` came from the command line."""
    for key in ("dataset", "protocol", "attack", "defense", "model"):
        config[key] = filled(config[key], key)
    if "knows_labels" in config["attack"]:  # null says no, also where the default is yes
        config["attack"]["knows_labels"] = config["attack"]["knows_labels"] or False
    for part in (config["attack"], *parts.defense_parts(config).values()):
        part |= {k: x for k, x in defaults_of(part.get("_target_")).items() if part[k] is None}


def _code(config: Config, command: str) -> dict[str, str]:
    """A dataset has no entry: the fingerprints of its data and its split stand for it."""
    named = {key: config[key] for key in ("protocol", "attack", "model")}
    named |= parts.defense_parts(config)
    if not settings.is_users(config["model"]) and "field" in config["model"]:
        named["model.field"] = config["model"]["field"]
    if transform := parts.transform_of(config["model"]):
        named["model.transform"] = transform
    code = {key: parts.code_of(key, x, command) for key, x in named.items() if "_target_" in x}
    if config["solver"]["T"] is not None:
        code["solver"] = f"v{Solver.version}"
    return code | {"train": f"v{Training.version}"}


def _resolved(attack: Attack, job: Job) -> Config:
    """The attack's settings that the data decides. Without a budget, only its size is left."""
    part, threat = job.config["attack"], job.threat
    if job.dataset.has_graphs and threat.items != "graphs":  # the checks refuse it
        return {}
    if is_targeted(attack):
        check_targets(attack, job.dataset)
    decided = attack.resolve_settings(job.target) if job.has_budget or part.get("rate") else {}
    if not job.has_budget:
        kept = {"name", "_target_", threat.setting, *threat.constraints()}
        return dict.fromkeys(part.keys() - kept - _deciding_targets(attack))
    return {key: x for key, x in decided.items() if key in part or x is not None}


def _budget_settings(attack: TargetedAttack, dataset: Dataset) -> Config:
    """With their defaults filled in, so that a result states them, and equal runs have one id."""
    searching = attack.for_graphs() if dataset.has_graphs else attack
    found = {key: getattr(searching, key, None) for key in ("rate", *TARGET_SETTINGS)}
    return {key: list(x) if isinstance(x, tuple) else x for key, x in found.items()}


def _deciding_targets(attack: Attack) -> set[str]:
    """The keys that matter even without a budget, as they decide which nodes are scored."""
    if not is_targeted(attack):
        return set()
    return {*TARGET_SETTINGS, "target", *(["seed"] if attack.target_nodes == "margin" else [])}
