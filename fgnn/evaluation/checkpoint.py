"""Read trained weights from a file, and run no code that it names."""

import re
from collections import Counter
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from torch import Tensor, nn
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from fgnn.errors import DataError
from fgnn.storage import is_intact

# Where training scripts and Lightning put the weights, beside the optimiser's state.
_STATE_KEYS = ("state", "state_dict", "model_state_dict", "model_state", "model", "net")
# What a training module holds beside its network, and which no prediction needs.
_OF_TRAINING = re.compile(r"(^|\.)[^.]*(criterion|loss|metric)[^.]*(\.|$)", re.IGNORECASE)
_REMEDY = "Save the weights alone: torch.save(model.state_dict(), path)."


class _Unread:
    """Takes the place of each class or function that a file names, such as NumPy's scalars."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The file's dictionary, with the weights under `state`, whichever usual layout it has."""
    try:
        with safe_globals([(_Unread, name) for name in _foreign_names(path)]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Give a checkpoint.") from error
    except Exception as error:  # a damaged file raises errors of many kinds
        named = re.search(r"GLOBAL (\S+)", str(error))
        fault = f"holds a {named[1]}, which could run code when read" if named else "is damaged"
        if "TorchScript" in str(error) or "_Unread" in str(error):
            fault = "holds objects that cannot be read without running code"
        raise DataError(f"{path} {fault}. {_REMEDY}") from error
    if isinstance(content, dict):
        # fgnn's own files have checksums, which others may be saved without.
        if {"format", "channels"} <= content.keys() and is_zipfile(path) and not is_intact(path):
            raise DataError(f"{path} is damaged. Repeat its run with save.model=true.")
        for state in (*map(content.get, _STATE_KEYS), content):
            if isinstance(state, dict) and any(isinstance(x, Tensor) for x in state.values()):
                return {"state": state} if state is content else content | {"state": state}
    raise DataError(f"{path} holds no weights by name. {_REMEDY}")


def _foreign_names(path: Path) -> list[str]:
    """Those that PyTorch refuses to load. It cannot list them in a file of its old format."""
    try:
        return get_unsafe_globals_in_checkpoint(path)
    except ValueError:
        return []


def load_weights(model: nn.Module, state: dict[str, Tensor], path: Path) -> None:
    """Give `model` exactly the weights `state`, which come from `path`, under any one prefix."""
    own = {_uncompiled(key): key for key in model.state_dict()}
    state = {_uncompiled(key): x for key, x in state.items()}
    unfit = f"{path} does not fit {type(model).__name__}"
    prefixes = Counter(k.removesuffix(x) for x in own for k in state if f".{k}".endswith(f".{x}"))
    prefix = max(prefixes, key=lambda x: (prefixes[x], -len(x)), default="")
    wanted = {prefix + name: key for name, key in own.items()}
    missing = [key for key in wanted if key not in state]
    spare = [key for key in state if key not in wanted and not _OF_TRAINING.search(key)]
    if missing or spare:
        faults = [f"lacks {_some(missing)}"] if missing else []
        faults += [f"has {_some(spare)}, for which the model has no place"] if spare else []
        raise DataError(
            f"{unfit}: it {', and '.join(faults)}. Give the class and the settings that wrote it, "
            "or save this model's weights alone. Another version of PyG may name them otherwise."
        )
    try:
        model.load_state_dict({key: state[name] for name, key in wanted.items()})
    except RuntimeError as error:
        details = " ".join(str(error).split()[5:])[:400]
        raise DataError(
            f"{unfit}: give its own settings, and the graph that it was trained on. {details}"
        ) from error


def _uncompiled(key: str) -> str:
    return key.replace("_orig_mod.", "")


def _some(keys: list[str]) -> str:
    return ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")
