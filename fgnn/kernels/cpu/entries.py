"""Edit a sparse matrix's sorted entries in one sweep. An entry's key is row·n + column."""

import numpy as np

from fgnn.kernels.cpu.jit import compiled

Array = np.ndarray


@compiled
def toggled(keys: Array, weights: Array, changed: Array, new_weight: float) -> tuple[Array, Array]:
    """The keys and weights after each of the sorted keys `changed` has been deleted or added."""
    found = np.empty(len(keys) + len(changed), keys.dtype)
    values, size, old = np.empty(len(found), weights.dtype), 0, 0
    for key in changed:
        while old < len(keys) and keys[old] < key:
            found[size], values[size] = keys[old], weights[old]
            size, old = size + 1, old + 1
        if old < len(keys) and keys[old] == key:
            old += 1
        else:
            found[size], values[size] = key, new_weight
            size += 1
    for rest in range(old, len(keys)):
        found[size], values[size] = keys[rest], weights[rest]
        size += 1
    return found[:size], values[:size]


@compiled
def place_block(keys: Array, start: int, row: Array, col: Array, counts: Array) -> None:
    """Write the `row` and `col` of each key, for a block whose nodes are numbered from `start`.

    `counts` [nodes] begins as zeros, and gets the number of entries in each row.
    """
    nodes = len(counts)
    for entry, key in enumerate(keys):
        own = key // nodes
        row[entry], col[entry] = own + start, key - own * nodes + start
        counts[own] += 1
