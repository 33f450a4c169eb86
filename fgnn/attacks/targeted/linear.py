"""Nettack's surrogate Z = Â²XW, and the exact effect of each flip on one row of Z."""

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.graph import Graph
from fgnn.kernels.portable import aggregate
from fgnn.models import GraphModel
from fgnn.models.base import rows
from fgnn.models.layers import Linear, propagate
from fgnn.tasks.examples import examples_of
from fgnn.training.cache import train_once
from fgnn.training.loop import train
from fgnn.training.settings import Training

WIDTH = 16
TRAINING = Training(patience=30, weight_decay=0, monitor="val_loss")  # as in DeepRobust's example


class LinearSurrogate(GraphModel):
    """Z = Â²XW₁W₂: a GCN without ReLU, bias or dropout (Zügner et al., 2018)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = Linear(in_channels, WIDTH, bias=False, bound=WIDTH**-0.5)
        self.second = Linear(WIDTH, out_channels, bias=False, bound=out_channels**-0.5)

    def own_logits(self, graph: Graph) -> Tensor:
        """XW₁W₂, [nodes, classes]."""
        out: Tensor = self.second(self.first(graph.x))
        return out

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return rows(propagate(graph, propagate(graph, self.own_logits(graph))), nodes)


def trained_surrogate(target: Target, rng: np.random.Generator) -> LinearSurrogate:
    """The surrogate of the clean graph, on `target.device`. Attacks with one seed share it."""
    graph = target.graph.to(target.device)
    examples = examples_of(graph, target.split, target.labels, target.inductive)
    with seeded_torch(rng):
        model = LinearSurrogate(graph.num_features, target.num_classes).to(target.device)
        train_once(model, *examples, vars(TRAINING), lambda: train(model, *examples, TRAINING))
    return model.requires_grad_(False)


def logits_after_flips(graph: Graph, own_logits: Tensor, u: int, added: float = 1) -> Tensor:
    """[nodes, classes]: row v is (Â²H)_u after the flip of (u, v). Row u means nothing.

    With d the degrees of A + I, G = H/√d and M = (A + I)G,

        (Â²H)_u = (M_u/d_u + Σ_k A_uk M_k/d_k) / √d_u.

    A flip changes d and G only at u and v, so one sparse product gives its effect for every v. Time
    and memory are linear in the graph.

    Args:
        graph: Before the flip.
        own_logits: H = XW, [nodes, classes].
        u: The target.
        added: What a new edge weighs.
    """
    h, adjacency = own_logits.double(), graph.adjacency.with_values(graph.adjacency.values.double())
    d = adjacency.pattern.sum_rows(adjacency.values)[:, None] + 1
    g = h / d.sqrt()
    m = aggregate(adjacency, g) + g

    # From here on, row v holds the value for the flip of (u, v).
    is_u = (torch.arange(len(h), device=h.device) == u).double()[:, None]
    weight = aggregate(adjacency, is_u)
    new_weight = added * (weight == 0).double()
    d_u, d_v = d[u] + new_weight - weight, d + new_weight - weight
    g_u, g_v = h[u] / d_u.sqrt(), h / d_v.sqrt()
    m_u = m[u] + (g_u - g[u]) + new_weight * g_v - weight * g
    m_v = m + (g_v - g) + new_weight * g_u - weight * g[u]

    share = weight / d  # A_uk/d_k

    def without_v(terms: Tensor) -> Tensor:
        return terms.sum(0) - terms

    others = without_v(share * m) + without_v(share * weight) * (g_u - g[u])
    others += aggregate(adjacency, share) * (g_v - g)
    return (m_u / d_u + new_weight * m_v / d_v + others) / d_u.sqrt()
