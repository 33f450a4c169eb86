"""A linear GNN that imitates how a victim answers to features, from its outputs alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn import kernels
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.rows import with_rows

PROBES, ITERATIONS, RIDGE = 8, 30, 1.0
NEW_VALUES = 4  # of each node, in a probe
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
    """Fit by ridge regression to the answers on graphs in which each node has a few new values."""
    clean = judge.clean
    low, high = clean.dense_x.aminmax(dim=0)
    unit = (1 / (high - low)).nan_to_num(0, 0, 0)[:, None]  # so that no column's scale matters
    shifts, changes = zip(*(_probe(judge, low) for _ in range(PROBES)), strict=True)
    wanted = torch.cat(changes, 1)
    wanted = wanted / (float(wanted.std()) or 1)
    weight = wanted.new_zeros(clean.num_features, changes[0].shape[1]).requires_grad_()
    log_hops = wanted.new_zeros(3).requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weight, log_hops], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        sent = torch.cat([kernels.aggregate(shift, unit * weight) for shift in shifts], 1)
        error = _propagate(clean.normalised, log_hops.softmax(0), sent) - wanted
        total = (error.square().sum() + RIDGE * weight.square().sum()) / len(error)
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    return Imitation(unit * weight.detach(), log_hops.detach().softmax(0).clamp(min=LEAST_HOP))


def _probe(judge: Judge, low: Tensor) -> tuple[SparseMatrix, Tensor]:
    """A random ΔX, and the change of the centred logits, [nodes, classes].

    A new value is one above the column's `low` that some node has: with words, an added word. So a
    rare word is tried as often as any, and a filter keeps most of the edges.
    """
    clean, x = judge.clean, judge.clean.dense_x
    count, width = x.shape
    nodes = torch.arange(count, device=x.device)
    donors = ((x > low) * torch.rand_like(x[:, :1])).argmax(0)
    drawn = torch.randint(width, (count, min(NEW_VALUES, -(-width // 4))), device=x.device)
    keys = (width * nodes[:, None] + drawn).unique()
    row, column = keys // width, keys % width
    values = x[donors[column], column]
    probed = with_rows(clean.x, nodes, x.index_put((row, column), values))
    change = judge.logits(clean.with_features(probed)) - judge.clean_logits
    shift = SparseMatrix.from_entries(row, column, values - x[row, column], (count, width))
    return shift, change - change.mean(1, keepdim=True)


def _propagate(matrix: SparseMatrix, hops: Tensor, x: Tensor) -> Tensor:
    total = hops[0] * x
    for factor in hops[1:]:
        x = kernels.aggregate(matrix, x.contiguous())
        total = total + factor * x
    return total
