"""Overrides → one run's configuration, with the overrides that do not apply to it set apart."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from fgnn.defaults import TRAINING, defaults_of, training_of
from fgnn.errors import SettingError
from fgnn.experiment.config import usercode
from fgnn.experiment.config.checks import unknown_key
from fgnn.experiment.config.ignored import BLANK, ignored_lines
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.config.spelling import override_for_shell
from fgnn.results.settings import Config, flatten, is_users, shipped_file

_USUAL_FOLDERS = [{"dir": "${output_dir}"}, {"dir": "${output_dir}", "subdir": "."}]


@dataclass(frozen=True)
class Composed:
    """One run's configuration.

    Attributes:
        config: The resolved configuration.
        overrides: Those that apply. `fgnn run` composes the same configuration from them.
        ignored: For each override that the chosen components would ignore, an error that says why.
        unknown: The same for each key that these components do not have.
    """

    config: Config
    overrides: list[str]
    ignored: dict[str, SettingError]
    unknown: dict[str, SettingError]


class Composer:
    """Composes the configurations of a command's runs.

    Hydra takes a tenth of a second, so it is asked once for each choice of components, and plain
    values are then put in their places. It composes a run itself if that needs more of it.

    Args:
        loader: Knows the folders.
        hydra_lines: The overrides of Hydra's own settings, which all runs share.

    Attributes:
        clock: What `${now:…}` has given, so that it gives the same in all runs.
    """

    def __init__(self, loader: Loader, hydra_lines: Sequence[str] = ()) -> None:
        self.loader, self.clock = loader, dict[Any, str]()
        with loader.started() as files:
            parser, name = OverridesParser.create(files), loader.config_name
            self._groups = files.get_group_options("", ObjectType.GROUP, name, list(hydra_lines))
        self.parse = cache(lambda line: parser.parse_overrides([line])[0])
        self._by_hydra = cache(lambda lines: loader.compose([*hydra_lines, *lines]))
        self._defaults = cache(self._load_defaults)

    def compose(self, lines: list[str], number: int | None = None) -> Composed:
        """Compose the run of these override `lines`, which has that `number` if it is a sweep's."""
        choices = self._choices(lines)
        pickled, defaults, is_moved = self._defaults(choices)
        overrides = {line: self.parse(line) for line in lines}
        if swept := [line for line, x in overrides.items() if x.is_sweep_override()]:
            raise SettingError(
                f"{swept[0]} has several values: add -m to sweep over them. If it is one text, "
                f"such as a path, write {override_for_shell(*swept[0].split('=', 1))}"
            )
        ignored, unknown, kept = {}, {}, list[Override]()
        reasons = ignored_lines(overrides, defaults)
        for line, override in overrides.items():
            key = override.key_or_group
            if line in reasons:
                ignored[key] = SettingError(f"{line} would be ignored: {reasons[line]}.")
            elif line in choices:
                continue
            elif line[0] == "+" or _is_among(key, defaults, kept):
                kept.append(override)
            else:
                unknown[key] = unknown_key(key, defaults)

        applied, config = [*choices, *(str(x.input_line) for x in kept)], pickle.loads(pickled)
        is_plain = all(_set_plainly(config, x) for x in kept)
        if is_moved or not is_plain or "${hydra" in str(config):
            config = self._as_hydras_job(applied, number, is_moved)
        config = resolve(config, self.clock)
        if defaults.get("model._target_") == BLANK:
            _train_as_its_class(config, kept)
        for key, value in flatten(config).items():
            if value == BLANK:
                raise SettingError(f"{key} has no default: give {key}=… on the command line.")
            if usercode.names_code(key) or key == "model.transform":
                usercode.make_importable(str(value), self.loader.config_dirs)
        if protocol := self._protocol_of_users_attack(config, lines):
            return self.compose([*lines, f"protocol={protocol}"], number)
        return Composed(config, applied, ignored, unknown)

    def hydra_config(self, lines: list[str]) -> DictConfig:
        """Has Hydra's own settings under `hydra`, as the command line and its files set them."""
        config = self._by_hydra(self._choices(lines))
        OmegaConf.get_cache(config)["now"] = self.clock
        return config

    def is_group(self, key: str) -> bool:
        """Whether the key chooses a file, as `model` does."""
        return key.partition("/")[0] in self._groups

    def _choices(self, lines: list[str]) -> tuple[str, ...]:
        single = (x for x in lines if not self.parse(x).is_sweep_override())
        return tuple(x for x in single if self.is_group(self.parse(x).key_or_group))

    def _load_defaults(self, choices: tuple[str, ...]) -> tuple[bytes, Config, bool]:
        """Pickled, for quick copies; flat; and whether Hydra's folders are not `output_dir`."""
        config = cast(Config, OmegaConf.to_container(self._by_hydra(choices)))
        hydra = config.pop("hydra")
        is_moved = [hydra["run"], hydra["sweep"]] != _USUAL_FOLDERS
        return pickle.dumps(config), flatten(config), is_moved

    def _as_hydras_job(self, lines: list[str], number: int | None, is_moved: bool) -> Config:
        """Have Hydra compose the run, and tell `${hydra:…}` of it, as a launcher would."""
        whole = self._by_hydra.__wrapped__(lines)
        folder = "${..run.dir}" if number is None else "${..sweep.dir}/${..sweep.subdir}"
        job = {} if number is None else {"id": number, "num": number}
        whole.hydra.merge_with({"job": job, "runtime": {"output_dir": folder}})
        OmegaConf.get_cache(whole)["now"] = self.clock
        HydraConfig.instance().set_config(whole)
        config = cast(Config, OmegaConf.to_container(whole))
        if is_moved and all(self.parse(x).key_or_group != "output_dir" for x in lines):
            config["output_dir"] = whole.hydra.runtime.output_dir.removesuffix("/.")
        return {key: section for key, section in config.items() if key != "hydra"}

    def _protocol_of_users_attack(self, config: Config, lines: list[str]) -> str | None:
        """The one that its class asks for, if nothing has chosen any. fgnn's files say theirs."""
        if not is_users(config.get("attack")):
            return None
        if self.hydra_config(lines).hydra.runtime.choices.get("protocol") != "default":
            return None
        from fgnn.experiment.config.parts import protocol_of  # it imports torch

        return protocol_of(config["attack"])


