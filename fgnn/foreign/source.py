"""The source behind a user's class or function: its file, and all that it imports in turn."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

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
        if files := _installed_files(package):
            found[package], imported = _read_package(files)
            # PyG's optional imports reach half of what is installed, and its layers need none.
            queue += [] if package == "torch_geometric" else filter(is_installed, imported)
        elif (spec := _spec(name)) and spec.has_location:
            found[name] = _read(name, spec)
            if str(spec.origin).endswith(".py"):
                queue += [package, *_imports(found[name], spec.parent)]
            queue.append(name.rpartition(".")[0] or name)
    return found


def is_installed(module: str) -> bool:
    """Whether it is of one of the `LIBRARIES`, or of a package that pip has copied into place."""
    package = module.partition(".")[0]
    return package in LIBRARIES or (package != "__main__" and bool(_installed_files(package)))


def sources_digest(sources: dict[str, bytes]) -> str:
    parts = (name.encode() + hashlib.sha256(sources[name]).digest() for name in sorted(sources))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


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


def _installed_files(package: str) -> tuple[str, ...]:
    """The folders of an installed package, or its one file. Empty for any other."""
    if (spec := _spec(package)) is None:
        return ()
    places = tuple(spec.submodule_search_locations or [str(spec.origin)])
    return places if Path(places[0]).parent.name in ("site-packages", "dist-packages") else ()


@cache
def _read_package(places: tuple[str, ...]) -> tuple[bytes, list[str]]:
    """A digest of an installed package's files, and the packages that they import at their tops."""
    files = (x for p in map(Path, places) for x in (sorted(p.rglob("*.py")) if p.is_dir() else [p]))
    source = b"\n".join(x.read_bytes() for x in files)
    imported = set(re.findall(rb"\n(?:import|from) (\w+)", b"\n" + source))
    return hashlib.sha256(source).digest(), sorted(x.decode() for x in imported)


@cache
def _imports(source: bytes, package: str) -> list[str]:
    """All that a module of that `package` may import. Some of the names are not modules'."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # so it cannot be imported either
        return []
    nodes = [node for x in statements if not _is_for_scripts(x) for node in ast.walk(x)]
    names = [x.name for node in nodes if isinstance(node, ast.Import) for x in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [module, *(f"{module}.{x.name}" for x in node.names)]
        elif isinstance(node, ast.Call):
            names += _called_imports(node)
    return names


def _is_for_scripts(statement: ast.stmt) -> bool:
    """Whether it runs only when its file is the program, as a training loop beside a model does."""
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "__name__ == '__main__'"
    return isinstance(statement, ast.FunctionDef) and statement.name == "main"


def _called_imports(call: ast.Call) -> list[str]:
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    name = getattr(call.args[0], "value", None) if call.args else None
    if function in _IMPORTERS and isinstance(name, str) and not name.startswith("."):
        return [name]
    if function in _IMPORTERS | _LOADERS:
        raise UnknownCodeError
    return []
