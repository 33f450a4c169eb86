"""Find the module in which a user keeps a model, an attack, a defence or a dataset."""

import sys
from pathlib import Path


def names_code(key: str) -> bool:
    """Whether a dotted key says what a part is, at any depth. The other keys are its settings."""
    return key.endswith("._target_") or key == "dataset.source"


def make_importable(target: str, config_dirs: list[str]) -> None:
    """Put the folder that holds the module of `target`, a dotted path, on `sys.path`.

    It is looked for in the working directory, in `config_dirs`, and in the folder above each.
    It goes last, so that the user's other files cannot take the place of a library.
    """
    module, dot, _ = target.partition(".")
    if not dot or not module.isidentifier() or module in sys.modules:
        return
    for folder in [Path.cwd(), *(y for x in map(Path, config_dirs[::-1]) for y in (x, x.parent))]:
        if (folder / f"{module}.py").is_file() or any((folder / module).rglob("*.py")):
            if str(folder) not in sys.path:
                sys.path.append(str(folder))
            return
