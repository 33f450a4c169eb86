"""A step of RUNG's aggregation in one pass over the edges, where no gradient is wanted."""

import math

import torch
from numba import prange
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, full, load, number, store, total


def robust_step(
    edges: SparseMatrix, scale: Tensor, x: Tensor, anchor: Tensor, *constants: float
) -> Tensor:
    """As `portable.robust_step`."""
    out, pattern = torch.empty_like(x, memory_format=torch.contiguous_format), edges.pattern
    inputs = pattern.indptr, pattern.col, edges.values, scale, x, anchor
    _robust_step(len(x), inputs, x.new_tensor(constants), out, lanes(x.shape[1]))
    return out


@Kernel
def _robust_step(rows: int, inputs: Arrays, constants: Array, out: Array, width: Lanes) -> None:
    indptr, col, values, scale, x, anchor = inputs
    smoothing, cutoff, pull = constants[0], constants[1], constants[2]
    half, zero = number(x, 0.5), number(x, 0)
    for i in prange(rows):
        own, neighbours, weights = scale[i] * load(x, i, width), full(x, 0, width), zero
        for e in range(indptr[i], indptr[i + 1]):
            other = scale[col[e]] * load(x, col[e], width)
            distance = math.sqrt(total((own - other) * (own - other)) + smoothing)
            weight = max(half / distance - cutoff, zero) * values[e]
            neighbours += weight * other
            weights += weight
        share = number(x, 1) / (weights * scale[i] * scale[i] + pull)
        store(out, i, share * (scale[i] * neighbours + pull * load(anchor, i, width)))
