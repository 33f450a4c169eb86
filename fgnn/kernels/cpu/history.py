"""The solver's history sum, which memory bandwidth bounds."""

import math

from numba import prange
from torch import Tensor

from fgnn.kernels.cpu.jit import Array, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, load, store

BLOCK = 512  # vectors of the result that stay in cache while the history streams past
STREAMS = 4  # steps read together; more would defeat the processor's prefetcher


def history_sum(
    history: Tensor, k: int, term: Tensor, weights: Tensor, base: Tensor | None
) -> Tensor:
    """As `fgnn.solvers.memory.history_sum`."""
    out = term.new_empty(term.shape)
    width = math.gcd(term.numel(), 64)
    _history_sum(history, k, term, weights, base, out, term.numel() // width, lanes(width))
    return out


@Kernel
def _history_sum(
    history: Array,
    k: int,
    term: Array,
    weights: Array,
    base: Array | None,
    out: Array,
    size: int,
    width: Lanes,
) -> None:
    for block in prange((size + BLOCK - 1) // BLOCK):
        start = block * BLOCK
        stop = min(start + BLOCK, size)
        for i in range(start, stop):
            latest = load(term, i, width)
            store(history, k * size + i, latest)
            result = weights[0] * latest
            if base is not None:
                result += load(base, i, width)
            store(out, i, result)
        for first in range(0, k, STREAMS):
            for i in range(start, stop):
                result = load(out, i, width)
                for j in range(first, min(first + STREAMS, k)):
                    result += weights[k - j] * load(history, j * size + i, width)
                store(out, i, result)
