"""Hydra's config loader, set up for fgnn's conf/ and extended by stacked defences."""

import os
import re
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial, reduce
from pathlib import Path
from typing import Any, cast

import hydra.version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf, open_dict

from fgnn.errors import SettingError
from fgnn.results.manifests import shipped_sweep
from fgnn.results.settings import Config
from fgnn.storage import ROOT

_USERS = "command-line"  # Hydra's name for the provider of --config-dir
_SHIPPED = (f"fgnn://{ROOT / 'conf'}", f"file://{ROOT}")  # the second is for sweeps/
_STACK = re.compile(r"defense=[\w/-]+(\+[\w/-]+)+")


def _list_sweeps() -> str:
    """A line for each shipped sweep, with its title, for the template of --help."""
    names = sorted(path.stem for path in (ROOT / "sweeps").glob("*.yaml"))
    titles, width = [shipped_sweep(x).get("title") or "" for x in names], max(map(len, names))
    lines = (f"{name:<{width}}  {title}" for name, title in zip(names, titles, strict=True))
    return "\n".join(lines).replace("$", "$$")


# conf/ needs these.
OmegaConf.register_new_resolver("fgnn_root", lambda: str(ROOT), replace=True)
OmegaConf.register_new_resolver("fgnn_sweeps", _list_sweeps, replace=True)


class _UsersPartsFirst(ConfigRepository):
    """Hydra looks into --config-dir last, so a part that fgnn adds would hide a user's namesake."""

    def _find_object_source(self, config_path: str, object_type: Any) -> Any:
        is_part = object_type == ObjectType.CONFIG and "/" in config_path
        own = (x for x in self.sources if x.provider == _USERS and x.is_config(config_path))
        source = next(own, None) if is_part else None
        return source or super()._find_object_source(config_path, object_type)


