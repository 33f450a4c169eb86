"""A run's resolved configuration, and what of it is the run's identity. Imports no torch."""

import hashlib
import json
import re
from functools import cache
from typing import Any

import yaml

from fgnn.defaults import TRAINING, defaults_of
from fgnn.errors import check_choice
from fgnn.metrics import DEFAULT_METRIC
from fgnn.metrics import METRICS as SCORES
from fgnn.storage import ROOT

Config = dict[str, Any]

# The sections that decide a result. The others say only where and how it is computed.
SECTIONS = ("dataset", "protocol", "attack", "defense", "model", "solver", "train")
IDENTITY = (*SECTIONS, "metric", "seed")
RUNTIME_KEYS = (
    *("device", "threads", "kernels", "deterministic"),
    *("output_dir", "rerun", "dry_run", "save", "wandb"),
)
# Where the data lies. Its fingerprint stands for it, so moving it changes no run.
LOCATIONS = ("dataset.path", "dataset.root")
# The same, but only for fgnn's own reader: to a user's function they are settings like any other.
TABLE_FILES = ("dataset.nodes_file", "dataset.edges_file")
# conf/config.yaml declares these for all attacks, or for all models.
SHARED_KEYS = (
    *(f"attack.{key}" for key in ("rate", "seed", "source", "epsilon", "white_box")),
    "model.checkpoint",
    "model.transform",
)
_PROTOCOL_PATHS = ("protocol._target_", "protocol.prepare", "protocol.check")
SEEDS = ("seed", "attack.seed", "dataset.split_seed")
METRICS = (
    *(f"{x}_{y}" for y in SCORES.values() for x in ("test", "val", "clean_test", "attacked_val")),
    "dr",
    *("target_acc", "clean_target_acc"),
    *("certified_score", "certified_target_acc", "certified_test_acc", "abstain_share"),
    "exact_share",
    *("epochs", "best_epoch", "growth"),
    *(f"{x}_seconds" for x in ("epoch", "train", "inference", "attack", "defense", "run", "cpu")),
)


def flatten(config: Config, prefix: str = "") -> Config:
    """{"a": {"b": 1}} → {"a.b": 1}."""
    flat: Config = {}
    for key, value in config.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_users(part: Config | None) -> bool:
    """Whether a part's code is another's than fgnn's."""
    return isinstance(part, dict) and not str(part.get("_target_", "fgnn.")).startswith("fgnn.")


@cache
def shipped_parts() -> dict[str, tuple[str, str]]:
    """The section and the name in conf/ of each attack and defence, by the name of its class."""
    files = (
        x for section in ("attack", "defense") for x in (ROOT / "conf" / section).glob("*.yaml")
    )
    names = [(path.parent.name, path.stem) for path in files]
    return {shipped_part(*x).get("_target_", "").rpartition(".")[2]: x for x in names}


def shipped_file(section: str, name: str) -> Config:
    """All sections that the file `conf/SECTION/NAME.yaml` sets. Empty if there is none."""
    if not (path := ROOT / "conf" / section / f"{name}.yaml").is_file():
        return {}
    content = yaml.safe_load(path.read_bytes())
    return dict(content) if isinstance(content.get(section), dict) else {section: content}


def shipped_part(section: str, name: str) -> Config:
    """The same file's own section."""
    return dict(shipped_file(section, name).get(section, {}))


def users_parts(config: Config) -> dict[str, Config]:
    """The parts with a user's code, by their keys. One of fgnn's may hold one, as `model.field`."""
    found = {}
    for name, part in config.items():
        if is_users(part):
            found[name] = part
        elif isinstance(part, dict) and "_target_" in part:
            found |= {f"{name}.{key}": inner for key, inner in users_parts(part).items()}
    return found


def result_settings(config: Config) -> Config:
    """The flat settings that affect the result. 4.0 is written as 4.

    In fgnn's parts null means "no effect", and is left out. A user's code gets it as an argument.
    """
    flat = flatten({section: config.get(section) for section in IDENTITY})
    if flat["metric"] == DEFAULT_METRIC:  # so a result from before that key has the same settings
        del flat["metric"]
    users = tuple(f"{name}." for name in users_parts(config))
    for key in (key for key, value in flat.items() if value is None):
        if key not in SHARED_KEYS and key.startswith(users):
            flat[key] = "(null)"
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in flat.items()
        if value is not None
    }


def locations(config: Config) -> tuple[str, ...]:
    """The keys that only say where this run's data lies."""
    return LOCATIONS if is_users(config.get("dataset")) else LOCATIONS + TABLE_FILES


def experiment_settings(config: Config) -> Config:
    """`result_settings`, in which one of fgnn's protocols goes by its name alone."""
    paths = () if is_users(config.get("protocol")) else _PROTOCOL_PATHS
    return {key: x for key, x in result_settings(config).items() if key not in paths}


def run_id(config: Config, fingerprints: dict[str, str]) -> str:
    """Equal for two runs exactly if they have the same components, settings, data and split.

    A setting of fgnn's that has its default is left out, so that a new one changes no id. Nor does
    it matter in which module a component of fgnn's lies.
    """
    settings, places = experiment_settings(config), locations(config)
    defaults = flatten(defaults_of(TRAINING), "train.")
    defaults["train.monitor"] = f"val_{SCORES.get(settings.get('metric', DEFAULT_METRIC))}"
    for key, target in settings.items():
        if key.endswith("._target_") and not is_users({"_target_": target}):
            defaults |= flatten(defaults_of(target), key.removesuffix("_target_"))
            settings[key] = target.rpartition(".")[2]
    decisive = {k: x for k, x in settings.items() if k not in places and x != defaults.get(k)}
    text = json.dumps([decisive, fingerprints], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def describe(config: Config) -> str:
    """A short name for a run."""
    attack, defense = config["attack"], config["defense"]["name"]
    words = [config["dataset"]["name"], config["model"]["name"]]
    words += [defense] if defense != "none" else []
    if attack["name"] != "none":
        own = [f"{x}={attack[x]}" for x in ("flips", "degree_share") if attack.get(x) is not None]
        words += [attack["name"], *(own or map(attack.get, ("rate", "epsilon")))]
    words += ["white-box"] if attack.get("white_box") else []
    return " ".join(str(word) for word in [*words, f"seed={config['seed']}"] if word is not None)


def split_metrics(text: str) -> list[str]:
    """The entries of `hydra.sweeper.metric`."""
    metrics = text.replace(" ", "").split(",")
    for metric in metrics:
        if not re.fullmatch(r"\w+@\d+", metric):
            check_choice("hydra.sweeper.metric", metric, [*METRICS, "CURVE@EPOCH"])
    return metrics
