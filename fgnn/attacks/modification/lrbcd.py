"""LR-BCD (Gosch et al., 2023): PR-BCD in which each node has a budget of its own too."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fgnn.attacks.modification.block import FLOOR, Ascent, Block
from fgnn.attacks.modification.block_attack import BlockAttack
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.objective import Objective
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.search import NodeObjective, by_ascent
from fgnn.errors import check_number

ROUNDING = 1e-9  # of a sum of costs


@dataclass(frozen=True, kw_only=True)
class LRBCD(BlockAttack):
    """Locally constrained randomised block coordinate descent (Gosch et al., 2023).

    Node v is an end of at most ⌊local_rate·deg(v)⌋ flips, so that no node's neighbourhood is
    rewritten. Those limits may leave part of the global budget unspent.

    Attributes:
        block_size: How many pairs are drawn at a time.
        iterations: The ascent steps.
        local_rate: Each node's budget, as a share of its degree.
    """

    iterations: int = 100
    local_rate: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("local_rate", self.local_rate, above=True)

    def search_at(self, objective: NodeObjective, target: Target) -> Tensor:
        turn, limits = objective.turn, (self.local_rate * target.graph.count_neighbours()).floor()
        room = limits - turn.made.flatten().bincount(minlength=len(limits))
        has_room = (room >= 1).to(objective.keys.device)
        objective.keys = objective.keys[has_room[objective.partners(objective.keys)]]
        objective.budget = min(turn.budget, int(room[turn.node]), len(objective.keys))
        return by_ascent(objective, self.iterations) if objective.budget else objective.keys[:0]

    def search(self, objective: Objective, target: Target) -> Tensor:
        limits = (self.local_rate * target.graph.count_neighbours()).floor()
        limits = limits.to(objective.candidates.device)
        budget = self.budget(target.graph)
        objective.candidates.ends = limits >= 1
        projection = partial(project_locally, candidates=objective.candidates, limits=limits)
        block = Ascent(self.iterations, self.block_size)(objective, budget, projection=projection)
        ranked = block.flips(len(block))
        pairs = objective.candidates.pairs(ranked)
        return ranked[affordable(pairs, torch.ones_like(ranked), limits, budget)]


def project_locally(block: Block, budget: int, candidates: Candidates, limits: Tensor) -> Block:
    """Keep each probability whole, the largest first, if its ends and the budget can pay for it."""
    values, order = block.probabilities.sort(descending=True)
    costs, order = values[values > FLOOR].clamp(max=1 - FLOOR), order[values > FLOOR]
    kept = affordable(candidates.pairs(block.keys[order]), costs, limits, budget)
    return Block(block.keys, torch.full_like(values, FLOOR).index_put((order[kept],), costs[kept]))


def affordable(pairs: Tensor, costs: Tensor, limits: Tensor, budget: float) -> Tensor:
    """[pairs]: which of the `pairs` [2, pairs] can be paid for, taken in their order.

    Whether a pair is kept depends only on the kept ones before it. So all are judged at once, by
    the last round's verdicts, and each round settles at least one more.

    Args:
        pairs: The candidates.
        costs: [pairs]: what each takes from the budget, and from the limit of each of its ends.
        limits: [nodes]: each node's own budget.
        budget: The budget of all.
    """
    ends, order = pairs.t().flatten().sort(stable=True)
    pair, first, places = order // 2, torch.searchsorted(ends, ends), order.argsort()
    costs = costs.double()
    room, kept = limits[ends] - costs[pair], torch.ones_like(costs, dtype=torch.bool)
    while True:
        before = _sums_before((costs * kept)[pair])
        fits = (before - before[first] <= room + ROUNDING)[places].view(-1, 2).all(1)
        fits &= (_sums_before(costs * kept) + costs > budget + ROUNDING).cumsum(0) == 0
        if torch.equal(fits, kept):
            return kept
        kept = fits


def _sums_before(values: Tensor) -> Tensor:
    return values.cumsum(0) - values
