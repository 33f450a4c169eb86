"""Attention and aggregation for one row a program. `fgnn.kernels.cpu.diffusion` has the maths.

A later loop computes a score again instead of reading it back, since another thread wrote it.
"""

import triton
import triton.language as tl
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.gpu.blocks import EDGES, launch, load_row, load_rows, store_row, store_rows
from fgnn.kernels.portable import MAX_SCORE_EXCESS

_MAX_EXCESS = tl.constexpr(MAX_SCORE_EXCESS)


def diffuse(
    adjacency: SparseMatrix, x: Tensor, qk: Tensor, heads: int, gate: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return g·(ĀX − X), the attention and the shares, with the arguments of `cpu.diffuse`."""
    pattern, weight = adjacency.pattern, adjacency.values
    out = x.new_empty(x.shape)
    attention, shares = x.new_empty(len(weight)), x.new_empty(len(weight), heads)
    inputs = pattern.indptr, pattern.col, weight, x, qk, gate
    launch(_forward, (len(x),), *inputs, out, attention, shares, **_sizes(x, qk, heads))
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
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the gradients of the edge weights, x, qk and the gate, as `cpu.diffuse_backward`."""
    pattern, weight, sizes = adjacency.pattern, adjacency.values, _sizes(x, qk, shares.shape[1])
    transposed, order = pattern.transposed
    grad_weight, grad_scores = x.new_empty(weight.shape), x.new_empty(shares.shape)
    grad_x, grad_qk, grad_gate = x.new_empty(x.shape), x.new_empty(qk.shape), x.new_empty(len(x))
    rows = pattern.indptr, pattern.col, weight, x, qk, gate, attention, shares, grad, grad_attention
    launch(_backward_rows, (len(x),), *rows, grad_weight, grad_scores, grad_qk, grad_gate, **sizes)
    columns = transposed.indptr, transposed.col, order, qk, gate, attention, grad, grad_scores
    launch(_backward_columns, (len(x),), *columns, grad_x, grad_qk, **sizes)
    return grad_weight, grad_x, grad_qk, grad_gate.sum()


def _sizes(x: Tensor, qk: Tensor, heads: int) -> dict[str, int]:
    return {"WIDTH": x.shape[1], "HEADS": heads, "DIM": qk.shape[1] // (2 * heads)}


@triton.jit
def _head_layout(
    HEADS: tl.constexpr, DIM: tl.constexpr, HEADS_PAD: tl.constexpr, DIM_PAD: tl.constexpr
) -> tl.tensor:
    """The offsets [HEADS_PAD, DIM_PAD] of one q or k, and which of them exist."""
    head, lane = tl.arange(0, HEADS_PAD)[:, None], tl.arange(0, DIM_PAD)[None, :]
    return head * DIM + lane, (head < HEADS) & (lane < DIM)


@triton.jit
def _load_heads(
    starts: tl.tensor, present: tl.tensor, offsets: tl.tensor, exists: tl.tensor
) -> tl.tensor:
    """[EDGES, HEADS_PAD, DIM_PAD]: the q or k at each of `starts`."""
    mask = present[:, None, None] & exists[None, :, :]
    return tl.load(starts[:, None, None] + offsets[None, :, :], mask=mask, other=0.0)


@triton.jit
def _edges(col: tl.tensor, weight: tl.tensor, first: tl.tensor, stop: tl.tensor) -> tl.tensor:
    """A block of edges: their numbers, which of them exist, their neighbours and their weights."""
    e = first + tl.arange(0, EDGES)
    present = e < stop
    j = tl.load(col + e, mask=present, other=0)
    return e, present, j, tl.load(weight + e, mask=present, other=0.0)


@triton.jit
def _forward(
    indptr: tl.tensor,
    col: tl.tensor,
    weight: tl.tensor,
    x: tl.tensor,
    qk: tl.tensor,
    gate: tl.tensor,
    out: tl.tensor,
    attention: tl.tensor,
    shares: tl.tensor,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH_PAD: tl.constexpr,
    HEADS_PAD: tl.constexpr,
    DIM_PAD: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64)
    start, stop = tl.load(indptr + i), tl.load(indptr + i + 1)
    offsets, exists = _head_layout(HEADS, DIM, HEADS_PAD, DIM_PAD)
    keys, stride = qk + HEADS * DIM, 2 * HEADS * DIM
    q = tl.load(qk + i * stride + offsets, mask=exists, other=0.0)[None, :, :]

    top, degree = tl.full([HEADS_PAD], -float("inf"), tl.float32), 0.0
    for first in range(start, stop, EDGES):
        e, present, j, w = _edges(col, weight, first, stop)
        score = tl.sum(q * _load_heads(keys + j * stride, present, offsets, exists), 2)
        top = tl.maximum(top, tl.max(tl.where(w[:, None] > 0, score, -float("inf")), 0))
        degree += tl.sum(w, 0)

    denominator = tl.zeros([HEADS_PAD], tl.float32)
    for first in range(start, stop, EDGES):
        e, present, j, w = _edges(col, weight, first, stop)
        score = tl.sum(q * _load_heads(keys + j * stride, present, offsets, exists), 2)
        denominator += tl.sum(w[:, None] * _capped_exp(score - top[None, :]), 0)

    scale = tl.minimum(degree, 1.0) / tl.where(degree > 0, denominator, 1.0)
    is_head = tl.arange(0, HEADS_PAD)[None, :] < HEADS
    result = tl.zeros([WIDTH_PAD], tl.float32)
    for first in range(start, stop, EDGES):
        e, present, j, w = _edges(col, weight, first, stop)
        score = tl.sum(q * _load_heads(keys + j * stride, present, offsets, exists), 2)
        share = tl.where(degree > 0, scale[None, :] * _capped_exp(score - top[None, :]), 1.0)
        store_rows(shares, e, present, share, HEADS, HEADS_PAD)
        a = w * tl.sum(tl.where(is_head, share, 0.0), 1) / HEADS
        tl.store(attention + e, a, mask=present)
        result += tl.sum(a[:, None] * load_rows(x, j, present, WIDTH, WIDTH_PAD), 0)
    result = tl.load(gate) * (result - load_row(x, i, WIDTH, WIDTH_PAD))
    store_row(out, i, result, WIDTH, WIDTH_PAD)


@triton.jit
def _capped_exp(excess: tl.tensor) -> tl.tensor:
    """Unlike `tl.minimum`, this keeps a NaN."""
    return tl.exp(tl.where(excess > _MAX_EXCESS, _MAX_EXCESS, excess))


@triton.jit
def _upstream(
    dot: tl.tensor, gate: tl.tensor, grad_attention: tl.tensor, e: tl.tensor, present: tl.tensor
) -> tl.tensor:
    """The gradient of Ā on a block of edges."""
    upstream = tl.load(gate) * dot
    if grad_attention is not None:
        upstream += tl.load(grad_attention + e, mask=present, other=0.0)
    return upstream


@triton.jit
def _backward_rows(
    indptr: tl.tensor,
    col: tl.tensor,
    weight: tl.tensor,
    x: tl.tensor,
    qk: tl.tensor,
    gate: tl.tensor,
    attention: tl.tensor,
    shares: tl.tensor,
    grad: tl.tensor,
    grad_attention: tl.tensor,
    grad_weight: tl.tensor,
    grad_scores: tl.tensor,
    grad_qk: tl.tensor,
    grad_gate: tl.tensor,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH_PAD: tl.constexpr,
    HEADS_PAD: tl.constexpr,
    DIM_PAD: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64)
    start, stop = tl.load(indptr + i), tl.load(indptr + i + 1)
    offsets, exists = _head_layout(HEADS, DIM, HEADS_PAD, DIM_PAD)
    keys, stride = qk + HEADS * DIM, 2 * HEADS * DIM
    g = load_row(grad, i, WIDTH, WIDTH_PAD)

    gate_part = -tl.sum(g * load_row(x, i, WIDTH, WIDTH_PAD), 0)
    mean, degree = tl.zeros([HEADS_PAD], tl.float32), 0.0
    for first in range(start, stop, EDGES):
        e, present, j, w = _edges(col, weight, first, stop)
        dot = tl.sum(g[None, :] * load_rows(x, j, present, WIDTH, WIDTH_PAD), 1)
        gate_part += tl.sum(tl.load(attention + e, mask=present, other=0.0) * dot, 0)
        upstream = _upstream(dot, gate, grad_attention, e, present) / HEADS
        share = load_rows(shares, e, present, HEADS, HEADS_PAD)
        mean += tl.sum((w * upstream)[:, None] * share, 0)
        degree += tl.sum(w, 0)
    tl.store(grad_gate + i, gate_part)

    mean = mean / tl.where(degree > 0, tl.minimum(degree, 1.0), 1.0)
    through_fade = tl.where(degree <= 1, tl.sum(mean, 0), 0.0)
    grad_q = tl.zeros([HEADS_PAD, DIM_PAD], tl.float32)
    for first in range(start, stop, EDGES):
        e, present, j, w = _edges(col, weight, first, stop)
        dot = tl.sum(g[None, :] * load_rows(x, j, present, WIDTH, WIDTH_PAD), 1)
        upstream = _upstream(dot, gate, grad_attention, e, present) / HEADS
        share = load_rows(shares, e, present, HEADS, HEADS_PAD)
        per_weight = share * (upstream[:, None] - mean[None, :])
        tl.store(grad_weight + e, tl.sum(per_weight, 1) + through_fade, mask=present)
        grad_score = w[:, None] * per_weight
        store_rows(grad_scores, e, present, grad_score, HEADS, HEADS_PAD)
        k = _load_heads(keys + j * stride, present, offsets, exists)
        grad_q += tl.sum(grad_score[:, :, None] * k, 0)
    tl.store(grad_qk + i * stride + offsets, grad_q, mask=exists)


@triton.jit
def _backward_columns(
    indptr: tl.tensor,
    row: tl.tensor,
    order: tl.tensor,
    qk: tl.tensor,
    gate: tl.tensor,
    attention: tl.tensor,
    grad: tl.tensor,
    grad_scores: tl.tensor,
    grad_x: tl.tensor,
    grad_qk: tl.tensor,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH_PAD: tl.constexpr,
    HEADS_PAD: tl.constexpr,
    DIM_PAD: tl.constexpr,
) -> None:
    j = tl.program_id(0).to(tl.int64)
    start, stop = tl.load(indptr + j), tl.load(indptr + j + 1)
    offsets, exists = _head_layout(HEADS, DIM, HEADS_PAD, DIM_PAD)
    stride = 2 * HEADS * DIM
    result, grad_k = tl.zeros([WIDTH_PAD], tl.float32), tl.zeros([HEADS_PAD, DIM_PAD], tl.float32)
    for first in range(start, stop, EDGES):
        t = first + tl.arange(0, EDGES)
        present = t < stop
        i, e = tl.load(row + t, mask=present, other=0), tl.load(order + t, mask=present, other=0)
        a = tl.load(attention + e, mask=present, other=0.0)
        result += tl.sum(a[:, None] * load_rows(grad, i, present, WIDTH, WIDTH_PAD), 0)
        grad_score = load_rows(grad_scores, e, present, HEADS, HEADS_PAD)
        q = _load_heads(qk + i * stride, present, offsets, exists)
        grad_k += tl.sum(grad_score[:, :, None] * q, 0)
    result = tl.load(gate) * (result - load_row(grad, j, WIDTH, WIDTH_PAD))
    store_row(grad_x, j, result, WIDTH, WIDTH_PAD)
    tl.store(grad_qk + j * stride + HEADS * DIM + offsets, grad_k, mask=exists)
