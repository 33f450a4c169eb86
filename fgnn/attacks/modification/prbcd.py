"""PR-BCD (Geisler et al., 2021): gradient ascent on a random block of relaxed flips at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.modification.flips import FlipAttack, Flips
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, check_integer, check_number
from fgnn.limits import require_memory

BYTES_PER_CANDIDATE = 2000  # with the model's messages; a long solve needs more


@dataclass(frozen=True, kw_only=True)
class PRBCD(FlipAttack, ModelAttack):
    """Projected randomised block coordinate descent (Geisler et al., 2021, arXiv 2110.14038).

    It relaxes the flips of a random block of node pairs to weights in [0, 1], ascends the targets'
    tanh margin loss within the budget, and samples the flips from those weights. With
    `white_box=True` the victim needs a gradient for its edge weights:

        fgnn.attack(model, data, PRBCD(rate=0.05, white_box=True))

    Attributes:
        block_size: How many pairs are candidates at a time. Memory follows this, not n².
        iterations: The ascent steps. The block is redrawn after each of the first four fifths.
        lr: The step size, before it is scaled by budget / nodes.
    """

    differentiates = ("edge weights",)

    block_size: int = 50_000
    iterations: int = 50
    lr: float = 3000.0

    def __post_init__(self) -> None:
        FlipAttack.__post_init__(self)
        ModelAttack.__post_init__(self)
        check_integer("block_size", self.block_size, 1)
        check_integer("iterations", self.iterations, 1)
        check_number("lr", self.lr, above=True)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        n, budget = target.graph.num_nodes, self.budget(target.graph)
        self.check_budget(n * (n - 1) // 4, target.graph)
        if self.block_size < 2 * budget:
            raise SettingError(
                f"block_size={self.block_size} is too small for {budget:,} flips. "
                f"Give block_size={2 * budget} or more."
            )
        what = f"block_size={self.block_size:,}"
        require_memory(BYTES_PER_CANDIDATE * self.block_size, what, "a smaller block")
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        from fgnn.attacks.modification.block import BlockAttack  # PyG takes seconds to import

        victim = self.attacked_model(target, rng)
        with victim.frozen(), seeded_torch(rng):
            attack = BlockAttack(victim, target.graph, self.block_size, self.iterations, self.lr)
            return Flips(attack.flips(self.targets(target), self.budget(target.graph)))
