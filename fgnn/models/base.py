"""What every model shares, and how any module gives its logits and its loss on a graph."""

import inspect
from collections.abc import Callable
from itertools import chain
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from fgnn.errors import TASKS, SettingError
from fgnn.foreign import is_foreign
from fgnn.graph import Graph, Graphs
from fgnn.graph.fields import Fields, fields_of, graph_of
from fgnn.models.calling import call_with_graph, is_batch

CONTRACT = (
    "A model's forward takes a PyG Data, or x, edge_index and other attributes by their names, and "
    "returns logits [nodes, classes], alone or first in a tuple, or for two classes one logit for "
    f"each node. {TASKS}"
)
GRAPH_CONTRACT = (
    "A graph classifier's forward takes a PyG Batch, or x, edge_index, batch and other attributes "
    "by their names, and returns logits [graphs, classes], or for two classes one logit for each "
    "graph. It gets the numbers that have a row for each node or edge, or one shape in all graphs; "
    "derive others in `transform`. To part the graphs, let it use unbatch or to_dense_batch."
)


class GraphModel(nn.Module):
    """A node classifier that keeps no graph, and can be called as any PyG module is."""

    version: ClassVar[int] = 1  # of its outcome, which each result records
    train_settings: ClassVar[dict[str, Any]] = {}  # where its training departs from `Training`

    # An attack sets this. A hard choice then keeps its value, but gets a soft one's gradient.
    relaxed = False

    def forward(
        self, x: Any, edge_index: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Return logits [nodes, classes]. `x` may be dense or sparse, or else a PyG `Data`."""
        if edge_index is None:
            return self.logits(Graph.from_edges(x.x, x.edge_index, x.edge_weight))
        return self.logits(Graph.from_edges(x, edge_index, edge_weight))

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """Logits [nodes, classes] for `nodes`, by default all. Reuses what `graph` has derived."""
        raise NotImplementedError

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        """What training minimises for the training `nodes` and their `labels`, both [examples]."""
        return cross_entropy(logits_of(self, graph, nodes), labels)

    @property
    def reach(self) -> float | None:
        """From how many hops away a node hears, or `inf`: then `Queries` can save work.

        It is None if graphs side by side would not stay apart, or the model is not known to take
        `Selected` features.
        """
        return None

    def unused_settings(self) -> list[str]:
        """Arguments that the others have left without effect. They may then be given as None."""
        return []

    def diagnostics(self) -> dict[str, Tensor]:
        """Numbers about the latest training step, to be recorded in every epoch."""
        return {}

    def growth(self, graph: Graph) -> float | None:
        """For a model with a solver, how much the solve enlarges the state."""
        return None


class Wrapper(GraphModel):
    """A model that hands each graph on to another, with all its attributes."""

    has_foreign_code: ClassVar[bool] = False  # beside that of its submodules

    def forward(
        self,
        x: Any,
        edge_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Return logits [nodes, classes] for a PyG `Data`, or for its attributes by name."""
        named = {"x": x, "edge_index": edge_index, "edge_weight": edge_weight} | attributes
        return self.logits(graph_of(named if isinstance(x, Tensor) else x.to_dict()))


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """The value of `hard`, with the gradient of `soft`."""
    return hard + (soft - soft.detach())


def logits_of(model: nn.Module, graph: Graph, nodes: Tensor | None = None) -> Tensor:
    """Logits [nodes, classes] from a built-in model or from any PyG module.

    Args:
        model: A `GraphModel`, or a module that keeps to `CONTRACT`.
        graph: The features and the edges.
        nodes: The nodes whose logits are wanted, by default all. Of `Graphs`, the graphs.
    """
    if isinstance(model, GraphModel) and not (_has_own_forward(model) or hooks_of(model)):
        given = graph_for(model, graph)
        logits = model.logits(given, nodes)
        return logits if given.x is graph.x else logits.to(graph.x.dtype)
    fields = fields_of(graph.countable() if isinstance(graph, Graphs) else graph)
    return rows(logits_on(model, fields)[: graph.num_items], nodes).to(graph.x.dtype)


def logits_on(model: nn.Module, fields: Fields) -> Tensor:
    """Logits [all items, classes] from a call of `model` on the `fields` of a `Data` or `Batch`."""
    dtype = _dtype_of(model)
    inputs = {name: x for name in ("x", "edge_weight") if (x := fields.get(name)) is not None}
    cast = {name: x.to(dtype) for name, x in inputs.items() if dtype and x.is_floating_point()}
    output = call_with_graph(model, fields | cast)
    if is_batch(fields):
        return checked_graph_logits(model, output, fields["num_graphs"], len(fields["batch"]))
    return checked_logits(model, output, len(fields["x"]))


def graph_for(model: GraphModel, graph: Graph) -> Graph:
    """`graph` as the `forward` of `model` would build it from the user's data."""
    if graph.attributes is None or isinstance(model, Wrapper):
        return graph
    graph, dtype = graph.whole, _dtype_of(model)
    if dtype in (None, graph.x.dtype):
        return graph
    x, weights = graph.dense_x.to(dtype), graph.adjacency.values.to(dtype)
    return graph.with_weights(weights).with_features(x)


def _dtype_of(model: nn.Module) -> torch.dtype | None:
    return next((x.dtype for x in model.parameters() if x.is_floating_point()), None)


def loss_of(model: nn.Module, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
    """The model's own `loss`, or else the cross-entropy.

    Args:
        model: As for `logits_of`.
        graph: The training graph.
        nodes: [examples]: the training nodes.
        labels: [examples]: their classes.
    """
    if isinstance(model, GraphModel):
        is_usual = type(model).loss is GraphModel.loss
        return model.loss(graph if is_usual else graph_for(model, graph), nodes, labels)
    if has_loss_hook(model):
        return cast(GraphModel, model).loss(graph.whole.clone(), nodes.clone(), labels.clone())
    return cross_entropy(logits_of(model, graph, nodes), labels)


def auxiliary_losses(model: Any) -> list[Callable[[], Tensor]]:
    """The `auxiliary_loss` method of `model`, or else those of its parts, searched in turn."""
    if hasattr(type(model), "auxiliary_loss"):
        return [model.auxiliary_loss]
    return [term for part in model.children() for term in auxiliary_losses(part)]


def has_loss_hook(model: nn.Module) -> bool:
    """Whether a module's `loss` is that of `GraphModel`. Many take logits instead."""
    loss = getattr(model, "loss", None)
    names = list(inspect.signature(loss).parameters) if inspect.ismethod(loss) else []
    return names[:1] == ["graph"] and len(names) >= 3


def has_foreign_loss(model: nn.Module) -> bool:
    """Whether a user's code in any part of the model replaces the loss, or adds a term to it."""
    hooks = [type(x).loss for x in model.modules() if has_loss_hook(x)]  # type: ignore[attr-defined]
    hooks += [getattr(type(x), "auxiliary_loss", None) for x in model.modules()]
    return any(is_foreign(x) for x in hooks if x is not None)


def checked_logits(model: nn.Module, output: object, count: int, items: str = "nodes") -> Tensor:
    """The logits in a user's `output`, which must have a row for each of so many `items`.

    A single logit z becomes the two logits (0, z), whose cross-entropy is the binary one of z.
    """
    logits, *others = output if isinstance(output, tuple | list) and output else [output]
    if not isinstance(logits, Tensor):
        found = f"a {type(logits).__name__}"
    elif logits.dim() not in (1, 2) or len(logits) != count or not logits.is_floating_point():
        found = f"{logits.dtype} of shape {list(logits.shape)} for {count:,} {items}"
    elif any(getattr(x, "shape", None) == logits.shape for x in others):
        found = "several tensors that could each be its logits"
    elif logits.numel() == count:
        return pad(logits.reshape(count, 1), (1, 0))
    else:
        return logits
    contract = CONTRACT if items == "nodes" else GRAPH_CONTRACT
    raise SettingError(f"{type(model).__name__} returns {found}. {contract}")


def checked_graph_logits(model: nn.Module, output: object, graphs: int, nodes: int) -> Tensor:
    """`checked_logits` for a batch of so many `graphs`, which have so many `nodes` in all."""
    if isinstance(output, Tensor) and graphs == 1 and output.dim() < 2:
        output = output.reshape(1, -1)  # it ends in squeeze()
    if isinstance(output, Tensor) and output.shape[:1] == (nodes,) != (graphs,):
        raise SettingError(
            f"{type(model).__name__} returns the shape {list(output.shape)} for {graphs:,} graphs "
            f"with {nodes:,} nodes, which is a row for each node. Pool the rows of each graph, as "
            "global_add_pool(x, batch) and fgnn.models.Pooled do."
        )
    return checked_logits(model, output, graphs, "graphs")


def hooks_of(layer: nn.Module) -> list[Any]:
    """The functions that run whenever `layer` is called, or differentiated."""
    forward = *layer._forward_pre_hooks.values(), *layer._forward_hooks.values()
    return [*forward, *layer._backward_pre_hooks.values(), *layer._backward_hooks.values()]


def has_foreign_parts(model: nn.Module) -> bool:
    """Whether any of the model's code is neither fgnn's nor a plain layer of PyTorch."""
    layers = (type(x) for x in model.modules() if not type(x).__module__.startswith("torch.nn."))
    hooks = (hook for layer in model.modules() for hook in hooks_of(layer))
    if any(isinstance(x, Wrapper) and x.has_foreign_code for x in model.modules()):
        return True
    return not isinstance(model, GraphModel) or any(map(is_foreign, chain(layers, hooks)))


def _has_own_forward(model: GraphModel) -> bool:
    """Whether a subclass has written `forward` anew, which an inherited `logits` would skip."""
    for kind in type(model).__mro__:
        if "logits" in vars(kind) or "forward" in vars(kind):
            return "logits" not in vars(kind)
    return False


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters(), torch.empty(0)).device


def rows(x: Tensor, nodes: Tensor | None) -> Tensor:
    return x if nodes is None else x.index_select(0, nodes)
