"""Weighted medians and largest entries without sorting, by bisection in all dimensions at once."""

import torch
from numba import prange
from torch import Tensor

from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, choose, full, load, maximum, minimum, store, total


def median_places(columns: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    """As `portable.median_places`."""
    return _quantile_places(columns, weights, weights.sum(1) / 2, x)


def largest_places(x: Tensor, count: int) -> Tensor:
    """As `portable.largest_places`."""
    rows, width = x.shape
    everyone, rank = torch.arange(rows)[None], x.new_tensor([rows - count + 1])
    least = x.gather(0, _quantile_places(everyone, x.new_ones(1, rows), rank, x))
    out = everyone.new_zeros(width, count)
    _collect(rows, width, count, (x, least), out)
    return out


def _quantile_places(columns: Tensor, weights: Tensor, masses: Tensor, x: Tensor) -> Tensor:
    """The places of the smallest entries with `masses` [rows] of the weight at or below them."""
    out = x.new_empty(len(columns), x.shape[1])
    _bisect(*columns.shape, (columns, weights, masses, x), out, lanes(x.shape[1]))
    return out.long()


@Kernel
def _collect(rows: int, width: int, count: int, inputs: Arrays, out: Array) -> None:
    x, least = inputs
    for d in prange(width):
        bound, ties, found = least[d], count, 0
        for i in range(rows):
            ties -= x[i * width + d] > bound
        for i in range(rows):
            entry = x[i * width + d]
            if entry >= bound and (entry > bound or ties > 0) and found < count:
                out[d * count + found] = i
                found, ties = found + 1, ties - (entry == bound)


@Kernel
def _bisect(rows: int, count: int, inputs: Arrays, out: Array, width: Lanes) -> None:
    """The quantile lies from `low` to `high`. Both are entries, and each pass leaves out some."""
    columns, weights, masses, x = inputs
    for i in prange(rows):
        first = i * count
        low = high = load(x, columns[first], width)
        for e in range(first, first + count):
            entry = load(x, columns[e], width)
            low, high = minimum(low, entry), maximum(high, entry)
        for _ in range(count):
            if not total(high - low) > 0:
                break
            middle = 0.5 * (low + high)
            pivot = choose(middle, high, low, middle)  # between adjacent floats it may round up
            mass, below, above = full(x, 0, width), low, high
            for e in range(first, first + count):
                entry = load(x, columns[e], width)
                mass = choose(pivot, entry, mass + weights[e], mass)
                below = choose(pivot, entry, maximum(below, entry), below)
                above = choose(pivot, entry, above, minimum(above, entry))
            wanted = full(x, masses[i], width)
            low, high = choose(mass, wanted, low, above), choose(mass, wanted, below, high)
        place = full(x, 0, width)
        for k in range(count):
            entry = load(x, columns[first + k], width)
            place = choose(low, entry, choose(entry, low, full(x, k, width), place), place)
        store(out, i, place)
