"""Deep copies of users' objects, for which `copy.deepcopy` alone is not enough."""

import copy
from types import CellType, FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

T = TypeVar("T")

_MODULE_INTERNALS = {*vars(nn.Module()), "relaxed"}


def attributes_of(module: nn.Module) -> dict[str, Any]:
    """What `module` itself holds beside parameters and submodules: its buffers and settings."""
    plain = {key: x for key, x in vars(module).items() if key not in _MODULE_INTERNALS}
    return plain | dict(module._buffers)


def copy_of(original: T) -> T:
    """A deep copy of a module, a defence or an attack, in whatever state its use has left it.

    Activations that it has kept are detached. An attribute that cannot be copied, such as a log
    file, is shared. A lambda that refers to the original comes to refer to the copy.
    """
    parts = list(original.modules()) if isinstance(original, nn.Module) else [original]
    held = [(part, *item) for part in parts for item in getattr(part, "__dict__", {}).items()]
    memo: dict[int, Any] = {}
    with _DetachingCopies():
        try:
            duplicate = copy.deepcopy(original, memo)
        except (TypeError, RuntimeError):
            memo = {id(x): x for _, key, x in held if key != "_modules" and not _is_copyable(x)}
            duplicate = copy.deepcopy(original, memo)
    for part, key, value in held:
        if isinstance(value, FunctionType) and value.__closure__ and id(part) in memo:
            vars(memo[id(part)])[key] = _rebound(value, memo)
    return duplicate


def _is_copyable(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except (TypeError, RuntimeError):
        return False
    return True


def _rebound(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    """`function`, with each object of its closure replaced by its copy, if it has one."""
    contents = (cell.cell_contents for cell in function.__closure__ or ())
    cells = tuple(CellType(copies.get(id(x), x)) for x in contents)
    rebound = FunctionType(function.__code__, function.__globals__, None, None, cells)
    rebound.__defaults__, rebound.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return rebound


class _DetachingCopies(TorchFunctionMode):
    """PyTorch refuses to deep-copy tensors that have a history, and some sparse ones."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not (
            args[0].is_leaf and args[0].layout == torch.strided
        ):
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))
