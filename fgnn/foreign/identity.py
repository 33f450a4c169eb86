"""Whose code an object is, and a hash that changes whenever its code or its content does."""

import hashlib
import inspect
import io
import os
import pickle
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from fgnn import reads
from fgnn.foreign.source import is_installed, sources_digest, sources_of

# A sweep gives each worker its own card and threads, and their runs must still pool.
_SET_FOR_WORKERS = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")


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

    The code counts as its files and all that they import. A user's own also counts as it is loaded,
    with the global variables and the environment variables that it names.
    """
    pickled = io.BytesIO()
    try:
        describer = _Describer(pickled)
        describer.dump(value)
        describer.dump(sources_digest(sources_of(describer.modules)))
    except Exception:  # whatever a user's object raises when it is pickled
        return None
    return hashlib.sha256(pickled.getvalue()).hexdigest()[:24]


class _Describer(pickle.Pickler):
    """Writes tensors by their content, and notes the `modules` of the foreign code in it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self._described: set[object] = set()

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
        if isinstance(x, CodeType):
            return x.co_code, x.co_consts, x.co_names
        if isinstance(x, ModuleType):
            self.modules.add(x.__name__)
            return x.__name__
        if not isinstance(x, type | FunctionType):
            return None
        self.modules.add(module := str(x.__module__))
        if x in self._described or is_installed(module):
            return f"{module}.{x.__qualname__}"
        self._described.add(x)
        reads.watch()
        return x.__qualname__, _of_class(x) if isinstance(x, type) else _of_function(x)


def _of_class(kind: type) -> list[object]:
    """Its bases, its own methods and its attributes."""
    found: list[object] = [kind.__bases__]
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", None) or getattr(member, "fget", member)
        if isinstance(member, FunctionType):
            # PyG adds methods of its own when a layer is first built.
            found += [member] if member.__module__ == kind.__module__ else []
        elif not (name.startswith(("__", "_abc_")) or hasattr(type(member), "__get__")):
            found.append((name, member))
    return found


def _of_function(function: FunctionType) -> list[object]:
    """Its bytecode, and what it reads beside its arguments, also in other modules of the user's."""
    names = sorted(_names(function.__code__))
    scopes = [function.__globals__]
    read: list[object] = [function.__code__, function.__defaults__, _closure(function)]
    for scope in scopes:
        if is_installed(scope["__name__"]):  # as for what a library's decorator returns
            continue
        for value in (scope[x] for x in names if x in scope and not x.startswith("__")):
            read.append(value)
            if isinstance(value, ModuleType) and not any(vars(value) is x for x in scopes):
                scopes.append(vars(value))
    if {"environ", "getenv"} & set(names):
        texts = [x for x in [*read, *_constants(function.__code__)] if isinstance(x, str)]
        named = [x for x in texts if x.isidentifier() and x not in _SET_FOR_WORKERS]
        read += [(x, os.environ[x]) for x in named if x in os.environ]
    return read


def _constants(code: CodeType) -> list[object]:
    nested = (_constants(x) if isinstance(x, CodeType) else [x] for x in code.co_consts)
    return [x for each in nested for x in each]


def _names(code: CodeType) -> set[str]:
    inner = (_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


def _closure(code: object) -> list[object]:
    return [cell.cell_contents for cell in getattr(code, "__closure__", None) or ()]


def _package(code: object) -> str:
    return str(getattr(code, "__module__", None) or getattr(code, "__name__", "")).partition(".")[0]
