"""Sparse times dense, and its gradient for the stored values."""

from numba import prange
from torch import Tensor

from fgnn.graph import Pattern
from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, full, load, store, total


def aggregate(pattern: Pattern, values: Tensor, order: Tensor | None, x: Tensor) -> Tensor:
    """The sparse product out_ih = Σ_j m_ijh x_jh, [rows, heads, width].

    Args:
        pattern: The positions of the entries.
        values: Their values m, [entries, heads].
        order: If given, entry e has the values in row `order[e]`, as for a transpose.
        x: [columns, heads, width].
    """
    _, heads, width = x.shape
    out = x.new_empty(pattern.shape[0], heads, width)
    _aggregate(len(out), heads, (pattern.indptr, pattern.col, values, x), order, out, lanes(width))
    return out


def entry_dots(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """left_ih · right_jh for each entry (i, j): [entries, heads].

    Args:
        pattern: The positions of the entries.
        left: [rows, heads, width].
        right: [columns, heads, width].
    """
    _, heads, width = left.shape
    out = left.new_empty(len(pattern.col), heads)
    _entry_dots(len(out), heads, (pattern.row, pattern.col, left, right), out, lanes(width))
    return out


@Kernel
def _aggregate(
    rows: int, heads: int, inputs: Arrays, order: Array | None, out: Array, width: Lanes
) -> None:
    indptr, col, values, x = inputs
    for i in prange(rows):
        for h in range(heads):
            result = full(x, 0, width)
            for e in range(indptr[i], indptr[i + 1]):
                entry = e if order is None else order[e]
                result += values[entry * heads + h] * load(x, col[e] * heads + h, width)
            store(out, i * heads + h, result)


@Kernel
def _entry_dots(entries: int, heads: int, inputs: Arrays, out: Array, width: Lanes) -> None:
    row, col, left, right = inputs
    for e in prange(entries):
        for h in range(heads):
            a, b = load(left, row[e] * heads + h, width), load(right, col[e] * heads + h, width)
            out[e * heads + h] = total(a * b)
