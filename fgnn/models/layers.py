"""Linear maps that keep sparse features sparse, and GCN's propagation."""

import math

import torch
from torch import Tensor, nn

from fgnn import kernels
from fgnn.graph import Features, Graph, SparseMatrix
from fgnn.graph.features import Extended, Masked, Selected, Shifted, dense
from fgnn.limits import require_memory

BYTES_PER_WEIGHT = 20  # with its gradient, Adam's two moments, and its best value so far


class Linear(nn.Module):
    """x ↦ xW + b, for dense or sparse x. W is stored [in, out], so that x reads whole rows of it.

    Args:
        in_channels: The input width.
        out_channels: The output width.
        bias: Whether there is a b.
        bound: W and b start uniform in ±`bound`. The default is `torch.nn.Linear`'s.
    """

    def __init__(
        self, in_channels: int, out_channels: int, bias: bool = True, bound: float | None = None
    ) -> None:
        super().__init__()
        bound = 1 / math.sqrt(in_channels) if bound is None else bound
        self.weight = uniform(bound, in_channels, out_channels)
        self.bias = uniform(bound, out_channels) if bias else None

    def forward(self, x: Features) -> Tensor:
        if isinstance(x, Selected):
            return x.through(self)
        out = multiply(x, self.weight)
        return out if self.bias is None else out + self.bias


def glorot_linear(in_channels: int, out_channels: int) -> Linear:
    """A linear map without a bias, with Glorot's uniform initialisation."""
    return Linear(in_channels, out_channels, False, math.sqrt(6 / (in_channels + out_channels)))


def nodewise(layer: nn.Module, x: Features) -> Tensor:
    """The output of a `layer` that treats each node by itself, which queries compute only once."""
    out: Tensor = x.through(layer) if isinstance(x, Selected) else layer(x)
    return out


def multiply(x: Features, weight: Tensor) -> Tensor:
    """Return xW, [nodes, out], for features x in any form, without making them dense."""
    if isinstance(x, SparseMatrix):
        return kernels.aggregate(x, weight)
    if isinstance(x, Shifted):
        return kernels.aggregate(x.sparse, weight) + x.constant * weight.sum(0)
    if isinstance(x, Masked):
        return kernels.aggregate(x.sparse, weight) + x.constant * kernels.masked_sums(
            x.mask, weight
        )
    if isinstance(x, Extended):
        return torch.cat([x.original_product(weight, multiply), x.added @ weight])
    return dense(x) @ weight


def propagate(graph: Graph, x: Tensor) -> Tensor:
    """Return GCN's propagation ÂX, with Â = D^(-1/2) (A + I) D^(-1/2)."""
    if graph.operator is not None:
        scale = graph.inverse_root_degrees
        scaled = scale * x
        return scale * (graph.operator @ scaled + scaled)
    if not isinstance(graph.x, Selected):
        return kernels.aggregate(graph.normalised, x)
    # A query's graph is used once, so building Â would take longer than the product.
    return kernels.convolve(graph.adjacency, x)


def uniform(bound: float, *shape: int) -> nn.Parameter:
    """A parameter that starts uniform in ±`bound`."""
    what = f"A weight of shape {list(shape)}"
    require_memory(BYTES_PER_WEIGHT * math.prod(shape), what, "a lower `hidden`")
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
