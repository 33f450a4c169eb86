"""A 0/1 matrix times a dense one, by table lookup (the method of the Four Russians).

A byte holds eight entries of a row. The 256 sums of the eight weight rows that it can select are
tabled, so one lookup replaces eight multiplications. Four bytes are handled together.
"""

from numba import prange
from torch import Tensor

from fgnn.kernels.cpu.jit import Array, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, full, load, store

# The backward pass is cut into this many parts, each with tables of its own.
PARTS = 8


def masked_sums(mask: Tensor, weight: Tensor) -> Tensor:
    """MW, for `mask` [words, rows, 4] and `weight` [32·words, width]."""
    (words, rows, _), width = mask.shape, weight.shape[1]
    out, tables = weight.new_zeros(rows, width), weight.new_empty(4 * 256, width)
    _masked_sums(words, rows, mask, weight, tables, out, lanes(width))
    return out


def masked_sums_backward(mask: Tensor, grad: Tensor) -> Tensor:
    """Mᵀ·grad."""
    (words, rows, _), width = mask.shape, grad.shape[1]
    out, tables = grad.new_empty(32 * words, width), grad.new_empty(PARTS * 4 * 256, width)
    _masked_sums_backward(words, rows, mask, grad, tables, out, lanes(width))
    return out


@Kernel
def _masked_sums(
    words: int, rows: int, mask: Array, weight: Array, tables: Array, out: Array, width: Lanes
) -> None:
    for word in range(words):
        for byte in range(4):
            table = 256 * byte
            store(tables, table, full(weight, 0, width))
            for bit in range(8):
                row = load(weight, 32 * word + 8 * byte + bit, width)
                for low in range(1 << bit):
                    store(tables, table + (1 << bit) + low, load(tables, table + low, width) + row)
        for i in prange(rows):
            result = load(out, i, width)
            for byte in range(4):
                result += load(tables, 256 * byte + mask[4 * (word * rows + i) + byte], width)
            store(out, i, result)


@Kernel
def _masked_sums_backward(
    words: int, rows: int, mask: Array, grad: Array, tables: Array, out: Array, width: Lanes
) -> None:
    for part in prange(PARTS):
        own = 1024 * part
        for word in range(part, words, PARTS):
            for slot in range(1024):
                store(tables, own + slot, full(grad, 0, width))
            for i in range(rows):
                row = load(grad, i, width)
                for byte in range(4):
                    at = own + 256 * byte + mask[4 * (word * rows + i) + byte]
                    store(tables, at, load(tables, at, width) + row)
            for byte in range(4):
                for bit in range(7, -1, -1):
                    result = full(grad, 0, width)
                    for low in range(own + 256 * byte, own + 256 * byte + (1 << bit)):
                        high = load(tables, low + (1 << bit), width)
                        store(tables, low, load(tables, low, width) + high)
                        result += high
                    store(out, 32 * word + 8 * byte + bit, result)
