"""The homophily term of Chen et al. (2022), which keeps a new node similar to its neighbours."""

from collections.abc import Callable

import numpy as np
import torch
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
    """The homophily term λ · mean_u (cos(z_u, r_u) − h_u) of Chen et al. (2022).

    z_u are an injected node's features, and r_u the normalised sum of its neighbours'. h_u is drawn
    from a skew-normal fit to the clean nodes' cosines.

    Args:
        weight: The factor λ.
        clean: The graph before the attack.
        rng: Draws h_u.
    """

    def __init__(self, weight: float, clean: Graph, rng: np.random.Generator) -> None:
        from scipy.stats import skewnorm  # it would add a second to the start of every worker

        self._weight, self._clean_nodes, self._rng = weight, clean.num_nodes, rng
        cosines = cosine_similarity(clean.dense_x, neighbour_sums(clean)).cpu().numpy()
        spread = cosines.std() > 1e-6  # the fit fails without any
        self._cosines = skewnorm(*skewnorm.fit(cosines) if spread else (0, cosines.mean(), 1e-6))

    def term(self, attacked: Graph) -> Callable[[Tensor], Tensor]:
        """The term for the edges of `attacked`, as a function of the injected features z."""
        sums = neighbour_sums(attacked)[self._clean_nodes :]
        reference = float(self._cosines.rvs(len(sums) or 1, random_state=self._rng).mean())
        return lambda z: self._weight * (cosine_similarity(z, sums).mean() - reference)
