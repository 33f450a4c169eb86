"""Sparse matrices, whose pattern keeps the index arrays that are derived from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from fgnn.errors import SettingError
from fgnn.limits import require_memory

_FEW_KEYS = 2**14


def stable_order(keys: Tensor, limit: int) -> Tensor:
    """`keys.argsort(stable=True)`, for integers from 0 to below `limit`.

    An attack sorts a graph's edges several times a step, so the CPU sorts by counting, in
    linear time. For many keys SciPy does that: the transpose of the keys' one-hot rows lists their
    positions in this order.
    """
    try:
        values = keys.numpy()
    except (TypeError, RuntimeError):  # on a GPU, or under a transform of torch.func
        return keys.argsort(stable=True)
    if max(len(values), limit) <= _FEW_KEYS:  # NumPy sorts 16 bits by counting, with no set-up
        return torch.from_numpy(values.astype(np.uint16).argsort(kind="stable"))
    rows = np.ones(len(keys), bool), values, np.arange(len(keys) + 1)
    return torch.from_numpy(csr_array(rows, (len(keys), limit)).tocsc().indices).long()


def are_within(indices: Tensor, size: int) -> bool:
    """Whether all `indices` lie from 0 to below `size`."""
    return indices.numel() == 0 or bool((indices.amin() >= 0) & (indices.amax() < size))


@dataclass(frozen=True, eq=False)
class Pattern:
    """The positions of a sparse matrix's stored entries, sorted by row and then by column."""

    row: Tensor  # [entries]
    col: Tensor  # [entries]
    shape: tuple[int, int]
    is_hollow: bool = False  # known to have no entry on the diagonal

    @staticmethod
    def sort(row: Tensor, col: Tensor, shape: tuple[int, int]) -> tuple[Pattern, Tensor]:
        """Return the pattern, and the order that takes the given entries to its entries.

        Args:
            row: The row of each entry, [entries].
            col: The column of each entry, [entries].
            shape: The numbers of rows and columns.
        """
        if not (are_within(row, shape[0]) and are_within(col, shape[1])):  # or memory is overrun
            raise SettingError(
                f"A sparse matrix of shape {list(shape)} has an entry outside it: check its "
                "indices."
            )
        return Pattern.ordered(row, col, shape)

    @staticmethod
    def ordered(row: Tensor, col: Tensor, shape: tuple[int, int]) -> tuple[Pattern, Tensor]:
        """`sort`, for entries that are known to lie within the `shape`."""
        order = stable_order(col, shape[1])
        order = order.index_select(0, stable_order(row.index_select(0, order), shape[0]))
        return Pattern(row.index_select(0, order), col.index_select(0, order), shape), order

    @staticmethod
    def hollow(row: Tensor, col: Tensor, indptr: Tensor) -> Pattern:
        """A square one with no entry on the diagonal, whose `indptr` is known already."""
        pattern = Pattern(row, col, (len(indptr) - 1,) * 2, is_hollow=True)
        vars(pattern)["indptr"] = indptr
        return pattern

    @cached_property
    def indptr(self) -> Tensor:
        """[rows + 1]: row i holds entries indptr[i] to indptr[i + 1]."""
        return torch.searchsorted(self.row, torch.arange(self.shape[0] + 1, device=self.row.device))

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose, and for each of its entries the position in this pattern."""
        order = stable_order(self.col, self.shape[1])
        row, col = self.col.index_select(0, order), self.row.index_select(0, order)
        return Pattern(row, col, (self.shape[1], self.shape[0])), order

    @cached_property
    def looped(self) -> tuple[Pattern, Tensor]:
        """One entry on each diagonal position, in place of any that were there.

        Also returns each entry's position in this pattern; the diagonal's is one past the end.
        """
        nodes = torch.arange(self.shape[0], device=self.row.device)
        if self.is_hollow:
            pattern, order = self.merged(Pattern(nodes, nodes, self.shape))
            return pattern, order.clamp_(max=len(self.row))
        kept = (self.row != self.col).nonzero().squeeze(1)
        row, col = self.row.index_select(0, kept), self.col.index_select(0, kept)
        pattern, order = Pattern(row, col, self.shape).merged(Pattern(nodes, nodes, self.shape))
        source = torch.cat([kept, torch.full_like(nodes, len(self.row))])
        return pattern, source.index_select(0, order)

    def merged(self, few: Pattern) -> tuple[Pattern, Tensor]:
        """As `sort` of this pattern's entries and then those of `few`, without sorting anew."""
        keys, new = (x.col.add(x.row, alpha=self.shape[1]) for x in (self, few))
        counting = torch.arange(len(keys) + len(new), device=keys.device)
        places = torch.searchsorted(keys, new, right=True) + counting[: len(new)]
        new_so_far = torch.zeros_like(counting).index_fill_(0, places, 1).cumsum_(0)
        order = (counting - new_so_far).index_copy_(0, places, counting[len(keys) :])
        row, col = torch.cat([self.row, few.row]), torch.cat([self.col, few.col])
        return Pattern(row.index_select(0, order), col.index_select(0, order), self.shape), order

    def sum_rows(self, values: Tensor) -> Tensor:
        """Sum the entries' values in each row: [entries, ...] → [rows, ...]."""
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
        """Build the matrix from entries in any order.

        Args:
            row: The row of each entry, [entries].
            col: The column of each entry, [entries].
            values: The value of each entry, [entries].
            shape: The numbers of rows and columns.
        """
        if not len(values) == len(row) == len(col):  # or kernels read past the end
            raise SettingError(
                f"A sparse matrix has {len(row):,} rows, {len(col):,} columns and {len(values):,} "
                "values for its entries: check its indices."
            )
        pattern, order = Pattern.sort(row.long(), col.long(), shape)
        return SparseMatrix(pattern, values.index_select(0, order))

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    def with_values(self, values: Tensor) -> SparseMatrix:
        return SparseMatrix(self.pattern, values)

    def to(self, device: torch.device) -> SparseMatrix:
        if device == self.values.device:
            return self
        pattern = Pattern(self.pattern.row.to(device), self.pattern.col.to(device), self.shape)
        return SparseMatrix(pattern, self.values.to(device))

    def to_dense(self) -> Tensor:
        if self.values.is_cpu:  # a GPU refuses by itself, but the host would kill the process
            rows, columns = self.shape
            size = 2 * rows * columns * self.values.element_size()
            require_memory(size, f"A dense {rows:,} × {columns:,} matrix", "fewer features")
        entries = (self.pattern.row, self.pattern.col)
        return self.values.new_zeros(self.shape).index_put(entries, self.values, accumulate=True)

    def with_loops(self, weights: Tensor | None = None) -> SparseMatrix:
        """A + I, or A + diag(`weights`), after clearing A's diagonal."""
        pattern, source = self.pattern.looped
        if weights is not None:
            source = source + pattern.row * (source == len(self.values))
        values = torch.cat([self.values, self.values.new_ones(1) if weights is None else weights])
        return SparseMatrix(pattern, values.index_select(0, source))

    def keep(self, entries: Tensor) -> SparseMatrix:
        """Only the entries at which the mask `entries` is true."""
        row, col = self.pattern.row[entries], self.pattern.col[entries]
        return SparseMatrix(Pattern(row, col, self.shape), self.values[entries])

    def select(self, rows: Tensor, columns: Tensor | None = None) -> SparseMatrix:
        """The submatrix of some distinct rows and columns, in their given order."""
        row = _renumber(self.pattern.row, rows, self.shape[0])
        col, width = self.pattern.col, self.shape[1]
        if columns is not None:
            col, width = _renumber(col, columns, width), len(columns)
        kept = (row >= 0) & (col >= 0)
        return self.from_entries(row[kept], col[kept], self.values[kept], (len(rows), width))

    def asymmetry(self) -> str | None:
        """In words, why this is not the adjacency of an undirected graph. None if it is."""
        transposed, order = self.pattern.transposed
        if not (self.pattern.row.equal(transposed.row) and self.pattern.col.equal(transposed.col)):
            return "edges in one direction only"
        is_even = self.values.allclose(self.values[order])
        return None if is_even else "edges whose two directions weigh differently"

    def inverse_root_sums(self) -> Tensor:
        """1/√(row sum) for each row: [rows]."""
        return self.pattern.sum_rows(self.values).rsqrt()

    def scaled_by_degrees(self) -> SparseMatrix:
        """D^(-1/2) M D^(-1/2), with D the row sums."""
        scale = self.inverse_root_sums()
        values = scale.index_select(0, self.pattern.row) * self.values
        return self.with_values(values * scale.index_select(0, self.pattern.col))

    @property
    def normalised(self) -> SparseMatrix:
        """Â = D^(-1/2) (A + I) D^(-1/2), with D the degrees of A + I."""
        # A copy made under no_grad would later hide the weights' gradient from an attack.
        if self.values.requires_grad:
            return self.with_loops().scaled_by_degrees()
        return self._normalised

    @cached_property
    def _normalised(self) -> SparseMatrix:
        return self.with_loops().scaled_by_degrees()


def _renumber(indices: Tensor, chosen: Tensor, size: int) -> Tensor:
    """Each index's position in `chosen`, or −1."""
    positions = torch.arange(len(chosen), device=indices.device)
    return indices.new_full((size,), -1).index_put((chosen,), positions)[indices]
