"""Build the datasets, attacks and models that a configuration names with `_target_`."""

import copy
import inspect
import json
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from hydra.utils import get_object
from torch import nn

from fgnn import reads
from fgnn.attacks.base import Attack, default_protocol
from fgnn.console import say
from fgnn.data.dataset import Dataset
from fgnn.defenses import Defense
from fgnn.errors import FgnnError, SettingError
from fgnn.evaluation.protocols import Protocol
from fgnn.experiment.config.checks import unknown_key
from fgnn.foreign import digest, seeded
from fgnn.graph import Graphs
from fgnn.models.pooled import graph_classifier, wants_edge_channels
from fgnn.models.prepared import Preparation, edge_width, input_width, prepared
from fgnn.results.settings import SHARED_KEYS, Config, is_users, shipped_part, users_parts
from fgnn.solvers.integrate import Solver

# Keys that speak to the runner, and not to the part.
_RUNNER_KEYS = ("name", "_target_", "twin_of")
_KINDS = {"dataset": Dataset, "attack": Attack, "defense": Defense, "model": nn.Module}
_KINDS |= {"protocol": Protocol}
_files_read: dict[str, set[Path]] = defaultdict(set)

logging.getLogger("hydra.utils").addHandler(logging.NullHandler())  # it logs what it also raises


def target_of(section: str, part: Config) -> Callable[..., Any]:
    """The class or function that the `part` under the key `section` names."""
    path = part.get("_target_")
    try:
        # A user's file may draw or set something when it is imported.
        with seeded(0) if is_users(part) else nullcontext():
            target: Callable[..., Any] = get_object(str(path))
    except (ImportError, ValueError) as error:
        raise SettingError(
            f"{section}._target_={path} cannot be imported: {error.__cause__ or error}. "
            "Give its dotted path, and keep its file in the working directory or on PYTHONPATH."
        ) from error
    return target


def code_of(key: str, part: Config, command: str) -> str:
    """What a result records of the code of the `part` under `key`.

    For one of fgnn's that is its version, and for a user's a digest of its files. Where those
    cannot be known it names the `command`, so that no other takes the run for its own.
    """
    target, home = target_of(key, part), str(part["_target_"]).rpartition(".")[0]
    if not is_users(part):
        return f"v{getattr(target, 'version', 1)}"
    code = target if isinstance(target, Hashable) else type(target)  # a transform may be any object
    found = _code_digest(str(part["_target_"]), code, sys.modules.get(home))
    return f"sha-{found[:12]}" if found else f"unknown-{command}"


def with_files(code: dict[str, str], config: Config, since: int) -> dict[str, str]:
    """A run's `code`, where each digest also has the files in `reads.opened[since:]`.

    A user's code may read a file only once in a process. So those of its earlier runs count too,
    unless one of its settings is another text, which might name another file.
    """
    own = users_parts({key: x for key, x in config.items() if key != "dataset"}).values()
    known = _files_read[repr([x for part in own for x in part.values() if isinstance(x, str)])]
    known.update(reads.opened[since:])
    if not (files := reads.files_digest(known)):
        return code
    digests = {key: x.partition("+")[0] for key, x in code.items() if x.startswith("sha-")}
    return code | {key: f"{x}+{files}" for key, x in digests.items()}


@cache
def _code_digest(name: str, target: object, home: ModuleType | None) -> str | None:
    """Taken once, before any run can change the variables that the code reads.

    The module that was named counts too, as it may have decorated or changed what it imports.
    """
    if (found := digest([target, home])) is None:
        say(
            f"warning: the code of {name} has no digest: it is in no importable file, chooses its "
            "imports as it runs, or reads a global that cannot be pickled. So every command "
            "repeats its runs, and reports do not pool those of two commands."
        )
    return found


def build(section: str, part: Config, **given: Any) -> Any:
    """Call the part's `_target_` with its settings, and with what the runner gives it.

    Args:
        section: The part's key, such as `model` or `defense.jaccard`.
        part: Its settings. Without a `_target_`, the result is None.
        **given: Further arguments.
    """
    arguments = arguments_of(part)
    if "_target_" not in part:
        if arguments:
            raise unknown_key(f"{section}.{min(arguments)}", [f"{section}.name"])
        return None
    target = target_of(section, part)
    try:
        built = target(**given, **arguments)
    except FgnnError as error:
        error.component = section
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise SettingError(
            f"{section}={part.get('name')} cannot be built: {type(error).__name__}: {error}. "
            f"Check its settings; +{section}.KEY=VALUE adds one."
        ) from error
    if not isinstance(built, kind := _KINDS[section.partition(".")[0]]):
        raise SettingError(
            f"{section}._target_={part['_target_']} gives a {type(built).__name__}. "
            f"It must give a {kind.__module__}.{kind.__name__}."
        )
    return built


def with_todays_protocol(config: Config) -> Config:
    """A stored configuration, whose protocol may name the module in which it once lay."""
    shipped = shipped_part("protocol", config["protocol"]["name"])
    return config | {"protocol": shipped or config["protocol"]}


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


