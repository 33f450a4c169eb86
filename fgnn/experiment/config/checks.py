"""The checks of a configuration that need neither torch nor the data, and so come first."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from dataclasses import fields

from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.experiment.config.spelling import naming_keys
from fgnn.metrics import METRICS
from fgnn.results.settings import IDENTITY, RUNTIME_KEYS, Config, flatten
from fgnn.solvers.grid import check_order, count_steps
from fgnn.training.settings import Training

# The history of a graph's states is far larger than that of `fgnn.solve`'s usual problems.
MAX_MODEL_STEPS = 1000

_SWITCHES = ("deterministic", "rerun", "dry_run", "save")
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
    _check_wandb(config["wandb"])
    check_integer("seed", config["seed"])
    check_choice("metric", config["metric"], METRICS)
    with naming_keys(config, "train"):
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
    if added := config.keys() - {*IDENTITY, *RUNTIME_KEYS}:
        raise unknown_key(min(added), IDENTITY + RUNTIME_KEYS)
    if removed := {*IDENTITY, *RUNTIME_KEYS} - config.keys():
        raise SettingError(f"{min(removed)} cannot be removed: leave out ~{min(removed)}.")
    for section in ("dataset", "protocol", "attack", "defense", "model", "solver"):
        if not isinstance(config[section], dict) or "name" not in config[section]:
            raise SettingError(
                f"No {section} is chosen: give {section}=NAME. Its file needs a name."
            )
    for section, known in _FIXED_KEYS.items():
        if not isinstance(config.get(section), dict):
            raise SettingError(f"{section} is a section: set a key such as {section}.{known[0]}.")
        if added := config[section].keys() - known:
            raise unknown_key(f"{section}.{min(added)}", (f"{section}.{each}" for each in known))


def _check_runtime(config: Config) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(config["device"])):
        check_choice("device", config["device"], ("auto", "cpu", "cuda", "cuda:N"))
    if config["threads"] != "auto":
        check_integer("threads", config["threads"], 1, 1024)
    check_choice("kernels", config["kernels"], ("auto", "portable"))
    for key, value in flatten({key: config[key] for key in _SWITCHES}).items():
        check_choice(key, value, (True, False))


def _check_wandb(options: Config) -> None:
    """W&B's own limits. It would take seconds to import, and refuse each run only as it starts."""
    check_choice("wandb.mode", options["mode"], ("auto", "online", "offline", "disabled"))
    if not isinstance(options["tags"], list):
        raise SettingError(f"wandb.tags={options['tags']} must be a list, such as [a,b].")
    project = str(options["project"] or os.getenv("WANDB_PROJECT", ""))
    if not re.fullmatch(r"[^/\\#?%:]{0,128}", project):
        raise SettingError(
            f"W&B refuses the project {project}: wandb.project or WANDB_PROJECT takes at most 128 "
            "characters, and none of / \\ # ? % :. A team's name goes in wandb.entity."
        )
    longest = max(map(str, [*options["tags"], *os.getenv("WANDB_TAGS", "").split(",")]), key=len)
    if len(longest) > 64:
        raise SettingError(f"W&B refuses the tag {longest}: shorten it to 64 characters.")
