"""The search for the flips at one target that lower its margin in a trained model."""

from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor

from fgnn.attacks.modification.block import Block, project
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.objective import Trace
from fgnn.attacks.targeted.base import Turn
from fgnn.data.similarity import similarities
from fgnn.errors import DivergedError
from fgnn.graph import Graph
from fgnn.tasks.margins import as_logits, margins
from fgnn.training.victim import Victim

RIVALS = 3  # the nearest other classes, which are each tried as the target's new one
ADDITIONS, DELETIONS = 4, 1  # of largest gradient, which a greedy round scores exactly
STEP_SIZE, HARDENING = 0.4, 0.3  # as in `block.Ascent`
QUERIES = 4  # of each kind, in a round without a gradient
ALIKE = 0.05  # the share of the nodes that count as alike to the target in their features
# Above this budget, as at a hub, there are few rounds, and no flip is scored by itself.
LARGE_BUDGET, FEW_ROUNDS = 200, 32

# Given the flips so far and how many to add, the keys of some others that are worth an exact score.
Shortlist = Callable[[Tensor, int], Tensor]


class NodeObjective:
    """One target's margin in a frozen model, as a function of the flips at that target.

    Each set of flips that is scored is remembered, so a search ends with the best that it has seen.

    Args:
        victim: The attacked model.
        turn: The graph, the target and its budget.
        label: The class that the target is to lose.
        trace: Gathers what the gradients were like, for all targets.
        block_size: The most candidates in one gradient.

    Attributes:
        budget: The most flips.
        keys: Those of the pairs that may be flipped.
    """

    def __init__(
        self, victim: Victim, turn: Turn, label: int, trace: Trace, block_size: int = 50_000
    ) -> None:
        self.turn, self.label, self.budget = turn, label, turn.budget
        self.candidates = Candidates(turn.graph.to(victim.device), victim.edge_mask)
        self.keys = self.candidates.keys(turn.pairs(turn.open_partners().nonzero().squeeze(1)))
        self._victim, self._trace, self._block_size = victim.unmasked(), trace, block_size
        self._takes_fractions = self._victim.takes_fractions(self.candidates.graph)
        self._node = torch.tensor([turn.node], device=victim.device)
        self._scored: dict[frozenset[int], tuple[Tensor, Tensor]] = {}

    def partners(self, keys: Tensor) -> Tensor:
        """[keys]: the other ends of these flips."""
        return self.candidates.pairs(keys).sum(0) - self.turn.node

    def is_edge(self, keys: Tensor) -> Tensor:
        """[keys]: which of these flips are deletions."""
        return torch.isin(keys, self.candidates.edges)

    @torch.no_grad()
    def logits(self, keys: Tensor) -> Tensor:
        """[classes]: the target's, after the flips `keys`."""
        if (known := frozenset(keys.tolist())) not in self._scored:
            logits = self._logits(self.candidates.flipped(keys))
            if not logits.isfinite().all():
                raise DivergedError("The model's output is not finite under the attack.")
            self._scored[known] = keys, logits
        return self._scored[known][1]

    def margin(self, keys: Tensor) -> float:
        """The label's logit minus the best other, after the flips `keys`."""
        return float(margins(self.logits(keys)[None], self._node.new_full((1,), self.label)))

    def best(self) -> Tensor:
        """The keys of the flips with the lowest margin so far. They may be none."""
        return min([self.keys[:0], *(keys for keys, _ in self._scored.values())], key=self.margin)

    def rivals(self) -> list[int]:
        """The other classes, the nearest first."""
        order = self.logits(self.keys[:0]).argsort(descending=True).tolist()
        return [x for x in order if x != self.label]

    def draw(self) -> Tensor:
        """The keys of a block: all if they fit, or else the deletions and random additions."""
        if len(self.keys) <= self._block_size:
            return self.keys
        priority = torch.rand(len(self.keys), device=self.keys.device) + self.is_edge(self.keys)
        return self.keys[priority.topk(self._block_size).indices]

    def gradient(self, block: Block, rival: int) -> Tensor:
        """[block]: ∂(z_rival − z_label)/∂p. It is 0 for a model that never reads the weights."""
        if not self._takes_fractions:
            return self._trace.record(torch.zeros(()), torch.zeros_like(block.probabilities))
        p = block.probabilities.clone().requires_grad_()
        logits = self._logits(self.candidates.relaxed(block.keys, p))
        loss = logits[rival] - logits[self.label]
        return self._trace.record(loss, torch.autograd.grad(loss + 0 * p.sum(), p)[0])

    @cached_property
    def start(self) -> tuple[int, Block, Tensor]:
        """The rival whose flips of largest gradient do most, the first block, and that gradient."""
        block = Block.of(self.keys[:0]).with_keys(self.draw())
        gradients = {rival: self.gradient(block, rival) for rival in self.rivals()[:RIVALS]}
        rival = min(
            gradients, key=lambda x: self.margin(_top(block.keys, gradients[x], self.budget))
        )
        return rival, block, gradients[rival]

    def _logits(self, graph: Graph) -> Tensor:
        return as_logits(self._victim.logits(graph, self._node))[0]


