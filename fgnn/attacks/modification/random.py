"""Random flips: the control that any real attack must beat."""

from dataclasses import dataclass

import numpy as np
import torch

from fgnn.attacks.base import Attack
from fgnn.attacks.graphs.worst_case import RandomGraphFlips
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.limited import LimitedAttack
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.errors import check_number
from fgnn.graph.pairs import draw_pairs
from fgnn.threats.edges import Flips

DRAWN_PER_FLIP = 50  # under limits, which refuse some


@dataclass(frozen=True, kw_only=True)
class RandomFlips(LimitedAttack):
    """Flip Δ distinct pairs, drawn uniformly. In a sparse graph nearly all of them add an edge."""

    is_random = True

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 0, 1)
        super().__post_init__()

    def for_graphs(self) -> Attack:
        self.refuse_node_limits()
        return RandomGraphFlips(rate=self.rate, only=self.only)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        budget, limits = self.allowance(target), self.limits(target)
        if limits.describe():
            candidates = Candidates(target.graph, limits=limits)
            with seeded_torch(rng):
                keys = candidates.uniform(DRAWN_PER_FLIP * budget).unique()
                keys = keys[keys >= 0]
                keys = candidates.affordable(keys[torch.randperm(len(keys))], budget)
            return Flips(candidates.pairs(keys))
        if target.graph.directed:
            n = target.graph.num_nodes
            source, step = np.divmod(rng.choice(n * (n - 1), budget, replace=False), n - 1)
            return Flips(torch.from_numpy(np.stack([source, (source + step + 1) % n])))
        return Flips(draw_pairs(np.zeros(target.graph.num_nodes, int), budget, True, rng))
