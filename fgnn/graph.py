"""The immutable graph value, which owns everything that is derived from a graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from fgnn.errors import SettingError


@dataclass(frozen=True, eq=False)
class Pattern:
    """The positions of a sparse matrix's stored entries, sorted by row."""

    row: Tensor  # [entries]
    col: Tensor  # [entries]
    shape: tuple[int, int]

    @staticmethod
    def sort(row: Tensor, col: Tensor, shape: tuple[int, int]) -> tuple[Pattern, Tensor]:
        """Return the pattern, and the order that takes the given entries to its entries."""
        order = (row * shape[1] + col).argsort(stable=True)
        return Pattern(row[order], col[order], shape), order

    @cached_property
    def indptr(self) -> Tensor:
        """[rows + 1]: row i holds entries indptr[i] to indptr[i + 1]."""
        return torch.searchsorted(self.row, torch.arange(self.shape[0] + 1, device=self.row.device))

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose, and for each of its entries the position in this pattern."""
        return Pattern.sort(self.col, self.row, (self.shape[1], self.shape[0]))

    @cached_property
    def looped(self) -> tuple[Pattern, Tensor]:
        """One entry on each diagonal position, in place of any that were there.

        Also returns each entry's position in this pattern; the diagonal's is one past the end.
        """
        kept = (self.row != self.col).nonzero().squeeze(1)
        nodes = torch.arange(self.shape[0], device=self.row.device)
        row, col = torch.cat([self.row[kept], nodes]), torch.cat([self.col[kept], nodes])
        pattern, order = Pattern.sort(row, col, self.shape)
        return pattern, torch.cat([kept, torch.full_like(nodes, len(self.row))])[order]

    def sum_rows(self, values: Tensor) -> Tensor:
        """[entries, ...] → [rows, ...]."""
        return values.new_zeros(self.shape[0], *values.shape[1:]).index_add(0, self.row, values)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A pattern and its values, which may carry a gradient."""

    pattern: Pattern
    values: Tensor  # [entries]

    @staticmethod
    def from_entries(
        row: Tensor, col: Tensor, values: Tensor, shape: tuple[int, int]
    ) -> SparseMatrix:
        """Build the matrix from entries in any order."""
        inside = (row >= 0) & (row < shape[0]) & (col >= 0) & (col < shape[1])
        if len(values) != len(inside) or not inside.all():  # the kernels would read past the end
            raise SettingError(
                f"A sparse matrix of shape {list(shape)} has an entry outside it, or lacks a "
                "value: check its indices."
            )
        pattern, order = Pattern.sort(row.long(), col.long(), shape)
        return SparseMatrix(pattern, values[order])

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    def with_values(self, values: Tensor) -> SparseMatrix:
        return SparseMatrix(self.pattern, values)

    def to(self, device: torch.device) -> SparseMatrix:
        pattern = Pattern(self.pattern.row.to(device), self.pattern.col.to(device), self.shape)
        return SparseMatrix(pattern, self.values.to(device))

    def to_dense(self) -> Tensor:
        entries = (self.pattern.row, self.pattern.col)
        return self.values.new_zeros(self.shape).index_put(entries, self.values, accumulate=True)

    def with_loops(self) -> SparseMatrix:
        """A + I, after clearing A's diagonal."""
        pattern, source = self.pattern.looped
        values = torch.cat([self.values, self.values.new_ones(1)])
        return SparseMatrix(pattern, values.index_select(0, source))


Features = Tensor | SparseMatrix


class Operator(Protocol):
    """A dense symmetric adjacency, known by its products and its row sums."""

    @property
    def degrees(self) -> Tensor: ...

    def __matmul__(self, x: Tensor) -> Tensor: ...

    def to(self, device: torch.device) -> Operator: ...


