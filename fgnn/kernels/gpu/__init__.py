"""Triton kernels, forward and backward, with the signatures of those in `fgnn.kernels.cpu`.

One program serves one row, `EDGES` edges at a time. None uses an atomic addition, and none waits
for the host. GraphBel's field is composed from these and from PyTorch's own operations.
"""

from fgnn.kernels.gpu.aggregation import aggregate, entry_dots
from fgnn.kernels.gpu.diffusion import diffuse, diffuse_backward

__all__ = ["aggregate", "diffuse", "diffuse_backward", "entry_dots"]
