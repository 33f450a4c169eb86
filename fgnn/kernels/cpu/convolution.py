"""The two halves of a GCN's layer, where no gradient is wanted."""

import math

from numba import prange
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, full, load, number, store


def convolve(adjacency: SparseMatrix, x: Tensor) -> Tensor:
    """As `portable.convolve`."""
    scale, out, pattern = x.new_empty(len(x)), x.new_empty(x.shape), adjacency.pattern
    inputs = pattern.indptr, pattern.col, adjacency.values, x
    _convolve(len(out), inputs, scale, out, lanes(x.shape[1]))
    return out


def product(x: Tensor, weight: Tensor) -> Tensor:
    """xW: [rows, inputs] × [inputs, outputs]."""
    out = x.new_empty(x.shape[0], weight.shape[1])
    _product(*x.shape, (x, weight), out, lanes(weight.shape[1]))
    return out


@Kernel
def _convolve(rows: int, inputs: Arrays, scale: Array, out: Array, width: Lanes) -> None:
    indptr, col, values, x = inputs
    for i in prange(rows):
        degree = number(x, 1)
        for e in range(indptr[i], indptr[i + 1]):
            degree += values[e]
        scale[i] = number(x, 1) / math.sqrt(degree)
    for i in prange(rows):
        result = scale[i] * load(x, i, width)
        for e in range(indptr[i], indptr[i + 1]):
            result += values[e] * scale[col[e]] * load(x, col[e], width)
        store(out, i, scale[i] * result)


@Kernel
def _product(rows: int, size: int, inputs: Arrays, out: Array, width: Lanes) -> None:
    x, weight = inputs
    for i in prange(rows):
        result = full(x, 0, width)
        for k in range(size):
            result += x[i * size + k] * load(weight, k, width)
        store(out, i, result)
