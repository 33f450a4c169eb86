"""The defaults of fgnn's components, each of which is written once: in its class or function.

They are read from the source, since importing a component imports torch, which a report, `--help`
and a mistyped key do without. So a default that is a setting must be a literal.
"""

import ast
from contextlib import suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

TRAINING = "fgnn.training.settings.Training"

_Definition = ast.ClassDef | ast.FunctionDef


def defaults_of(target: object) -> dict[str, Any]:
    """The default arguments of what the dotted path `target` names, if that is fgnn's."""
    return deepcopy(_defaults_of(str(target)))


@cache
def _defaults_of(target: str) -> dict[str, Any]:
    module, node = _find(target)
    if isinstance(node, ast.FunctionDef):
        return _of_arguments(node.args)
    if node is None:
        return {}
    inherited = {k: x for base in _bases(module, node)[::-1] for k, x in defaults_of(base).items()}
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return (inherited if member.args.kwarg else {}) | _of_arguments(member.args)
    is_dataclass = any("dataclass" in ast.unparse(x) for x in node.decorator_list)
    return inherited | (_of_annotated(node, class_variables=False) if is_dataclass else {})


def training_of(target: object) -> dict[str, Any]:
    """The `train_settings` of one of fgnn's models: where it departs from the usual training."""
    module, node = _find(str(target))
    if not isinstance(node, ast.ClassDef):
        return {}
    own = _of_annotated(node, class_variables=True).get("train_settings")
    return own or next(filter(None, map(training_of, _bases(module, node))), {})


@cache
def _find(target: str) -> tuple[str, _Definition | None]:
    """The module that defines `target`, and the definition, through any imports."""
    module, _, name = target.rpartition(".")
    for node in _statements(module) if module.partition(".")[0] == "fgnn" else []:
        if isinstance(node, _Definition) and node.name == name:
            return module, node
        if isinstance(node, ast.ImportFrom) and any(x.name == name for x in node.names):
            return _find(f"{node.module}.{name}")
    return module, None


@cache
def _statements(module: str) -> list[ast.stmt]:
    path = Path(__file__).parents[1].joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_bytes()).body if path.is_file() else []


def _bases(module: str, node: ast.ClassDef) -> list[str]:
    return [f"{module}.{base.id}" for base in node.bases if isinstance(base, ast.Name)]


def _of_arguments(arguments: ast.arguments) -> dict[str, Any]:
    positional = arguments.args[len(arguments.args) - len(arguments.defaults) :]
    names = [x.arg for x in positional + arguments.kwonlyargs]
    return _literals(dict(zip(names, [*arguments.defaults, *arguments.kw_defaults], strict=True)))


def _of_annotated(node: ast.ClassDef, class_variables: bool) -> dict[str, Any]:
    found = {}
    for line in (x for x in node.body if isinstance(x, ast.AnnAssign)):
        if ("ClassVar" in ast.unparse(line.annotation)) == class_variables:
            options = {x.arg: x.value for x in getattr(line.value, "keywords", [])}  # of field()
            found[ast.unparse(line.target)] = options.get("default", line.value)
    return _literals(found)


def _literals(expressions: dict[str, Any]) -> dict[str, Any]:
    """Those that are literals, with a list for a tuple, as a configuration has it."""
    found = {}
    for name, expression in expressions.items():
        with suppress(ValueError):
            value = ast.literal_eval(expression)
            found[name] = list(value) if isinstance(value, tuple) else value
    return found