def greedy(objective: NodeObjective, shortlist: Shortlist, rounds: int) -> Tensor:
    """In each of at most so many `rounds`, add the flips of a `shortlist` that score best."""
    keys, rounds = objective.keys[:0], min(rounds, objective.budget)
    if objective.budget > LARGE_BUDGET:
        rounds = min(rounds, FEW_ROUNDS)
    for done in range(rounds):
        count = -(-(objective.budget - len(keys)) // (rounds - done))
        tried = shortlist(keys, count)
        if objective.budget <= LARGE_BUDGET:
            scores = [objective.margin(torch.cat([keys, key[None]])) for key in tried]
            tried = _top(tried, -torch.tensor(scores, device=keys.device), count)
        keys = torch.cat([keys, tried])
        objective.margin(keys)
        objective.turn.report(f"flip {len(keys):,} of {objective.budget:,}")
    return objective.best()


def by_gradient(objective: NodeObjective, rounds: int) -> Tensor:
    """GR-BCD at one node. A gradient only shortlists, as one flip is a large step for one node."""
    each = -(-objective.budget // rounds) - 1

    def shortlist(keys: Tensor, count: int) -> Tensor:
        rival, block, gradient = objective.start
        if len(keys):
            block = Block.of(keys).with_keys(objective.draw())
            gradient = objective.gradient(block, rival)
        is_new, is_edge = ~torch.isin(block.keys, keys), objective.is_edge(block.keys)
        if objective.budget > LARGE_BUDGET:
            return _top(block.keys[is_new], gradient[is_new], count)
        kinds = (is_new & ~is_edge, ADDITIONS + each), (is_new & is_edge, DELETIONS + each)
        return torch.cat([_top(block.keys[x], gradient[x], most) for x, most in kinds])

    return greedy(objective, shortlist, rounds)


def by_ascent(objective: NodeObjective, steps: int) -> Tensor:
    """PR-BCD at one node: projected ascent on relaxed flips, whose likeliest are scored."""
    rival, block, gradient = objective.start
    budget = min(objective.budget, len(block))
    for step in range(steps):
        if step:
            block = Block(*(x[_kept(block, budget)] for x in (block.keys, block.probabilities)))
            block = block.with_keys(objective.draw())
            gradient = objective.gradient(block, rival)
        move = (STEP_SIZE * gradient / gradient.topk(budget).values.abs().mean()).nan_to_num(0)
        growth = 1 + HARDENING * (step / steps) ** 2
        block = project(Block(block.keys, growth * block.probabilities + move.clamp(-1, 1)), budget)
        objective.margin(block.likeliest(budget))
        objective.turn.report(f"step {step + 1} of {steps}")
    return objective.best()


def by_queries(objective: NodeObjective, rounds: int, victim: Victim) -> Tensor:
    """Without a gradient: try deletions, and links to nodes that `victim` puts in other classes.

    Of those nodes, some are alike to the target in their features, as a filter may require.
    """
    keys, graph, label = objective.keys, objective.candidates.graph, objective.label
    partners, is_edge = objective.partners(keys), objective.is_edge(keys)
    with torch.no_grad():  # a new neighbour sends mostly its own features
        alone = graph.with_pairs(graph.pairs[:, :0])
        logits = (as_logits(victim.logits(graph)) + as_logits(victim.logits(alone)))[partners]
    alike = similarities(graph.x, objective.candidates.pairs(keys), "cosine")
    is_alike = alike >= alike.topk(max(1, int(ALIKE * len(alike)))).values[-1]
    reach = (graph.count_neighbours()[partners] + 2).rsqrt()

    def kinds(made: Tensor, count: int) -> Iterator[Tensor]:
        is_new, luck = ~torch.isin(keys, made), torch.rand(len(keys), device=keys.device)
        rivals = objective.logits(made).argsort(descending=True).tolist()
        rival = next(x for x in rivals if x != label)
        pull = (logits[:, rival] - logits[:, label]) * reach
        if objective.budget > LARGE_BUDGET:
            yield _top(keys[is_new], torch.where(is_edge, -pull, pull)[is_new], count)
            return
        yield _top(keys[is_new & is_edge], -pull[is_new & is_edge], QUERIES)
        for mask, score in ((True, pull), (is_alike, pull), (pull > 0, luck)):
            chosen = is_new & ~is_edge & mask
            yield _top(keys[chosen], score[chosen], QUERIES)

    return greedy(objective, lambda made, count: torch.cat([*kinds(made, count)]).unique(), rounds)


def _kept(block: Block, budget: int) -> Tensor:
    """The places of the pairs that stay when a block is drawn anew."""
    return block.probabilities.topk(min(len(block), 10 * budget + 100)).indices


def _top(keys: Tensor, scores: Tensor, count: int) -> Tensor:
    return keys[scores.topk(min(count, len(keys))).indices]
