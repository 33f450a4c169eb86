"""Whose code an object is, and a hash that changes whenever its code or its content does."""

import hashlib
import inspect
import io
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from fgnn.foreign.source import LIBRARIES, closure_of, modules_of, sources_digest, sources_of


def is_foreign(code: object) -> bool:
    """Whether a class or a function is another's than fgnn's."""
    return _package(code) != "fgnn"


def overrides(instance: object, base: type, *methods: str) -> bool:
    """Whether `instance` has another version than `base` of any of the `methods`."""
    return any(
        inspect.getattr_static(instance, name) is not inspect.getattr_static(base, name)
        for name in methods
    )


def digest(value: object) -> str | None:
    """A hash of all that `value` holds, and of its foreign code. None if that cannot be told.

    The code includes the files that it imports, and the values of their global variables, which may
    come from the environment or from a file of settings.
    """
    pickled = io.BytesIO()
    try:
        describer = _Describer(pickled)
        describer.dump(value)
        if sources := sources_of(describer.modules):
            describer.dump([sources_digest(sources), *map(_variables, sorted(sources))])
    except Exception:  # whatever a user's object raises when it is pickled
        return None
    return hashlib.sha256(pickled.getvalue()).hexdigest()[:24]


class _Describer(pickle.Pickler):
    """Writes tensors by their content, and notes the `modules` of the foreign code in it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def persistent_id(self, x: Any) -> object:
        if torch.nn.parameter.is_lazy(x):
            return "lazy"
        if isinstance(x, Tensor):
            if x.layout != torch.strided:
                entries = x.detach().to_sparse_coo().coalesce()
                return x.shape, entries.indices(), entries.values()
            content = x.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return f"{x.dtype} {x.shape} {hashlib.sha256(content.data).hexdigest()}"
        if isinstance(x, set | frozenset):
            return sorted(x, key=repr)
        if not isinstance(x, type | FunctionType):
            return None
        if _package(x) in LIBRARIES:
            return f"{x.__module__}.{x.__qualname__}"
        self.modules |= modules_of(x)
        line = x.__code__.co_firstlineno if isinstance(x, FunctionType) else None
        return x.__qualname__, line, getattr(x, "__defaults__", None), closure_of(x)


def _package(code: object) -> str:
    return str(getattr(code, "__module__", None) or getattr(code, "__name__", "")).partition(".")[0]


def _variables(name: str) -> dict[str, object]:
    """The global variables of a user's module, if it is loaded. An installed one has none."""
    module = sys.modules.get(name)
    if module is None or name == "fgnn" or "-packages" in str(module.__file__):
        return {}
    return {
        key: x
        for key, x in vars(module).items()
        if not (key.startswith("__") or callable(x) or isinstance(x, ModuleType))
    }
