"""GNNGuard (Zhang and Zitnik, 2020): drop the edges between unlike nodes, and weigh the rest."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fgnn import kernels
from fgnn.data.similarity import edge_cosines
from fgnn.defenses.base import Defense
from fgnn.errors import NotApplicableError, check_choice, check_number
from fgnn.foreign import overrides
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.features import Features, dense
from fgnn.models import GCN, MLP, ContinuousModel, GraphModel, logits_of
from fgnn.models.base import Wrapper, loss_of, rows, straight_through
from fgnn.models.gcn import GCNLayer
from fgnn.models.stack import Stack

# For an attack's gradient, the threshold is a sigmoid of this width.
SOFTNESS = 0.05


@dataclass(frozen=True)
class GNNGuard(Defense):
    """Edges are judged by the cosine of their ends.

    Attributes:
        threshold: An edge with a lower cosine is dropped.
        space: `input` compares the input features. `hidden` compares each layer's inputs in GCN,
            GAT and GraphSAGE, and X(0) in a continuous model. fgnn cannot see into other models,
            so it compares their input features in either space.
    """

    threshold: float = 0.1
    space: str = "hidden"

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, 0, 1)
        check_choice("space", self.space, ("hidden", "input"))

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        if isinstance(model, MLP):
            raise NotApplicableError("GNNGuard() guards the edges, and an MLP reads none.")
        compares_inputs = self.space == "input" or _guard_for(model) is not GuardedFlow
        if compares_inputs and not (edge_cosines(graph) >= self.threshold).any():
            raise NotApplicableError(
                "GNNGuard() would drop every edge: no two linked nodes are alike. "
                "Lower `threshold`, or use SVD()."
            )

    def wrap(self, model: nn.Module) -> nn.Module:
        return _guard_for(model)(model, self)


def _guard_for(model: nn.Module) -> "type[Guarded]":
    """The fused forms take a model apart, so they would skip what a subclass has written anew."""
    for kind, guard in ((GCN, GuardedGCN), (Stack, GuardedStack), (ContinuousModel, GuardedFlow)):
        if isinstance(model, kind) and not overrides(model, kind, "forward", "logits", "loss"):
            return guard
    return GuardedInput


class Guarded(GraphModel):
    """The steps that all forms share. Training takes no gradient through them; an attack does."""

    def __init__(self, model: nn.Module, settings: GNNGuard) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def cosines(self, graph: Graph, state: Features) -> Tensor:
        """[edges]: the cosine of each edge's ends, in `state` or in the input features."""
        if self.settings.space == "input" or state is graph.x:
            return edge_cosines(graph)
        unit = normalize(dense(state) if self.relaxed else dense(state).detach())
        return kernels.entry_dots(graph.adjacency.pattern, unit)

    def prune(self, adjacency: SparseMatrix, cosines: Tensor) -> SparseMatrix:
        """A dropped edge keeps its place, with weight 0."""
        kept = (cosines >= self.settings.threshold).to(cosines)
        if self.relaxed:
            kept = straight_through(
                kept, ((cosines - self.settings.threshold) / SOFTNESS).sigmoid()
            )
        return adjacency.with_values(adjacency.values * kept)

    def unused_settings(self) -> list[str]:
        return self.model.unused_settings() if isinstance(self.model, GraphModel) else []

    def diagnostics(self) -> dict[str, Tensor]:
        return self.model.diagnostics() if isinstance(self.model, GraphModel) else {}


def reweigh(pruned: SparseMatrix, cosines: Tensor) -> SparseMatrix:
    """w_ij · exp(s_ij / Σ_k s_ik), with s_ij = w_ij · cos_ij."""
    pattern, similarity = pruned.pattern, pruned.values * cosines
    total = pattern.sum_rows(similarity)
    shares = similarity / total.masked_fill(total == 0, 1).index_select(0, pattern.row)
    return pruned.with_values(pruned.values * shares.exp())


class GuardedGCN(Guarded):
    """Prunes before each layer. A dropped edge stays dropped."""

    model: GCN

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x, pruned = graph.x, graph.adjacency
        for number, layer in enumerate(cast(list[GCNLayer], self.model.layers)):
            x = self.model.between(x) if number else x
            cosines = self.cosines(graph, x)
            pruned = self.prune(pruned, cosines)
            loops = (1 / (pruned.pattern.sum_rows(pruned.values) + 1)).exp()
            weights = reweigh(pruned, cosines).with_loops(loops).scaled_by_degrees()
            x = kernels.aggregate(weights, layer.linear(x)) + layer.bias
        return rows(dense(x), nodes)


class GuardedStack(Guarded):
    """Prunes before each layer of GAT or GraphSAGE, which take the weights as they take any."""

    model: Stack

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x, pruned = self.model.before(graph.x), graph.adjacency
        for number, layer in enumerate(self.model.layers):
            x = self.model.between(x) if number else x
            cosines = self.cosines(graph, x if number else graph.x)
            pruned = self.prune(pruned, cosines)
            x = layer(x, Graph(graph.x, reweigh(pruned, cosines)))
        return rows(x, nodes)


class GuardedInput(Guarded, Wrapper):
    """Prunes once, by the input features. Edges are removed, as the model may ignore weights."""

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return logits_of(self.model, self._guarded(graph), nodes)

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        return loss_of(self.model, self._guarded(graph), nodes, labels)

    def _guarded(self, graph: Graph) -> Graph:
        cosines = edge_cosines(graph)
        kept = cosines >= self.settings.threshold
        return graph.with_adjacency(reweigh(graph.adjacency.keep(kept), cosines[kept]))


class GuardedFlow(Guarded):
    """Prunes once, before the solve. The weights multiply the attention."""

    model: ContinuousModel

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        out: Tensor = self.model.decode(self.model.evolve(*self._start(graph), nodes))
        return out

    @torch.no_grad()
    def growth(self, graph: Graph) -> float | None:
        return self.model.growth(Graph(graph.x, self._start(graph)[1]))

    def _start(self, graph: Graph) -> tuple[Tensor, SparseMatrix]:
        x0 = self.model.encode(graph.x)
        cosines = self.cosines(graph, x0)
        return x0, reweigh(self.prune(graph.adjacency, cosines), cosines)
