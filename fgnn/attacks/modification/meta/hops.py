"""The products with Sᵀ, ÂSᵀ and Â²Sᵀ that the meta-gradient needs. S selects the t training rows.

A CPU is fastest with these n×t matrices sparse, and a GPU with them dense.
"""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fgnn import kernels
from fgnn.data.matrices import to_scipy
from fgnn.graph import Graph

COLUMNS_AT_ONCE = 256


def times(matrix: sp.csr_array | Tensor, dense: Tensor) -> Tensor:
    """A sparse product goes to SciPy: a tuned kernel would be compiled anew for each width."""
    if isinstance(matrix, Tensor):
        return matrix @ dense
    return torch.from_numpy(matrix @ np.ascontiguousarray(dense.numpy()))


class SparseHops:
    """For a `graph` on the CPU, and its `train` nodes.

    Attributes:
        x: The features X, for `times`.
        p: P = SÂ²X, [t, features].
    """

    def __init__(self, graph: Graph, train: Tensor) -> None:
        self._a_hat, self.x = to_scipy(graph.normalised), to_scipy(graph.x)
        identity = sp.eye_array(graph.num_nodes, format="csr", dtype=self._a_hat.dtype)
        self._zero = identity[:, train.numpy()]
        self._one = self._a_hat @ self._zero
        self._two = self._a_hat @ self._one
        self.p = torch.from_numpy((self._two.T.tocsr() @ self.x).toarray())

    def propagate(self, dense: Tensor) -> Tensor:
        """Â times `dense` [nodes, any width]."""
        return times(self._a_hat, dense)

    def along(self, m: Tensor, a_m: Tensor) -> Tensor:
        """[nodes]: Σ_j Â_ij (F + Fᵀ)_ij for F = SᵀMÂ + ÂSᵀM, given `m` = Mᵀ and `a_m` = ÂMᵀ."""
        two, one = self._two.multiply(m.numpy()), self._one.multiply(a_m.numpy())
        return torch.from_numpy(two.sum(1) + 2 * one.sum(1) + self._zero @ two.sum(0))

    def scaled(self, scale: Tensor) -> sp.csr_array:
        """[Sᵀ, ÂSᵀ], with each row multiplied by its `scale` [nodes, 1]."""
        return sp.csr_array(sp.hstack([self._zero, self._one]).multiply(scale.numpy()))


class DenseHops:
    """As `SparseHops`, on any device."""

    def __init__(self, graph: Graph, train: Tensor) -> None:
        self._a_hat, self.x = graph.normalised, graph.dense_x
        nodes = torch.arange(graph.num_nodes, device=graph.device)
        self._zero = (nodes[:, None] == train).to(self.x)
        self._one = self.propagate(self._zero)
        self._two = self.propagate(self._one)
        self.p = self._two.t() @ self.x

    def propagate(self, dense: Tensor) -> Tensor:
        blocks = dense.split(COLUMNS_AT_ONCE, dim=1)
        return torch.cat([kernels.aggregate(self._a_hat, x.contiguous()) for x in blocks], dim=1)

    def along(self, m: Tensor, a_m: Tensor) -> Tensor:
        two = self._two * m
        return two.sum(1) + 2 * (self._one * a_m).sum(1) + self._zero @ two.sum(0)

    def scaled(self, scale: Tensor) -> Tensor:
        return scale * torch.cat([self._zero, self._one], dim=1)
