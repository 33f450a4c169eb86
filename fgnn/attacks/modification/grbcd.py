"""GR-BCD (Geisler et al., 2021): greedy flips, each round from a fresh random block."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn.attacks.losses import MaskedCrossEntropy
from fgnn.attacks.modification.block import EMPTY, Block, Landscape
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
        return greedy_flips(objective, self.budget(target.graph), self.iterations, self.block_size)


def greedy_flips(
    landscape: Landscape, budget: int, rounds: int, block_size: int, keys: Tensor = EMPTY.keys
) -> Tensor:
    """The flips `keys`, and after them those of each round. None is made against its gradient."""
    rounds = min(rounds, budget - len(keys))
    with progress(landscape.title, rounds) as advance:
        for done in range(rounds):
            block = Block.of(keys).with_keys(landscape.draw(block_size))
            keys = keys.to(block.keys)
            gradient = landscape.gradient(block).masked_fill(torch.isin(block.keys, keys), 0)
            count = -(-(budget - len(keys)) // (rounds - done))
            gains, places = gradient.topk(min(count, len(block)))
            keys = torch.cat([keys, block.keys[places[gains > 0]]])
            advance(done + 1, f"round {done + 1} of {rounds}")
    return keys
