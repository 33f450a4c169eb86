"""Buffers that the kernels read in random order."""

import math

import numpy as np
import torch
from torch import Tensor

HUGE_BYTES = 4 * 2**20  # from this size NumPy asks Linux for huge pages; PyTorch does not
CACHE_LINE = 64


def empty(like: Tensor, *shape: int) -> Tensor:
    """As `like.new_empty`, but on huge pages where they can be had: they spare the TLB."""
    size = math.prod(shape) * like.element_size()
    if size < HUGE_BYTES:
        return like.new_empty(shape)
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return torch.from_numpy(raw[start : start + size]).view(like.dtype).view(shape)
