"""Numba kernels, forward and backward. `fgnn.kernels.tuned` joins them to autograd."""

from fgnn.kernels.cpu.aggregation import aggregate, entry_dots
from fgnn.kernels.cpu.diffusion import diffuse, diffuse_backward
from fgnn.kernels.cpu.graphbel import beltrami, beltrami_backward
from fgnn.kernels.cpu.masked import masked_sums, masked_sums_backward
from fgnn.kernels.cpu.unrolled import unroll

__all__ = [
    "aggregate",
    "beltrami",
    "beltrami_backward",
    "diffuse",
    "diffuse_backward",
    "entry_dots",
    "masked_sums",
    "masked_sums_backward",
    "unroll",
]
