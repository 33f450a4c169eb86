"""A trained model as it is deployed: behind its defence."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.errors import DivergedError, NotApplicableError
from fgnn.foreign import copy_of, is_foreign, seeded
from fgnn.graph import Features, Graph, Graphs
from fgnn.limits import explaining_device_memory
from fgnn.models import GraphModel, probes
from fgnn.models.adapter import Adapter
from fgnn.models.base import Wrapper, device_of, has_foreign_parts
from fgnn.models.pooled import graphs_of
from fgnn.models.votes import averaging
from fgnn.tasks import GRAPHS, NODES, Task

if TYPE_CHECKING:
    from fgnn.defenses import Defense
    from fgnn.training.recipe import Recipe

MEMORY_ADVICE = "Lower the model's `hidden`, or a continuous one's `T`"
# An attack searches on the draws from 0 on, so it cannot fit itself to those that are scored.
SCORING_DRAWS = range(-1, -21, -1)
PROBING_DRAWS = range(3)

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
        classifies_graphs: Whether its owner calls it on batches of graphs.
    """

    def __init__(
        self,
        model: nn.Module,
        defense: "Defense | None" = None,
        *,
        seed: int | None = None,
        recipe: "Recipe | None" = None,
        edge_mask: EdgeMask | None = None,
        classifies_graphs: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.defense, self.seed = model, defense, seed
        self.recipe, self.edge_mask, self.training = recipe, edge_mask, model.training
        self.classifies_graphs = classifies_graphs
        self._probed: dict[str, Any] = {}

    @property
    def device(self) -> torch.device:
        return device_of(self.model)

    @property
    def task(self) -> Task:
        return NODES if self.recipe is None else self.recipe.task

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return _task_of(graph).outputs(self.model, self.defend(graph), nodes)

    def forward(self, x: Any, *arguments: Any, **attributes: Any) -> Tensor:
        """As that of a `Wrapper`, or of a `GraphClassifier` if the victim `classifies_graphs`."""
        if self.classifies_graphs:
            return self.logits(graphs_of(x, *arguments, **attributes))
        return super().forward(x, *arguments, **attributes)

    def defend(self, graph: Graph, draw: int = 0) -> Graph:
        """The `graph` as the model gets it, on the same device."""
        if self.edge_mask is not None:
            kept = self.edge_mask(graph.x, graph.edge_index)
            return graph.with_adjacency(graph.adjacency.keep(kept))
        if self.defense is None or not self.defense.has("transform"):
            return graph
        with nullcontext() if self.seed is None and not draw else self._drawing("defense", draw):
            return self.defense.transform(graph.to(torch.device("cpu"))).to(graph.device)

    @torch.no_grad()
    def outputs(self, graph: Graph, draw: int = 0) -> Tensor:
        """The answer for all items of `graph`, as the deployed model gives it, on the CPU.

        If the victim `is_random`, each number `draw` stands for another of its answers.
        """
        return self.infer(self.defend(graph, draw), draw)

    @torch.no_grad()
    def infer(self, defended: Graph, draw: int = 0) -> Tensor:
        """`outputs` for a graph that has passed the defence. A smoothed model gives its votes."""
        memory = explaining_device_memory("The model", MEMORY_ADVICE)
        with self._drawing("evaluation", draw), memory, averaging(None):
            outputs = _task_of(defended).outputs(self.model.eval(), defended.to(self.device))
        if not outputs.isfinite().all():
            raise DivergedError("The trained model's output is not finite.")
        return outputs.cpu()

    def _drawing(self, role: str, draw: int) -> AbstractContextManager[None]:
        return seeded(seeds.derive(f"{role} {draw}" if draw else role, self.seed or 0))

    def is_random(self, graph: Graph) -> bool:
        """Whether its answer on one `graph` differs from draw to draw. It is tried only once.

        None of fgnn's own components does that. A smoothed model's vote counts as one answer.
        """
        if "is_random" not in self._probed:
            self._probed["is_random"] = self._may_draw() and self._draws_differ(graph)
        return bool(self._probed["is_random"])

    def _may_draw(self) -> bool:
        if any(hasattr(type(x), "count_votes") for x in self.model.modules()):
            return False
        members: list[Any] = getattr(self.defense, "defenses", [self.defense])
        filters = (x for x in members if x is not None and x.has("transform"))
        return has_foreign_parts(self.model) or any(is_foreign(type(x)) for x in filters)

    def _draws_differ(self, graph: Graph) -> bool:
        spare = self.copy()  # a user's module may count its calls, or keep a generator
        first, *others = (spare.outputs(graph, draw) for draw in PROBING_DRAWS)
        return not all(probes.is_same(x, first) for x in others)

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
            return self._derived("differentiable", Victim(model, edge_mask=mask))
        with suppress(NotApplicableError):  # it still meets the attacks that need no gradient
            mask = self.defense.stand_in()
        defense = None if mask else self.defense.differentiable()
        return self._derived("differentiable", Victim(model, defense, edge_mask=mask))

    def takes_fractions(self, graph: Graph) -> bool:
        """Whether an attack may hand it candidate edges of weight near 0, for their gradient."""
        if not has_foreign_parts(self.model):
            return True
        if "fractions" not in self._probed:
            has_gradient = probes.has_gradient(self, graph, "edge weights")
            found = has_gradient and probes.ignores_faint_edges(self.model, graph)
            self._probed["fractions"] = found
        return bool(self._probed["fractions"])

    def unmasked(self) -> "Victim":
        """The same without `edge_mask`, for graphs whose edges are known to pass it."""
        return self._derived("unmasked", Victim(self.model, self.defense))

    def _derived(self, kind: str, victim: "Victim") -> "Victim":
        """The `victim`, which shares what probes have found with the earlier ones of its `kind`."""
        victim._probed = self._probed.setdefault(kind, {})
        return victim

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


def _task_of(graph: Graph) -> Task:
    """Whatever the metric, which no output depends on."""
    return GRAPHS if isinstance(graph, Graphs) else NODES
