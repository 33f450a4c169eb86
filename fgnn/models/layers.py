"""Dropout, linear maps that keep sparse features sparse, and GCN's propagation."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fgnn import kernels
from fgnn.errors import check_number
from fgnn.features import Extended, Shifted, dense
from fgnn.graph import Features, Graph, SparseMatrix


class Dropout(nn.Module):
    """Dropout that, on a sparse matrix, draws only for the stored values."""

    def __init__(self, p: float, key: str = "model.dropout") -> None:
        super().__init__()
        check_number(key, p, 0, 1, below=True)
        self.p = p

    def forward(self, x: Features) -> Features:
        if not self.training or self.p == 0:
            return x
        if isinstance(x, SparseMatrix):
            return x.with_values(self._drop(x.values))
        return self._drop(dense(x))  # a constant that is dropped here and there is no constant

    def _drop(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return functional.dropout(x, self.p)
        # PyTorch's CPU generator is slow, so one 64-bit draw serves four entries. That rounds p
        # down to a multiple of 2⁻¹⁶.
        draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = draws.view(torch.int16)[: x.numel()].view(x.shape)
        dropped = int(self.p * 2**16)
        mask = torch.ge(draws, dropped - 2**15).view(torch.uint8).to(x.dtype)
        mask.mul_(2**16 / (2**16 - dropped))
        return x * mask if x.requires_grad else mask.mul_(x)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Linear(nn.Module):
    """x ↦ xW + b for dense or sparse x, with W and b uniform in ±`bound`.

    W is stored [in, out], so that a sparse row reads whole rows of it. The default bound is
    `torch.nn.Linear`'s.
    """

    def __init__(
        self, in_channels: int, out_channels: int, bias: bool = True, bound: float | None = None
    ) -> None:
        super().__init__()
        bound = 1 / math.sqrt(in_channels) if bound is None else bound
        self.weight = uniform(bound, in_channels, out_channels)
        self.bias = uniform(bound, out_channels) if bias else None

    def forward(self, x: Features) -> Tensor:
        out = multiply(x, self.weight)
        return out if self.bias is None else out + self.bias


def glorot_linear(in_channels: int, out_channels: int) -> Linear:
    """Without a bias."""
    return Linear(in_channels, out_channels, False, math.sqrt(6 / (in_channels + out_channels)))


def multiply(x: Features, weight: Tensor) -> Tensor:
    """xW, without making x dense."""
    if isinstance(x, SparseMatrix):
        return kernels.aggregate(x, weight)
    if isinstance(x, Shifted):
        return kernels.aggregate(x.sparse, weight) + x.constant * weight.sum(0)
    if isinstance(x, Extended):
        return torch.cat([x.original_product(weight, multiply), x.added @ weight])
    return x @ weight


def propagate(graph: Graph, x: Tensor) -> Tensor:
    """ÂX, with Â = D^(-1/2) (A + I) D^(-1/2)."""
    if graph.operator is None:
        return kernels.aggregate(graph.normalised, x)
    scale = graph.inverse_root_degrees
    scaled = scale * x
    return scale * (graph.operator @ scaled + scaled)


def uniform(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
