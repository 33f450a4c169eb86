"""Sparse times dense, and its gradient for the stored values."""

import triton
import triton.language as tl
from torch import Tensor

from fgnn.graph import Pattern
from fgnn.kernels.gpu.blocks import EDGES, launch, load_row, load_rows, store_row


def aggregate(pattern: Pattern, values: Tensor, order: Tensor | None, x: Tensor) -> Tensor:
    """The sparse product [rows, heads, width], with the arguments of `cpu.aggregate`."""
    _, heads, width = x.shape
    out = x.new_empty(pattern.shape[0], heads, width)
    launch(
        _aggregate, out.shape[:2], pattern.indptr, pattern.col, order, values, x, out, WIDTH=width
    )
    return out


def entry_dots(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """left_ih · right_jh for each entry (i, j), with the arguments of `cpu.entry_dots`."""
    rows, heads, width = left.shape
    out = left.new_empty(len(pattern.col), heads)
    launch(_entry_dots, (rows, heads), pattern.indptr, pattern.col, left, right, out, WIDTH=width)
    return out


@triton.jit
def _aggregate(
    indptr: tl.tensor,
    col: tl.tensor,
    order: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    WIDTH_PAD: tl.constexpr,
) -> None:
    i, h, heads = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    result = tl.zeros([WIDTH_PAD], tl.float32)
    start, stop = tl.load(indptr + i), tl.load(indptr + i + 1)
    for first in range(start, stop, EDGES):
        e = first + tl.arange(0, EDGES)
        present = e < stop
        j = tl.load(col + e, mask=present, other=0)
        if order is not None:
            e = tl.load(order + e, mask=present, other=0)
        value = tl.load(values + e * heads + h, mask=present, other=0.0)
        result += tl.sum(value[:, None] * load_rows(x, j * heads + h, present, WIDTH, WIDTH_PAD), 0)
    store_row(out, i * heads + h, result, WIDTH, WIDTH_PAD)


@triton.jit
def _entry_dots(
    indptr: tl.tensor,
    col: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    WIDTH_PAD: tl.constexpr,
) -> None:
    i, h, heads = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    own = load_row(left, i * heads + h, WIDTH, WIDTH_PAD)
    start, stop = tl.load(indptr + i), tl.load(indptr + i + 1)
    for first in range(start, stop, EDGES):
        e = first + tl.arange(0, EDGES)
        present = e < stop
        j = tl.load(col + e, mask=present, other=0)
        dots = tl.sum(own[None, :] * load_rows(right, j * heads + h, present, WIDTH, WIDTH_PAD), 1)
        tl.store(out + e * heads + h, dots, mask=present)
