"""A trained model, as an attack that takes gradients sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from fgnn.foreign import copy_of
from fgnn.graph import Features, Graph
from fgnn.models import GraphModel, logits_of
from fgnn.models.adapter import Adapter, has_foreign_parts
from fgnn.models.base import device_of

# The features and some node pairs [2, pairs] → [pairs]: which of them a filter lets pass.
EdgeMask = Callable[[Features, Tensor], Tensor]


class Victim:
    """A trained model behind its defence.

    Args:
        model: Any module. An attack calls it only within `frozen`.
        key: Differs between victims that differ. Without one, attacks on it are never cached.
        edge_mask: For a defence that deletes edges by their ends' features alone.
        admits: The former name of `edge_mask`.
    """

    def __init__(
        self,
        model: nn.Module,
        key: str | None = None,
        edge_mask: EdgeMask | None = None,
        *,
        admits: EdgeMask | None = None,
    ) -> None:
        if has_foreign_parts(model) and not isinstance(model, Adapter):
            model = Adapter(copy_of(model))
        self.model, self.key = model, key
        self.edge_mask = self.admits = edge_mask or admits

    @property
    def device(self) -> torch.device:
        return device_of(self.model)

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """[nodes, classes]: the output on `graph`, for `nodes` or by default for all."""
        if self.edge_mask is not None:
            graph = Graph(graph.x, graph.adjacency.keep(self.edge_mask(graph.x, graph.edge_index)))
        return logits_of(self.model, graph, nodes)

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
