"""Overrides → one run's configuration, with the overrides that do not apply to it set apart."""

import copy
import pickle
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from fgnn.defaults import defaults_of
from fgnn.errors import SettingError
from fgnn.experiment.config import usercode
from fgnn.experiment.config.checks import check_range, unknown_key
from fgnn.experiment.config.loader import Loader
from fgnn.results.settings import SHARED_KEYS, Config, flatten, is_users

_BLANK = "???"
# For each section that the user's code can fill, the choice that leaves it blank.
_BLANK_PARTS = {x: f"{x}=custom" for x in ("model", "attack", "defense")} | {
    "dataset": "dataset=pyg",
    "model.field": "model=f_custom",
    "defense.custom": "a stack with custom in it, such as defense=jaccard+custom",
}


@dataclass(frozen=True)
class Composed:
    """One run's configuration.

    Attributes:
        config: The resolved configuration.
        overrides: Those that apply. `fgnn run` composes the same configuration from them.
        ignored: For each override that the chosen parts would ignore, an error that says why.
        unknown: The same for each key that these parts do not have.
    """

    config: Config
    overrides: list[str]
    ignored: dict[str, SettingError]
    unknown: dict[str, SettingError]


class Composer:
    """Composes the configurations of many runs.

    Hydra is slow to compose, so it is asked once for each choice of parts. The other
    overrides are merged into those defaults a section at a time, as a sweep's runs share most.
    """

    def __init__(self, loader: Loader, config_name: str = "config") -> None:
        self.loader, self._config_name = loader, config_name
        self.parse = self.loader.parse
        self.is_group = cache(self._is_group)
        self._defaults = cache(self._load_defaults)
        self._chosen_protocol = cache(self._find_chosen_protocol)
        self._section = cache(self._merge_section)

    def compose(self, lines: list[str]) -> Composed:
        """Compose one run from its override lines, and make the user's code importable."""
        overrides = {line: self.parse(line) for line in lines}
        choices = tuple(line for line, x in overrides.items() if self._shapes_defaults(x))
        defaults, flat = self._defaults(choices)
        misplaced = _for_another_part(overrides, flat)
        kept, ignored, unknown = [], {}, {}
        for line, override in overrides.items():
            key = override.key_or_group
            if reason := misplaced.get(line) or _why_ignored(override, flat):
                ignored[key] = SettingError(f"{line} would be ignored: {reason}.")
            elif line in choices:
                continue
            elif key in flat or key in defaults or line.startswith("+"):
                kept.append(line)
            else:
                unknown[key] = unknown_key(key, flat)

        sections: dict[str, tuple[str, ...]] = {}
        for line in kept:
            section = overrides[line].key_or_group.partition(".")[0]
            sections[section] = (*sections.get(section, ()), line)
        merged = {
            name: self._section(name, pickle.dumps(defaults.get(name)), own)
            for name, own in sections.items()
        }
        config = resolve(copy.deepcopy(defaults | merged))
        for key, value in flatten(config).items():
            if value == _BLANK:
                raise SettingError(f"{key} has no default: give {key}=… on the command line.")
            if usercode.names_code(key) or key == "model.transform":
                usercode.make_importable(str(value), self.loader.config_dirs)
        if protocol := self._protocol_of_users_attack(config, lines):
            return self.compose([*lines, f"protocol={protocol}"])
        return Composed(config, [*choices, *kept], ignored, unknown)

    def hydra_config(self, lines: list[str]) -> DictConfig:
        """Hydra's own settings, under `hydra`, as the command line and its sweep file set them."""
        overrides = {line: self.parse(line) for line in lines}
        own = [x for x, y in overrides.items() if y.is_hydra_override() or self._is_choice(y)]
        return self.loader.load_configuration(self._config_name, own, RunMode.MULTIRUN)

    def _protocol_of_users_attack(self, config: Config, lines: list[str]) -> str | None:
        """The one that its class asks for, if nothing has chosen any. fgnn's files say theirs."""
        if not is_users(config.get("attack")):
            return None
        choices = tuple(x for x in lines if self._is_choice(self.parse(x)))
        if self._chosen_protocol(choices) != "default":
            return None
        from fgnn.experiment.config.parts import protocol_of  # it imports torch

        return protocol_of(config["attack"])

    def _find_chosen_protocol(self, choices: tuple[str, ...]) -> str | None:
        chosen = self.hydra_config(list(choices)).hydra.runtime.choices
        return cast(str | None, chosen.get("protocol"))

    def _is_group(self, key: str) -> bool:
        options = self.loader.get_group_options
        return "." not in key and bool(options(key, config_name=self._config_name))

    def _is_choice(self, override: Override) -> bool:
        return self.is_group(override.key_or_group) and not override.is_sweep_override()

    def _shapes_defaults(self, override: Override) -> bool:
        return override.is_delete() or self._is_choice(override)

    def _load_defaults(self, choices: tuple[str, ...]) -> tuple[Config, Config]:
        config = self.loader.load_job(self._config_name, list(choices))
        return config, flatten(config)

    def _merge_section(self, name: str, defaults: bytes, lines: tuple[str, ...]) -> Any:
        """The `defaults` come pickled, so that equal ones share an entry of the cache."""
        config = OmegaConf.create({name: pickle.loads(defaults)})
        for override in map(self.parse, lines):
            OmegaConf.update(config, override.key_or_group, override.value(), merge=True)
        return cast(Config, OmegaConf.to_container(config))[name]


