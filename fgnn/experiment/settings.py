"""A run's resolved configuration: its quick checks and its identity. Imports no torch."""

import difflib
import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.solvers.grid import check_order, count_steps
from fgnn.training.settings import Training

Config = dict[str, Any]

# The sections that decide a result. The others say only where and how it is computed.
IDENTITY = ("dataset", "protocol", "attack", "defense", "model", "solver", "train", "seed")
CIRCUMSTANCES = ("device", "threads", "kernels", "output_dir", "rerun", "dry_run", "save", "wandb")
# Where the data lies. Its fingerprint stands for it, so moving it changes no run.
LOCATIONS = ("dataset.path", "dataset.root")
# conf/config.yaml declares these for all attacks.
SHARED_KEYS = tuple(f"attack.{key}" for key in ("rate", "seed", "source", "epsilon", "white_box"))
SEEDS = ("seed", "attack.seed", "dataset.split_seed")
METRICS = (
    *("test_acc", "val_acc", "clean_test_acc", "attacked_val_acc", "dr"),
    *("epochs", "best_epoch", "growth"),
    *(f"{x}_seconds" for x in ("epoch", "train", "inference", "attack", "defense", "run", "cpu")),
)
# The history of a graph's states is far larger than that of `fgnn.solve`'s usual problems.
MAX_MODEL_STEPS = 1000

_FIXED_KEYS = {
    "train": [field.name for field in fields(Training)],
    "solver": ["name", "beta", "T", "step_size"],
    "save": ["model", "graph"],
    "wandb": ["mode", "project", "entity", "group", "tags"],
}


def flatten(config: Config, prefix: str = "") -> Config:
    """{"a": {"b": 1}} → {"a.b": 1}."""
    flat = {}
    for key, value in config.items():
        nested = isinstance(value, dict) and value
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat


def is_users(part: Config | None) -> bool:
    """Whether a part's code is another's than fgnn's."""
    return isinstance(part, dict) and not str(part.get("_target_", "fgnn.")).startswith("fgnn.")


def result_settings(config: Config) -> Config:
    """The flat settings that affect the result. 4.0 is written as 4.

    In fgnn's parts null means "no effect", and is left out. A user's code gets it as an argument.
    """
    flat = flatten({section: config.get(section) for section in IDENTITY})
    for key in (key for key, value in flat.items() if value is None):
        if key not in SHARED_KEYS and is_users(config.get(key.partition(".")[0])):
            flat[key] = "(null)"
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in flat.items()
        if value is not None
    }


def victim_settings(config: Config) -> Config:
    """Those of `result_settings` that decide how a victim is trained on given data."""
    return result_settings({x: config[x] for x in ("model", "solver", "defense", "train", "seed")})


def run_id(config: Config, fingerprints: dict[str, str]) -> str:
    """Equal for two runs exactly if they have the same settings, data and split."""
    decisive = {key: x for key, x in result_settings(config).items() if key not in LOCATIONS}
    text = json.dumps([decisive, fingerprints], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def describe(config: Config) -> str:
    """A short name for a run."""
    attack, defense = config["attack"], config["defense"]["name"]
    words = [config["dataset"]["name"], config["model"]["name"]]
    words += [defense] if defense != "none" else []
    words += (
        [attack["name"], *map(attack.get, ("rate", "epsilon"))] if attack["name"] != "none" else []
    )
    words += ["white-box"] if attack.get("white_box") else []
    return " ".join(str(word) for word in [*words, f"seed={config['seed']}"] if word is not None)


def unknown_key(key: str, known: Iterable[str]) -> SettingError:
    known, section = list(known), key.rpartition(".")[0]
    siblings = [each for each in known if section and each.startswith(f"{section}.")]
    if close := difflib.get_close_matches(key, siblings or known, n=1, cutoff=0.8):
        return SettingError(f"Unknown key {key}. Did you mean {close[0]}?")
    choices = siblings or dict.fromkeys(each.partition(".")[0] for each in known)
    return SettingError(f"Unknown key {key}. The keys here are: {', '.join(choices)}.")


def check(config: Config) -> None:
    """Refuse whatever can be seen to be wrong without the data."""
    _check_keys(config)
    _check_circumstances(config)
    check_integer("seed", config["seed"])
    Training(**config["train"])
    attack, solver = config["attack"], config["solver"]
    check_range("attack.rate", attack.get("rate"))
    if attack.get("seed") is not None:
        check_integer("attack.seed", attack["seed"])
    if any(solver[key] is not None for key in ("beta", "T", "step_size")):
        adaptive = solver["name"] == "dopri5" and solver["step_size"] is None
        check_order(solver["beta"], solver["name"], "solver.")
        check_number("solver.T", solver["T"], 0, MAX_MODEL_STEPS if adaptive else math.inf)
        if not adaptive:
            count_steps(solver["T"], solver["step_size"], "solver.", MAX_MODEL_STEPS)


def check_range(key: str, value: object) -> None:
    """For the order and the rate, which are refused even in a run that would ignore them."""
    if key in ("solver.beta", "attack.rate") and value is not None:
        check_number(key, value, 0, 1, above=key == "solver.beta")


def split_metrics(text: str) -> list[str]:
    """The entries of `hydra.sweeper.metric`."""
    metrics = text.replace(" ", "").split(",")
    for metric in metrics:
        if not re.fullmatch(r"\w+@\d+", metric):
            check_choice("hydra.sweeper.metric", metric, [*METRICS, "CURVE@EPOCH"])
    return metrics


def _check_keys(config: Config) -> None:
    """Hydra lets +key=value add anything. The parts' own keys are checked when they are built."""
    for key in config:
        if key not in IDENTITY + CIRCUMSTANCES:
            raise unknown_key(key, IDENTITY + CIRCUMSTANCES)
    for key in set(IDENTITY + CIRCUMSTANCES) - config.keys():
        raise SettingError(f"{key} cannot be removed: leave out ~{key}.")
    for section in ("dataset", "protocol", "attack", "defense", "model", "solver"):
        if not isinstance(config[section], dict) or "name" not in config[section]:
            raise SettingError(
                f"No {section} is chosen: give {section}=NAME. Its file needs a name."
            )
    for section, known in _FIXED_KEYS.items():
        if not isinstance(config.get(section), dict):
            raise SettingError(f"{section} is a section: set a key such as {section}.{known[0]}.")
        for key in config[section].keys() - known:
            raise unknown_key(f"{section}.{key}", (f"{section}.{each}" for each in known))


def _check_circumstances(config: Config) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(config["device"])):
        check_choice("device", config["device"], ("auto", "cpu", "cuda", "cuda:N"))
    if config["threads"] != "auto":
        check_integer("threads", config["threads"], 1, 1024)
    check_choice("kernels", config["kernels"], ("auto", "portable"))
    for key, value in flatten({key: config[key] for key in ("rerun", "dry_run", "save")}).items():
        check_choice(key, value, (True, False))
    check_choice("wandb.mode", config["wandb"]["mode"], ("auto", "online", "offline", "disabled"))
    if not isinstance(config["wandb"]["tags"], list):
        raise SettingError(f"wandb.tags={config['wandb']['tags']} must be a list, such as [a,b].")
