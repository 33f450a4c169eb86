"""A model that imitates a victim, and has the gradient that the victim may hide."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from fgnn import kernels
from fgnn.attacks.modification.block import EMPTY
from fgnn.attacks.modification.objective import Objective
from fgnn.data.similarity import edge_cosines, similarities
from fgnn.graph import Features, Graph, SparseMatrix
from fgnn.models import GraphModel
from fgnn.models.base import rows
from fgnn.models.layers import Linear

HIDDEN, HOPS, BINS = 32, 4, 24
GRAPHS, EPOCHS = 12, 240


class Student(GraphModel):
    """A GNN that can take the form of most: what differs between them is learned.

    An edge's weight is multiplied by a gate, which is a step function of the cosine of its ends,
    and so can be a filter. With Ã = D^(-a) (A + cI) D^(-b), which may be GCN's or a mean, the
    logits are Σ_k γ_k Ã^k ReLU(ÃXW₁ + XW₂) W₃, plus a term in which a node speaks for itself.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        boundaries: The cosines at which the gate may step, sorted.
    """

    def __init__(self, in_channels: int, out_channels: int, boundaries: Tensor) -> None:
        super().__init__()
        self.boundaries, self.is_gated = boundaries, True
        self.gates = nn.Parameter(torch.ones(len(boundaries) + 1))
        self.exponents = nn.Parameter(torch.tensor([0.5, 0.5]))
        self.log_loop = nn.Parameter(torch.zeros(1))
        self.hops = nn.Parameter(torch.eye(HOPS)[0].clone())
        self.first, self.second = Linear(in_channels, 2 * HIDDEN), Linear(HIDDEN, 2 * out_channels)

    @property
    def reach(self) -> float | None:
        return None if self.is_gated else HOPS + 1

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        matrix = self._propagation(graph)
        sent, own = self.first(graph.x).chunk(2, dim=1)
        hidden = (kernels.aggregate(matrix, sent.contiguous()) + own).relu()
        sent, out = self.second(hidden).chunk(2, dim=1)
        for factor in self.hops:
            sent = kernels.aggregate(matrix, sent.contiguous())
            out = out + factor * sent
        return rows(out, nodes)

    def edge_mask(self, x: Features, pairs: Tensor) -> Tensor:
        """[pairs]: which of the node `pairs` [2, pairs] the gate lets pass, more or less."""
        return self._gate(similarities(x, pairs, "cosine")) > self.gates.max() / 4

    def _gate(self, cosines: Tensor) -> Tensor:
        return self.gates[torch.bucketize(cosines.to(self.boundaries), self.boundaries)]

    def _propagation(self, graph: Graph) -> SparseMatrix:
        gate = self._gate(edge_cosines(graph)) if self.is_gated else self.gates.mean()
        gated = graph.adjacency.with_values(graph.adjacency.values * gate)
        matrix = gated.with_loops(self.log_loop.exp().expand(graph.num_nodes))
        pattern = matrix.pattern
        receiver, sender = pattern.sum_rows(matrix.values) ** -self.exponents[:, None]
        scale = receiver.index_select(0, pattern.row) * sender.index_select(0, pattern.col)
        return matrix.with_values(scale * matrix.values)


def distilled(objective: Objective, by_class: bool = False) -> Student:
    """A student of the `objective`'s model, from its answers on randomly changed graphs.

    It learns their logits, or `by_class` only their predictions.
    """
    candidates = objective.candidates
    count = max(1, len(candidates.edges) // 4)
    graphs = [candidates.flipped(_probes(objective, count)) for _ in range(GRAPHS)]
    with torch.no_grad():
        answers = torch.stack([objective.logits(graph) for graph in graphs])
    answers = answers - answers.mean(2, keepdim=True)
    answers = answers / (float(answers.std()) or 1)
    cosines = torch.cat([edge_cosines(graph) for graph in graphs]).sort().values
    boundaries = cosines[:: max(1, len(cosines) // BINS)].unique()
    student = Student(candidates.graph.num_features, answers.shape[2], boundaries)
    student.to(candidates.device)
    optimizer = torch.optim.Adam(student.parameters(), lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for epoch in range(EPOCHS):
        optimizer.zero_grad()
        own, taught = student.logits(graphs[epoch % GRAPHS]), answers[epoch % GRAPHS]
        loss = cross_entropy(own, taught.argmax(1)) if by_class else mse_loss(own, taught)
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        with torch.no_grad():
            student.gates.clamp_(min=0)
    # Cosines take most of a step's time, and a gate that is about level needs none.
    student.is_gated = bool(student.gates.min() < 0.6 * student.gates.max())
    return student.eval()


def _probes(objective: Objective, count: int) -> Tensor:
    """Random flips, and as many between alike nodes, which a filter is likelier to let pass."""
    candidates = objective.candidates
    pool = EMPTY.with_keys(candidates.draw(8 * count)).keys
    alike = similarities(candidates.x, candidates.pairs(pool), "cosine")
    alike[torch.isin(pool, candidates.edges)] = 0
    chosen = pool[alike.topk(min(count // 2, len(pool))).indices]
    return EMPTY.with_keys(torch.cat([candidates.draw(count), chosen])).keys
