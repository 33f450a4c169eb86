"""What the attacks share that hold a random block of candidate flips at a time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.limited import LimitedAttack
from fgnn.attacks.modification.objective import Objective, Trace, fault_notes
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import TargetedAttack, Turn
from fgnn.attacks.targeted.search import NodeObjective
from fgnn.errors import SettingError, check_integer
from fgnn.limits import require_memory
from fgnn.threats.edges import Flips
from fgnn.training.victim import Victim

BYTES_PER_CANDIDATE = 2000  # with the model's messages; a long solve needs more


@dataclass(frozen=True, kw_only=True)
class BlockAttack(TargetedAttack, LimitedAttack, ModelAttack):
    """An attack on the edges of a trained model. A subclass writes `search` and `search_at`.

    Unless `white_box=False`, the victim needs a gradient for its edge weights. In place of `rate`
    it takes the targets and budgets of `TargetedAttack`.

    Attributes:
        block_size: How many pairs are candidates at a time. Memory follows this, not n². By
            default 50,000, or 4 for each flip.
        iterations: How many gradients are taken.
    """

    version = 2
    differentiates = ("edge weights",)
    memory_advice = "Lower `block_size`"
    loss: ClassVar[type[MarginLoss]] = MarginLoss

    block_size: int | None = None
    iterations: int = 50

    def __post_init__(self) -> None:
        TargetedAttack.__post_init__(self)
        ModelAttack.__post_init__(self)
        LimitedAttack.__post_init__(self)
        if self.block_size is not None:
            check_integer("block_size", self.block_size, 1)
        check_integer("iterations", self.iterations, 1)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if not self.has_targets:
            check_block(self, target, self.block_for(self.allowance(target)))
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        victim, nodes = self.attacked_model(target, rng), self.targets(target)
        if self.has_targets:
            with victim.frozen():
                return self._at_targets(victim, target, rng)
        with victim.frozen(), seeded_torch(rng):
            labels, limits = self.known_labels(target), self.limits(target)
            objective = Objective(
                victim, target.graph, nodes, labels, self.loss, target.task, limits
            )
            keys = self.search(objective, target)
        return Flips(
            objective.candidates.pairs(keys.sort().values).cpu(),
            notes=objective.trace.notes(victim, target.graph),
        )

    def block_for(self, budget: int) -> int:
        """The `block_size` for so many flips."""
        return self.block_size or max(50_000, 4 * budget)

    def search(self, objective: Objective, target: Target) -> Tensor:
        """The keys, among `objective.candidates`, of flips that raise the `objective`."""
        raise NotImplementedError

    def search_at(self, objective: NodeObjective, target: Target) -> Tensor:
        """The keys, among `objective.keys`, of flips that lower one target's margin."""
        raise SettingError(f"{type(self).__name__} has no search_at for targets. Give it a `rate`.")

    def _at_targets(self, victim: Victim, target: Target, rng: np.random.Generator) -> Flips:
        labels, trace = target.labels, Trace()
        if not self.knows_labels:
            with seeded_torch(rng):
                labels = target.task.predictions(
                    victim.logits(target.graph.to(victim.device))
                ).cpu()

        def search(turn: Turn) -> Tensor:
            label, size = int(labels[turn.node]), self.block_for(turn.budget)
            objective = NodeObjective(victim, turn, label, trace, size)
            keys = self.search_at(objective, target) if len(objective.keys) else objective.keys
            return objective.partners(keys)

        pairs = self.in_turn(target, rng, search)
        fault = trace.gradient_fault or (None if pairs.numel() else "loss_stalled")
        return Flips(
            pairs, notes=fault_notes(fault if trace.losses else None, victim, target.graph)
        )


def check_block(attack: LimitedAttack, target: Target, size: int) -> None:
    """Refuse a budget too large for the graph or the block, and a block too large to hold."""
    graph = target.graph
    n, budget = graph.num_nodes, attack.allowance(target)
    if attack.relative_to == "edges":
        attack.check_budget(n * (n - 1) // 4, graph)
    if size < 2 * budget:
        raise SettingError(
            f"block_size={size} is too small for {budget:,} flips. "
            f"Give block_size={2 * budget} or more."
        )
    require_memory(
        BYTES_PER_CANDIDATE * size, f"block_size={size:,}", "a smaller block", target.device
    )
