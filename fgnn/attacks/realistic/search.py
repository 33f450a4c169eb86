"""Two searches over the features of some nodes: along a gradient, and by exact scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgnn import kernels
from fgnn.attacks.realistic.imitation import Imitation
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.attacks.realistic.spaces import Space
from fgnn.console import progress
from fgnn.graph import SparseMatrix
from fgnn.graph.rows import rows_of, with_rows

Gradient = Callable[[Answer], Tensor]  # of the harm, [searched nodes, features]

MOMENTUM = 0.3
MOVING_SHARE = 8  # at most one in so many nodes moves at once, so that their effects stay apart


@dataclass(frozen=True)
class FeatureSearch:
    """Raises the `judge`'s harm by giving the `nodes` other features of the `space`."""

    judge: Judge
    imitation: Imitation
    space: Space
    nodes: Tensor

    def imitated_gradient(self, answer: Answer) -> Tensor:
        """The victim's own outputs, with the backward pass of its imitation."""
        return self.imitation.wishes(self.judge, answer)[self.nodes] @ self.imitation.weight.t()

    def at_random(self, answer: Answer) -> Answer:
        """A whole step in a random direction."""
        x = rows_of(answer.graph.x, self.nodes)
        x = self.space.step(self._places, x, torch.randn_like(x), x.new_ones(len(x), 1))
        return self.moved(answer, self.nodes, x)

    def ascend(self, answer: Answer, gradient: Gradient, steps: int, first: float = 1) -> Answer:
        """The best of so many `steps` with momentum, whose size falls from `first` towards 0."""
        best, x = answer, rows_of(answer.graph.x, self.nodes)
        direction = torch.zeros_like(x)
        with progress("Ascent", steps) as advance:
            for done in range(steps):
                direction.mul_(MOMENTUM).add_(gradient(answer))
                size = x.new_full((len(x), 1), first * (1 - done / steps) ** 2)
                x = self.space.step(self._places, x, direction, size)
                best = self.judge.refreshed(best)
                answer = self.moved(answer, self.nodes, x)
                best = answer if answer.total > best.total else best
                advance(done + 1, f"step {done + 1} of {steps}")
        return best

    def refine(self, answer: Answer, rounds: int) -> Answer:
        """Greedy search on the real model, without its gradient.

        In each round some nodes try other features at once. Those around which the harm has risen
        keep them, if a second query confirms that. Fewer try after a round that has failed.
        """
        most = min(len(self.nodes), max(1, answer.graph.num_nodes // MOVING_SHARE))
        count = most
        with progress("Exact search", rounds) as advance:
            for done in range(rounds):
                before = self.judge.refreshed(answer)
                answer = self._round(before, count)
                count = max(1, count * 3 // 4) if answer is before else min(most, 2 * count)
                advance(done + 1, f"round {done + 1} of {rounds}")
        return answer

    def _round(self, answer: Answer, count: int) -> Answer:
        wishes = self.imitation.wishes(self.judge, answer)[self.nodes]
        chances = wishes.norm(dim=1)
        places = (chances + chances.mean() / 20 + 1e-20).multinomial(count)
        movers = self.nodes[places]
        x = rows_of(answer.graph.x, movers)
        direction = self._proposal(answer, movers, x, wishes[places])
        x = self.space.step(places, x, direction, torch.rand_like(x[:, :1]).square())
        tried = self.moved(answer, movers, x)
        helps = self.imitation.credit(answer.graph, movers, tried.harm - answer.harm) > 0
        kept = self.moved(answer, movers[helps], x[helps]) if helps.any() else answer
        return max(answer, kept, tried, key=lambda x: x.total)

    def _proposal(self, answer: Answer, movers: Tensor, x: Tensor, wishes: Tensor) -> Tensor:
        """[movers, features]: a noisy imitated gradient, mixed with a step past a filter."""
        wishes = normalize(wishes, eps=1e-30)
        noisy = wishes + torch.rand_like(wishes[:, :1]) * torch.randn_like(wishes) / 3
        direction = _peak_of_one(noisy @ self.imitation.weight.t())
        likeness = _peak_of_one(self._likeness(answer, movers, x, wishes))
        mixed = direction + (4 * torch.rand_like(x[:, :1]) - 2).clamp(min=0) * likeness
        return mixed * (torch.randn_like(x[0]) / 4).exp() + torch.randn_like(x[0]) / 100

    def _likeness(self, answer: Answer, movers: Tensor, x: Tensor, wishes: Tensor) -> Tensor:
        """The gradient of a signed sum of the movers' cosines with their neighbours.

        A defence that trusts features keeps the edges between like nodes, and has no gradient for
        that. So a node turns from the neighbours that hold it in its class, and towards the others.
        An injected node turns to all of its own.
        """
        graph, clean = answer.graph, self.judge.clean
        edges = graph.edge_index
        own, other = torch.cat([edges, edges.flip(0)], 1) if graph.directed else edges
        rows = torch.arange(len(movers), device=movers.device)
        row = own.new_full((graph.num_nodes,), -1).index_put((movers,), rows)[own]
        row, other = row[row >= 0], other[row >= 0]
        signs = (wishes[row] * answer.logits[other]).sum(1).sign()
        signs = signs.masked_fill(movers[row] >= clean.num_nodes, 1)
        weights = signs * torch.rand_like(signs) ** 3
        matrix = SparseMatrix.from_entries(row, other, weights, (len(movers), clean.num_nodes))
        towards, unit = kernels.aggregate(matrix, self._unit_rows), normalize(x)
        return towards - (towards * unit).sum(1, keepdim=True) * unit

    def moved(self, answer: Answer, nodes: Tensor, x: Tensor) -> Answer:
        """The answer if these `nodes` have the features `x`."""
        return self.judge.ask(answer.graph.with_features(with_rows(answer.graph.x, nodes, x)))

    @cached_property
    def _places(self) -> Tensor:
        return torch.arange(len(self.nodes), device=self.nodes.device)

    @cached_property
    def _unit_rows(self) -> Tensor:
        return normalize(self.judge.clean.dense_x)


def _peak_of_one(x: Tensor) -> Tensor:
    return x / x.abs().amax(1, keepdim=True).clamp(min=torch.finfo(x.dtype).tiny)
