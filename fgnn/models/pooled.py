"""Graph classifiers: their frame, and the pooling that makes one of any node model."""

import inspect
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn

from fgnn.errors import SettingError
from fgnn.foreign import is_foreign
from fgnn.graph import Graph, Graphs
from fgnn.graph.graphs import as_rows
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import Linear

WIDTH = 64  # of a node's embedding, where a node model is pooled


class GraphClassifier(GraphModel):
    """A model whose `logits` take `Graphs`, and have a row for each graph."""

    takes_batch = True  # so that behind a transform it gets every attribute

    def forward(  # type: ignore[override]
        self,
        x: Any,
        edge_index: Tensor | None = None,
        batch: Tensor | None = None,
        num_graphs: int | None = None,
        **attributes: Tensor | None,
    ) -> Tensor:
        """Return logits [graphs, classes] for a PyG `Batch`, or for its attributes by name.

        Without `batch`, all nodes are one graph.
        """
        return self.logits(graphs_of(x, edge_index, batch, num_graphs, **attributes))


def graphs_of(
    x: Any,
    edge_index: Tensor | None = None,
    batch: Tensor | None = None,
    num_graphs: int | None = None,
    **attributes: Any,
) -> Graphs:
    """The graphs that the arguments of a `GraphClassifier` stand for."""
    if edge_index is None:
        fields = {"x": None, "num_graphs": getattr(x, "num_graphs", None)} | x.to_dict()
        if fields["x"] is None and "batch" not in fields:
            fields["batch"] = x.edge_index.new_zeros(x.num_nodes)
        return graphs_of(**fields)
    if batch is None:
        batch = edge_index.new_zeros(len(x))
    elif batch.dim() != 1 or batch.is_floating_point() or (batch.diff() < 0).any():
        raise SettingError(
            "The third argument is `batch`: the graph of each node, in rising order. Give "
            "edge_attr and edge_weight by name."
        )
    given = {
        k: x for k, x in attributes.items() if isinstance(x, Tensor) and x.dim() and k != "ptr"
    }
    sizes, edges = batch.bincount(minlength=num_graphs or 1), edge_index.shape[1]
    on_nodes = {k: x for k, x in given.items() if len(x) == len(batch) and "edge" not in k}
    on_edges = {k: x for k, x in given.items() if len(x) == edges and k not in on_nodes}
    on_graphs = {k: x[:, None] for k, x in given.items() if len(x) == len(sizes)}
    on_graphs = {k: x for k, x in on_graphs.items() if k not in on_nodes | on_edges}
    return Graphs.join(
        sizes, edge_index, on_nodes | ({} if x is None else {"x": x}), on_edges, on_graphs
    )


class Pooled(GraphClassifier):
    """A node model as a graph classifier: MLP(Σ_v ReLU(h_v)), with h = encoder(graph).

    Example:
        >>> Pooled(GCN(37, 64), out_channels=2)

    Args:
        encoder: One of fgnn's node models, with `width` as its `out_channels`.
        out_channels: The number of classes.
        width: That of h, and of the MLP's hidden layer.
        dropout: Dropout on that layer.
    """

    def __init__(
        self, encoder: GraphModel, out_channels: int, width: int = WIDTH, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Sequential(
            nn.BatchNorm1d(width),
            Linear(width, width),
            nn.ReLU(),
            Dropout(dropout),
            Linear(width, out_channels),
        )

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        assert isinstance(graph, Graphs)
        h = self.encoder.logits(graph.countable()).relu()[: graph.num_nodes]
        sums = h.new_zeros(graph.num_items, h.shape[1]).index_add(0, graph.batch, h)
        return rows(self.head(sums), nodes)

    def unused_settings(self) -> list[str]:
        return self.encoder.unused_settings()

    def diagnostics(self) -> dict[str, Tensor]:
        return self.encoder.diagnostics()

    def growth(self, graph: Graph) -> float | None:
        assert isinstance(graph, Graphs)
        return self.encoder.growth(next(graph.in_passes()).countable())


def graph_classifier(build: Callable[[int], nn.Module], classes: int) -> nn.Module:
    """The model that `build` gives for its `out_channels`. One of fgnn's node models is pooled."""
    if not is_node_model(model := build(classes)):
        return model
    return Pooled(cast(GraphModel, build(WIDTH)), classes)


def wants_edge_channels(kind: Callable[..., Any]) -> bool:
    """Whether a model's class or function takes the width of `edge_attr`, and has none set."""
    taken = inspect.signature(kind).parameters.get("edge_channels")
    return taken is not None and taken.default in (taken.empty, None)


def is_node_model(model: nn.Module) -> bool:
    """Whether it is one of fgnn's own, with a row for each node."""
    is_ours = isinstance(model, GraphModel) and not is_foreign(type(model))
    return is_ours and not isinstance(model, GraphClassifier)


def encoder_of(model: nn.Module) -> nn.Module:
    """The node model that fgnn has pooled, or else `model`."""
    return model.encoder if type(model) is Pooled else model


def edge_features(graphs: Graphs) -> Tensor:
    """[edges, channels]: their `edge_attr` in the features' dtype, or else no channels."""
    none = torch.empty(len(graphs.adjacency.values), 0, device=graphs.device)
    return as_rows(graphs.on_edges.get("edge_attr", none)).to(graphs.x.dtype)
