"""Attention and aggregation in one pass over each row: `portable.diffuse` after its projection.

Row i of `qk` holds q_i, then k_i. A `share` is the faded share of one edge, for each head. The
backward pass visits rows and then columns, so that no two threads add to one place.
"""

import numpy as np
from numba import prange
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.cpu.buffers import empty
from fgnn.kernels.cpu.jit import Array, Arrays, Kernel, Sizes, lanes
from fgnn.kernels.cpu.simd import (
    exp,
    fold,
    full,
    load,
    maximum,
    minimum,
    number,
    prefetch,
    spread,
    store,
    total,
)
from fgnn.kernels.portable import MAX_SCORE_EXCESS

AHEAD = 24  # edges between fetching a neighbour's row and using it


def diffuse(
    adjacency: SparseMatrix,
    x: Tensor,
    qk: Tensor,
    heads: int,
    gate: Tensor,
    rows: int | None = None,
    add_to: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return g·(ĀX − X), the attention [edges] and the shares [edges, heads].

    Args:
        adjacency: The edge weights, [nodes, nodes].
        x: The state X, [nodes, width].
        qk: Each node's queries and then its keys, [nodes, 2·heads·dim].
        heads: The number of attention heads.
        gate: The factor g, of no dimensions.
        rows: Compute only so many first rows, whose neighbours must be rows of `x`.
        add_to: Compute only its rows, and add to it in place.
    """
    pattern, weight = adjacency.pattern, adjacency.values
    (nodes, width), (edges,) = x.shape, weight.shape
    out = x.new_empty(nodes if rows is None else rows, width) if add_to is None else add_to
    attention, shares = empty(x, edges), empty(x, edges, heads)
    inputs = pattern.indptr, pattern.col, weight, x, qk, gate
    sizes = lanes(width), lanes(qk.shape[1] // 2), lanes(heads)
    _forward(out.shape[0], inputs, add_to, out, attention, shares, sizes)
    return out, attention, shares


def diffuse_backward(
    adjacency: SparseMatrix,
    x: Tensor,
    qk: Tensor,
    gate: Tensor,
    attention: Tensor,
    shares: Tensor,
    grad: Tensor,
    grad_attention: Tensor | None,
    add_to: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the gradients of the edge weights, x (apart from its part in qk), qk and the gate.

    Args:
        adjacency: The edge weights, [nodes, nodes].
        x: The state X, [nodes, width].
        qk: Each node's queries and then its keys, [nodes, 2·heads·dim].
        gate: The factor g, of no dimensions.
        attention: As `diffuse` returned it, [edges].
        shares: As `diffuse` returned them, [edges, heads].
        grad: The gradient of the rows that were computed.
        grad_attention: The gradient of the attention, if it has one.
        add_to: If given, the gradient of x is added to it in place.
    """
    pattern, weight = adjacency.pattern, adjacency.values
    transposed, order = pattern.transposed
    (nodes, width), rows = x.shape, grad.shape[0]
    grad_weight, grad_scores = x.new_empty(weight.shape), empty(x, *shares.shape)
    grad_x = x.new_empty(x.shape) if add_to is None else add_to
    grad_qk, grad_gate = x.new_empty(qk.shape), x.new_empty(rows)
    sizes = lanes(width), lanes(qk.shape[1] // 2), lanes(shares.shape[1])
    inputs = pattern.indptr, pattern.col, weight, x, qk, gate, attention, shares, grad
    outputs = grad_weight, grad_scores, grad_qk, grad_gate
    _backward_rows(rows, inputs, grad_attention, *outputs, sizes)
    by_column = transposed.indptr, transposed.col, order, qk, gate, attention, grad, grad_scores
    _backward_columns(nodes, rows, by_column, add_to, grad_x, grad_qk, (*sizes, lanes(1)))
    return grad_weight, grad_x, grad_qk, grad_gate.sum()


@Kernel
def _forward(
    nodes: int,
    inputs: Arrays,
    base: Array | None,
    out: Array,
    attention: Array,
    shares: Array,
    sizes: Sizes,
) -> None:
    indptr, col, weight, x, qk, gate = inputs
    width, keys, heads = sizes
    per_head = number(x, 1 / total(full(x, 1, heads)))
    last = indptr[nodes] - 1
    for i in prange(nodes):
        start, stop = indptr[i], indptr[i + 1]
        q = load(qk, 2 * i, keys)
        top = full(x, -np.inf, heads)
        degree = number(x, 0)
        for e in range(start, stop):
            prefetch(qk, 2 * col[min(e + AHEAD, last)] + 1, keys)
            score = fold(q * load(qk, 2 * col[e] + 1, keys), heads)
            store(shares, e, score)
            degree += weight[e]
            if weight[e] > 0:
                top = maximum(score, top)

        denominator = full(x, 0, heads)
        for e in range(start, stop):
            prefetch(x, col[min(e + AHEAD, last)], width)
            share = exp(minimum(load(shares, e, heads) - top, MAX_SCORE_EXCESS))
            store(shares, e, share)
            denominator += weight[e] * share

        scale = min(degree, number(x, 1)) / denominator
        result = full(x, 0, width)
        for e in range(start, stop):
            share = scale * load(shares, e, heads) if degree > 0 else full(x, 1, heads)
            store(shares, e, share)
            attention[e] = weight[e] * total(share * per_head)
            result += attention[e] * load(x, col[e], width)
        result = gate[0] * (result - load(x, i, width))
        store(out, i, result if base is None else result + load(base, i, width))


@Kernel
def _backward_rows(
    nodes: int,
    inputs: Arrays,
    grad_attention: Array | None,
    grad_weight: Array,
    grad_scores: Array,
    grad_qk: Array,
    grad_gate: Array,
    sizes: Sizes,
) -> None:
    """The gradient of a score is w_ij·share_ij·(G_ij − mean_i), with G that of one head's a_ij
    and mean_i its mean over the row under that head's softmax."""
    indptr, col, weight, x, qk, gate, attention, shares, grad = inputs
    width, keys, heads = sizes
    per_head = number(x, 1 / total(full(x, 1, heads)))
    last = indptr[nodes] - 1
    for i in prange(nodes):
        start, stop = indptr[i], indptr[i + 1]
        g = load(grad, i, width)
        gate_part = -total(g * load(x, i, width))
        mean = full(x, 0, heads)
        degree = number(x, 0)
        for e in range(start, stop):
            prefetch(x, col[min(e + AHEAD, last)], width)
            dot = total(g * load(x, col[e], width))
            gate_part += attention[e] * dot
            upstream = gate[0] * dot
            if grad_attention is not None:
                upstream += grad_attention[e]
            grad_weight[e] = upstream * per_head  # holds G until the next loop
            mean += weight[e] * grad_weight[e] * load(shares, e, heads)
            degree += weight[e]
        grad_gate[i] = gate_part

        if degree > 0:
            mean = mean / min(degree, number(x, 1))
        through_fade = total(mean) if degree <= 1 else number(x, 0)
        grad_q = full(x, 0, keys)
        for e in range(start, stop):
            prefetch(qk, 2 * col[min(e + AHEAD, last)] + 1, keys)
            per_weight = load(shares, e, heads) * (grad_weight[e] - mean)
            grad_weight[e] = total(per_weight) + through_fade
            store(grad_scores, e, weight[e] * per_weight)
            grad_q += spread(weight[e] * per_weight, keys) * load(qk, 2 * col[e] + 1, keys)
        store(grad_qk, 2 * i, grad_q)


@Kernel
def _backward_columns(
    nodes: int,
    rows: int,
    inputs: Arrays,
    base: Array | None,
    grad_x: Array,
    grad_qk: Array,
    sizes: Sizes,
) -> None:
    indptr, row, order, qk, gate, attention, grad, grad_scores = inputs
    width, keys, heads, single = sizes
    last = indptr[nodes] - 1
    for j in prange(nodes):
        result, grad_k = full(qk, 0, width), full(qk, 0, keys)
        for t in range(indptr[j], indptr[j + 1]):
            ahead = min(t + AHEAD, last)
            prefetch(grad, row[ahead], width)
            prefetch(qk, 2 * row[ahead], keys)
            prefetch(grad_scores, order[ahead], heads)
            prefetch(attention, order[ahead], single)
            i, e = row[t], order[t]
            if i >= rows:
                break
            result += attention[e] * load(grad, i, width)
            grad_k += spread(load(grad_scores, e, heads), keys) * load(qk, 2 * i, keys)
        if j < rows:
            result -= load(grad, j, width)
        else:
            store(grad_qk, 2 * j, full(qk, 0, keys))
        result = gate[0] * result
        store(grad_x, j, result if base is None else result + load(base, j, width))
        store(grad_qk, 2 * j + 1, grad_k)
