"""What the Triton kernels share: masked reads of a block of rows, and the launch."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

EDGES = tl.constexpr(16)


def launch(kernel: Any, programs: tuple[int, ...], *args: Tensor | None, **sizes: int) -> None:
    """Each size X also passes X_PAD, the power of two that Triton's blocks need."""
    if 0 in programs:
        return
    tensors = [None if arg is None else arg.contiguous() for arg in args]
    padded = {f"{name}_PAD": triton.next_power_of_2(size) for name, size in sizes.items()}
    with torch.cuda.device_of(args[0]):
        kernel[programs](*tensors, **sizes, **padded, num_warps=2)


@triton.jit
def load_row(matrix: tl.tensor, row: tl.tensor, SIZE: tl.constexpr, PAD: tl.constexpr) -> tl.tensor:
    """[PAD] from a matrix of rows of length SIZE, with zeros past their end."""
    lane = tl.arange(0, PAD)
    return tl.load(matrix + row * SIZE + lane, mask=lane < SIZE, other=0.0)


@triton.jit
def store_row(
    matrix: tl.tensor, row: tl.tensor, values: tl.tensor, SIZE: tl.constexpr, PAD: tl.constexpr
) -> None:
    lane = tl.arange(0, PAD)
    tl.store(matrix + row * SIZE + lane, values, mask=lane < SIZE)


@triton.jit
def load_rows(
    matrix: tl.tensor, rows: tl.tensor, present: tl.tensor, SIZE: tl.constexpr, PAD: tl.constexpr
) -> tl.tensor:
    """[EDGES, PAD], with zeros for the rows that are not `present`."""
    lane = tl.arange(0, PAD)[None, :]
    mask = present[:, None] & (lane < SIZE)
    return tl.load(matrix + rows[:, None] * SIZE + lane, mask=mask, other=0.0)


@triton.jit
def store_rows(
    matrix: tl.tensor,
    rows: tl.tensor,
    present: tl.tensor,
    values: tl.tensor,
    SIZE: tl.constexpr,
    PAD: tl.constexpr,
) -> None:
    lane = tl.arange(0, PAD)[None, :]
    tl.store(matrix + rows[:, None] * SIZE + lane, values, mask=present[:, None] & (lane < SIZE))
