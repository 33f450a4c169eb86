"""Numba kernels, forward and backward. `fgnn.kernels.tuned` joins them to autograd."""

from fgnn.kernels.cpu.aggregation import aggregate, entry_dots
from fgnn.kernels.cpu.convolution import convolve, product
from fgnn.kernels.cpu.diffusion import diffuse, diffuse_backward
from fgnn.kernels.cpu.graphbel import beltrami, beltrami_backward
from fgnn.kernels.cpu.masked import masked_sums, masked_sums_backward
from fgnn.kernels.cpu.pagerank import pagerank
from fgnn.kernels.cpu.ranks import largest_places, median_places
from fgnn.kernels.cpu.robust import robust_step
from fgnn.kernels.cpu.soft_mean import soft_mean, soft_mean_backward
from fgnn.kernels.cpu.unrolled import unroll

__all__ = [
    "aggregate",
    "beltrami",
    "beltrami_backward",
    "convolve",
    "diffuse",
    "diffuse_backward",
    "entry_dots",
    "largest_places",
    "masked_sums",
    "masked_sums_backward",
    "median_places",
    "pagerank",
    "product",
    "robust_step",
    "soft_mean",
    "soft_mean_backward",
    "unroll",
]
