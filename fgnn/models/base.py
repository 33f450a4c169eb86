"""What every built-in model shares."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fgnn.graph import Graph


class GraphModel(nn.Module):
    """A node classifier that keeps no graph, and can be called as any PyG module is."""

    # An attack sets this. A hard choice then keeps its value, but gets a soft one's gradient.
    relaxed = False

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Return logits [nodes, classes]. `x` may be dense or sparse."""
        return self.logits(Graph.from_edges(x, edge_index, edge_weight))

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """The same for `nodes` (by default all), reusing the arrays that `graph` has derived."""
        raise NotImplementedError

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        """What training minimises."""
        return cross_entropy(self.logits(graph, nodes), labels)

    def unused_settings(self) -> list[str]:
        """Arguments that the others have left without effect. They may then be given as None."""
        return []

    def diagnostics(self) -> dict[str, Tensor]:
        """Numbers about the latest training step, to be recorded in every epoch."""
        return {}

    def growth(self, graph: Graph) -> float | None:
        """For a model with a solver, how much the solve enlarges the state."""
        return None


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """The value of `hard`, with the gradient of `soft`."""
    return hard + (soft - soft.detach())


def logits_of(model: nn.Module, graph: Graph, nodes: Tensor | None = None) -> Tensor:
    """The logits of `nodes`, from a built-in model or from any PyG module."""
    if isinstance(model, GraphModel):
        return model.logits(graph, nodes)
    weights = [graph.adjacency.values] if graph.is_weighted else []
    return rows(model(graph.dense_x, graph.edge_index, *weights), nodes)


def rows(x: Tensor, nodes: Tensor | None) -> Tensor:
    return x if nodes is None else x.index_select(0, nodes)
