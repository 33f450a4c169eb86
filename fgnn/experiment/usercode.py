"""Find the module in which a user keeps a model, an attack or a dataset."""

import os
import sys
from pathlib import Path

from hydra.core.global_hydra import GlobalHydra


def naming_keys(section: str) -> list[str]:
    """The keys that say what a part is. The others are its settings."""
    return [f"{section}._target_", *(["dataset.source"] if section == "dataset" else [])]


def make_importable(target: str) -> None:
    """Put the folder that holds the module of `target`, a dotted path, on `sys.path`.

    It goes last, so that the user's other files cannot take the place of a library.
    """
    module, dot, _ = target.partition(".")
    if not dot or not module.isidentifier() or module in sys.modules:
        return
    for folder in _folders():
        if (folder / f"{module}.py").is_file() or any((folder / module).rglob("*.py")):
            if str(folder) not in sys.path:
                sys.path.append(str(folder))
            return


def config_dirs() -> list[str]:
    """The --config-dir as it would be typed in the working directory."""
    return [f"--config-dir={os.path.relpath(folder)}" for folder in _given()]


def _folders() -> list[Path]:
    """The working directory, the --config-dir and the folder above it."""
    return [Path.cwd(), *_given(), *(folder.parent for folder in _given())]


def _given() -> list[Path]:
    hydra = GlobalHydra.instance()
    sources = hydra.config_loader().get_search_path().get_path() if hydra.is_initialized() else []
    return [Path(x.path.removeprefix("file://")) for x in sources if x.provider == "command-line"]
