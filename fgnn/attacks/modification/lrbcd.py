"""LR-BCD (Gosch et al., 2023): PR-BCD in which each node has a budget of its own too."""

from dataclasses import dataclass

from torch import Tensor

from fgnn.attacks.modification.block import Ascent
from fgnn.attacks.modification.block_attack import BlockAttack
from fgnn.attacks.modification.objective import Objective
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.search import NodeObjective, by_ascent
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

    def search_at(self, objective: NodeObjective, target: Target) -> Tensor:
        turn, limits = objective.turn, self.limits(target).room(target.graph)
        assert limits is not None
        room = limits - turn.made.flatten().bincount(minlength=len(limits))
        has_room = (room >= 1).to(objective.keys.device)
        objective.keys = objective.keys[has_room[objective.partners(objective.keys)]]
        objective.budget = min(turn.budget, int(room[turn.node]), len(objective.keys))
        return by_ascent(objective, self.iterations) if objective.budget else objective.keys[:0]

    def search(self, objective: Objective, target: Target) -> Tensor:
        budget = self.allowance(target)
        return Ascent(self.iterations, self.block_for(budget)).flips(objective, budget)
