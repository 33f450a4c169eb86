"""Hydra, set up for fgnn's conf/ and the user's folders."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import env_override
from omegaconf import DictConfig

from fgnn.errors import SettingError
from fgnn.storage import ROOT


class Loader:
    """Says where Hydra finds its files.

    Args:
        config_dirs: Folders with the user's own components. Of two with one file, the last wins.
        config_path: A folder that takes the place of conf/.
        config_name: The primary file.
    """

    def __init__(
        self,
        config_dirs: Sequence[str | Path] = (),
        config_path: str | Path = ROOT / "conf",
        config_name: str = "config",
    ) -> None:
        if absent := [x for x in config_dirs if not os.path.isdir(x)]:
            raise SettingError(f"--config-dir {absent[0]} is no folder. Check its path.")
        self.config_dirs = list(dict.fromkeys(map(os.path.abspath, config_dirs)))
        self.config_path, self.config_name = os.path.abspath(config_path), config_name

    def compose(self, lines: Sequence[str]) -> DictConfig:
        """What Hydra makes of these overrides, with its own settings under `hydra`."""
        with self.started():
            return hydra.compose(self.config_name, list(lines), return_hydra_config=True)

    @contextmanager
    def started(self) -> Iterator[ConfigLoader]:
        """Start Hydra for the block, and give its own loader."""
        with self.searching(), hydra.initialize_config_dir(self.config_path, "fgnn", "1.3"):
            yield GlobalHydra.instance().config_loader()

    @contextmanager
    def searching(self) -> Iterator[None]:
        """A Hydra that starts in the block searches these folders. One that runs is set aside."""
        outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        try:
            with env_override({"FGNN_CONFIG_DIRS": json.dumps(self.config_dirs)}):  # for our plugin
                yield
        finally:
            GlobalHydra.instance().hydra = outer
