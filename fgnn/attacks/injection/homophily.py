"""The homophily term of Chen et al. (2022), which keeps a new node similar to its neighbours."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.stats import skewnorm
from torch import Tensor
from torch.nn.functional import cosine_similarity

from fgnn.graph import Graph


def neighbour_sums(graph: Graph) -> Tensor:
    """[nodes, features]: r_u = Σ_v x_v / √(d_u d_v), over the neighbours v of u."""
    pattern, degrees = graph.adjacency.pattern, graph.count_neighbours()
    weights = (degrees[pattern.row] * degrees[pattern.col]).to(graph.x.dtype).rsqrt()
    entries = torch.stack([pattern.row, pattern.col])
    matrix = torch.sparse_coo_tensor(entries, weights, pattern.shape, check_invariants=False)
    return matrix @ graph.dense_x.detach()


class Homophily:
    """λ · mean_u (cos(z_u, r_u) − h_u), with h_u drawn from a fit to the clean nodes' cosines."""

    def __init__(self, weight: float, clean: Graph, rng: np.random.Generator) -> None:
        self._weight, self._old, self._rng = weight, clean.num_nodes, rng
        cosines = cosine_similarity(clean.dense_x, neighbour_sums(clean)).cpu().numpy()
        spread = cosines.std() > 1e-6  # the fit fails without any
        self._usual = skewnorm(*skewnorm.fit(cosines) if spread else (0, cosines.mean(), 1e-6))

    def term(self, attacked: Graph) -> Callable[[Tensor], Tensor]:
        """The term for this wiring, as a function of the injected features z."""
        sums = neighbour_sums(attacked)[self._old :]
        usual = float(self._usual.rvs(len(sums) or 1, random_state=self._rng).mean())
        return lambda z: self._weight * (cosine_similarity(z, sums).mean() - usual)
