"""A trained model, as an attack that takes gradients sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fgnn.foreign import copy_of
from fgnn.graph import Features, Graph
from fgnn.models import GraphModel, logits_of
from fgnn.models.adapter import Adapter, has_foreign_parts
from fgnn.models.base import device_of
from fgnn.training.settings import Training

# The features and some node pairs [2, pairs] → [pairs]: which of them a filter lets pass.
EdgeMask = Callable[[Features, Tensor], Tensor]


@dataclass(frozen=True)
class Pipeline:
    """What the defender does with an attacked graph, for attacks that look past the trained model.

    Attributes:
        logits: [nodes, classes], exactly as the protocol would score them: after the real defence,
            and under poisoning after training anew.
        poisoning: Whether the protocol trains on the attacked graph.
        new_model: Gives an untrained victim, from the global random streams.
        new_transform: Gives the defence's change of the graph, in its differentiable form.
        training: How the victim is trained. None if it came trained.
        key: Differs between pipelines that differ for one victim. None if that cannot be told.
    """

    logits: Callable[[Graph], Tensor]
    poisoning: bool
    new_model: Callable[[], nn.Module]
    new_transform: Callable[[], Callable[[Graph], Graph]]
    training: Training | None
    key: str | None


class Victim:
    """A trained model behind its defence.

    Args:
        model: Any module. An attack calls it only within `frozen`.
        key: Differs between victims that differ. Without one, attacks on it are never cached.
        edge_mask: For a defence that deletes edges by their ends' features alone.
        pipeline: How the victim came to be, and how it is scored.
        admits: The former name of `edge_mask`.
    """

    def __init__(
        self,
        model: nn.Module,
        key: str | None = None,
        edge_mask: EdgeMask | None = None,
        *,
        pipeline: Pipeline | None = None,
        admits: EdgeMask | None = None,
    ) -> None:
        if has_foreign_parts(model) and not isinstance(model, Adapter):
            model = Adapter(copy_of(model))
        self.model, self.key, self.pipeline = model, key, pipeline
        self.edge_mask = self.admits = edge_mask or admits

    @property
    def device(self) -> torch.device:
        return device_of(self.model)

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """[nodes, classes]: the output on `graph`, for `nodes` or by default for all."""
        if self.edge_mask is not None:
            graph = Graph(graph.x, graph.adjacency.keep(self.edge_mask(graph.x, graph.edge_index)))
        return logits_of(self.model, graph, nodes)

    def freeze(self) -> None:
        """Evaluation mode, no gradient for the weights, and a soft gradient for hard choices."""
        self.model.eval()
        self.model.requires_grad_(False)
        self._relax(True)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """`freeze` the model within the block."""
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        was_training = self.model.training
        self.freeze()
        try:
            yield
        finally:
            self.model.train(was_training)
            for weight in trained:
                weight.requires_grad_()
            self._relax(False)

    def _relax(self, relaxed: bool) -> None:
        for part in self.model.modules():
            if isinstance(part, GraphModel):
                part.relaxed = relaxed
