"""Build the datasets, attacks and models that a configuration names with `_target_`."""

import copy
import inspect
import json
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from hydra._internal.utils import _locate
from torch import nn

from fgnn.attacks.base import Attack
from fgnn.attacks.targeted.base import TARGET_SETTINGS
from fgnn.data.dataset import Dataset
from fgnn.defenses import Compose, Defense
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment.advice import naming_keys
from fgnn.experiment.checks import unknown_key
from fgnn.foreign import code_revision, seeded
from fgnn.results.settings import SHARED_KEYS, Config, is_users
from fgnn.solvers.integrate import Solver

# Keys that speak to the runner, and not to the part.
_RUNNER_KEYS = ("name", "_target_", "twin_of")
_PROTOCOL_HOOKS = ("prepare", "check")
# The rate in conf/attack/, which gives way to targets. The attack refuses any other beside them.
_FILES_RATE = 0.05
_KINDS = {"dataset": Dataset, "attack": Attack, "defense": Defense, "model": nn.Module}


def target_of(section: str, part: Config) -> Callable[..., Any]:
    """The class or function that the `part` under the key `section` names."""
    path = part.get("_target_")
    try:
        # A user's file may draw or set something when it is imported.
        with seeded(0) if is_users(part) else nullcontext():
            target: Callable[..., Any] = _locate(str(path))  # get_object would log the error too
    except (ImportError, ValueError) as error:
        raise SettingError(
            f"{section}._target_={path} cannot be imported: {error.__cause__ or error}. "
            "Give its dotted path, and keep its file in the working directory or on PYTHONPATH."
        ) from error
    return target


def code_hash(section: str, part: Config) -> int | str:
    """A hash of the files behind a user's part. A decorated object may not tell its own file."""
    target, home = target_of(section, part), str(part["_target_"]).rpartition(".")[0]
    is_plain = inspect.isclass(target) or home not in sys.modules
    return code_revision(target, 0, *([] if is_plain else [sys.modules[home]]))


def build(section: str, part: Config, **given: Any) -> Any:
    """Call the part's `_target_` with its settings, and with what the runner gives it.

    Args:
        section: The part's key, such as `model` or `defense.jaccard`.
        part: Its settings. Without a `_target_`, the result is None.
        **given: Further arguments.
    """
    arguments = arguments_of(part)
    if "_target_" not in part:
        for key in arguments:
            raise unknown_key(f"{section}.{key}", [f"{section}.name"])
        return None
    target = target_of(section, part)
    try:
        with naming_keys({section: part}):
            built = target(**given, **arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, FgnnError):
            raise
        raise _unbuildable(section, part, error) from error
    if not isinstance(built, kind := _KINDS[section.partition(".")[0]]):
        raise SettingError(
            f"{section}._target_={part['_target_']} gives a {type(built).__name__}. "
            f"It must give a {kind.__module__}.{kind.__name__}."
        )
    return built


def build_protocol(config: Config) -> partial[None]:
    part = {key: x for key, x in config["protocol"].items() if key not in _PROTOCOL_HOOKS}
    protocol = partial(target_of("protocol", part), **arguments_of(part))
    try:
        inspect.signature(protocol.func).bind("steps", **protocol.keywords)
    except TypeError as error:
        raise _unbuildable("protocol", part, error) from error
    return protocol


def check_protocol(config: Config, job: object) -> None:
    """Call the protocol's own `check`, if it names one, with the job and its settings."""
    settings = build_protocol(config).keywords
    if path := config["protocol"].get("check"):
        target_of("protocol", {"_target_": path})(job, **settings)


def arguments_of(part: Config) -> Config:
    """A part's own settings, as copies, since a user's code may change a list that it is given."""
    return {key: copy.deepcopy(x) for key, x in part.items() if key not in _RUNNER_KEYS}


def without_unused(section: str, part: Config) -> Config:
    """Without the nulls that mean "no effect"."""
    return {
        key: value
        for key, value in part.items()
        if value is not None or (is_users(part) and f"{section}.{key}" not in SHARED_KEYS)
    }


def _unbuildable(section: str, part: Config, error: Exception) -> SettingError:
    return SettingError(
        f"{section}={part.get('name')} cannot be built: {type(error).__name__}: {error}. "
        f"Check its settings; +{section}.KEY=VALUE adds one."
    )