@dataclass(frozen=True, eq=False)
class Graph:
    """Node features and weighted edges, without labels.

    Row i of `adjacency` holds the edges along which node i receives messages. An undirected edge
    is stored in both directions. A model that only multiplies by the adjacency takes `operator` in
    its place, if there is one.
    """

    x: Features  # [nodes, features]
    adjacency: SparseMatrix  # [nodes, nodes]
    operator: Operator | None = None

    @staticmethod
    def from_edges(x: Features, edge_index: Tensor, edge_weight: Tensor | None = None) -> Graph:
        """Build a graph from PyG's tensors: messages flow from `edge_index[0]` to `[1]`."""
        if isinstance(x, Tensor):
            x = _as_features(x)
        nodes = x.shape[0]
        _check_edges(edge_index, edge_weight, nodes)
        like = x if isinstance(x, Tensor) else x.values
        weight = like.new_ones(edge_index.shape[1]) if edge_weight is None else edge_weight.to(like)
        source, target = edge_index
        return Graph(x, SparseMatrix.from_entries(target, source, weight, (nodes, nodes)))

    @staticmethod
    def undirected(x: Features, pairs: Tensor, weights: Tensor | None = None) -> Graph:
        """Build a graph from undirected edges [2, edges], each given once."""
        both = None if weights is None else weights.repeat(2)
        return Graph.from_edges(x, torch.cat([pairs, pairs.flip(0)], dim=1), both)

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def device(self) -> torch.device:
        return self.adjacency.values.device

    @cached_property
    def edge_index(self) -> Tensor:
        """[2, edges], in the order of `adjacency.values`."""
        return torch.stack([self.adjacency.pattern.col, self.adjacency.pattern.row])

    @cached_property
    def pairs(self) -> Tensor:
        """[2, undirected edges]: each edge once, the smaller node first, sorted."""
        row, col = self.adjacency.pattern.row, self.adjacency.pattern.col
        return torch.stack([row, col])[:, row < col]

    @property
    def pair_weights(self) -> Tensor:
        """[undirected edges], in the order of `pairs`."""
        return self.adjacency.values[self.adjacency.pattern.row < self.adjacency.pattern.col]

    @cached_property
    def dense_x(self) -> Tensor:
        return self.x if isinstance(self.x, Tensor) else self.x.to_dense()

    def count_neighbours(self) -> Tensor:
        """[nodes]: the degrees, whatever the weights, in a new tensor."""
        return self.adjacency.pattern.indptr.diff()

    @property
    def inverse_root_degrees(self) -> Tensor:
        """[nodes, 1]: D^(-1/2), with D the degrees of A + I."""
        if self.operator is not None:
            return (self.operator.degrees + 1).rsqrt().unsqueeze(1)
        return _inverse_root_sums(self.adjacency.with_loops()).unsqueeze(1)

    @cached_property
    def is_weighted(self) -> bool:
        return self.adjacency.values.requires_grad or bool((self.adjacency.values != 1).any())

    @property
    def normalised(self) -> SparseMatrix:
        """Â = D^(-1/2) (A + I) D^(-1/2), with D the degrees of A + I."""
        # A copy made under no_grad would later hide the weights' gradient from an attack.
        if self.adjacency.values.requires_grad:
            return _normalise(self.adjacency)
        return self._normalised

    @cached_property
    def _normalised(self) -> SparseMatrix:
        return _normalise(self.adjacency)

    def with_weights(self, weights: Tensor) -> Graph:
        """The same edges with other weights, in the order of `edge_index`."""
        return Graph(self.x, self.adjacency.with_values(weights))

    def to(self, device: torch.device) -> Graph:
        if device == self.device:
            return self
        operator = None if self.operator is None else self.operator.to(device)
        return Graph(self.x.to(device), self.adjacency.to(device), operator)


def _as_features(x: Tensor) -> Features:
    """Floating point, as the edge weights take the features' dtype."""
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    if x.layout == torch.strided:
        return x
    entries = x.to_sparse_coo().coalesce()
    row, col = entries.indices()
    return SparseMatrix.from_entries(row, col, entries.values(), (x.shape[0], x.shape[1]))


def _inverse_root_sums(matrix: SparseMatrix) -> Tensor:
    return matrix.pattern.sum_rows(matrix.values).rsqrt()


def _normalise(adjacency: SparseMatrix) -> SparseMatrix:
    looped = adjacency.with_loops()
    pattern, scale = looped.pattern, _inverse_root_sums(looped)
    return looped.with_values(scale[pattern.row] * looped.values * scale[pattern.col])


def _check_edges(edge_index: Tensor, edge_weight: Tensor | None, nodes: int) -> None:
    """The tuned kernels read memory unchecked, so nothing malformed may get past here."""
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise SettingError(
            f"edge_index is {edge_index.dtype} of shape {list(edge_index.shape)}: "
            "give integers of shape [2, edges]."
        )
    outside = edge_index[(edge_index < 0) | (edge_index >= nodes)]
    if len(outside):
        raise SettingError(
            f"edge_index names node {int(outside[0])}, but x has {nodes} rows: "
            f"number the nodes from 0 to {nodes - 1}."
        )
    if edge_weight is None:
        return
    if edge_weight.shape != edge_index.shape[1:]:
        raise SettingError(
            f"edge_weight has shape {list(edge_weight.shape)}: "
            f"give one weight for each of the {edge_index.shape[1]} edges."
        )
    if not (edge_weight >= 0).all():
        raise SettingError("edge_weight has negative or NaN entries: give weights of at least 0.")
