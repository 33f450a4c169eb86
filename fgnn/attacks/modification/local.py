"""Flips within a budget for each node (Gosch et al., 2023)."""

import torch
from torch import Tensor

from fgnn.attacks.modification.block import FLOOR, Block

ROUNDING = 1e-9  # of a sum of costs
ROUNDS_PER_WAIT = 16  # on a GPU, where asking whether they have settled costs more than a round


def project_locally(block: Block, pairs: Tensor, room: Tensor, budget: int) -> Block:
    """Keep each probability whole, the largest first, if its ends and the budget can pay for it.

    Args:
        block: After a step.
        pairs: [2, block]: those that its keys stand for.
        room: [nodes]: each node's own budget.
        budget: The budget of all.
    """
    values, order = block.probabilities.sort(descending=True)
    grown = int((values > FLOOR).sum())
    costs, order = values[:grown].clamp(max=1 - FLOOR), order[:grown]
    kept = costs.masked_fill(~affordable(pairs[:, order], costs, room, budget), FLOOR)
    return Block(block.keys, torch.full_like(values, FLOOR).index_copy(0, order, kept))


def affordable(pairs: Tensor, costs: Tensor, room: Tensor, budget: float) -> Tensor:
    """[pairs]: which of the `pairs` [2, pairs] can be paid for, taken in their order.

    Whether a pair is kept depends only on the kept ones before it. So all are judged at once, by
    the last round's verdicts, and each round settles at least one more.

    Args:
        pairs: The candidates.
        costs: [pairs]: what each takes from the budget, and from the room of each of its ends.
        room: [nodes]: each node's own budget.
        budget: The budget of all.
    """
    ends, order = pairs.t().flatten().sort(stable=True)
    pair, first, places = order // 2, torch.searchsorted(ends, ends), order.argsort()
    costs = costs.double()
    left, kept = room[ends] - costs[pair], torch.ones_like(costs, dtype=torch.bool)
    while True:
        for _ in range(1 if kept.is_cpu else ROUNDS_PER_WAIT):
            earlier, before = kept, _sums_before((costs * kept)[pair])
            kept = (before - before[first] <= left + ROUNDING)[places].view(-1, 2).all(1)
            kept &= (_sums_before(costs * earlier) + costs > budget + ROUNDING).cumsum(0) == 0
        if torch.equal(kept, earlier):
            return kept


def _sums_before(values: Tensor) -> Tensor:
    return values.cumsum(0) - values
