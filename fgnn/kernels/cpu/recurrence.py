"""The sum Σ_{j<k} C_kj X_j over earlier states, which memory bandwidth bounds.

Steps go in groups of four. The first of a group reads the older states once for all four, and
leaves each one's part in the place of the state that it will become.
"""

import math

from numba import prange
from torch import Tensor

from fgnn.kernels.cpu.jit import Array, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, full, load, store

GROUP = 4
BLOCK = 256  # vectors of each state that stay in cache while the older states stream past


def sum_earlier(states: Tensor, coupling: Tensor, k: int, rows: list[int]) -> None:
    """Write Σ_{j<k} C_kj X_j into `states[k]`. Calls must come in the order of k.

    Args:
        states: X, [steps + 1, nodes, width].
        coupling: C, [steps + 1, steps + 1].
        k: The step.
        rows: For each state, how many first rows are needed.
    """
    count, nodes, width = states.shape
    vector = math.gcd(width, 64)
    per_row = width // vector
    shared = states, coupling, count, nodes * per_row, k
    if k % GROUP:
        _own_group(*shared, rows[k] * per_row, lanes(vector))
    else:
        _older_groups(*shared, max(rows[k : k + GROUP]) * per_row, lanes(vector))


@Kernel
def _older_groups(
    states: Array, coupling: Array, count: int, stride: int, k: int, size: int, width: Lanes
) -> None:
    stop = min(k + GROUP, count)
    for block in prange((size + BLOCK - 1) // BLOCK):
        started = False
        for j in range(0, k, GROUP):
            needed = j + GROUP == k
            for m in range(k, stop):
                for older in range(j, j + GROUP):
                    needed = needed or coupling[m * count + older] != 0
            if not needed:
                continue
            for i in range(block * BLOCK, min((block + 1) * BLOCK, size)):
                at = j * stride + i
                a, b = load(states, at, width), load(states, at + stride, width)
                c, d = load(states, at + 2 * stride, width), load(states, at + 3 * stride, width)
                for m in range(k, stop):
                    first = m * count + j
                    part = (
                        load(states, m * stride + i, width) if started else full(states, 0, width)
                    )
                    part = part + coupling[first] * a + coupling[first + 1] * b
                    part = part + coupling[first + 2] * c + coupling[first + 3] * d
                    store(states, m * stride + i, part)
            started = True


@Kernel
def _own_group(
    states: Array, coupling: Array, count: int, stride: int, k: int, size: int, width: Lanes
) -> None:
    for i in prange(size):
        result = load(states, k * stride + i, width) if k >= GROUP else full(states, 0, width)
        for j in range(k - k % GROUP, k):
            if coupling[k * count + j] != 0:
                result += coupling[k * count + j] * load(states, j * stride + i, width)
        store(states, k * stride + i, result)
