"""The mean that Soft Median takes around each median, and its gradient."""

import math

import torch
from numba import prange
from torch import Tensor

from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, lanes
from fgnn.kernels.cpu.simd import Lanes, exp, full, load, minimum, number, store, total
from fgnn.kernels.portable import DISTANCE_SMOOTHING


def soft_mean(
    columns: Tensor, weights: Tensor, x: Tensor, centres: Tensor, unit: Tensor
) -> tuple[Tensor, ...]:
    """As `portable.soft_mean`, and then each entry's distance and its share per unit of weight."""
    out, distances, shares = (y.new_empty(y.shape) for y in (centres, weights, weights))
    sizes = lanes(columns.shape[1]), lanes(x.shape[1])
    _forward(*columns.shape, (columns, weights, x, centres, unit), out, distances, shares, *sizes)
    return out, distances, shares


def soft_mean_backward(columns: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    """The gradients of weights, x and centres, from the inputs, results and `out`'s gradient."""
    grads = [torch.zeros(x.shape, dtype=x.dtype) for x in tensors[:3]]
    _backward(*columns.shape, (columns, *tensors), *grads, lanes(tensors[1].shape[1]))
    return tuple(grads)


@Kernel
def _forward(
    rows: int,
    count: int,
    inputs: Arrays,
    out: Array,
    distances: Array,
    shares: Array,
    entries: Lanes,
    width: Lanes,
) -> None:
    columns, weights, x, centres, unit = inputs
    for i in prange(rows):
        centre, least = load(centres, i, width), number(x, math.inf)
        for e in range(i * count, (i + 1) * count):
            offset = load(x, columns[e], width) - centre
            distances[e] = math.sqrt(total(offset * offset) + number(x, DISTANCE_SMOOTHING))
            if weights[e] > 0:
                least = min(least, distances[e])
        nearness = exp(minimum(least - load(distances, i, entries), 0) / unit[0])
        store(shares, i, nearness / total(nearness * load(weights, i, entries)))
        mean = full(x, 0, width)
        for e in range(i * count, (i + 1) * count):
            mean += weights[e] * shares[e] * load(x, columns[e], width)
        store(out, i, mean)


@Kernel
def _backward(
    rows: int,
    count: int,
    inputs: Arrays,
    grad_weights: Array,
    grad_x: Array,
    grad_centres: Array,
    width: Lanes,
) -> None:
    columns, weights, x, centres, unit, out, distances, shares, grad = inputs
    for _ in prange(min(rows, 1)):  # one thread, as many rows add to one row of grad_x
        for i in range(rows):
            centre, mean, g = load(centres, i, width), load(out, i, width), load(grad, i, width)
            pulled = full(x, 0, width)
            for e in range(i * count, (i + 1) * count):
                entry = load(x, columns[e], width)
                grad_weights[e] = shares[e] * total(g * (entry - mean))
                pull = weights[e] * grad_weights[e] / (distances[e] * unit[0]) * (entry - centre)
                so_far = load(grad_x, columns[e], width)
                store(grad_x, columns[e], so_far + weights[e] * shares[e] * g - pull)
                pulled += pull
            store(grad_centres, i, pulled)
