"""Deep copies of users' objects, for which `copy.deepcopy` alone is not enough."""

import copy
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

T = TypeVar("T")

_MODULE_INTERNALS = {*vars(nn.Module()), "relaxed"}


def attributes_of(module: nn.Module) -> dict[str, Any]:
    """What `module` itself holds beside parameters and submodules: its buffers and settings."""
    plain = {key: x for key, x in vars(module).items() if key not in _MODULE_INTERNALS}
    return plain | dict(module._buffers.items())


def tensor_hooks(weight: Tensor) -> list[Any]:
    """The functions that `weight.register_hook` was given."""
    return list((weight._backward_hooks or {}).values())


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
        # A compiled module makes its own functions anew, and must not get the original's back.
        own = vars(memo[id(part)]) if id(part) in memo else {}
        if isinstance(value, FunctionType) and own.get(key) is value:
            own[key] = _rebound(value, memo)
    if isinstance(original, nn.Module) and isinstance(duplicate, nn.Module):
        _complete_weights(original, duplicate, memo)
    return duplicate


def _complete_weights(original: nn.Module, duplicate: nn.Module, copies: dict[int, Any]) -> None:
    """A deep copy drops the weights' hooks, and leaves TorchScript's tied to the original's."""
    for old, new in zip(original.parameters(), duplicate.parameters(), strict=False):
        if new is old or nn.parameter.is_lazy(new):
            continue
        if not new.is_leaf or new.requires_grad != old.requires_grad:
            new.detach_().requires_grad_(old.requires_grad)
        for hook in tensor_hooks(old) if new.requires_grad else []:
            new.register_hook(_rebound(hook, copies))


def _is_copyable(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except (TypeError, RuntimeError):
        return False
    return True


def _rebound(function: Any, copies: dict[int, Any]) -> Any:
    """`function`, with each object of its closure replaced by its copy, if it has one."""
    function = getattr(function, "_torchdynamo_orig_callable", function)  # torch.compile's
    if isinstance(function, MethodType):
        return MethodType(function.__func__, copies.get(id(function.__self__), function.__self__))
    if not isinstance(function, FunctionType) or not function.__closure__:
        return copies.get(id(function), function)
    contents = (cell.cell_contents for cell in function.__closure__)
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
