"""The operations of `portable`, on the forward and backward kernels of `cpu` or `gpu`."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from fgnn.graph import Pattern, SparseMatrix
from fgnn.kernels import portable
from fgnn.kernels.autograd import Gradients, Needs, apply_kernel


@dataclass(frozen=True)
class Tuned:
    """Each method has the arguments and the result of the function of its name in `portable`."""

    kernels: ModuleType

    def aggregate(self, matrix: SparseMatrix, x: Tensor) -> Tensor:
        values, pattern, kernels = matrix.values.to(x.dtype), matrix.pattern, self.kernels
        if x.dim() == 2:
            return self.aggregate(matrix.with_values(values[:, None]), x[:, None]).squeeze(1)

        def forward(values: Tensor, x: Tensor) -> Any:
            return kernels.aggregate(pattern, values, None, x), ()

        def backward(needs: Needs, values: Tensor, x: Tensor, grad: Tensor) -> Gradients:
            grad_values = kernels.entry_dots(pattern, grad, x) if needs[0] else None
            return grad_values, self._transposed(pattern, values, grad) if needs[1] else None

        return apply_kernel(_on(pattern, portable.aggregate), forward, backward, values, x)

    def entry_dots(self, pattern: Pattern, x: Tensor) -> Tensor:
        def forward(x: Tensor) -> Any:
            return self.kernels.entry_dots(pattern, x[:, None], x[:, None]).squeeze(1), ()

        def backward(needs: Needs, x: Tensor, grad: Tensor) -> Gradients:
            as_row = self.kernels.aggregate(pattern, grad[:, None], None, x[:, None])
            return ((as_row + self._transposed(pattern, grad[:, None], x[:, None])).squeeze(1),)

        return apply_kernel(lambda x: portable.entry_dots(pattern, x), forward, backward, x)

    def masked_sums(self, mask: Tensor, weight: Tensor) -> Tensor:
        if not hasattr(self.kernels, "masked_sums"):
            return portable.masked_sums(mask, weight)

        def forward(mask: Tensor, weight: Tensor) -> Any:
            return self.kernels.masked_sums(mask, weight), ()

        def backward(needs: Needs, mask: Tensor, weight: Tensor, grad: Tensor) -> Gradients:
            return None, self.kernels.masked_sums_backward(mask, grad)

        return apply_kernel(portable.masked_sums, forward, backward, mask, weight)

    def pagerank(self, matrix: SparseMatrix, x: Tensor, momenta: Tensor) -> Tensor:
        if not hasattr(self.kernels, "pagerank"):
            return portable.pagerank(matrix, x, momenta, self.aggregate)
        pattern, kernels = matrix.pattern, self.kernels

        def forward(*inputs: Tensor) -> Any:
            out = _on(pattern, kernels.pagerank)(*inputs)
            return out, (out,)

        def backward(needs: Needs, *tensors: Tensor) -> Gradients:
            """That of the exact inverse, by one more solve."""
            (values, _, momenta, out, grad), (transposed, order) = tensors, pattern.transposed
            grad_x = kernels.pagerank(SparseMatrix(transposed, values[order]), grad, momenta)
            return kernels.entry_dots(pattern, grad_x[:, None], out[:, None])[:, 0], grad_x, None

        inputs = matrix.values.to(x.dtype), x, momenta.to(x.dtype)
        return apply_kernel(_on(pattern, portable.pagerank), forward, backward, *inputs)

    def median_places(self, columns: Tensor, weights: Tensor, x: Tensor) -> Tensor:
        return getattr(self.kernels, "median_places", portable.median_places)(columns, weights, x)

    def soft_mean(self, *inputs: Tensor) -> Tensor:
        if not hasattr(self.kernels, "soft_mean"):
            return portable.soft_mean(*inputs)

        def forward(*inputs: Tensor) -> Any:
            saved = self.kernels.soft_mean(*inputs)
            return saved[0], saved

        def backward(needs: Needs, *tensors: Tensor) -> Gradients:
            return None, *self.kernels.soft_mean_backward(*tensors), None

        return apply_kernel(portable.soft_mean, forward, backward, *inputs)

    def largest_places(self, x: Tensor, count: int) -> Tensor:
        return getattr(self.kernels, "largest_places", portable.largest_places)(x, count)

    def diffuse(
        self,
        adjacency: SparseMatrix,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        heads: int,
        gate: Tensor,
    ) -> tuple[Tensor, Tensor]:
        kernels, pattern = self.kernels, adjacency.pattern

        def definition(*inputs: Tensor) -> Any:
            edges, x, weight, bias, gate = inputs
            return portable.diffuse(SparseMatrix(pattern, edges), x, weight, bias, heads, gate)

        def forward(edges: Tensor, x: Tensor, weight: Tensor, bias: Tensor, gate: Tensor) -> Any:
            qk = torch.addmm(bias, x, weight.t())
            out, attention, shares = _on(pattern, kernels.diffuse)(edges, x, qk, heads, gate)
            return (out, attention), (qk, attention, shares)

        def backward(needs: Needs, *tensors: Any) -> Gradients:
            edges, x, weight, _, gate, qk, attention, shares, grad, grad_attention = tensors
            grad = torch.zeros_like(x) if grad is None else grad
            grad_edges, grad_x, grad_qk, grad_gate = kernels.diffuse_backward(
                SparseMatrix(pattern, edges), x, qk, gate, attention, shares, grad, grad_attention
            )
            grad_x.addmm_(grad_qk, weight)
            grad_weight = grad_qk.t() @ x if needs[2] else None
            return grad_edges, grad_x, grad_weight, grad_qk.sum(0), grad_gate

        inputs = adjacency.values.to(x.dtype), x, weight, bias, gate.to(x.dtype)
        out, attention = apply_kernel(definition, forward, backward, *inputs)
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
        kernels, pattern = self.kernels, adjacency.pattern
        delta, attention = self.diffuse(adjacency, x, weight, bias, heads, torch.ones_like(gate))
        if not hasattr(kernels, "beltrami"):
            return portable.beltrami_flow(adjacency, x, delta, attention, gate, self.aggregate)

        def forward(*inputs: Tensor) -> Any:
            out, *saved = _on(pattern, kernels.beltrami)(*inputs)
            return out, saved

        def backward(needs: Needs, *tensors: Tensor) -> Any:
            return _on(pattern, kernels.beltrami_backward)(*tensors)

        inputs = adjacency.values.to(x.dtype), x, delta, attention, gate.to(x.dtype)
        return apply_kernel(_on(pattern, portable.beltrami_flow), forward, backward, *inputs)

    def _transposed(self, pattern: Pattern, values: Tensor, x: Tensor) -> Any:
        """MᵀX."""
        transposed, order = pattern.transposed
        return self.kernels.aggregate(transposed, values, order, x)


def _on(pattern: Pattern, operation: Callable[..., Any]) -> Callable[..., Any]:
    """`operation`, given values in place of its matrix, since autograd follows only tensors."""
    return lambda values, *others: operation(SparseMatrix(pattern, values), *others)
