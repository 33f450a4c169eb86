"""A block of candidate flips with their probabilities, and gradient ascent on it.

A flip is relaxed to a probability p ∈ [0, 1], with Σp ≤ Δ (Xu et al., 2019). Only a block of pairs
is held at a time, and those that gain nothing are drawn anew (Geisler et al., 2021). So memory
follows the block, and not n².
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fgnn.console import progress

FLOOR = 1e-7  # the least probability, so that no model takes a candidate for absent
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Block:
    """Distinct `keys` of `Candidates`, sorted, and the flip `probabilities` of those pairs."""

    keys: Tensor
    probabilities: Tensor

    @staticmethod
    def of(keys: Tensor, probability: float = 1 - FLOOR) -> "Block":
        keys = keys.unique()
        return Block(keys, torch.full((len(keys),), probability, device=keys.device))

    def __len__(self) -> int:
        return len(self.keys)

    def with_keys(self, drawn: Tensor) -> "Block":
        """This block and the `drawn` keys, of which the new ones start at the floor."""
        keys, places = torch.cat([self.keys.to(drawn), drawn]).unique(return_inverse=True)
        probabilities = torch.full((len(keys),), FLOOR, device=keys.device)
        probabilities[places[: len(self)]] = self.probabilities.to(keys.device)
        return Block(keys, probabilities)

    def resampled(self, draw: Callable[[int], Tensor], size: int, least: int = 0) -> "Block":
        """Keep the pairs above the floor, from `least` to half of `size`, and `draw` the rest."""
        grown = int((self.probabilities > FLOOR).sum())
        count = min(max(grown, least), size // 2, len(self))
        probabilities, kept = self.probabilities.topk(count, sorted=False)
        return Block(self.keys[kept], probabilities).with_keys(draw(size - count))

    def likeliest(self, count: int) -> Tensor:
        """The keys of the `count` likeliest flips, the likeliest first."""
        return self.keys[self.probabilities.topk(min(count, len(self))).indices]

    def flips(self, budget: int) -> Tensor:
        """The keys of at most `budget` pairs above the floor, the likeliest first."""
        return self.likeliest(min(budget, int((self.probabilities > FLOOR).sum())))

    def without_floor(self) -> "Block":
        return Block(self.keys, self.probabilities * (self.probabilities > FLOOR))

    def sample(self) -> Tensor:
        """The keys of one Bernoulli draw. Their number may exceed the budget."""
        return self.keys[self.probabilities.bernoulli() > 0]


EMPTY = Block.of(torch.empty(0, dtype=torch.long))


class Landscape(Protocol):
    """What an ascent climbs."""

    title: str  # for the progress bar

    def gradient(self, block: Block) -> Tensor:
        """∂loss/∂p for each pair of `block`."""

    def draw(self, count: int) -> Tensor:
        """At most `count` keys of candidates."""


def project(block: Block, budget: int) -> Block:
    """The nearest probabilities with a sum of at most `budget`: clip(p − μ), by bisection."""
    values = block.probabilities
    if values.clamp(0, 1).sum() > budget:
        low, high = np.float32(float(values.min())) - 1, np.float32(float(values.max()))
        # Among large values, rounding can keep the bounds more than the tolerance apart for ever.
        for _ in range(200):
            shift = (low + high) / 2
            excess = float((values - float(shift)).clamp_(0, 1).sum()) - budget
            low, high = (low, shift) if excess < 0 else (shift, high)
            if excess == 0 or high - low <= TOLERANCE:
                break
        values = values - float(shift)
    return Block(block.keys, values.clamp(FLOOR, 1 - FLOOR))


@dataclass(frozen=True)
class Ascent:
    """Projected gradient ascent that needs no tuning to the model, and ends at whole flips.

    Each step is scaled so that the Δ largest entries of the gradient move by `step_size` on
    average. It also adds hardening·(t/T)²·p, which drives the probabilities to 0 or 1. Without
    that, many small ones reach a loss that no set of Δ flips does.

    Attributes:
        steps: The number of steps T. The block is redrawn after each of the first nine tenths.
        block_size: How many pairs are candidates at a time.
        step_size: See above.
        hardening: See above.
    """

    steps: int
    block_size: int
    step_size: float = 0.3
    hardening: float = 0.3

    def __call__(
        self,
        landscape: Landscape,
        budget: int,
        start: Block = EMPTY,
        projection: Callable[[Block, int], Block] = project,
    ) -> Block:
        """Return the last block.

        Args:
            landscape: Gives the gradients and the candidates.
            budget: Δ.
            start: The first block, which is filled up with candidates.
            projection: Takes a block after a step to one that keeps to a budget.
        """
        block = start
        with progress(landscape.title, self.steps) as advance:
            for step in range(self.steps):
                if step <= 0.9 * self.steps:
                    block = block.resampled(landscape.draw, self.block_size)
                if len(block) == 0:
                    continue
                gradient = landscape.gradient(block)
                if step == 0 and not gradient.any():
                    break
                scale = gradient.topk(min(budget, len(block))).values.abs().mean()
                growth = 1 + self.hardening * (step / self.steps) ** 2
                # A few entries can be far beyond the rest, and must not undo what has been found.
                move = (self.step_size * gradient / scale).nan_to_num(0).clamp(-1, 1)
                block = projection(Block(block.keys, growth * block.probabilities + move), budget)
                advance(step + 1, f"step {step + 1} of {self.steps}")
        return block