def build_dataset(config: Config) -> Dataset:
    """The jobs of a sweep share the dataset, and with it all that its graph has derived."""
    part = config["dataset"]
    prepare = config["protocol"].get("prepare")
    return _dataset(json.dumps(part, sort_keys=True), prepare, _stamp(part))


def _stamp(dataset: Config) -> tuple[object, ...]:
    """What changes when one of the user's files is saved again."""
    names = [dataset.get(key) for key in ("path", "nodes_file", "edges_file")]
    if all(name is None for name in names):
        return ()
    from fgnn.data import files  # it imports pandas, which other runs do without

    return tuple(files.stamp(*names))


@lru_cache(maxsize=4)
def _dataset(text: str, prepare: str | None, stamp: object) -> Dataset:
    """`prepare` is the function by which a protocol makes its own version of the data.

    `stamp` changes with a user's files, so that an edited one is read again.
    """
    part = json.loads(text)
    with seeded(0):  # a user's function that draws must give every worker the same graph
        dataset: Dataset = build("dataset", part)
    if prepare is not None:
        with naming_keys({"dataset": part}):
            seed = part.get("split_seed") or 0
            dataset = target_of("protocol", {"_target_": prepare})(dataset, seed)
    return dataset


def defense_parts(config: Config) -> dict[str, Config]:
    """The members of a stack, in the order of its name, or else the one defence. By their keys."""
    part = config["defense"]
    if part.get("_target_") != "fgnn.defenses.Compose":
        return {"defense": part}
    return {f"defense.{name}": part[name] for name in part["name"].split("+")}


def by_key(config: Config) -> dict[str, Config]:
    """Every part of a run under its key, for `advice`."""
    others = {key: config[key] for key in ("model", "dataset", "protocol")}
    return {"attack": config["attack"], **defense_parts(config), **others}


def build_defenses(config: Config) -> dict[str, Defense]:
    """By their keys. It is empty for `defense=none`."""
    built = {key: build(key, without_unused(key, x)) for key, x in defense_parts(config).items()}
    return {key: defense for key, defense in built.items() if defense is not None}


def build_defense(config: Config) -> Compose:
    return Compose(build_defenses(config).values())


def build_attack(config: Config) -> Attack | None:
    part = without_unused("attack", config["attack"])
    part.pop("seed", None)  # the attack gets a generator instead
    if "knows_labels" in config["attack"]:  # null means no, also where the default is yes
        part["knows_labels"] = config["attack"]["knows_labels"]
    if any(part.get(key) is not None for key in TARGET_SETTINGS) and not is_users(part):
        part = {key: x for key, x in part.items() if (key, x) != ("rate", _FILES_RATE)}
    attack: Attack | None = build("attack", part)
    return attack


def build_model(config: Config, dataset: Dataset) -> nn.Module:
    """The untrained model for `dataset`, without the defence."""
    given = model_inputs(config, dataset.graph.num_features, dataset.num_classes)
    part = model_settings(config["model"], target_of("model", config["model"]))
    model: nn.Module = build("model", part, **given)
    return model


def model_settings(part: Config, kind: Callable[..., Any], field: Any = None) -> Config:
    """The model's `part` as its class `kind` takes it.

    Args:
        part: The `model` section.
        kind: Its class or function.
        field: The class of a FractionalGNN's layer, by default the one that `part` names.
    """
    part = {key: x for key, x in part.items() if key != "checkpoint_hash"}
    if part.get("checkpoint") is None or not _takes_checkpoint(kind):
        part.pop("checkpoint", None)
    if not is_users(part) and isinstance(layer := part.get("field"), dict):
        part["field"] = partial(field or target_of("model.field", layer), **arguments_of(layer))
    return part


def checkpoint_of(part: Config) -> Path | None:
    """The model's trained weights. A user's class may have a `checkpoint` argument of its own."""
    path = part.get("checkpoint")
    if path is None or _takes_checkpoint(target_of("model", part)):
        return None
    return Path(str(path)).expanduser()


def _takes_checkpoint(kind: Callable[..., Any]) -> bool:
    return "checkpoint" in inspect.signature(kind).parameters


def model_inputs(config: Config, features: int, classes: int) -> Config:
    """What the runner gives a model, beside its own settings."""
    given: Config = {"in_channels": features, "out_channels": classes}
    solver = config["solver"]
    if solver["T"] is not None:
        # An adaptive method has no step size, and is asked only for the state at T.
        step_size = solver["step_size"] or solver["T"] or 1
        given["solver"] = Solver(solver["beta"], solver["T"], step_size, solver["name"])
    return given
