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
from fgnn.experiment.settings import Config, check_range, flatten, unknown_key

# With another value here, a part would be reported under a name that is not its own.
_DEFINING = ("model._target_", "dataset._target_", "dataset.source", "attack._target_")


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
        # Where a sweep names a module of the user's, the added settings are that module's too.
        names_module = any(line.startswith("model._target_=") for line in lines)
        for_another = names_module and flat.get("model._target_") != "???"
        for line in lines:
            override = self.parse(line)
            key = override.key_or_group
            known = key in flat or key in defaults
            if self._shapes_defaults(override):
                if key == "solver" and (reason := _why_ignored("solver.T", None, flat)):
                    ignored[key] = SettingError(f"{line} would be ignored: {reason}.")
            elif for_another and line.startswith("+model."):
                ignored[key] = SettingError(f"{line} would be ignored: it is for model=custom.")
            elif not known and not line.startswith("+"):
                unknown[key] = unknown_key(key, flat)
            elif known and (reason := _why_ignored(key, override.value(), flat)):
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
    """Plain values, with interpolations filled in."""
    if isinstance(config, dict) and "${" not in str(config):
        plain = config  # OmegaConf is slow, and a sweep resolves thousands
    else:
        plain = cast(Config, OmegaConf.to_container(OmegaConf.create(config), resolve=True))
    for key, value in flatten(plain).items():
        if value == "???":
            raise SettingError(f"{key} has no default: give {key}=… on the command line.")
    return plain


def _why_ignored(key: str, value: object, defaults: Config) -> str | None:
    section, model = key.partition(".")[0], f"model={defaults.get('model.name')}"
    if key in _DEFINING and defaults.get(key) not in ("???", value):
        remedy = "Use model=custom" if section == "model" else f"Choose another {section} by name"
        return (
            f"it would turn {section}={defaults[f'{section}.name']} into something else. {remedy}"
        )
    if section == "solver" and defaults["solver.T"] is None:
        return f"{model} has no solver. Leave it out, or choose a continuous model, such as f_grand"
    if key == "solver.beta" and value != 1 and (twin := defaults.get("model.twin_of")):
        return f"{model} always has order 1. Use model={twin}"
    if section in ("solver", "attack") and key in defaults and defaults[key] is None:
        part = f"{section}={defaults.get(f'{section}.name')}"
        return f"{part} has no such setting. Leave it out, or choose another {section}"
    return None
