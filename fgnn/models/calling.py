"""Call a user's module on a graph, in the way that its `forward` asks for."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from torch import Tensor, nn

_WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_FEATURES = ("x", "features", "feats", "feat", "h")
_GRAPHS = ("data", "batch", "graph", "g")
# Third arguments that are known to mean something else than weights.
_NOT_WEIGHTS = ("batch", "size", "mask")


def call_with_graph(
    module: nn.Module, x: Tensor, edge_index: Tensor, edge_weight: Tensor, is_weighted: bool
) -> Any:
    """Call `module` on copies of a graph's tensors, which it may therefore edit in place.

    Args:
        module: Its `forward` takes `(x, edge_index[, edge_weight])`, a PyG `Data`, or `x` alone.
        x: [nodes, features].
        edge_index: [2, edges].
        edge_weight: [edges]. A module that has no argument for them does not get them.
        is_weighted: If false, the weights are all 1, and are passed only where they are required.
    """
    x, edge_index, edge_weight = x.clone(), edge_index.clone(), edge_weight.clone()
    parameters = _parameters(module)
    if _takes_data(parameters):
        from torch_geometric.data import Data

        weights = {"edge_weight": edge_weight} if is_weighted else {}
        return module(Data(x=x, edge_index=edge_index, **weights))
    if len(parameters) == 1:
        return module(x)
    slot = _weight_parameter(module, parameters)
    if slot is None or not (is_weighted or slot.default is Parameter.empty):
        return module(x, edge_index)
    if slot.kind == Parameter.POSITIONAL_ONLY:
        return module(x, edge_index, edge_weight)
    return module(x, edge_index, **{slot.name: edge_weight})


def takes_weights(module: nn.Module) -> bool:
    """Whether `call_with_graph` has a way to pass edge weights. The module may yet ignore them."""
    parameters = _parameters(module)
    return _takes_data(parameters) or _weight_parameter(module, parameters) is not None


def _parameters(module: nn.Module) -> list[Parameter]:
    """Those of `forward`. Where it does not tell, as with `*args`, PyG's order is assumed."""
    forward: Callable[..., Any] = getattr(module, "_orig_mod", module).forward  # torch.compile
    try:
        parameters = list(inspect.signature(forward).parameters.values())
    except ValueError:  # TorchScript
        parameters = list(inspect.signature(lambda *args: None).parameters.values())
    if any(x.kind == Parameter.VAR_POSITIONAL for x in parameters[:3]):
        return list(inspect.signature(lambda x, edges, weight=None, /: None).parameters.values())
    return [x for x in parameters if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)]


def _takes_data(parameters: list[Parameter]) -> bool:
    if len(parameters) == 1:
        return parameters[0].name not in _FEATURES
    if not parameters or parameters[0].name not in _GRAPHS:
        return False
    return parameters[1].default is not Parameter.empty and "edge" not in parameters[1].name


def _weight_parameter(module: nn.Module, parameters: list[Parameter]) -> Parameter | None:
    """By its name, or else the third, unless that is a switch or an argument of PyG's own."""
    if named := [x for x in parameters[2:] if x.name in _WEIGHTS]:
        return named[0]
    if len(parameters) < 3 or type(module).__module__.startswith("torch_geometric.nn.conv"):
        return None
    third = parameters[2]
    is_tensor = third.default is None or third.default is Parameter.empty
    return third if is_tensor and third.name not in _NOT_WEIGHTS else None
