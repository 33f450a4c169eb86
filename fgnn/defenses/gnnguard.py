"""GNNGuard (Zhang and Zitnik, 2020): drop the edges between unlike nodes, and weigh the rest."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fgnn import kernels
from fgnn.defenses.base import Defense
from fgnn.defenses.similarity import edge_cosines
from fgnn.errors import NotApplicableError, check_choice, check_number
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.features import Features, dense
from fgnn.models import GCN, ContinuousModel, GraphModel
from fgnn.models.base import rows, straight_through
from fgnn.models.gcn import GCNLayer

# For an attack's gradient, the threshold is a sigmoid of this width.
SOFTNESS = 0.05


@dataclass(frozen=True)
class GNNGuard(Defense):
    """Edges are judged by the cosine of their ends.

    Attributes:
        threshold: An edge with a lower cosine is dropped.
        space: `input` compares the input features. `hidden` compares each layer's inputs in a GCN,
            and X(0) in a continuous model.
    """

    threshold: float = 0.1
    space: str = "hidden"

    def __post_init__(self) -> None:
        check_number("defense.threshold", self.threshold, 0, 1)
        check_choice("defense.space", self.space, ("hidden", "input"))

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        if not isinstance(model, GCN | ContinuousModel):
            raise NotApplicableError(
                f"defense=gnnguard guards GCN and the continuous models, and no "
                f"{type(model).__name__}. Use defense=jaccard defense.similarity=cosine."
            )
        compares_inputs = self.space == "input" or isinstance(model, GCN)
        if compares_inputs and not (edge_cosines(graph) >= self.threshold).any():
            raise NotApplicableError(
                "defense=gnnguard would drop every edge: no two linked nodes are alike. "
                "Lower defense.threshold, or use defense=svd."
            )

    def wrap(self, model: nn.Module) -> nn.Module:
        if isinstance(model, GCN):
            return GuardedGCN(model, self)
        return GuardedFlow(model, self) if isinstance(model, ContinuousModel) else model


class Guarded(GraphModel):
    """The steps that both forms share. Training takes no gradient through them; an attack does."""

    def __init__(self, model: GraphModel, settings: GNNGuard) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def cosines(self, graph: Graph, state: Features) -> Tensor:
        """[edges]."""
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
        return self.model.unused_settings()

    def diagnostics(self) -> dict[str, Tensor]:
        return self.model.diagnostics()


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
