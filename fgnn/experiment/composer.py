"""Overrides → one run's configuration, with the overrides that do not apply to it set apart."""

import copy
from dataclasses import dataclass
from functools import cache
from typing import cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from fgnn.errors import SettingError
from fgnn.experiment import usercode
from fgnn.experiment.checks import check_range, unknown_key
from fgnn.results.settings import Config, flatten
from fgnn.storage import ROOT

_BLANK = "???"
_BLANK_PARTS = {"model": "model=custom", "attack": "attack=custom", "dataset": "dataset=pyg"}

# conf/ cannot be composed without these.
OmegaConf.register_new_resolver("fgnn_root", lambda: str(ROOT), replace=True)
OmegaConf.register_new_resolver("fgnn_command_line", lambda: False, replace=True)


@dataclass(frozen=True)
class Composed:
    """One run's configuration.

    Attributes:
        config: The resolved configuration.
        overrides: Those that apply. Hydra composes the same configuration from them.
        ignored: For each override that the chosen parts would ignore, an error that says why.
        unknown: The same for each key that these parts do not have.
    """

    config: Config
    overrides: list[str]
    ignored: dict[str, SettingError]
    unknown: dict[str, SettingError]


class Composer:
    """Hydra takes about 0.1 s to compose, so it is asked once for each choice of parts."""

    def __init__(self, loader: ConfigLoader, config_name: str) -> None:
        self._loader, self._config_name = loader, config_name
        parser = OverridesParser.create(loader)
        self.parse = cache(lambda line: parser.parse_overrides([line])[0])
        self.is_group = cache(self._is_group)
        self._defaults = cache(self._load_defaults)

    def compose(self, lines: list[str]) -> Composed:
        kept = [line for line in lines if self._shapes_defaults(self.parse(line))]
        defaults, flat = self._defaults(tuple(kept))
        config, ignored, unknown = copy.deepcopy(defaults), {}, {}
        foreign = _for_another_part([self.parse(line) for line in lines], flat)
        for line in lines:
            override = self.parse(line)
            key = override.key_or_group
            known = key in flat or key in defaults
            if self._shapes_defaults(override):
                if key == "solver" and (reason := _why_ignored("solver.T", None, flat)):
                    ignored[key] = SettingError(f"{line} would be ignored: {reason}.")
            elif line in foreign:
                ignored[key] = SettingError(f"{line} would be ignored: {foreign[line]}.")
            elif not known and not line.startswith("+"):
                unknown[key] = unknown_key(key, flat)
            elif (
                known
                and not _adds_to_blank(override, flat)
                and (reason := _why_ignored(key, override.value(), flat))
            ):
                check_range(key, override.value())
                ignored[key] = SettingError(f"{line} would be ignored: {reason}.")
            else:
                _assign(config, key, override.value())
                kept.append(line)
        return Composed(resolve(config), kept, ignored, unknown)

    def _is_group(self, key: str) -> bool:
        options = self._loader.get_group_options
        return "." not in key and bool(options(key, config_name=self._config_name, overrides=[]))

    def _shapes_defaults(self, override: Override) -> bool:
        return override.is_delete() or self.is_group(override.key_or_group)

    def _load_defaults(self, lines: tuple[str, ...]) -> tuple[Config, Config]:
        config = self._loader.load_configuration(self._config_name, list(lines), RunMode.RUN)
        with open_dict(config):
            del config["hydra"]
        plain = cast(Config, OmegaConf.to_container(config))
        return plain, flatten(plain)


def _for_another_part(overrides: list[Override], defaults: Config) -> dict[str, str]:
    """The lines that are meant for another part than the chosen one, each with the reason.

    A part's code is named only where its file leaves that blank, or it would be reported under a
    name that is not its own. The keys that a command adds with + go with the code that it names.
    So `model=gcn,custom` can share one command, as can `attack=none,custom` and `dataset=cora,pyg`.
    """
    reasons = {}
    for naming in overrides:
        key, section = naming.key_or_group, naming.key_or_group.partition(".")[0]
        if naming.is_delete() or key not in usercode.naming_keys(section):
            continue
        if defaults.get(key) in (_BLANK, naming.value()):
            continue
        if key not in defaults and str(naming.input_line).startswith("+"):
            continue
        chosen = f"{section}={defaults.get(f'{section}.name')}"
        remedy = _BLANK_PARTS.get(section, "a file of your own, with --config-dir")
        reasons[str(naming.input_line)] = (
            f"it would turn {chosen} into something else. Use {remedy}"
        )
        for added in overrides:
            if added.is_add() and added.key_or_group.startswith(f"{section}."):
                reasons.setdefault(str(added.input_line), f"it goes with {key}, not with {chosen}")
    return reasons


def _adds_to_blank(override: Override, defaults: Config) -> bool:
    """The user's code may take an argument that is named like one of the shared keys."""
    naming = usercode.naming_keys(override.key_or_group.partition(".")[0])
    adds = override.is_add() or override.is_force_add()
    return adds and any(defaults.get(key) == _BLANK for key in naming)


def _assign(config: Config, key: str, value: object) -> None:
    """Set a dotted key. A dictionary merges, as in Hydra."""
    first, dot, rest = key.partition(".")
    if dot:
        if not isinstance(config.get(first), dict):
            config[first] = {}
        _assign(config[first], rest, value)
    elif isinstance(value, dict) and isinstance(config.get(key), dict):
        for name, item in value.items():
            _assign(config[key], name, item)
    else:
        config[key] = value


def resolve(config: DictConfig | Config) -> Config:
    """Plain values, with interpolations filled in. Makes the user's code importable."""
    if isinstance(config, dict) and "${" not in str(config):
        plain = config  # OmegaConf is slow, and a sweep resolves thousands
    else:
        plain = cast(Config, OmegaConf.to_container(OmegaConf.create(config), resolve=True))
    for key, value in flatten(plain).items():
        if value == _BLANK:
            raise SettingError(f"{key} has no default: give {key}=… on the command line.")
        if key in usercode.naming_keys(key.partition(".")[0]):
            usercode.make_importable(str(value))
    return plain


def _why_ignored(key: str, value: object, defaults: Config) -> str | None:
    section, model = key.partition(".")[0], f"model={defaults.get('model.name')}"
    if section == "solver" and defaults["solver.T"] is None:
        return f"{model} has no solver. Leave it out, or choose a continuous model, such as f_grand"
    leaves_one = (key == "solver.beta" and value != 1) or (key == "model.learn_beta" and value)
    if leaves_one and (twin := defaults.get("model.twin_of")):
        return f"{model} always has order 1. Use model={twin}"
    if section in ("solver", "attack") and key in defaults and defaults[key] is None:
        part = f"{section}={defaults.get(f'{section}.name')}"
        return f"{part} has no such setting. Leave it out, or choose another {section}"
    return None
