"""The source behind a user's class or function: its file, and all that it imports in turn."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import fgnn

# No user edits these. A cache's key and a result's provenance have their versions.
LIBRARIES = {"fgnn", "torch", "numpy", "scipy", *sys.stdlib_module_names}
_IMPORTERS = {"import_module", "__import__"}
# Calls that run code which no import statement names.
_LOADERS = {"exec", "run_path", "run_module", "spec_from_file_location", "SourceFileLoader"}
_LOADERS |= {"instantiate", "get_class", "get_method", "get_object", "locate", "resolve_name"}

_loaded: dict[str, tuple[ModuleSpec, bytes]] = {}


class UnknownCodeError(Exception):
    """No file tells what some code does: it was typed in, or it chooses its imports as it runs."""


def code_digest(*roots: object) -> str | None:
    """A digest of the source behind some classes, functions or modules. None if it is unknown."""
    try:
        return sources_digest(sources_of(name for x in roots for name in modules_of(x)))
    except UnknownCodeError:
        return None


def modules_of(code: object) -> set[str]:
    """The modules that define `code`, its bases and whatever it decorates."""
    return {
        x.__name__ if isinstance(x, ModuleType) else x.__module__ for x in _definitions(code, [])
    }


def sources_of(modules: Iterable[str]) -> dict[str, bytes]:
    """The source of the `modules` and of all that they import, also within functions, by name.

    An installed package stands as one digest of its files. Of the `LIBRARIES` only fgnn counts, by
    its version. It raises `UnknownCodeError`.
    """
    found: dict[str, bytes] = {}
    queue, seen = list(modules), set[str]()
    for name in queue:
        package = name.partition(".")[0]
        if package == "fgnn":
            found[package] = fgnn.__version__.encode()
        if name in seen or package in LIBRARIES:
            continue
        seen.add(name)
        if name == "__main__" or (name in sys.modules and _spec(name) is None):
            raise UnknownCodeError  # a script's classes read its variables, which no file records
        if (top := _spec(package)) and (files := _installed_files(top)):
            found[package] = _package_digest(files)
        elif (spec := _spec(name)) and spec.has_location:
            found[name] = _read(name, spec)
            if str(spec.origin).endswith(".py"):
                queue += [package, *_imports(found[name], spec.parent)]
            queue.append(name.rpartition(".")[0] or name)
    return found


def sources_digest(sources: dict[str, bytes]) -> str:
    parts = (name.encode() + hashlib.sha256(sources[name]).digest() for name in sorted(sources))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def closure_of(code: object) -> list[object]:
    return [cell.cell_contents for cell in getattr(code, "__closure__", None) or ()]


def _definitions(code: Any, seen: list[object]) -> Iterator[Any]:
    if any(code is x for x in seen):
        return
    seen.append(code)
    is_definition = isinstance(code, type | FunctionType | ModuleType)
    yield code if is_definition else type(code)
    inner = [inspect.getattr_static(code, "__wrapped__", None)]
    inner.append(code.func if isinstance(code, partial) else None)
    for each in (*getattr(code, "__mro__", ())[1:], *inner, *closure_of(code)):
        if callable(each):
            yield from _definitions(each, seen)


def _spec(name: str) -> ModuleSpec | None:
    """Where a module is, or would be. Nothing is imported. None for what is no module."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return find_spec(name)
    parent = _spec(name.rpartition(".")[0])
    folders = parent and parent.submodule_search_locations
    return PathFinder.find_spec(name, list(folders)) if folders else None


def _read(name: str, spec: ModuleSpec) -> bytes:
    """A loaded module is read once, as a later edit does not reach it."""
    if name in _loaded and _loaded[name][0] is spec:
        return _loaded[name][1]
    try:
        source = Path(str(spec.origin)).read_bytes()
    except OSError as error:
        raise UnknownCodeError from error
    _loaded[name] = spec, source
    return source


def _installed_files(package: ModuleSpec) -> tuple[str, ...]:
    """The folders of a package that pip has copied into place, or its one file."""
    places = tuple(package.submodule_search_locations or [str(package.origin)])
    is_installed = Path(places[0]).parent.name in ("site-packages", "dist-packages")
    return places if is_installed else ()


@cache
def _package_digest(places: tuple[str, ...]) -> bytes:
    files = (x for p in map(Path, places) for x in (sorted(p.rglob("*.py")) if p.is_dir() else [p]))
    return hashlib.sha256(b"".join(x.read_bytes() for x in files)).digest()


@cache
def _imports(source: bytes, package: str) -> list[str]:
    """All that a module of that `package` may import. Some of the names are not modules'."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # so it cannot be imported either
        return []
    names = [x.name for node in nodes if isinstance(node, ast.Import) for x in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [module, *(f"{module}.{x.name}" for x in node.names)]
        elif isinstance(node, ast.Call):
            names += _called_imports(node)
    return names


def _called_imports(call: ast.Call) -> list[str]:
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    name = getattr(call.args[0], "value", None) if call.args else None
    if function in _IMPORTERS and isinstance(name, str) and not name.startswith("."):
        return [name]
    if function in _IMPORTERS | _LOADERS:
        raise UnknownCodeError
    return []
