"""Build the datasets, attacks and models that a configuration names with `_target_`."""

import inspect
import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from hydra.utils import get_object
from torch import nn

from fgnn.attacks.base import Attack
from fgnn.data import files
from fgnn.data.dataset import Dataset
from fgnn.defenses import Defense
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment.advice import naming_keys
from fgnn.experiment.checks import unknown_key
from fgnn.results.settings import SHARED_KEYS, Config, is_users
from fgnn.solvers.integrate import Solver

# Keys that speak to the runner, and not to the part.
_RUNNER_KEYS = ("name", "_target_", "twin_of")
_PROTOCOL_HOOKS = ("prepare", "check")
_KINDS = {"dataset": Dataset, "attack": Attack, "defense": Defense, "model": nn.Module}


def target_of(section: str, part: Config) -> Callable[..., Any]:
    path = part.get("_target_")
    try:
        target: Callable[..., Any] = get_object(str(path))
    except (ImportError, ValueError) as error:
        raise SettingError(
            f"{section}._target_={path} cannot be imported: {error.__cause__ or error}. "
            "Give its dotted path, and keep its file in the working directory or on PYTHONPATH."
        ) from error
    return target


def build(section: str, part: Config, **given: Any) -> Any:
    """Call the part's `_target_` with its settings, and with what the runner gives it."""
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
    if not isinstance(built, kind := _KINDS[section]):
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
    return {key: value for key, value in part.items() if key not in _RUNNER_KEYS}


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
    stamp = tuple(files.stamp(part["path"])) if "path" in part else ()
    return _dataset(json.dumps(part, sort_keys=True), config["protocol"].get("prepare"), stamp)


@lru_cache(maxsize=4)
def _dataset(text: str, prepare: str | None, stamp: object) -> Dataset:
    """`prepare` is the function by which a protocol makes its own version of the data.

    `stamp` changes with a user's files, so that an edited one is read again.
    """
    part = json.loads(text)
    dataset: Dataset = build("dataset", part)
    if prepare is not None:
        with naming_keys({"dataset": part}):
            seed = part.get("split_seed") or 0
            dataset = target_of("protocol", {"_target_": prepare})(dataset, seed)
    return dataset


def build_defense(config: Config) -> Defense | None:
    defense: Defense | None = build("defense", without_unused("defense", config["defense"]))
    return defense


def build_attack(config: Config) -> Attack | None:
    part = without_unused("attack", config["attack"])
    part.pop("seed", None)  # the attack gets a generator instead
    attack: Attack | None = build("attack", part)
    return attack


def build_model(config: Config, dataset: Dataset) -> nn.Module:
    given = model_inputs(config, dataset.graph.num_features, dataset.num_classes)
    model: nn.Module = build("model", config["model"], **given)
    return model


def model_inputs(config: Config, features: int, classes: int) -> Config:
    """What the runner gives a model, beside its own settings."""
    given: Config = {"in_channels": features, "out_channels": classes}
    solver = config["solver"]
    if solver["T"] is not None:
        # An adaptive method has no step size, and is asked only for the state at T.
        step_size = solver["step_size"] or solver["T"] or 1
        given["solver"] = Solver(solver["beta"], solver["T"], step_size, solver["name"])
    return given
