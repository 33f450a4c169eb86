"""A trained model, as an attack that takes gradients sees it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fgnn.graph import Graph
from fgnn.graph.features import Features
from fgnn.models import GraphModel, logits_of


@dataclass(frozen=True, eq=False)
class Victim:
    """A model behind its defence.

    Attributes:
        model: Trained. It is called only within `frozen`.
        key: Differs between victims that differ, so that cached attacks do.
        admits: For a filter of edges: the features and pairs [2, pairs] → those that it lets pass.
    """

    model: nn.Module
    key: str = ""
    admits: Callable[[Features, Tensor], Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        if self.admits is not None:
            graph = Graph(graph.x, graph.adjacency.keep(self.admits(graph.x, graph.edge_index)))
        # A user's module may keep the first graph that it sees, and would then hide the gradient.
        model = self.model if isinstance(self.model, GraphModel) else copy.deepcopy(self.model)
        return logits_of(model, graph, nodes)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Evaluation mode, no gradient for the weights, and a soft gradient for hard choices."""
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        was_training = self.model.training

        def set_frozen(frozen: bool) -> None:
            self.model.train(was_training and not frozen)
            for weight in trained:
                weight.requires_grad_(not frozen)
            for part in self.model.modules():
                if isinstance(part, GraphModel):
                    part.relaxed = frozen

        set_frozen(True)
        try:
            yield
        finally:
            set_frozen(False)