def build_dataset(config: Config) -> Dataset:
    """The jobs of a command share the dataset, and with it all that its graph has derived."""
    dataset = _prepared(*(json.dumps(config[x], sort_keys=True) for x in ("dataset", "protocol")))
    protocol: Protocol = build("protocol", config["protocol"])
    return protocol.draw(dataset, config["seed"])


@lru_cache(maxsize=4)
def _prepared(dataset: str, protocol: str) -> Dataset:
    """The protocol's version of the data. Both parts come as JSON, which can key a cache."""
    built: Protocol = build("protocol", json.loads(protocol))
    return built.prepare(_loaded(dataset), json.loads(dataset).get("split_seed") or 0)


@lru_cache(maxsize=4)
def _loaded(part: str) -> Dataset:
    before = len(reads.opened)
    with seeded(0):  # a user's function that draws must give every worker the same graph
        dataset: Dataset = build("dataset", json.loads(part))
    del reads.opened[before:]  # the data's fingerprints stand for its files
    return dataset


def forget_users_files() -> None:
    """Before each command, as the user's files may have changed since this process last ran one."""
    _code_digest.cache_clear()
    _loaded.cache_clear()
    _files_read.clear()
    reads.opened.clear()
    _prepared.cache_clear()


def defense_parts(config: Config) -> dict[str, Config]:
    """The members of a stack, in the order of its name, or else the one defence. By their keys."""
    part = config["defense"]
    if part.get("_target_") != "fgnn.defenses.Compose":
        return {"defense": part}
    return {f"defense.{name}": part[name] for name in part["name"].split("+")}


def build_defenses(config: Config) -> dict[str, Defense]:
    """By their keys. It is empty for `defense=none`."""
    built = {key: build(key, without_unused(key, x)) for key, x in defense_parts(config).items()}
    return {key: defense for key, defense in built.items() if defense is not None}


def build_attack(config: Config) -> Attack | None:
    part = without_unused("attack", config["attack"])
    part.pop("seed", None)  # the attack gets a generator instead
    attack: Attack | None = build("attack", part)
    return attack


def protocol_of(attack: Config) -> str | None:
    """The default protocol of the class that the section `attack` names, if it names a class."""
    kind = target_of("attack", attack)
    return default_protocol(kind) if isinstance(kind, type) and issubclass(kind, Attack) else None


def build_model(
    config: Config, dataset: Dataset, preparation: Preparation | None = None
) -> nn.Module:
    """The untrained model for `dataset`, without the defence."""
    given = model_inputs(config, input_width(dataset.graph, preparation), dataset.num_classes)
    part = model_settings(config["model"], kind := target_of("model", config["model"]))
    if not isinstance(dataset.graph, Graphs):
        return prepared(build("model", part, **given), preparation)
    if part.get("edge_channels") is None and wants_edge_channels(kind):
        part["edge_channels"] = edge_width(dataset.graph, preparation)

    def of_width(out_channels: int) -> Any:
        return build("model", part, **given | {"out_channels": out_channels})

    return prepared(graph_classifier(of_width, dataset.num_classes), preparation)


def model_settings(part: Config, kind: Callable[..., Any], field: Any = None) -> Config:
    """The model's `part` as its class `kind` takes it.

    Args:
        part: The `model` section.
        kind: Its class or function.
        field: The class of a FractionalGNN's layer, by default the one that `part` names.
    """
    part = {key: x for key, x in part.items() if key != "checkpoint_hash"}
    for key in ("checkpoint", "transform"):
        if part.get(key) is None or not _takes(kind, key):
            part.pop(key, None)
    if not is_users(part) and isinstance(layer := part.get("field"), dict):
        part["field"] = partial(field or target_of("model.field", layer), **arguments_of(layer))
    return part


def checkpoint_of(part: Config) -> Path | None:
    """The model's trained weights. A user's class may have a `checkpoint` argument of its own."""
    path = part.get("checkpoint")
    if path is None or _takes(target_of("model", part), "checkpoint"):
        return None
    return Path(str(path)).expanduser()


def transform_of(part: Config) -> Config | None:
    """The model's transform, as a part. A user's class may have such an argument of its own."""
    path = part.get("transform")
    is_ours = path is not None and not _takes(target_of("model", part), "transform")
    return {"_target_": path} if is_ours else None


def build_preparation(config: Config) -> Preparation | None:
    """From the function or object that `model.transform` names, or its class's defaults."""
    if (part := transform_of(config["model"])) is None:
        return None
    named = target_of("model.transform", part)
    try:
        return Preparation(named() if isinstance(named, type) else named)
    except TypeError as error:
        raise SettingError(
            f"model.transform={part['_target_']} cannot be built: {error}. Build it in a file of "
            "yours, as in prepare = T.SIGN(2), and give model.transform=FILE.prepare."
        ) from error


def _takes(kind: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(kind).parameters


def model_inputs(config: Config, features: int, classes: int) -> Config:
    """What the runner gives a model, beside its own settings."""
    given: Config = {"in_channels": features, "out_channels": classes}
    solver = config["solver"]
    if solver["T"] is not None:
        # An adaptive method has no step size, and is asked only for the state at T.
        step_size = solver["step_size"] or solver["T"] or 1
        given["solver"] = Solver(solver["beta"], solver["T"], step_size, solver["name"])
    return given
