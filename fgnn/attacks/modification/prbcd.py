"""PR-BCD (Geisler et al., 2021): gradient ascent on a random block of relaxed flips at a time."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fgnn.attacks.modification.block import EMPTY, Block, scaled
from fgnn.attacks.modification.block_attack import BlockAttack
from fgnn.attacks.modification.objective import Objective
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.search import NodeObjective, by_ascent
from fgnn.console import progress
from fgnn.errors import SettingError, check_number

SAMPLES = 19
STEP_SIZE = 0.3  # without `lr`


@dataclass(frozen=True, kw_only=True)
class PRBCD(BlockAttack):
    """Projected randomised block coordinate descent (Geisler et al., 2021, arXiv 2110.14038).

    It relaxes the flips of a random block of node pairs to weights in [0, 1], ascends the targets'
    tanh margin loss within the budget, and samples the flips from those weights. Unless
    `white_box=False`, the victim needs a gradient for its edge weights:

        fgnn.attack(model, data, PRBCD(rate=0.05))

    Attributes:
        block_size: How many pairs are candidates at a time. Memory follows this, not n².
        iterations: The ascent steps. The block is redrawn after each of the first four fifths.
        lr: The authors' step size, before it is scaled by budget / nodes. No one value suits all
            graphs, so by default each step is scaled to its gradient.
    """

    lr: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lr is not None:
            check_number("lr", self.lr, above=True)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if self.has_targets and self.lr is not None:
            raise SettingError(
                f"lr={self.lr} would be ignored: at a target, each step is scaled to its gradient."
            )
        return super().resolve_settings(target)

    def search_at(self, objective: NodeObjective, target: Target) -> Tensor:
        return by_ascent(objective, self.iterations)

    def search(self, objective: Objective, target: Target) -> Tensor:
        candidates, size = objective.candidates, self.block_for(self.allowance(target))
        block = EMPTY.resampled(objective.draw, size)
        if (budget := min(self.allowance(target), len(block))) == 0:
            return EMPTY.keys

        def loss(keys: Tensor) -> float:
            whole = torch.ones(len(keys), device=keys.device)
            return objective.value(candidates.relaxed(keys, whole))

        resampled_steps, best, best_loss = max(1, 4 * self.iterations // 5), block, -math.inf
        with progress("PR-BCD", self.iterations) as advance:
            for step in range(self.iterations):
                decay = math.sqrt(max(0, step - resampled_steps) + 1)
                move = self._move(objective.gradient(block), budget, candidates.nodes) / decay
                block = candidates.project(Block(block.keys, block.probabilities + move), budget)
                if (reached := loss(block.likeliest(budget))) > best_loss:
                    best, best_loss = block, reached
                if step + 1 < resampled_steps:
                    block = block.resampled(objective.draw, size, least=budget)
                elif step + 1 == resampled_steps:
                    block = best
                advance(step + 1, f"iteration {step + 1} of {self.iterations}")
        best = best.without_floor()
        samples = [keys for _ in range(SAMPLES) if len(keys := best.sample()) <= budget]
        offers = [best.likeliest(len(best)), *samples]
        return max((candidates.affordable(keys, budget) for keys in offers), key=loss)

    def _move(self, gradient: Tensor, budget: int, nodes: int) -> Tensor:
        if self.lr is None:
            return scaled(gradient, STEP_SIZE, budget)
        return budget / nodes * self.lr * gradient
