"""Whose code an object is, and hashes that change whenever its code or its content does."""

import hashlib
import inspect
import io
import pickle
import sys
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

# Packages that no user edits.
_STABLE = {"fgnn", "torch", "numpy", "scipy", *sys.stdlib_module_names}
_THIS_PROCESS = uuid.uuid4().hex

_hashes: dict[tuple[object, ...], str | None] = {}


def is_foreign(code: object) -> bool:
    """Whether a class or a function is another's than fgnn's."""
    return _package(code) != "fgnn"


def overrides(instance: object, base: type, *methods: str) -> bool:
    """Whether `instance` has another version than `base` of any of the `methods`."""
    return any(
        inspect.getattr_static(instance, name) is not inspect.getattr_static(base, name)
        for name in methods
    )


def code_revision(code: object, own_revision: int, *modules: ModuleType) -> int | str:
    """A hash of the files that define a user's class or function.

    Args:
        code: Its bases count too, and so does whatever it decorates.
        own_revision: What stands in for the hash if `code` is fgnn's own.
        *modules: Further modules whose files count.
    """
    if not (is_foreign(code) or modules):
        return own_revision
    # Code that was typed into a notebook has no file, so there is no telling what it was.
    return _source_hash(code, *modules) or f"{_THIS_PROCESS}-{id(code)}"


def digest(value: object) -> str | None:
    """A hash of all that `value` holds, and of its foreign code. None if that cannot be told."""
    pickled = io.BytesIO()
    try:
        _Describer(pickled).dump(value)
    except Exception:  # whatever a user's object raises when it is pickled
        return None
    return hashlib.sha256(pickled.getvalue()).hexdigest()[:24]


class _Describer(pickle.Pickler):
    """Writes tensors by their content and code by its source, where pickle has only addresses."""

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
        if _package(x) in _STABLE:
            return f"{x.__module__}.{x.__qualname__}"
        # A script's classes read its variables, which no file records.
        if x.__module__ == "__main__" or (source := _source_hash(x)) is None:
            raise pickle.PicklingError
        line = x.__code__.co_firstlineno if isinstance(x, FunctionType) else None
        return x.__qualname__, line, source, getattr(x, "__defaults__", None), _closure(x)


def _package(code: object) -> str:
    return str(getattr(code, "__module__", None) or getattr(code, "__name__", "")).partition(".")[0]


def _closure(code: object) -> list[object]:
    return [cell.cell_contents for cell in getattr(code, "__closure__", None) or ()]


def _source_hash(*roots: object) -> str | None:
    if roots not in _hashes:  # a later edit does not reach code that is loaded
        try:
            sources = [x for root in roots for x in _definitions(root, [])]
            files = dict.fromkeys(Path(inspect.getfile(x)) for x in sources)
            _hashes[roots] = hashlib.sha256(b"".join(x.read_bytes() for x in files)).hexdigest()
        except (OSError, TypeError):
            _hashes[roots] = None
    return _hashes[roots]


def _definitions(code: Any, seen: list[object]) -> Iterator[Any]:
    """The foreign classes, functions and modules that make up `code`, through any decorators."""
    if any(code is x for x in seen):
        return
    seen.append(code)
    if isinstance(code, type | FunctionType | ModuleType) and _package(code) not in _STABLE:
        yield code
    inner = [getattr(code, "__wrapped__", None), code.func if isinstance(code, partial) else None]
    for each in (*getattr(code, "__mro__", ())[1:], *inner, *_closure(code)):
        if callable(each):
            yield from _definitions(each, seen)
