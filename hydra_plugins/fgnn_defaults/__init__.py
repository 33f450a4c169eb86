"""Lets Hydra read fgnn's YAML files with the defaults of the classes that they name.

Every Hydra program imports this, so it imports fgnn only when it meets fgnn's own folder.
"""

from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource  # has no public name
from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

_HOME = Path(__file__).resolve().parents[2]
_SHIPPED = (_HOME / "conf", _HOME / "fgnn/_bundled/conf")  # in a checkout, and in a wheel


class FgnnConfigSource(FileConfigSource):
    """A folder that is given as `fgnn://FOLDER`."""

    @staticmethod
    def scheme() -> str:
        return "fgnn"

    def load_config(self, config_path: str) -> ConfigResult:
        from fgnn.experiment.config.filling import filled_file

        result = super().load_config(config_path)
        content = OmegaConf.to_container(result.config)
        if isinstance(content, dict):
            is_global = result.header["package"] == "_global_"
            result.config = OmegaConf.create(filled_file(config_path, content, is_global))
        return result


class FgnnSearchPath(SearchPathPlugin):
    """Reads the shipped conf/ through `FgnnConfigSource`, whichever program asks for it."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for place in search_path.get_path():
            if (folder := Path(place.path.removeprefix("file://")).resolve()) in _SHIPPED:
                place.path = f"fgnn://{folder}"
