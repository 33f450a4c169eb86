"""The low-rank defence (Entezari et al., 2020)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from fgnn.data.matrices import to_scipy
from fgnn.defenses.base import GraphFilter
from fgnn.errors import NotApplicableError, SettingError, check_integer
from fgnn.graph import Graph
from fgnn.limits import require_memory

EDGES_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class LowRank:
    """The matrix left·rightᵀ, both [nodes, rank], which is never formed."""

    left: Tensor
    right: Tensor

    @cached_property
    def degrees(self) -> Tensor:
        """The row sums. A negative one counts as 0, or normalising would give NaN."""
        return (self.left @ self.right.sum(0)).clamp(min=0)

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.left @ (self.right.t() @ x)

    def to(self, device: torch.device) -> "LowRank":
        return LowRank(self.left.to(device), self.right.to(device))


@dataclass(frozen=True)
class SVD(GraphFilter):
    """Replace A by its best approximation A_k of rank k.

    Models that multiply by Â use A_k in factored form. Those that need edges keep the graph's own,
    each with the weight clip(A_k[i, j], 0, max A).
    """

    rank: int = 50
    gives_weights = True

    def __post_init__(self) -> None:
        check_integer("rank", self.rank, 1)

    def check(self, graph: Graph) -> None:
        n = graph.num_nodes
        if self.rank > n:
            raise SettingError(f"rank={self.rank} is above the graph's {n} nodes: lower it.")
        require_memory(64 * n * self.rank, f"rank={self.rank} on {n:,} nodes", "a lower rank")

    def stand_in(self) -> None:
        raise NotApplicableError(
            "No gradient passes through SVD, so it gets transferred attacks only. "
            "Set white_box=False."
        )

    def __call__(self, graph: Graph) -> Graph:
        values, vectors = _largest_eigenpairs(to_scipy(graph.adjacency).astype(float), self.rank)
        left, right = (torch.tensor(x).float().contiguous() for x in (vectors * values, vectors))
        blocks = graph.edge_index.split(EDGES_AT_ONCE, dim=1)
        weights = torch.cat([(left[i] * right[j]).sum(1) for i, j in blocks])
        largest = float(graph.adjacency.values.numpy().max(initial=0))
        return replace(graph.with_weights(weights.clamp(0, largest)), operator=LowRank(left, right))


def _largest_eigenpairs(matrix: sp.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """By magnitude. For a symmetric matrix they are its truncated singular value decomposition."""
    n = matrix.shape[0]
    if matrix.nnz == 0:
        return np.zeros(count), np.zeros((n, count))
    if 4 * count < n:
        values, vectors = eigsh(matrix, count, v0=np.random.default_rng(0).standard_normal(n))
        return values, vectors
    values, vectors = np.linalg.eigh(matrix.toarray())
    largest = np.argsort(-np.abs(values), kind="stable")[:count]
    return values[largest], vectors[:, largest]