class Loader(ConfigLoaderImpl):
    """Composes configurations without `hydra.main`, which reads `sys.argv` and exits on errors.

    Unlike Hydra's loader, it reads each file only once.

    Args:
        config_dir: A folder with the user's own parts, as given to --config-dir, or several.
        config_path: A folder that takes the place of conf/, as given to --config-path.
    """

    def __init__(
        self, config_dir: str | list[str] | None = None, config_path: str | None = None
    ) -> None:
        hydra.version.setbase("1.3")
        folders = config_dir if isinstance(config_dir, list) else [config_dir]
        self.config_dirs = [Path(os.path.abspath(x)) for x in dict.fromkeys(folders) if x]
        search_path = create_config_search_path(
            f"fgnn://{os.path.abspath(config_path or ROOT / 'conf')}"
        )
        for folder in reversed(self.config_dirs):  # of two that have a file, the last wins
            if not folder.is_dir():
                given = os.path.relpath(folder)
                raise SettingError(f"--config-dir {given} is no folder. Check its path.")
            last = SearchPathQuery(provider="schema")
            search_path.prepend(_USERS, f"fgnn://{folder}", anchor=last)
        super().__init__(search_path)
        self.repository = _UsersPartsFirst(search_path)
        self._files: dict[tuple[str | None, ...], CachingConfigRepository] = {}
        self._contents: dict[str, Config] = {}
        self._parsed: dict[str, Override] = {}

    def parse(self, line: str) -> Override:
        """One override of the command line."""
        if line not in self._parsed:
            (self._parsed[line],) = OverridesParser.create(self).parse_overrides([line])
        return self._parsed[line]

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any
    ) -> DictConfig:
        """As Hydra's, except that each member of a stack of defences gets a section of its own."""
        load = partial(super().load_configuration, config_name)
        return self._with_stack(lambda lines: load(lines, *args, **kwargs), overrides)

    def load_job(self, config_name: str, overrides: list[str]) -> Config:
        """The configuration without its section `hydra`, from overrides of the other sections."""
        overrides = list(map(normalize_stack, overrides))
        load = partial(self._load_unstacked, config_name)
        if not any(map(_STACK.fullmatch, overrides)):
            return load(overrides)
        strict = partial(DictConfig, flags={"struct": True})
        return _job_sections(self._with_stack(lambda lines: strict(load(lines)), overrides))

    def _load_unstacked(self, config_name: str, overrides: list[str]) -> Config:
        return self._from_shipped_files(config_name, overrides) or _job_sections(
            super().load_configuration(config_name, overrides, RunMode.RUN)
        )

    def _from_shipped_files(self, config_name: str, overrides: list[str]) -> Config | None:
        """`load_job` without OmegaConf's slow merging, if the overrides only choose fgnn's files.

        Those need neither its types nor Hydra's own files, on which a user's file may rely.
        """
        parsed, files = self._parse_overrides_and_create_caching_repo(config_name, overrides)
        chosen = create_defaults_list(
            files, config_name, parsed, prepend_hydra=True, skip_missing=False
        )
        loaded = [(x, files.load_config(str(x.config_path))) for x in chosen.defaults]
        needed = [
            (default, file.path)
            for default, file in loaded
            if file and file.provider != "hydra" and str(default.package).split(".")[0] != "hydra"
        ]
        if chosen.config_overrides or any(path not in _SHIPPED for _, path in needed):
            return None
        try:
            return deepcopy(reduce(_merged, (self._content(x, files) for x, _ in needed)))
        except _UnlikeValuesError:  # in a file that a user has added to conf/ or sweeps/
            return None

    def _content(self, default: ResultDefault, files: CachingConfigRepository) -> Config:
        """What one file sets, each key in its place in the whole configuration."""
        if (key := f"{default.config_path}@{default.package}") not in self._contents:
            alone = self._compose_config_from_defaults_list([default], files)
            self._contents[key] = _job_sections(alone)
        return self._contents[key]

    def _with_stack(
        self, load: Callable[[list[str]], DictConfig], overrides: list[str]
    ) -> DictConfig:
        """`load(overrides)`, with a section for each member if they choose a stack of defences."""
        overrides = list(map(normalize_stack, overrides))
        choice = next((x for x in reversed(overrides) if x.startswith("defense=")), "")
        if not _STACK.fullmatch(choice):
            return load(overrides)

        name = choice.removeprefix("defense=")
        settings = [x for x in overrides if x.lstrip("+~").startswith("defense.")]
        rest = [x for x in overrides if x not in settings and not x.startswith("defense=")]

        def with_defense(value: str) -> DictConfig:
            return load([*rest, f"defense={value}"])

        members = {member: with_defense(member).defense for member in name.split("+")}
        # Given a list, Hydra merges the files. That keeps what they set outside their section.
        config = with_defense(f"[{name.replace('+', ',')}]")
        with open_dict(config):
            config.defense = {"name": name, "_target_": "fgnn.defenses.Compose", **members}
        self._apply_overrides_to_config(list(map(self.parse, settings)), config)
        return config

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        paths = [x for x in overrides if "hydra.searchpath" in x]  # they decide which files exist
        if (key := (config_name, *paths)) not in self._files:
            _, files = super()._parse_overrides_and_create_caching_repo(config_name, paths)
            self._files[key] = files
        return list(map(self.parse, overrides)), self._files[key]

    def _load_single_config(self, default: ResultDefault, repo: Any) -> ConfigResult:
        """Hydra changes the file that it merges, so it gets a copy."""
        copying = copy(repo)
        copying.load_config = lambda config_path: deepcopy(repo.load_config(config_path))
        return super()._load_single_config(default, copying)


def _job_sections(config: DictConfig) -> Config:
    plain = cast(Config, OmegaConf.to_container(config))
    return {key: section for key, section in plain.items() if key != "hydra"}


class _UnlikeValuesError(Exception):
    """A section or list meets another kind of value, which OmegaConf may resolve or refuse."""


def _merged(earlier: Any, later: Any) -> Any:
    """`OmegaConf.merge` for plain values: sections are joined, and ??? replaces nothing."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key, x), x) for key, x in later.items()}
    if isinstance(later, dict | list) and not isinstance(earlier, type(later) | None):
        raise _UnlikeValuesError
    return earlier if later == MISSING else later


def normalize_stack(line: str) -> str:
    """Spell `defense=[a,none,b]` as `defense=a+b`. Any other override is returned as it is."""
    match = re.fullmatch(r"defense=(?:\[([^][]*)\]|([^,]*\+[^,]*))", line)
    if not match:
        return line
    members = [x for x in re.findall(r"[^\s,+'\"]+", match[1] or match[2] or "") if x != "none"]
    if len(set(members)) < len(members):
        raise SettingError(
            f"{line} names a defence twice. Name each once. To apply one twice, "
            "copy its YAML file under another name, and use --config-dir."
        )
    return f"defense={'+'.join(members) or 'none'}"
