"""GR-BCD (Geisler et al., 2021): greedy flips, each round from a fresh random block."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn.attacks.losses import MaskedCrossEntropy
from fgnn.attacks.modification.block import FLOOR, Block
from fgnn.attacks.modification.block_attack import BlockAttack
from fgnn.attacks.modification.objective import Objective
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.search import NodeObjective, by_gradient
from fgnn.console import progress


@dataclass(frozen=True, kw_only=True)
class GRBCD(BlockAttack):
    """Greedy randomised block coordinate descent (Geisler et al., 2021, arXiv 2110.14038).

    The budget is spread evenly over the rounds. Each takes one gradient of the cross-entropy of the
    targets that are still classified rightly, and flips the pairs with the largest for good.

    Attributes:
        block_size: How many pairs are candidates in a round.
        iterations: The most rounds.
    """

    loss = MaskedCrossEntropy

    iterations: int = 500

    def search_at(self, objective: NodeObjective, target: Target) -> Tensor:
        return by_gradient(objective, self.iterations)

    def search(self, objective: Objective, target: Target) -> Tensor:
        budget = self.allowance(target)
        return greedy_flips(objective, budget, self.iterations, self.block_for(budget))


def greedy_flips(objective: Objective, budget: int, rounds: int, block_size: int) -> Tensor:
    """The flips of each round in turn. None is made against its gradient."""
    candidates, rounds = objective.candidates, min(rounds, budget)
    keys = candidates.edges[:0]
    with progress(objective.title, rounds) as advance:
        for done in range(rounds):
            made = Block(keys, torch.full(keys.shape, 1 - FLOOR, device=keys.device))
            block = made.with_keys(objective.draw(block_size))
            gradient = objective.gradient(block).masked_fill(block.probabilities > FLOOR, 0)
            count = -(-(budget - len(keys)) // (rounds - done))
            # Where nodes have budgets of their own, the best pairs may have no room left.
            tried = len(block) if candidates.room is not None else min(count, len(block))
            gains, places = gradient.topk(tried)
            ranked = torch.cat([keys, block.keys[places[gains > 0]]])
            keys = candidates.affordable(ranked, len(keys) + count)
            advance(done + 1, f"round {done + 1} of {rounds}")
    return keys
