"""The checks of a configuration that need neither torch nor the data, and so come first."""

import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import fields

from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.experiment.config.advice import naming_keys
from fgnn.results.settings import IDENTITY, RUNTIME_KEYS, Config, flatten
from fgnn.solvers.grid import check_order, count_steps
from fgnn.training.settings import Training

# The history of a graph's states is far larger than that of `fgnn.solve`'s usual problems.
MAX_MODEL_STEPS = 1000

_FIXED_KEYS = {
    "train": [field.name for field in fields(Training)],
    "solver": ["name", "beta", "T", "step_size"],
    "save": ["model", "graph"],
    "wandb": ["mode", "project", "entity", "group", "tags"],
}


def unknown_key(key: str, known: Iterable[str]) -> SettingError:
    known, section = list(known), key.rpartition(".")[0]
    if key == "attack.target_nodes":
        return SettingError(
            f"Unknown key {key}: this attack takes no targets. Choose nettack, worst_case, prbcd, "
            "grbcd or lrbcd."
        )
    siblings = [each for each in known if section and each.startswith(f"{section}.")]
    if close := difflib.get_close_matches(key, siblings or known, n=1, cutoff=0.8):
        return SettingError(f"Unknown key {key}. Did you mean {close[0]}?")
    choices = siblings or dict.fromkeys(each.partition(".")[0] for each in known)
    return SettingError(f"Unknown key {key}. The keys here are: {', '.join(choices)}.")


def check(config: Config) -> None:
    """Refuse whatever can be seen to be wrong without the data."""
    _check_keys(config)
    _check_runtime(config)
    check_integer("seed", config["seed"])
    with naming_keys({"train": config["train"]}):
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


def _check_keys(config: Config) -> None:
    """Hydra lets +key=value add anything. The parts' own keys are checked when they are built."""
    for key in config:
        if key not in IDENTITY + RUNTIME_KEYS:
            raise unknown_key(key, IDENTITY + RUNTIME_KEYS)
    for key in set(IDENTITY + RUNTIME_KEYS) - config.keys():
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


def _check_runtime(config: Config) -> None:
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
