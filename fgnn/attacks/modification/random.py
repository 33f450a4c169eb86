"""Random flips: the control that any real attack must beat."""

import numpy as np

from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.graph.pairs import draw_pairs
from fgnn.threats.edges import Flips


class RandomFlips(FlipAttack):
    """Flip Δ distinct pairs, drawn uniformly. In a sparse graph nearly all of them add an edge."""

    is_random = True

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        one_class = np.zeros(target.graph.num_nodes, int)
        return Flips(draw_pairs(one_class, self.budget(target.graph), True, rng))
