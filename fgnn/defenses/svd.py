"""The low-rank defence (Entezari et al., 2020)."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from fgnn import kernels
from fgnn.data.matrices import to_scipy
from fgnn.defenses.base import GraphFilter
from fgnn.errors import SettingError, check_integer
from fgnn.foreign import overrides
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.clip import clip
from fgnn.limits import require_memory

EDGES_AT_ONCE = 20_000
SPARE_VECTORS, CHEBYSHEV_DEGREE = 14, 6
# With eigenvalues further apart, the filter would round the smaller ones away in single precision.
MAX_SPREAD = 8

# The eigenpairs by rank, as an attack on the features asks again and again about the same edges.
_SOLVED: WeakKeyDictionary[SparseMatrix, dict[int, tuple[np.ndarray, np.ndarray]]]
_SOLVED = WeakKeyDictionary()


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

    Attributes:
        rank: The rank k.
    """

    rank: int = 50
    gives_weights = True

    def __post_init__(self) -> None:
        check_integer("rank", self.rank, 1)

    def check(self, graph: Graph) -> None:
        graph.require_undirected("SVD()", "Use Jaccard() or GNNGuard()")
        n = graph.num_nodes
        if self.rank > n:
            raise SettingError(f"rank={self.rank} is above the graph's {n} nodes: lower it.")
        require_memory(64 * n * self.rank, f"rank={self.rank} on {n:,} nodes", "a lower rank")

    def differentiable(self) -> GraphFilter:
        return self if overrides(self, SVD, "__call__", "transform") else TrackedSVD(self.rank)

    def __call__(self, graph: Graph) -> Graph:
        known = _SOLVED.setdefault(graph.adjacency, {})
        if self.rank not in known:
            matrix = to_scipy(graph.adjacency).astype(float)
            known[self.rank] = _largest_eigenpairs(matrix, self.rank)
        values, vectors = known[self.rank]
        factors = vectors * values, vectors
        left, right = (torch.tensor(x).float().to(graph.device).contiguous() for x in factors)
        blocks = graph.edge_index.split(EDGES_AT_ONCE, dim=1)
        weights = torch.cat([(left[i] * right[j]).sum(1) for i, j in blocks])
        weights = weights.clamp(0, _largest(graph.adjacency.values))
        return replace(graph.with_weights(weights), operator=LowRank(left, right))


class TrackedSVD(GraphFilter):
    """`SVD` for an attack, which asks for many graphs that differ little, and for gradients.

    It refines the last graph's eigenvectors U instead of solving anew. For a change E of A, its
    gradient is that of A_k + PE + EP − PEP with P = UUᵀ. This leaves out the divisions by the gaps
    between eigenvalues, which are huge and hold only for tiny changes.
    """

    gives_weights = True

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self._spectrum = torch.empty(0), torch.empty(0, 0)

    def __call__(self, graph: Graph) -> Graph:
        weights, pattern = graph.adjacency.values, graph.adjacency.pattern
        values, vectors = self._eigenpairs(graph.adjacency.with_values(weights.detach()))
        left, right = vectors * values, vectors
        if weights.requires_grad:
            change = kernels.aggregate(SparseMatrix(pattern, weights - weights.detach()), vectors)
            outside = change - vectors @ (vectors.t() @ change)
            left, right = left + change, right + outside * (1 / values).nan_to_num(0, 0, 0)
        # 4 l_i·r_j = (l + r)_i·(l + r)_j − (l − r)_i·(l − r)_j, as A_k is symmetric.
        plus, minus = (kernels.entry_dots(pattern, left + sign * right) for sign in (1, -1))
        entries = ((plus - minus) / 4).clamp(0, _largest(weights))
        if weights.requires_grad:  # a candidate is an edge only to the extent of its probability
            entries = entries * clip(weights, high=1)
        return replace(graph.with_weights(entries), operator=LowRank(left, right))

    @torch.no_grad()
    def _eigenpairs(self, matrix: SparseMatrix) -> tuple[Tensor, Tensor]:
        """One round of subspace iteration, with a Chebyshev filter and a few spare vectors."""
        values, vectors = self._spectrum
        count = min(self.rank + SPARE_VECTORS, matrix.shape[0])
        if len(vectors) != matrix.shape[0] or values[-1].abs() <= values[0].abs() / MAX_SPREAD:
            solved = _largest_eigenpairs(to_scipy(matrix).astype(float), count)
            values, vectors = (torch.tensor(x).to(matrix.values).contiguous() for x in solved)
        else:
            scaled = matrix.with_values(matrix.values / values[-1].abs())
            before, vectors = vectors, kernels.aggregate(scaled, vectors)
            for _ in range(CHEBYSHEV_DEGREE - 1):
                before, vectors = vectors, 2 * kernels.aggregate(scaled, vectors) - before
            basis = torch.linalg.qr(vectors).Q.contiguous()
            values, rotation = torch.linalg.eigh(basis.t() @ kernels.aggregate(matrix, basis))
            vectors = basis @ rotation
        order = values.abs().argsort(descending=True)
        self._spectrum = values, vectors = values[order], vectors[:, order]
        return values[: self.rank], vectors[:, : self.rank].contiguous()


def _largest(weights: Tensor) -> float:
    return float(weights.detach().max()) if len(weights) else 0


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
