"""A fractional model whose vector field is any PyG layer."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from fgnn.errors import SettingError
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.fields import fields_of
from fgnn.models.calling import call_with_graph, takes_weights
from fgnn.models.continuous import ContinuousModel
from fgnn.solvers.integrate import Solver
from fgnn.solvers.schemes import Field

DEFAULT_SOLVER = Solver(beta=0.6, T=4, step_size=1)
DEFAULT_WIDTH = 64


class FractionalGNN(ContinuousModel):
    """D^β X = field(X, edge_index, edge_weight), in the frame of Kang et al. (2024).

        dropout → linear → batch norm → solve to T → ReLU → dropout → linear

    Nothing is added to the field: for a diffusion, let it subtract X itself.

    Examples:
        >>> FractionalGNN(1433, 7, field=GCNConv(32, 32), solver=Solver(0.6, 4, 1))
        >>> FractionalGNN(1433, 7, field=partial(GATConv, heads=4, concat=False))

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        field: A module that maps X [nodes, hidden] to the same shape, and takes `(x, edge_index)`
            with or without `edge_weight`. Or a class or function that makes one: it gets `hidden`
            for each of `in_channels`, `out_channels` and `channels` that it takes, unless
            `functools.partial` has set it.
        solver: The order β, the end time T, the step size and the method.
        hidden: The width of the state X. By default the width that `field` states, or else 64.
        input_dropout: Dropout on the input features.
        dropout: Dropout on the final state.
        learn_beta: Train β too, starting at the solver's.
    """

    has_attention = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        field: nn.Module | Callable[..., nn.Module],
        solver: Solver = DEFAULT_SOLVER,
        hidden: int | None = None,
        input_dropout: float = 0.4,
        dropout: float = 0.4,
        learn_beta: bool | None = None,
    ) -> None:
        if not callable(field):
            raise SettingError(f"`field` is {field!r}: give a module, such as GCNConv(64, 64).")
        hidden = _stated_width(field) if hidden is None else hidden
        frame: dict[str, Any] = {"input_dropout": input_dropout, "dropout": dropout}
        super().__init__(in_channels, out_channels, solver, hidden, learn_beta=learn_beta, **frame)
        self.field = field if isinstance(field, nn.Module) else _build(field, hidden)

    def equation(
        self, x0: Tensor, adjacency: SparseMatrix, attention: object = None
    ) -> tuple[Field, Tensor]:
        if not takes_weights(self.field):  # weight 0 is no edge, which is how GNNGuard prunes
            adjacency = adjacency.keep(adjacency.values > 0)
        graph, width = Graph(x0, adjacency), x0.shape[1]
        edges = fields_of(graph)
        remedy = (
            f"Give it {width} channels in and out, or change `hidden`. Concatenated heads multiply "
            "the output's width: turn the layer's concat off, or divide its output among the heads."
        )

        def field(t: Tensor, x: Tensor) -> Tensor:
            try:
                out = call_with_graph(self.field, edges | {"x": x})
            except RuntimeError as error:
                if "shapes cannot be multiplied" not in str(error):
                    raise
                raise SettingError(
                    f"`field` cannot take a state of width hidden={width}: {error}. {remedy}"
                ) from error
            if not isinstance(out, Tensor):
                raise SettingError(f"`field` returned a {type(out).__name__}: return one tensor.")
            if out.shape != x.shape:
                raise SettingError(
                    f"`field` maps a state of shape {list(x.shape)} to {list(out.shape)}, but a "
                    f"derivative has the state's shape. {remedy}"
                )
            return out

        return field, x0


def _build(make: Callable[..., nn.Module], width: int) -> nn.Module:
    signature, preset = inspect.signature(make), _preset_arguments(make)
    names = {"in_channels", "out_channels", "channels"} & signature.parameters.keys()
    widths = dict.fromkeys(names - preset.keys(), width)
    try:
        signature.bind(**widths)
    except TypeError as error:
        raise SettingError(
            f"`field` cannot be built from its widths alone: {error}. Give its other arguments."
        ) from error
    if not isinstance(module := make(**widths), nn.Module):
        raise SettingError(f"`field` made a {type(module).__name__}: it must make a torch module.")
    return module


def _preset_arguments(make: Callable[..., nn.Module]) -> Mapping[str, Any]:
    if not isinstance(make, partial):
        return {}
    try:
        return inspect.signature(make.func).bind_partial(*make.args).arguments | make.keywords
    except TypeError as error:
        raise SettingError(f"`field` does not take its arguments: {error}.") from error


def _stated_width(field: nn.Module | Callable[..., nn.Module]) -> int:
    """The first layer's input width or, if that is lazy, the last layer's output width."""
    layers = list(_layer_widths(field)) if isinstance(field, nn.Module) else []
    layers = layers or [_widths(_preset_arguments(field))]
    return layers[0][0] or layers[-1][1] or DEFAULT_WIDTH


def _layer_widths(module: nn.Module) -> Iterator[tuple[int, int]]:
    """Those of the outermost layers that state any."""
    if any(own := _widths(vars(module))):
        yield own
    else:
        for child in module.children():
            yield from _layer_widths(child)


def _widths(settings: Mapping[str, Any]) -> tuple[int, int]:
    """The input and the output width, by PyG's and PyTorch's names. An unstated one is 0."""

    def stated(*names: str) -> int:
        return next((x for x in map(settings.get, names) if isinstance(x, int) and x > 0), 0)

    heads = (stated("heads") if settings.get("concat", True) else 1) or 1
    inputs = stated("in_channels", "in_features", "channels")
    return inputs, heads * stated("out_channels", "out_features")
