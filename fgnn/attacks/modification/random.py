"""Random flips: the control that any real attack must beat."""

import numpy as np
import torch

from fgnn.attacks.modification.flips import FlipAttack, Flips
from fgnn.attacks.target import Target


class RandomFlips(FlipAttack):
    """Flip Δ distinct pairs, drawn uniformly. In a sparse graph nearly all of them add an edge."""

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        n = target.graph.num_nodes
        # Pairs (i, j) with j < i are numbered row by row; row i starts at i(i − 1)/2.
        starts = np.arange(n).cumsum() - np.arange(n)
        drawn = rng.choice(n * (n - 1) // 2, self.budget(target.graph), replace=False)
        i = np.searchsorted(starts, drawn, side="right") - 1
        return Flips(torch.from_numpy(np.stack([drawn - starts[i], i])))
