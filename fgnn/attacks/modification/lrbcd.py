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
from fgnn.errors import check_number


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

    def search(self, objective: Objective, target: Target) -> Tensor:
        limits = (self.local_rate * target.graph.count_neighbours()).floor()
        budget = self.budget(target.graph)
        objective.candidates.ends = limits >= 1
        projection = partial(project_locally, candidates=objective.candidates, limits=limits)
        block = Ascent(self.iterations, self.block_size)(objective, budget, projection=projection)
        ranked = block.flips(len(block))
        pairs = objective.candidates.pairs(ranked)
        return ranked[affordable(pairs, torch.ones(len(ranked)), limits, budget)]


def project_locally(block: Block, budget: int, candidates: Candidates, limits: Tensor) -> Block:
    """Keep each probability whole, the largest first, if its ends and the budget can pay for it."""
    values, order = block.probabilities.sort(descending=True)
    costs, order = values[values > FLOOR].clamp(max=1 - FLOOR), order[values > FLOOR]
    kept = affordable(candidates.pairs(block.keys[order]), costs, limits, budget)
    return Block(block.keys, torch.full_like(values, FLOOR).index_put((order[kept],), costs[kept]))


def affordable(pairs: Tensor, costs: Tensor, limits: Tensor, budget: float) -> list[int]:
    """The places of the `pairs` [2, pairs] that can be paid for, taken in their order.

    Args:
        pairs: The candidates.
        costs: [pairs]: what each takes from the budget, and from the limit of each of its ends.
        limits: [nodes]: each node's own budget.
        budget: The budget of all.
    """
    left, kept = limits.tolist(), []
    for place, ((i, j), cost) in enumerate(zip(pairs.t().tolist(), costs.tolist(), strict=True)):
        if cost > budget:
            break
        if cost <= min(left[i], left[j]):
            left[i], left[j], budget = left[i] - cost, left[j] - cost, budget - cost
            kept.append(place)
    return kept
