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
    """Maximise the tanh margin loss of the targets, with gradients through the whole model.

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
        check_integer("attack.block_size", self.block_size, 1)
        check_integer("attack.iterations", self.iterations, 1)
        check_number("attack.lr", self.lr, above=True)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        n, budget = target.graph.num_nodes, self.budget(target.graph)
        self.check_budget(n * (n - 1) // 4, target.graph)
        if self.block_size < 2 * budget:
            raise SettingError(
                f"attack.block_size={self.block_size} is too small for {budget:,} flips. "
                f"Give attack.block_size={2 * budget} or more."
            )
        what = f"attack.block_size={self.block_size:,}"
        require_memory(BYTES_PER_CANDIDATE * self.block_size, what, "a smaller block")
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        from fgnn.attacks.modification.block import BlockAttack  # PyG takes seconds to import

        victim = self.attacked_model(target, rng)
        with victim.frozen(), seeded_torch(rng):
            attack = BlockAttack(victim, target.graph, self.block_size, self.iterations, self.lr)
            return Flips(attack.flips(self.targets(target), self.budget(target.graph)))
