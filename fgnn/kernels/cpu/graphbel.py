"""GraphBel's field, given ΔX and the attention: `portable.beltrami_flow`.

B_ij is the faded share of s_i·s_j, since s_i² is constant along a row. The floor keeps these scores
at or below 10, so the softmax needs no shift.
"""

import numpy as np
from numba import prange
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.cpu.buffers import empty
from fgnn.kernels.cpu.diffusion import AHEAD
from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, Sizes, lanes
from fgnn.kernels.cpu.simd import (
    Lanes,
    at_least,
    exp,
    full,
    load,
    maximum,
    number,
    prefetch,
    store,
    total,
)
from fgnn.kernels.portable import GRADIENT_FLOOR


def beltrami(
    adjacency: SparseMatrix,
    x: Tensor,
    delta: Tensor,
    attention: Tensor,
    gate: Tensor,
    add_to: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return g·Σ_j Ā_ij B_ij (x_j − x_i), s [len(delta)] and B [edges].

    Args:
        adjacency: The edge weights, [nodes, nodes].
        x: The state X, [nodes, width].
        delta: ΔX = ĀX − X, for the computed rows and their neighbours.
        attention: Ā, [edges].
        gate: The factor g, of no dimensions.
        add_to: Compute only its rows, and add to it in place.
    """
    pattern, weight, width = adjacency.pattern, adjacency.values, lanes(x.shape[1])
    out = x.new_empty(x.shape) if add_to is None else add_to
    s, shares = x.new_empty(delta.shape[0]), x.new_empty(weight.shape)
    _inverse_norms(delta.shape[0], delta, s, width)
    inputs = pattern.indptr, pattern.col, weight, x, attention, gate, s
    _forward(out.shape[0], inputs, add_to, shares, out, (width, lanes(1)))
    return out, s, shares


def beltrami_backward(
    adjacency: SparseMatrix,
    x: Tensor,
    delta: Tensor,
    attention: Tensor,
    gate: Tensor,
    s: Tensor,
    shares: Tensor,
    grad: Tensor,
    add_to: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Return the gradients of the edge weights, x, ΔX, the attention and the gate.

    Args:
        adjacency: The edge weights, [nodes, nodes].
        x: The state X, [nodes, width].
        delta: ΔX = ĀX − X, for the computed rows and their neighbours.
        attention: Ā, [edges].
        gate: The factor g, of no dimensions.
        s: As `beltrami` returned it.
        shares: The B that `beltrami` returned.
        grad: The gradient of the rows that were computed.
        add_to: If given, the gradient of x is added to it in place.
    """
    pattern, weight, width = adjacency.pattern, adjacency.values, lanes(x.shape[1])
    transposed, order = pattern.transposed
    rows = grad.shape[0]
    grad_weight, grad_scores = x.new_empty(weight.shape), x.new_empty(weight.shape)
    grad_s, grad_gate, outflow = x.new_empty(3, rows)
    grad_x = x.new_empty(x.shape) if add_to is None else add_to
    grad_attention, grad_delta = x.new_zeros(weight.shape), empty(x, *delta.shape)
    shared = attention, gate, s, shares, grad
    outputs = grad_weight, grad_attention, grad_scores, grad_s, grad_gate, outflow
    _backward_rows(rows, (pattern.indptr, pattern.col, weight, x, *shared), *outputs, width)
    inputs = transposed.indptr, transposed.col, order, delta, *shared, grad_scores, grad_s, outflow
    _backward_columns(delta.shape[0], rows, inputs, add_to, grad_x, grad_delta, (width, lanes(1)))
    return grad_weight, grad_x, grad_delta, grad_attention, grad_gate.sum()


@Kernel
def _inverse_norms(nodes: int, delta: Array, s: Array, width: Lanes) -> None:
    for i in prange(nodes):
        d = load(delta, i, width)
        s[i] = 1 / np.sqrt(total(maximum(d * d, GRADIENT_FLOOR)))


@Kernel
def _forward(
    nodes: int, inputs: Arrays, base: Array | None, shares: Array, out: Array, sizes: Sizes
) -> None:
    indptr, col, weight, x, attention, gate, s = inputs
    width, single = sizes
    last = indptr[nodes] - 1
    for i in prange(nodes):
        start, stop = indptr[i], indptr[i + 1]
        own, result = load(x, i, width), full(x, 0, width)
        degree, denominator = number(x, 0), number(x, 0)
        for e in range(start, stop):
            prefetch(x, col[min(e + AHEAD, last)], width)
            share = total(exp(s[i] * load(s, col[e], single)))
            shares[e] = share
            degree += weight[e]
            denominator += weight[e] * share
            result += attention[e] * share * (load(x, col[e], width) - own)
        scale = number(x, min(degree, number(x, 1)) / denominator if degree > 0 else 0)
        for e in range(start, stop):
            shares[e] = scale * shares[e] if degree > 0 else number(x, 1)
        result = gate[0] * scale * result
        store(out, i, result if base is None else result + load(base, i, width))


@Kernel
def _backward_rows(
    nodes: int,
    inputs: Arrays,
    grad_weight: Array,
    grad_attention: Array,
    grad_scores: Array,
    grad_s: Array,
    grad_gate: Array,
    outflow: Array,
    width: Lanes,
) -> None:
    indptr, col, weight, x, attention, gate, s, shares, grad = inputs
    last = indptr[nodes] - 1
    for i in prange(nodes):
        start, stop = indptr[i], indptr[i + 1]
        g, own = load(grad, i, width), load(x, i, width)
        degree, flow, gate_part = number(x, 0), number(x, 0), number(x, 0)
        for e in range(start, stop):
            prefetch(x, col[min(e + AHEAD, last)], width)
            dot = shares[e] * total(g * (load(x, col[e], width) - own))
            grad_attention[e] = gate[0] * dot
            gate_part += attention[e] * dot
            flow += attention[e] * shares[e]
            degree += weight[e]
        grad_gate[i], outflow[i] = gate_part, flow

        # The gradient of the logarithm of the row's common factor, over its fade.
        mean = number(x, gate[0] * gate_part / min(degree, number(x, 1)) if degree > 0 else 0)
        through_fade = mean if degree <= 1 else number(x, 0)
        s_part = number(x, 0)
        for e in range(start, stop):
            grad_weight[e] = through_fade - mean * shares[e]
            grad_scores[e] = attention[e] * grad_attention[e] - weight[e] * mean * shares[e]
            s_part += grad_scores[e] * s[col[e]]
        grad_s[i] = s_part


@Kernel
def _backward_columns(
    nodes: int,
    rows: int,
    inputs: Arrays,
    base: Array | None,
    grad_x: Array,
    grad_delta: Array,
    sizes: Sizes,
) -> None:
    indptr, row, order, delta, attention, gate, s, shares, grad, grad_scores, grad_s, flow = inputs
    width, single = sizes
    last = indptr[nodes] - 1
    for j in prange(nodes):
        result = -flow[j] * load(grad, j, width) if j < rows else full(s, 0, width)
        s_part = grad_s[j] if j < rows else number(s, 0)
        for t in range(indptr[j], indptr[j + 1]):
            ahead = min(t + AHEAD, last)
            prefetch(grad, row[ahead], width)
            prefetch(attention, order[ahead], single)
            prefetch(shares, order[ahead], single)
            prefetch(grad_scores, order[ahead], single)
            i, e = row[t], order[t]
            if i >= rows:
                break
            result += attention[e] * shares[e] * load(grad, i, width)
            s_part += grad_scores[e] * s[i]
        result = gate[0] * result
        store(grad_x, j, result if base is None else result + load(base, j, width))
        d = load(delta, j, width)
        store(grad_delta, j, -s_part * s[j] * s[j] * s[j] * d * at_least(d * d, GRADIENT_FLOOR))
