"""Random flips: the control that any real attack must beat."""

import numpy as np
import torch

from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.graph.pairs import draw_pairs
from fgnn.threats.edges import Flips


class RandomFlips(FlipAttack):
    """Flip Δ distinct pairs, drawn uniformly. In a sparse graph nearly all of them add an edge."""

    is_random = True

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        if target.graph.directed:
            n = target.graph.num_nodes
            drawn = rng.choice(n * (n - 1), self.budget(target.graph), replace=False)
            source, step = np.divmod(drawn, n - 1)
            return Flips(torch.from_numpy(np.stack([source, (source + step + 1) % n])))
        one_class = np.zeros(target.graph.num_nodes, int)
        return Flips(draw_pairs(one_class, self.budget(target.graph), True, rng))
