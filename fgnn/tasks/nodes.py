"""Node classification."""

from torch import Tensor, nn

from fgnn.graph import Graph
from fgnn.models import logits_of
from fgnn.tasks.classification import Classification


class NodeClassification(Classification):
    """One class for each node of a graph."""

    name = "nodes"

    def outputs(self, model: nn.Module, graph: Graph, items: Tensor | None = None) -> Tensor:
        return logits_of(model, graph, items)


NODES = NodeClassification()
