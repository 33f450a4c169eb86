"""A linear GNN that imitates how a victim answers to features, from its outputs alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn import kernels
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.rows import rows_of, with_rows
from fgnn.models.layers import multiply

PROBES, ITERATIONS = 8, 40
RIDGE = 0.3
LEAST_HOP = 0.1  # a filter cuts the edges of the probed nodes, and so hides that others hear them


@dataclass(frozen=True)
class Imitation:
    """ΔZ ≈ Σ_k γ_k Â^k ΔX W: how the logits Z change with the features X.

    Attributes:
        weight: W, [features, classes].
        hops: γ_0 to γ_2.
    """

    weight: Tensor
    hops: Tensor

    def wishes(self, judge: Judge, answer: Answer) -> Tensor:
        """[nodes, classes]: the gradient of the harm for XW, at the victim's own `answer`."""
        return self.collect(answer.graph, judge.slopes(answer))

    def spread(self, graph: Graph, x: Tensor) -> Tensor:
        """Σ_k γ_k Â^k x: each node gets the `x` [nodes, columns] of those that it hears."""
        return _propagate(graph.normalised, self.hops, x)

    def collect(self, graph: Graph, x: Tensor) -> Tensor:
        """The transpose of `spread`: each node gets the `x` of those that hear it."""
        if not graph.directed:
            return self.spread(graph, x)
        pattern, order = graph.normalised.pattern.transposed
        return _propagate(SparseMatrix(pattern, graph.normalised.values[order]), self.hops, x)

    def credit(self, graph: Graph, movers: Tensor, changes: Tensor) -> Tensor:
        """[movers]: each node's change of harm, shared among the moved nodes by their nearness."""
        moved = movers.bincount(minlength=graph.num_nodes).to(changes)
        shares = (changes[:, None] / self.spread(graph, moved[:, None])).nan_to_num(0, 0, 0)
        return self.collect(graph, shares)[movers, 0]


def imitate(judge: Judge) -> Imitation:
    """Fit by ridge regression to the answers on graphs in which some nodes swap their features."""
    clean = judge.clean
    sources, changes = zip(*(_probe(judge) for _ in range(PROBES)), strict=True)
    source, wanted = torch.stack(sources, 1), torch.cat(changes, 1)
    wanted = wanted / (float(wanted.std()) or 1)
    low, high = clean.dense_x.aminmax(dim=0)
    unit = (1 / (high - low)).nan_to_num(0, 0, 0)[:, None]  # so that no column's scale matters
    weight = wanted.new_zeros(clean.num_features, changes[0].shape[1]).requires_grad_()
    log_hops = wanted.new_zeros(3).requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weight, log_hops], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        sent = multiply(clean.x, unit * weight)
        swapped = sent.index_select(0, source.flatten()).view(*source.shape, -1) - sent[:, None]
        error = _propagate(clean.normalised, log_hops.softmax(0), swapped.flatten(1)) - wanted
        total = (error.square().sum() + RIDGE * weight.square().sum()) / len(error)
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    return Imitation(unit * weight.detach(), log_hops.detach().softmax(0).clamp(min=LEAST_HOP))


def _probe(judge: Judge) -> tuple[Tensor, Tensor]:
    """Whose features each node has been given [nodes], and the change of the centred logits."""
    clean = judge.clean
    nodes = torch.randperm(clean.num_nodes, device=clean.device)[: max(2, clean.num_nodes // 3)]
    x = with_rows(clean.x, nodes, rows_of(clean.x, nodes.roll(1)))
    change = judge.logits(clean.with_features(x)) - judge.clean_logits
    source = torch.arange(clean.num_nodes, device=clean.device).index_put((nodes,), nodes.roll(1))
    return source, change - change.mean(1, keepdim=True)


def _propagate(matrix: SparseMatrix, hops: Tensor, x: Tensor) -> Tensor:
    total = hops[0] * x
    for factor in hops[1:]:
        x = kernels.aggregate(matrix, x.contiguous())
        total = total + factor * x
    return total
