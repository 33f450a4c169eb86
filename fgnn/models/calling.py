"""Call a user's module on a graph, in the way that its `forward` asks for."""

import inspect
import sys
from contextlib import AbstractContextManager, nullcontext
from inspect import Parameter
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fgnn.errors import SettingError
from fgnn.graph.attributes import copied
from fgnn.graph.fields import Fields

_WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights", "edge_w", "ew", "w")
_FEATURES = ("x", "features", "feats", "feat", "h")
_GRAPHS = ("data", "batch", "graph", "g")
# Other names for the graph of each node, and for how many graphs a batch has.
_MEMBERSHIP = ("b", "batches", "batch_idx", "batch_index", "batch_vec", "batch_vector", "graph_ids")
_EDGE_FEATURES = ("e", "edge_feat", "edge_feats", "edge_features", "bonds", "bond_features")
_COUNTS = ("batch_size", "n_graphs", "size")
# Third arguments that are known to mean something else than the edges' values.
_NOT_OF_EDGES = ("batch", "size", "mask")


def call_with_graph(module: nn.Module, fields: Fields) -> Any:
    """Call `module` on copies of a graph's `fields`, which it may therefore edit in place.

    Its `forward` takes a PyG `Data`, or else each argument gets the field that it names. The first
    two may have any name, and then get the features and the edges.
    """
    parameters = _parameters(module, is_batch(fields))
    with _uncompiled(), _StableSorts() if is_batch(fields) else nullcontext():
        if _takes_data(parameters, fields) or getattr(module, "takes_batch", False):
            return module(as_data(fields))
        names = _bound(module, parameters, fields)
        positional: list[Any] = []
        named = {}
        for place, parameter in enumerate(parameters):
            if (name := names[place]) is None:
                continue
            value = copied(fields[name]) if name in fields else _ones(fields)
            if place == len(positional) and parameter.kind != Parameter.KEYWORD_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return module(*positional, **named)


def is_batch(fields: Fields) -> bool:
    """Whether the `fields` are those of graphs that are each to be classified."""
    return "num_graphs" in fields


def takes_weights(module: nn.Module) -> bool:
    """Whether `call_with_graph` has a way to pass edge weights. The module may yet ignore them."""
    parameters = _parameters(module)
    return _takes_data(parameters, {}) or any(
        x.name in _WEIGHTS or _is_matrix(x.name) for x in parameters[1:]
    )


def as_data(fields: Fields) -> Any:
    """A PyG `Data` or `Batch` with copies of the `fields`."""
    from torch_geometric.data import Batch, Data

    if is_batch(fields):  # it counts its graphs by `ptr`
        return Batch(**copied({name: x for name, x in fields.items() if name != "num_graphs"}))
    return Data(**copied(fields))


def _bound(module: nn.Module, parameters: list[Parameter], fields: Fields) -> list[str | None]:
    """For each of the `parameters`, the name of its field, or None to leave it at its default."""
    names = [_field_for(place, x, fields) for place, x in enumerate(parameters)]
    for place, parameter in enumerate(parameters):
        if names[place] is not None:
            continue
        is_required, is_weight = parameter.default is Parameter.empty, parameter.name in _WEIGHTS
        if place == 2 and (is_required or parameter.default is None):
            _refuse_unclear(module, parameter, {k: x for k, x in fields.items() if k not in names})
        if is_required and is_weight and "edge_index" in fields:
            names[place] = "edge_weight"
        elif is_required:
            example = "T.ToSparseTensor(), after any normalisation"
            raise SettingError(
                f"{type(module).__name__}.forward needs {parameter.name}, and the data has only "
                f"{', '.join(sorted(fields))}. Name the argument as the attribute that it takes. "
                "If that is derived from the graph, give the code that derives it as `transform`"
                + (f", such as {example}." if _is_matrix(parameter.name) else ".")
            )
    return names


