"""The two fields as an unrolled solve uses them: each adds its value, or its gradient, in place."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.kernels.cpu.diffusion import diffuse, diffuse_backward
from fgnn.kernels.cpu.graphbel import beltrami, beltrami_backward


@dataclass
class Diffusion:
    """g·ΔX. `grad_gate` and `grad_edges` collect their gradients; the latter only if it is set."""

    hops: ClassVar[int] = 1  # how far one evaluation reaches
    saves: ClassVar[int] = 2  # the tensors that `add` returns

    adjacency: SparseMatrix
    heads: int
    gate: Tensor
    grad_gate: Tensor | None = None
    grad_edges: Tensor | None = None

    def add(self, x: Tensor, qk: Tensor, out: Tensor, neighbours: int) -> list[Tensor]:
        """Add the field at x to `out`, and return the tensors that `add_gradient` needs.

        Args:
            x: The first rows of a state, [rows, width].
            qk: Their queries and keys.
            out: The first rows of a later state.
            neighbours: How many first rows hold all the neighbours of `out`'s.
        """
        return list(diffuse(self.adjacency, x, qk, self.heads, self.gate, add_to=out)[1:])

    def add_gradient(
        self, x: Tensor, qk: Tensor, saved: list[Tensor], grad: Tensor, grad_x: Tensor
    ) -> Tensor:
        """The backward pass of `add`. Returns the gradient of qk.

        Args:
            x: The state that `add` was given.
            qk: Its queries and keys.
            saved: What `add` returned.
            grad: The gradient of `out`.
            grad_x: The gradient of x is added to it in place.
        """
        a, shares = saved
        edges, _, grad_qk, gate = diffuse_backward(
            self.adjacency, x, qk, self.gate, a, shares, grad, None, add_to=grad_x
        )
        self._collect(edges, len(grad), gate)
        return grad_qk

    def _collect(self, edges: Tensor, rows: int, gate: Tensor | float = 0) -> None:
        if self.grad_gate is not None:
            self.grad_gate += gate
        if self.grad_edges is not None:
            computed = int(self.adjacency.pattern.indptr[rows])
            self.grad_edges[:computed] += edges[:computed]


class Beltrami(Diffusion):
    """GraphBel's field, which needs ΔX at the neighbours."""

    hops, saves = 2, 5

    def add(self, x: Tensor, qk: Tensor, out: Tensor, neighbours: int) -> list[Tensor]:
        one = torch.ones_like(self.gate)
        delta, a, shares = diffuse(self.adjacency, x, qk, self.heads, one, neighbours)
        _, s, b = beltrami(self.adjacency, x, delta, a, self.gate, add_to=out)
        return [a, shares, delta, s, b]

    def add_gradient(
        self, x: Tensor, qk: Tensor, saved: list[Tensor], grad: Tensor, grad_x: Tensor
    ) -> Tensor:
        (a, shares, delta, s, b), one = saved, torch.ones_like(self.gate)
        edges, _, grad_delta, grad_a, gate = beltrami_backward(
            self.adjacency, x, delta, a, self.gate, s, b, grad, add_to=grad_x
        )
        self._collect(edges, len(grad), gate)
        edges, _, grad_qk, _ = diffuse_backward(
            self.adjacency, x, qk, one, a, shares, grad_delta, grad_a, add_to=grad_x
        )
        self._collect(edges, len(delta))
        return grad_qk
