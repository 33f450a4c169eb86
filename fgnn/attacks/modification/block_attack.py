"""What the attacks share that hold a random block of candidate flips at a time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.flips import FlipAttack, Flips
from fgnn.attacks.modification.objective import Objective
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, check_integer
from fgnn.graph import Graph
from fgnn.limits import require_memory

BYTES_PER_CANDIDATE = 2000  # with the model's messages; a long solve needs more


@dataclass(frozen=True, kw_only=True)
class BlockAttack(FlipAttack, ModelAttack):
    """An attack on the edges of a trained model. A subclass writes `search`.

    With `white_box=True` the victim needs a gradient for its edge weights.

    Attributes:
        block_size: How many pairs are candidates at a time. Memory follows this, not n².
        iterations: How many gradients are taken.
    """

    differentiates = ("edge weights",)
    memory_advice = "Lower `block_size`"
    loss: ClassVar[type[MarginLoss]] = MarginLoss

    block_size: int = 50_000
    iterations: int = 50

    def __post_init__(self) -> None:
        FlipAttack.__post_init__(self)
        ModelAttack.__post_init__(self)
        check_integer("block_size", self.block_size, 1)
        check_integer("iterations", self.iterations, 1)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        check_block(self, target.graph, self.block_size)
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        victim, nodes = self.attacked_model(target, rng), self.targets(target)
        with victim.frozen(), seeded_torch(rng):
            objective = Objective(victim, target.graph, nodes, self.known_labels(target), self.loss)
            keys = self.search(objective, target)
        return Flips(
            objective.candidates.pairs(keys.sort().values).cpu(),
            notes=objective.trace.notes(victim, target.graph),
        )

    def search(self, objective: Objective, target: Target) -> Tensor:
        """The keys, among `objective.candidates`, of flips that raise the `objective`."""
        raise NotImplementedError


def check_block(attack: FlipAttack, graph: Graph, size: int) -> None:
    """Refuse a budget too large for the `graph` or the block, and a block too large to hold."""
    n, budget = graph.num_nodes, attack.budget(graph)
    attack.check_budget(n * (n - 1) // 4, graph)
    if size < 2 * budget:
        raise SettingError(
            f"block_size={size} is too small for {budget:,} flips. "
            f"Give block_size={2 * budget} or more."
        )
    require_memory(BYTES_PER_CANDIDATE * size, f"block_size={size:,}", "a smaller block")