def _field_for(place: int, parameter: Parameter, fields: Fields) -> str | None:
    if parameter.name in fields:
        return parameter.name
    if place == 0:
        return "x"
    if _is_matrix(parameter.name):
        choices = ["adj_t", "adj"]
    elif parameter.name in _WEIGHTS:
        choices = ["edge_weight"]
    elif place == 1 and (parameter.default in (None, Parameter.empty)):
        choices = ["edge_index", "adj_t"]
    elif is_batch(fields) and parameter.name in (*_MEMBERSHIP, *_COUNTS):
        choices = ["num_graphs" if parameter.name in _COUNTS else "batch"]
    elif is_batch(fields) and parameter.name in _EDGE_FEATURES:
        choices = ["edge_attr"]
    else:
        choices = []
    return next((name for name in choices if name in fields), None)


def _refuse_unclear(module: nn.Module, third: Parameter, unused: Fields) -> None:
    """An owner who calls `model(x, edge_index, data.edge_attr)` may have named it anything."""
    spare = [k for k in ("edge_attr", "edge_type") if isinstance(unused.get(k), Tensor)]
    if third.name in _WEIGHTS and third.kind != Parameter.POSITIONAL_ONLY:
        spare = [k for k in spare if k == "edge_attr" and unused[k].numel() == len(unused[k])]
    if spare and third.name not in (*_NOT_OF_EDGES, "edge_attr", "edge_type"):
        raise SettingError(
            f"The data has {spare[0]}, and fgnn cannot tell whether that is the third argument of "
            f"{type(module).__name__}.forward. If so, give both one name; if not, delete it from "
            "the data. A `transform` can do either."
        )


def _parameters(module: nn.Module, of_graphs: bool = False) -> list[Parameter]:
    """Those of `forward`. Where it does not tell, as with `*args`, PyG's order is assumed."""
    forward: Any = getattr(module, "_orig_mod", module).forward  # torch.compile
    if schema := getattr(forward, "schema", None):  # TorchScript
        return [
            Parameter(x.name, Parameter.POSITIONAL_OR_KEYWORD, default=_default_of(x))
            for x in schema.arguments[1:]
        ]
    if names := getattr(getattr(module, "signature", None), "param_dict", None):  # PyG's Sequential
        return [Parameter(x, Parameter.POSITIONAL_OR_KEYWORD) for x in names]
    parameters = list(inspect.signature(forward).parameters.values())
    if any(x.kind == Parameter.VAR_POSITIONAL for x in parameters[:3]):
        usual = inspect.signature(lambda x, edges, weight=None, /: None)
        usual = inspect.signature(lambda x, edges, batch, /: None) if of_graphs else usual
        return list(usual.parameters.values())
    return [x for x in parameters if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)]


def _default_of(argument: Any) -> Any:
    return argument.default_value if argument.has_default_value() else Parameter.empty


def _takes_data(parameters: list[Parameter], fields: Fields) -> bool:
    if len(parameters) == 1:
        name = parameters[0].name
        return name in _GRAPHS or not (name in _FEATURES or name in fields)
    if not parameters or parameters[0].name not in _GRAPHS:
        return False
    return parameters[1].default is not Parameter.empty and "edge" not in parameters[1].name


def _is_matrix(name: str) -> bool:
    return name.lower().startswith("adj") or name.lower().endswith("adj") or name in ("A", "a")


def _ones(fields: Fields) -> Tensor:
    """[edges]: the weights of an unweighted graph."""
    x, edge_index = fields["x"], fields["edge_index"]
    is_float = x is not None and x.is_floating_point()
    return torch.ones_like(edge_index[0], dtype=x.dtype if is_float else torch.float32)


def _uncompiled() -> AbstractContextManager[Any]:
    """A compiled module would be compiled anew for each copy of it, and for each size of graph."""
    is_loaded = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_loaded else nullcontext()


class _StableSorts(TorchFunctionMode):
    """Ties keep their order, which an unstable sort lets the other graphs of a batch decide.

    `TopKPooling` meets such ties between the symmetric atoms of any molecule.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.sort, torch.argsort, Tensor.sort, Tensor.argsort):
            named = dict(zip(("dim", "descending"), args[1:], strict=False))
            return func(*args[:1], **named | (kwargs or {}) | {"stable": True})
        return func(*args, **kwargs or {})