def _train_as_its_class(config: Config, overrides: list[Override]) -> None:
    """`model=custom` may name a class of fgnn's, whose training yields to all that is stated."""
    sections = [config.get(x) for x in ("model", "protocol", "train")]
    if not all(isinstance(x, dict) for x in sections):
        return  # the checks say so
    stated = {x.key_or_group.removeprefix("train.") for x in overrides}
    merged = (x.value() for x in overrides if x.key_or_group == "train")
    stated |= {key for x in merged if isinstance(x, dict) for key in x}
    stated |= shipped_file("protocol", str(config["protocol"].get("name"))).get("train", {}).keys()
    usual, train = defaults_of(TRAINING), config["train"]
    for key, value in training_of(config["model"].get("_target_")).items():
        if key not in stated and train.get(key) == usual[key]:
            train[key] = value


def resolve(config: Config, clock: dict[Any, str]) -> Config:
    """Fill in interpolations such as `${seed}`. The `clock` has the values of `${now:…}` so far."""
    if "${" not in str(config):
        return config  # OmegaConf is slow, and a sweep resolves thousands
    OmegaConf.get_cache(whole := OmegaConf.create(config))["now"] = clock
    return cast(Config, OmegaConf.to_container(whole, resolve=True))


def _is_among(key: str, defaults: Config, earlier: list[Override]) -> bool:
    """Whether `key` is one that exists by now, a section above one, or an item within one."""
    known = [*defaults, *(x.key_or_group for x in earlier)]
    within = (f"{x}.".startswith(f"{key}.") or key.startswith(f"{x}.") for x in known)
    return key in defaults or any(within)


def _set_plainly(config: Config, override: Override) -> bool:
    """Apply an override that replaces one value of a section or adds one. False for any other."""
    *path, name = override.key_or_group.split(".")
    for step in path:
        if not isinstance(config := config.get(step, 0), dict):
            return False
    old, new = config.get(name), override.value()
    is_allowed = old is None if override.is_add() else name in config
    is_merge = isinstance(old, dict) or (isinstance(old, list) and isinstance(new, dict))
    config[name] = new
    return is_allowed and not (is_merge or override.is_delete() or override.package)