def resolve(config: DictConfig | Config) -> Config:
    """Return plain values, with interpolations such as `${seed}` filled in."""
    if isinstance(config, dict) and "${" not in str(config):
        return config  # OmegaConf is slow, and a sweep resolves thousands
    return cast(Config, OmegaConf.to_container(OmegaConf.create(config), resolve=True))


def _for_another_part(overrides: dict[str, Override], defaults: Config) -> dict[str, str]:
    """The lines that are meant for another part than the chosen one, each with the reason.

    A part's code is named only where its file leaves that blank, or it would be reported under a
    name that is not its own. A key that is added with + goes with the nearest code that is named
    above it. So `model=gcn,custom,f_custom` can share one command, as can `dataset=cora,pyg`.
    """
    reasons: dict[str, str] = {}
    namings = {x.key_or_group: x for x in overrides.values() if usercode.names_code(x.key_or_group)}
    for key, naming in sorted(namings.items(), key=lambda item: item[0].count(".")):
        scope, section, line = key.rpartition(".")[0], key.partition(".")[0], str(naming.input_line)
        if naming.is_delete() or (key not in defaults and line.startswith("+")):
            continue
        added = [x for x in overrides if x.startswith(f"+{scope}.")]
        reasons = {x: reason for x, reason in reasons.items() if x not in added}
        is_argument = key in defaults and f"{scope}.name" not in defaults  # and no part of its own
        if not is_argument and defaults.get(key) not in (_BLANK, naming.value()):
            chosen = f"{section}={defaults.get(f'{section}.name')}"
            remedy = _BLANK_PARTS.get(scope, "a file of your own, with --config-dir")
            reasons |= dict.fromkeys(added, f"it goes with {key}, not with {chosen}")
            reasons[line] = f"it would turn {chosen} into something else. Use {remedy}"
    return reasons


def _why_ignored(override: Override, defaults: Config) -> str | None:
    """Why the chosen parts have no use for one of the keys that several parts share."""
    key, part = override.key_or_group, f"model={defaults.get('model.name')}"
    section = key.partition(".")[0]
    # The user's code may take an argument that is named like a shared key.
    is_argument = (
        defaults.get(f"{section}._target_") == _BLANK and str(override.input_line)[0] == "+"
    )
    if override.is_delete() or is_argument or (key not in defaults and key != "solver"):
        return None
    value = override.value()
    leaves_one = (key == "solver.beta" and value != 1) or (key == "model.learn_beta" and value)
    is_shared = section == "solver" or (section == "attack" and key in SHARED_KEYS)
    if section == "solver" and defaults.get("solver.T") is None:
        reason = "has no solver. Leave it out, or choose a continuous model, such as f_grand"
    elif leaves_one and (twin := defaults.get("model.twin_of")):
        reason = f"always has order 1. Use model={twin}"
    elif is_shared and key in defaults and defaults[key] is None and not _takes(key, defaults):
        part = f"{section}={defaults.get(f'{section}.name')}"
        reason = f"has no such setting. Leave it out, or choose another {section}"
    else:
        return None
    check_range(key, value)
    return f"{part} {reason}"


def _takes(key: str, defaults: Config) -> bool:
    """Whether one of fgnn's components has the setting `key`, whose default may be null."""
    if key == "attack.rate" and defaults.get("attack.target_nodes") is not None:
        return False  # its file gives it targets, each with a budget of its own
    section, _, name = key.partition(".")
    return name in defaults_of(defaults.get(f"{section}._target_"))
