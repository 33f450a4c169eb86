"""The solver's history sum, which memory bandwidth bounds.

Steps go in groups of four. The first of a group reads the older history once for all four, and
leaves each one's part in the row of the history that this step will later fill.
"""

import math

from numba import prange
from torch import Tensor

from fgnn.kernels.cpu.jit import Array, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, load, store

GROUP = 4
BLOCK = 256  # vectors of each row that stay in cache while the older history streams past


def history_sum(
    history: Tensor, k: int, term: Tensor, weights: Tensor, base: Tensor | None
) -> Tensor:
    """As `fgnn.solvers.memory.history_sum`."""
    out = term.new_empty(term.shape)
    width = math.gcd(term.numel(), 64)
    size = term.numel() // width
    if k > 0 and k % GROUP == 0:
        _look_ahead(history, k, weights, size, lanes(width))
    _step(history, k, term, weights, base, out, size, lanes(width))
    return out


@Kernel
def _look_ahead(history: Array, k: int, weights: Array, size: int, width: Lanes) -> None:
    """history[m] = Σ_{j<k} weights[m − j]·history[j], for the steps m of the group from k."""
    for block in prange((size + BLOCK - 1) // BLOCK):
        for j in range(0, k, GROUP):
            for i in range(block * BLOCK, min((block + 1) * BLOCK, size)):
                a, b = load(history, j * size + i, width), load(history, (j + 1) * size + i, width)
                c = load(history, (j + 2) * size + i, width)
                d = load(history, (j + 3) * size + i, width)
                for m in range(k, min(k + GROUP, len(weights))):
                    part = weights[m - j] * a + weights[m - j - 1] * b
                    part = part + weights[m - j - 2] * c + weights[m - j - 3] * d
                    if j > 0:
                        part += load(history, m * size + i, width)
                    store(history, m * size + i, part)


@Kernel
def _step(
    history: Array,
    k: int,
    term: Array,
    weights: Array,
    base: Array | None,
    out: Array,
    size: int,
    width: Lanes,
) -> None:
    for i in prange(size):
        latest = load(term, i, width)
        result = weights[0] * latest
        if k >= GROUP:
            result += load(history, k * size + i, width)
        for j in range(k - k % GROUP, k):
            result += weights[k - j] * load(history, j * size + i, width)
        if base is not None:
            result += load(base, i, width)
        store(history, k * size + i, latest)
        store(out, i, result)
