"""What every built-in model shares."""

from torch import Tensor, nn

from fgnn.graph import Graph


class GraphModel(nn.Module):
    """A node classifier that keeps no graph, and can be called as any PyG module is."""

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Return logits [nodes, classes]. `x` may be dense or sparse."""
        return self.logits(Graph.from_edges(x, edge_index, edge_weight))

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """The same for `nodes` (by default all), reusing the arrays that `graph` has derived."""
        raise NotImplementedError


def logits_of(model: nn.Module, graph: Graph, nodes: Tensor | None = None) -> Tensor:
    """The logits of `nodes`, from a built-in model or from any PyG module."""
    if isinstance(model, GraphModel):
        return model.logits(graph, nodes)
    return rows(model(graph.dense_x, graph.edge_index), nodes)


def rows(x: Tensor, nodes: Tensor | None) -> Tensor:
    return x if nodes is None else x.index_select(0, nodes)
