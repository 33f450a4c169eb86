"""Graph classification."""

import torch
from torch import Tensor, nn

from fgnn.graph import Graph, Graphs
from fgnn.models import logits_of
from fgnn.tasks.classification import Classification


class GraphClassification(Classification):
    """One class for each of some `Graphs`. A model gets a few at a time, which bounds memory."""

    name = "graphs"

    def outputs(self, model: nn.Module, graph: Graph, items: Tensor | None = None) -> Tensor:
        assert isinstance(graph, Graphs)
        graphs = graph if items is None else graph.take(items)
        return torch.cat([logits_of(model, some) for some in graphs.in_passes()])


GRAPHS = GraphClassification()
