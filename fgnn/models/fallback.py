"""A taught MLP that asks the graph only where it is unsure, so that no edge moves the rest."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fgnn.errors import check_integer, check_number
from fgnn.graph import Features, Graph
from fgnn.models.base import GraphModel, rows
from fgnn.models.gprgnn import APPNP, perceptron
from fgnn.models.layers import nodewise, propagate
from fgnn.models.taught_mlp import Taught

HOPS, ALPHA = 6, 0.1  # of the PageRank
LEAST = 1e-30  # probability, so that its logarithm is finite


class Committee(nn.ModuleList):
    """Classifiers of single nodes, whose logits are averaged."""

    def forward(self, x: Features) -> Tensor:
        return torch.stack([member(x) for member in self]).mean(0)


class FallbackMLP(Taught, GraphModel):
    """MLPs that an APPNP has taught answer alone, and fall back on the graph where they are unsure.

    With P the softmax of their mean logits, node i gets P_i if max P_i ≥ `threshold`. Otherwise it
    gets its row of V, scaled to sum to 1, after six steps of V ← 0.9 ÂV + 0.1 P from V = P.

    Whether a node is sure depends on its own features alone. So no change of the edges, and no
    injected node, moves a sure answer: the share of nodes that are `sure` and right is a lower
    bound on the accuracy at any budget. That says nothing of an attack on the features.

    fgnn's training does the teaching, as for `TaughtMLP`.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        threshold: The least probability of a sure answer. A higher one trades accuracy under attack
            for clean accuracy. Up to 1 / classes, the model reads no edge. The default was chosen
            for Cora's seven classes.
        members: The number of MLPs, which learn apart.
        hidden: The width of each.
        dropout: Dropout on the input features and on the hidden layer.
    """

    # The epoch sets how sure the MLPs are, so only the last ones may be chosen.
    train_settings: ClassVar[dict[str, Any]] = {"epochs": 150, "burn_in": 0.9}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        threshold: float = 0.5,
        members: int = 5,
        hidden: int = 64,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        check_number("threshold", threshold, 0, 1)
        check_integer("members", members, 1, 100)
        self.threshold, self.teacher_sizes = threshold, (in_channels, out_channels)
        self.committee = Committee(
            perceptron(in_channels, hidden, out_channels, dropout, dropout) for _ in range(members)
        )

    def new_teacher(self) -> APPNP:
        return APPNP(*self.teacher_sizes)

    @property
    def reach(self) -> float | None:
        return HOPS

    def sure(self, graph: Graph) -> Tensor:
        """[nodes]: whether each node's answer is the same whatever the edges."""
        return self._is_sure(nodewise(self.committee, graph.x).softmax(1))

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        own = nodewise(self.committee, graph.x).log_softmax(1)
        votes = start = own.exp()
        for _ in range(HOPS):
            votes = propagate(graph, votes).lerp(start, ALPHA)
        heard = rows(votes, nodes).clamp(min=LEAST).log().log_softmax(1)
        return torch.where(self._is_sure(rows(start, nodes))[:, None], rows(own, nodes), heard)

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        """The sum of the members' cross-entropies, so that each trains as it would alone."""
        losses = [cross_entropy(rows(member(graph.x), nodes), labels) for member in self.committee]
        return torch.stack(losses).sum()

    def _is_sure(self, probabilities: Tensor) -> Tensor:
        return probabilities.amax(1) >= self.threshold
