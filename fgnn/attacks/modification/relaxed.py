"""A graph in which every pair is flipped with a probability s ∈ [0, 1], held in one n×n array."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from fgnn.graph import Graph


class _SymmetricProduct(torch.autograd.Function):
    """Mx for a narrow x. Forward and backward both take the layout that BLAS is fastest at."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return (x.t().contiguous() @ matrix.t()).t()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, _SymmetricProduct.apply(ctx.matrix, grad)  # type: ignore[no-untyped-call]


@dataclass
class _RecordingAdjacency:
    """A dense adjacency that notes its products, from which its low-rank gradient follows."""

    matrix: Tensor
    degrees: Tensor
    unit: float  # the weight for which an entry of 1 stands
    products: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    def __matmul__(self, x: Tensor) -> Tensor:
        out: Tensor = _SymmetricProduct.apply(self.matrix, x)  # type: ignore[no-untyped-call]
        self.products.append((x, out))
        return self.unit * out

    def to(self, device: torch.device) -> "_RecordingAdjacency":
        return _RecordingAdjacency(self.matrix.to(device), self.degrees.to(device), self.unit)


class RelaxedGraph:
    """The continuous relaxation of edge flips (Xu et al., 2019).

    The adjacency is A′ = A⊙(1 − s) on the edges and s elsewhere, in units of a new edge's weight.
    The flip probabilities s start at 0, and their sum over the pairs stays within `budget`.
    """

    def __init__(self, clean: Graph, budget: int) -> None:
        self._clean, self._budget = clean, budget
        self._unit = clean.new_weight
        self._edges, self._weights = tuple(clean.edge_index), clean.adjacency.values / self._unit
        self._matrix = clean.adjacency.with_values(self._weights).to_dense()
        self._degrees = self._unit * self._matrix.sum(1)
        self._shift = 0.0

    @property
    def graph(self) -> Graph:
        """A′, for models that take a factored adjacency."""
        return replace(
            self._clean, operator=_RecordingAdjacency(self._matrix, self._degrees, self._unit)
        )

    def ascend(self, loss: Callable[[Graph], Tensor], step: float) -> None:
        """s ← Π(s + step·∇loss). Π shifts and clips s into the box and the budget."""
        recorded = _RecordingAdjacency(
            self._matrix, self._degrees.clone().requires_grad_(), self._unit
        )
        value = loss(replace(self._clean, operator=recorded))
        inputs, outputs = zip(*recorded.products, strict=True)
        grad_degrees, *grad_outputs = torch.autograd.grad(value, [recorded.degrees, *outputs])
        left = torch.cat([self._unit * grad_degrees[:, None], *grad_outputs], dim=1)
        right = torch.cat([torch.ones_like(left[:, :1]), *inputs], dim=1).detach()
        both = torch.cat([left, right], dim=1), torch.cat([right.t(), left.t()])  # symmetrised
        before = self._matrix[self._edges]
        self._matrix.addmm_(*both, alpha=step)
        if self._clean.is_weighted:  # ∂A′/∂s = −A on an edge, so a step in s moves A′ by A²·∂L/∂A′
            i, j = self._edges
            gradient = (left[i] * right[j] + right[i] * left[j]).sum(1)
            self._matrix[self._edges] = before + step * self._weights**2 * gradient

        self._to_probabilities()
        self._matrix.fill_diagonal_(0)
        self._shift = _find_shift(self._matrix, 2 * self._budget, self._shift / 2)
        self._matrix.sub_(self._shift).clamp_(0, 1)
        self._to_adjacency()
        self._degrees = self._unit * self._matrix.sum(1)

    def flip_probabilities(self) -> tuple[Tensor, Tensor]:
        """The pairs [2, pairs] whose flip probability s is above 0, and those probabilities."""
        self._to_probabilities()
        pairs = (self._matrix > 0).triu_(1).nonzero().t()
        probabilities = self._matrix[pairs[0], pairs[1]]
        self._to_adjacency()
        return pairs, probabilities

    def _to_probabilities(self) -> None:
        """A′ → s. They differ only on the clean edges."""
        self._matrix[self._edges] = 1 - self._matrix[self._edges] / self._weights

    def _to_adjacency(self) -> None:
        self._matrix[self._edges] = (1 - self._matrix[self._edges]) * self._weights


def _find_shift(values: Tensor, total: float, guess: float) -> float:
    """The least μ ≥ 0 with Σ clip(values − μ, 0, 1) ≤ total.

    Only the values above a lower bound on μ matter, and `guess` is probably such a bound.
    """
    from scipy.optimize import brentq  # slow to import, and most runs do without it

    array: Any = values.numpy() if values.is_cpu else values  # NumPy selects several times faster
    large = torch.as_tensor(array[array > guess])

    def excess(shift: float) -> float:
        return float((large - shift).clamp_(0, 1).sum(dtype=torch.float64)) - total

    if excess(guess) > 0:
        return float(brentq(excess, guess, float(large.max()), xtol=1e-9, rtol=1e-6))
    return _find_shift(values, total, 0) if guess > 0 else 0
