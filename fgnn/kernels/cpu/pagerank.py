"""Personalised PageRank, with all steps of its iteration in one call."""

from numba import prange
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, load, number, store


def pagerank(matrix: SparseMatrix, x: Tensor, momenta: Tensor) -> Tensor:
    """As `portable.pagerank`."""
    states, pattern = x.new_zeros(2, *x.shape), matrix.pattern
    states[0] = x
    inputs = pattern.indptr, pattern.col, matrix.values, x, momenta
    _iterate(len(x), len(momenta), inputs, states, lanes(x.shape[1]))
    return states[len(momenta) % 2]


@Kernel
def _iterate(rows: int, steps: int, inputs: Arrays, states: Array, width: Lanes) -> None:
    """Each step overwrites the older of the two `states`."""
    indptr, col, values, x, momenta = inputs
    for step in range(steps):
        newer, older = step % 2 * rows, (step + 1) % 2 * rows
        omega, rest = momenta[step], number(x, 1) - momenta[step]
        for i in prange(rows):
            result = load(x, i, width)
            for e in range(indptr[i], indptr[i + 1]):
                result += values[e] * load(states, newer + col[e], width)
            store(states, older + i, omega * result + rest * load(states, older + i, width))
