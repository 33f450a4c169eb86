"""A trained model as it is deployed: behind its defence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.errors import DivergedError, NotApplicableError
from fgnn.foreign import copy_of, seeded
from fgnn.graph import Features, Graph
from fgnn.limits import explaining_device_memory
from fgnn.models import GraphModel, probes
from fgnn.models.adapter import Adapter
from fgnn.models.base import Wrapper, device_of, has_foreign_parts
from fgnn.models.votes import averaging
from fgnn.tasks import NODES, Task

if TYPE_CHECKING:
    from fgnn.defenses import Defense
    from fgnn.training.recipe import Recipe

MEMORY_ADVICE = "Lower the model's `hidden`, or a continuous one's `T`"

# The features and some node pairs [2, pairs] → [pairs]: which of them a filter lets pass.
EdgeMask = Callable[[Features, Tensor], Tensor]


class Victim(Wrapper):
    """A trained `model` behind the filter of its `defense`, as one module.

    Protocols and attacks score it by `outputs`, and attacks take gradients of `differentiable()`.

    Args:
        model: Any module, already wrapped as its defence wants it.
        defense: Its `transform` comes before the model.
        seed: Fixes what the defence and the model draw, so that a graph always scores alike.
        recipe: How it was made, which `refit` repeats.
        edge_mask: Takes the place of a defence that deletes edges by their ends' features alone.
    """

    def __init__(
        self,
        model: nn.Module,
        defense: "Defense | None" = None,
        *,
        seed: int | None = None,
        recipe: "Recipe | None" = None,
        edge_mask: EdgeMask | None = None,
    ) -> None:
        super().__init__()
        self.model, self.defense, self.seed = model, defense, seed
        self.recipe, self.edge_mask, self.training = recipe, edge_mask, model.training

    @property
    def device(self) -> torch.device:
        return device_of(self.model)

    @property
    def task(self) -> Task:
        return NODES if self.recipe is None else self.recipe.task

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return self.task.outputs(self.model, self.defend(graph), nodes)

    def defend(self, graph: Graph) -> Graph:
        """The `graph` as the model gets it, on the same device."""
        if self.edge_mask is not None:
            kept = self.edge_mask(graph.x, graph.edge_index)
            return graph.with_adjacency(graph.adjacency.keep(kept))
        if self.defense is None or not self.defense.has("transform"):
            return graph
        with nullcontext() if self.seed is None else seeded(seeds.derive("defense", self.seed)):
            return self.defense.transform(graph.to(torch.device("cpu"))).to(graph.device)

    @torch.no_grad()
    def outputs(self, graph: Graph) -> Tensor:
        """The answer for all items of `graph`, exactly as a protocol scores it, on the CPU."""
        return self.infer(self.defend(graph))

    @torch.no_grad()
    def infer(self, defended: Graph) -> Tensor:
        """`outputs` for a graph that has passed the defence. A smoothed model gives its votes."""
        memory = explaining_device_memory("The model", MEMORY_ADVICE)
        with seeded(seeds.derive("evaluation", self.seed or 0)), memory, averaging(None):
            outputs = self.task.outputs(self.model.eval(), defended.to(self.device))
        if not outputs.isfinite().all():
            raise DivergedError("The trained model's output is not finite.")
        return outputs.cpu()

    def refit(self, graph: Graph) -> "Victim":
        """The victim that the same recipe gives on another version of the graph."""
        assert self.recipe is not None
        with torch.no_grad():
            examples = self.recipe.examples(graph, self.defend)
        return self.recipe.fit(*examples)[0]

    def differentiable(self) -> "Victim":
        """The victim as a white-box attack searches it: with what stands in for its filter."""
        model, mask = self.model, self.edge_mask
        if has_foreign_parts(model) and not isinstance(model, Adapter):
            model = Adapter(copy_of(model))
        if self.defense is None or not self.defense.has("transform"):
            return Victim(model, edge_mask=mask)
        with suppress(NotApplicableError):  # it still meets the attacks that need no gradient
            mask = self.defense.stand_in()
        return Victim(model, None if mask else self.defense.differentiable(), edge_mask=mask)

    def takes_fractions(self, graph: Graph) -> bool:
        """Whether an attack may hand it candidate edges of weight near 0, for their gradient."""
        if not has_foreign_parts(self.model):
            return True
        has_gradient = probes.has_gradient(self, graph, "edge weights")
        return has_gradient and probes.ignores_faint_edges(self.model, graph)

    def unmasked(self) -> "Victim":
        """The same without `edge_mask`, for graphs whose edges are known to pass it."""
        return Victim(self.model, self.defense)

    def copy(self) -> "Victim":
        """An equal victim with a model and a defence of its own."""
        defense = copy_of(self.defense)
        model = copy_of(self.model)
        return Victim(model, defense, seed=self.seed, recipe=self.recipe, edge_mask=self.edge_mask)

    def freeze(self) -> "Victim":
        """Evaluation mode, no gradient for the weights, and a soft gradient for hard choices."""
        self._relax(True)
        return self.eval().requires_grad_(False)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """`freeze` the model within the block."""
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        was_training = self.model.training
        self.freeze()
        try:
            yield
        finally:
            self.train(was_training)
            for weight in trained:
                weight.requires_grad_()
            self._relax(False)

    def _relax(self, relaxed: bool) -> None:
        for part in self.model.modules():
            if isinstance(part, GraphModel):
                part.relaxed = relaxed
