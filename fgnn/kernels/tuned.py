"""The operations of `portable`, on the forward and backward kernels of `cpu` or `gpu`."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fgnn.graph import Pattern, SparseMatrix
from fgnn.kernels import portable

Gradients = tuple[Tensor | None, ...]


@dataclass(frozen=True)
class Tuned:
    """Each method stands in for the function of its name in `portable`."""

    kernels: ModuleType

    def aggregate(self, matrix: SparseMatrix, x: Tensor) -> Tensor:
        values, pattern = matrix.values.to(x.dtype), matrix.pattern
        if x.dim() == 2:
            return self.aggregate(matrix.with_values(values[:, None]), x[:, None]).squeeze(1)
        out: Tensor = _Aggregate.apply(self.kernels, pattern, values, x)  # type: ignore[no-untyped-call]
        return out

    def entry_dots(self, pattern: Pattern, x: Tensor) -> Tensor:
        out: Tensor = _EntryDots.apply(self.kernels, pattern, x[:, None])  # type: ignore[no-untyped-call]
        return out.squeeze(1)

    def masked_sums(self, mask: Tensor, weight: Tensor) -> Tensor:
        if not hasattr(self.kernels, "masked_sums"):
            return portable.masked_sums(mask, weight)
        out: Tensor = _MaskedSums.apply(self.kernels, mask, weight)  # type: ignore[no-untyped-call]
        return out

    def diffuse(
        self,
        adjacency: SparseMatrix,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        heads: int,
        gate: Tensor,
    ) -> tuple[Tensor, Tensor]:
        edge_weight = adjacency.values.to(x.dtype)
        out, attention = _Diffuse.apply(  # type: ignore[no-untyped-call]
            self.kernels, adjacency.pattern, heads, edge_weight, x, weight, bias, gate.to(x.dtype)
        )
        return out, attention

    def beltrami(
        self,
        adjacency: SparseMatrix,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        heads: int,
        gate: Tensor,
    ) -> Tensor:
        inputs = adjacency, x, weight, bias, heads
        if not hasattr(self.kernels, "beltrami"):
            return portable.beltrami(*inputs, gate, diffuse=self.diffuse, aggregate=self.aggregate)
        delta, attention = self.diffuse(*inputs, torch.ones_like(gate))
        edge_weight = adjacency.values.to(x.dtype)
        out: Tensor = _Beltrami.apply(  # type: ignore[no-untyped-call]
            self.kernels, adjacency.pattern, edge_weight, x, delta, attention, gate.to(x.dtype)
        )
        return out


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Any:
        ctx.kernels, ctx.pattern = kernels, pattern
        ctx.save_for_backward(values, x)
        return kernels.aggregate(pattern, values, None, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        values, x = ctx.saved_tensors
        grad_values = grad_x = None
        if ctx.needs_input_grad[2]:
            grad_values = ctx.kernels.entry_dots(ctx.pattern, grad, x)
        if ctx.needs_input_grad[3]:
            transposed, order = ctx.pattern.transposed
            grad_x = ctx.kernels.aggregate(transposed, values, order, grad)
        return None, None, grad_values, grad_x


class _EntryDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, pattern: Pattern, x: Tensor) -> Any:
        ctx.kernels, ctx.pattern = kernels, pattern
        ctx.save_for_backward(x)
        return kernels.entry_dots(pattern, x, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (x,), (transposed, order) = ctx.saved_tensors, ctx.pattern.transposed
        as_row = ctx.kernels.aggregate(ctx.pattern, grad, None, x)
        return None, None, as_row + ctx.kernels.aggregate(transposed, grad, order, x)


class _MaskedSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, mask: Tensor, weight: Tensor) -> Any:
        ctx.kernels, ctx.mask = kernels, mask
        return kernels.masked_sums(mask, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        return None, None, ctx.kernels.masked_sums_backward(ctx.mask, grad)


class _Diffuse(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: Any,
        pattern: Pattern,
        heads: int,
        edge_weight: Tensor,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        gate: Tensor,
    ) -> tuple[Tensor, Tensor]:
        qk = torch.addmm(bias, x, weight.t())
        adjacency = SparseMatrix(pattern, edge_weight)
        out, attention, shares = kernels.diffuse(adjacency, x, qk, heads, gate)
        ctx.kernels, ctx.pattern = kernels, pattern
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(edge_weight, weight, x, qk, gate, attention, shares)
        return out, attention

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor | None, grad_attention: Tensor | None) -> Gradients:
        edge_weight, weight, x, *saved = ctx.saved_tensors
        grad_edges, grad_x, grad_qk, grad_gate = ctx.kernels.diffuse_backward(
            SparseMatrix(ctx.pattern, edge_weight),
            x,
            *saved,
            torch.zeros_like(x) if grad is None else grad,
            grad_attention,
        )
        grad_x.addmm_(grad_qk, weight)
        grad_weight = grad_qk.t() @ x if ctx.needs_input_grad[5] else None
        return None, None, None, grad_edges, grad_x, grad_weight, grad_qk.sum(0), grad_gate


class _Beltrami(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: Any, pattern: Pattern, edge_weight: Tensor, *inputs: Tensor
    ) -> Any:
        out, s, shares = kernels.beltrami(SparseMatrix(pattern, edge_weight), *inputs)
        ctx.kernels, ctx.pattern = kernels, pattern
        ctx.save_for_backward(edge_weight, *inputs, s, shares)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        edge_weight, *saved = ctx.saved_tensors
        adjacency = SparseMatrix(ctx.pattern, edge_weight)
        return None, None, *ctx.kernels.beltrami_backward(adjacency, *saved, grad)
