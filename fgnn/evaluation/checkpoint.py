"""Read trained weights from a file, and run no code that it names."""

import re
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from torch import Tensor, nn

from fgnn.errors import DataError
from fgnn.storage import is_intact

# Where training scripts and Lightning put the weights, beside the optimiser's state.
_STATE_KEYS = ("state", "state_dict", "model_state_dict", "model_state", "model", "net")
# What DataParallel, torch.compile and Lightning put before each name.
_WRAPPERS = re.compile(r"^(module|_orig_mod|model|net)\.")
_REMEDY = "Save the weights alone: torch.save(model.state_dict(), path)."


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The file's dictionary, with the weights under `state`, whichever usual layout it has."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Give a checkpoint.") from error
    except Exception as error:  # a damaged file raises errors of many kinds
        named = re.search(r"GLOBAL (\S+)", str(error))
        fault = f"holds a {named[1]}, which could run code when read" if named else "is damaged"
        raise DataError(f"{path} {fault}. {_REMEDY}") from error
    if isinstance(content, dict):
        # fgnn's own files have checksums, which others may be saved without.
        if {"format", "channels"} <= content.keys() and is_zipfile(path) and not is_intact(path):
            raise DataError(f"{path} is damaged. Repeat its run with save.model=true.")
        for state in (*map(content.get, _STATE_KEYS), content):
            if isinstance(state, dict) and any(isinstance(x, Tensor) for x in state.values()):
                return {"state": state} if state is content else content | {"state": state}
    raise DataError(f"{path} holds no weights by name. {_REMEDY}")


def load_weights(model: nn.Module, state: dict[str, Tensor], path: Path) -> None:
    """Give `model` exactly the weights `state`, which come from `path`."""
    while state.keys() != model.state_dict().keys() and all(map(_WRAPPERS.match, state)):
        state = {_WRAPPERS.sub("", key): x for key, x in state.items()}
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        details = " ".join(str(error).split()[5:])[:400]
        raise DataError(
            f"{path} does not fit {type(model).__name__}: give its own class and settings, and "
            f"the graph that it was trained on. {details}"
        ) from error
