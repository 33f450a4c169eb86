"""A block of candidate flips with their probabilities, and gradient ascent on it.

A flip is relaxed to a probability p ∈ [0, 1], with Σp ≤ Δ (Xu et al., 2019). Only a block of pairs
is held at a time, and those that gain nothing are drawn anew (Geisler et al., 2021). So memory
follows the block, and not n².
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor

from fgnn.console import progress

if TYPE_CHECKING:
    from fgnn.attacks.modification.candidates import Candidates

FLOOR = 1e-7  # the least probability, so that no model takes a candidate for absent
NO_KEY = -1  # in a draw, where the pair is no candidate
BISECTIONS = 22  # of a range of at most 1


@dataclass(frozen=True)
class Block:
    """Distinct `keys` of `Candidates`, sorted, and the flip `probabilities` of those pairs."""

    keys: Tensor
    probabilities: Tensor

    @staticmethod
    def of(keys: Tensor, probability: float = 1 - FLOOR) -> "Block":
        keys = keys.unique()
        return Block(keys, torch.full((len(keys),), probability, device=keys.device))

    @staticmethod
    def empty(device: torch.device | None = None) -> "Block":
        return Block(torch.empty(0, dtype=torch.long, device=device), torch.empty(0, device=device))

    def __len__(self) -> int:
        return len(self.keys)

    def with_keys(self, drawn: Tensor) -> "Block":
        """This block and the `drawn` keys, of which the new ones start at the floor."""
        keys = torch.cat([self.keys.to(drawn), drawn, drawn.new_full((1,), NO_KEY)])
        keys, places = keys.unique(return_inverse=True)
        floor = torch.full((len(keys),), FLOOR, device=keys.device)
        probabilities = floor.index_copy(0, places[: len(self)], self.probabilities.to(floor))
        return Block(keys[1:], probabilities[1:])

    def resampled(self, draw: Callable[[int], Tensor], size: int, least: int = 0) -> "Block":
        """Keep the pairs above the floor, from `least` to half of `size`, and `draw` the rest."""
        drawn = draw(size)
        if len(self) == 0:
            return Block.empty(drawn.device).with_keys(drawn)
        probabilities, places = self.probabilities.topk(min(size // 2, len(self)))
        is_kept = (probabilities > FLOOR) | (torch.arange(len(places), device=drawn.device) < least)
        kept = Block(self.keys[places].masked_fill(~is_kept, NO_KEY), probabilities)
        is_spare = torch.arange(len(drawn), device=drawn.device) >= size - is_kept.sum()
        return kept.with_keys(drawn.masked_fill(is_spare, NO_KEY))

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


EMPTY = Block.empty()


class Landscape(Protocol):
    """What an ascent climbs."""

    title: str  # for the progress bar
    candidates: "Candidates"

    def gradient(self, block: Block) -> Tensor:
        """∂loss/∂p for each pair of `block`."""

    def draw(self, count: int) -> Tensor:
        """At most `count` keys of candidates, as from `Candidates.draw`."""


def project(block: Block, budget: int) -> Block:
    """The nearest probabilities with a sum of at most `budget`: clip(p − μ), by bisection."""
    values = block.probabilities
    if len(values) > budget:
        # Above the largest value that is left out, fewer than `budget` are positive. At 1 below
        # it, more than that many are whole.
        high = values.topk(budget + 1, sorted=False).values.min().clamp(min=0)
        low = (high - 1).clamp(min=0)
        near = values[values > low] if values.is_cpu else values  # a GPU would have to wait
        for _ in range(BISECTIONS):
            shift = (low + high) / 2
            is_within = (near - shift).clamp_(0, 1).sum() <= budget
            low, high = low.where(is_within, shift), shift.where(is_within, high)
        values = values - high.where(low > 0, 0)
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

    def flips(self, landscape: Landscape, budget: int, start: Block = EMPTY) -> Tensor:
        """The keys of the flips that it ends at, the likeliest first.

        Args:
            landscape: Gives the gradients and the candidates.
            budget: Δ.
            start: The first block, which is filled up with candidates.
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
                growth = 1 + self.hardening * (step / self.steps) ** 2
                moved = growth * block.probabilities + scaled(gradient, self.step_size, budget)
                block = landscape.candidates.project(Block(block.keys, moved), budget)
                advance(step + 1, f"step {step + 1} of {self.steps}")
        return landscape.candidates.affordable(block.flips(len(block)), budget)


def scaled(gradient: Tensor, step_size: float, budget: int) -> Tensor:
    """A step along `gradient`, whose `budget` largest entries move by `step_size` on average."""
    scale = gradient.topk(min(budget, len(gradient))).values.abs().mean()
    # A few entries can be far beyond the rest, and must not undo what has been found.
    return (step_size * gradient / scale).nan_to_num(0).clamp(-1, 1)
