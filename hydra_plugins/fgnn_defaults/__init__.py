"""Lets Hydra read fgnn's YAML files with the defaults of the classes that they name.

Every Hydra program imports this, so it imports fgnn only when it meets fgnn's own folder.
"""

import json
import os
import pickle
import re
from pathlib import Path

# Hydra has no public reader of YAML files, and ours differs from it only in what it adds.
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.errors import ConfigCompositionException
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml.reader import ReaderError

_HOME = Path(__file__).resolve().parents[2]
_SHIPPED = (_HOME / "conf", _HOME / "fgnn/_bundled/conf")  # in a checkout, and in a wheel
_USERS = "command-line"  # Hydra's name for the provider of --config-dir
_PARSED: dict[object, bytes] = {}  # by content. Hydra asks for each file in every composition
_STACK = re.compile(r"defense/([\w/-]+(\+[\w/-]+)+)(\.yaml)?")


class FgnnConfigSource(FileConfigSource):
    """A folder that is given as `fgnn://FOLDER`."""

    @staticmethod
    def scheme() -> str:
        return "fgnn"

    def is_config(self, config_path: str) -> bool:
        if self.provider == _USERS:  # it is searched first, but only for components
            return config_path.removesuffix(".yaml") != "config" and super().is_config(config_path)
        return bool(_STACK.fullmatch(config_path)) or super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        from fgnn.experiment.config import stacks

        if stack := _STACK.fullmatch(config_path):
            config = OmegaConf.create(stacks.stack_file(stack[1]))
            return ConfigResult(self.provider, self.full_path(), config, {"package": "_global_"})
        path = Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml")
        if (key := (self.provider, path, path.read_bytes())) not in _PARSED:
            _PARSED[key] = pickle.dumps(self._filled(config_path, path))
        result: ConfigResult = pickle.loads(_PARSED[key])
        return result

    def _filled(self, config_path: str, path: Path) -> ConfigResult:
        from fgnn.experiment.config import filling

        try:
            result = super().load_config(config_path)
            content = OmegaConf.to_container(result.config)
            if not isinstance(content, dict):
                raise ValueError("it is a list")
        except (ValueError, OSError, ReaderError, OmegaConfBaseException) as error:
            reason = str(error).splitlines()[0]
            raise ConfigCompositionException(
                f"{path} cannot be read: {reason}. Write KEY: VALUE lines in UTF-8."
            ) from None
        is_global = result.header["package"] == "_global_"
        result.config = OmegaConf.create(filling.filled_file(config_path, content, is_global))
        return result


class FgnnSearchPath(SearchPathPlugin):
    """Reads the shipped conf/ through `FgnnConfigSource`, whichever program asks for it.

    fgnn itself names the folders of --config-dir in `FGNN_CONFIG_DIRS`. They go before conf/, or
    a component that fgnn adds would hide a user's namesake.
    """

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        users = os.environ.get("FGNN_CONFIG_DIRS")
        for place in search_path.get_path():
            folder = Path(place.path.removeprefix("file://")).resolve()
            if folder in _SHIPPED or (users and place.provider == "main"):
                place.path = f"fgnn://{folder}"
                OmegaConf.register_new_resolver("fgnn_root", _root, replace=True)
                OmegaConf.register_new_resolver("fgnn_sweeps", _sweeps, replace=True)
        for folder in reversed(json.loads(users or "[]")):
            search_path.prepend(_USERS, f"fgnn://{folder}", SearchPathQuery(provider="main"))


def _root() -> str:
    """The folder above the shipped conf/ and sweeps/."""
    from fgnn.storage import ROOT

    return str(ROOT)


def _sweeps() -> str:
    """A line for each shipped sweep, with its title, for the template of --help."""
    from fgnn.results.manifests import shipped_sweep

    names = sorted(path.stem for path in Path(_root(), "sweeps").glob("*.yaml"))
    width = max(map(len, names))
    lines = (f"{name:<{width}}  {shipped_sweep(name).get('title') or ''}" for name in names)
    return "\n".join(lines).replace("$", "$$")
