"""Sparse attention and aggregation. `portable` defines each operation; these pick the fastest."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fgnn.errors import SettingError
from fgnn.graph import Pattern, SparseMatrix
from fgnn.kernels import portable
from fgnn.kernels.selection import MAX_WIDTH, distrust, name, tuned_for, use
from fgnn.kernels.tuned import Tuned
from fgnn.solvers.integrate import Solver
from fgnn.solvers.multistep import has_recurrence

__all__ = [
    "aggregate",
    "beltrami",
    "convolve",
    "diffuse",
    "distrust",
    "entry_dots",
    "is_scalar",
    "largest_places",
    "masked_sums",
    "median_places",
    "name",
    "pagerank",
    "product",
    "robust_step",
    "soft_mean",
    "unroller",
    "use",
]


def aggregate(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """The sparse product MX, by the fastest path. `portable.aggregate` has the shapes."""
    _check_shapes(matrix, x)
    return (tuned_for(x) or portable).aggregate(matrix, x)


def convolve(adjacency: SparseMatrix, x: Tensor) -> Tensor:
    """As `portable.convolve`. Without a gradient, the CPU takes it in one call."""
    _check_shapes(adjacency, x)
    path, is_usual = tuned_for(x), adjacency.dtype == x.dtype and adjacency.shape[0] == len(x)
    if path and hasattr(path.kernels, "convolve") and is_usual and not torch.is_grad_enabled():
        out: Tensor = path.kernels.convolve(adjacency, x)
        return out
    return portable.convolve(adjacency, x, aggregate)


def product(x: Tensor, weight: Tensor) -> Tensor:
    """xW. Without a gradient, the CPU has its own loop for the few columns of a last layer.

    BLAS fills no vector with those, and can take several times as long.
    """
    is_narrow = x.dim() == 2 and x.shape[1] == len(weight) <= 64 and weight.shape[1] < 16
    path = tuned_for(x) if is_narrow and not torch.is_grad_enabled() else None
    if path and hasattr(path.kernels, "product") and x.dtype == weight.dtype:
        out: Tensor = path.kernels.product(x, weight)
        return out
    return x @ weight


def entry_dots(pattern: Pattern, x: Tensor) -> Tensor:
    """x_i · x_j for each entry (i, j): [entries]. Wide rows, such as features, go in pieces."""
    if pattern.shape != (len(x), len(x)):
        raise SettingError(f"A pattern of shape {pattern.shape} does not fit {len(x)} nodes.")
    pieces = x.split(MAX_WIDTH // 4, dim=1)
    return torch.stack([(tuned_for(x) or portable).entry_dots(pattern, x) for x in pieces]).sum(0)


def robust_step(
    edges: SparseMatrix,
    scale: Tensor,
    x: Tensor,
    anchor: Tensor,
    smoothing: float,
    cutoff: float,
    pull: float,
    is_exact: bool = True,
) -> Tensor:
    """As `portable.robust_step`. Without a gradient, the CPU takes it in one pass."""
    _check_shapes(edges, x)
    arguments, path = (edges, scale, x, anchor, smoothing, cutoff, pull), tuned_for(x)
    is_usual = scale.shape + anchor.shape == (edges.shape[0], *x.shape) and len(scale) == len(x)
    is_usual &= edges.dtype == scale.dtype == x.dtype == anchor.dtype
    if path and hasattr(path.kernels, "robust_step") and is_usual and not torch.is_grad_enabled():
        out: Tensor = path.kernels.robust_step(*arguments)
        return out
    return portable.robust_step(*arguments, is_exact, aggregate, entry_dots)


def masked_sums(mask: Tensor, weight: Tensor) -> Tensor:
    """MW, for the 0/1 matrix M in the bytes `mask`, whose last word may have bits to spare."""
    if mask.dtype != torch.uint8 or mask.shape[::2] != (-(-len(weight) // 32), 4):
        raise SettingError(
            f"A mask of shape {list(mask.shape)} does not fit {len(weight)} columns."
        )
    padded = torch.nn.functional.pad(weight, (0, 0, 0, 32 * len(mask) - len(weight)))
    return (tuned_for(weight) or portable).masked_sums(mask, padded)


def pagerank(matrix: SparseMatrix, x: Tensor, momenta: Tensor) -> Tensor:
    """(I − M)⁻¹X, [nodes, width], for a square M. `portable.pagerank` defines the iteration."""
    _check_shapes(matrix, x)
    path = tuned_for(x) if matrix.shape[0] == len(x) else None
    return (path or portable).pagerank(matrix, x, momenta)


def median_places(columns: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    """As `portable.median_places`, for `columns` that are known to be rows of x."""
    out: Tensor = _entries_path(columns, weights, x).median_places(columns, weights.to(x.dtype), x)
    return out


def soft_mean(columns: Tensor, weights: Tensor, x: Tensor, centres: Tensor, unit: float) -> Tensor:
    """As `portable.soft_mean`, for `columns` that are known to be rows of x."""
    inputs = weights.to(x.dtype), x, centres.expand(len(columns), x.shape[1]), x.new_full((), unit)
    out: Tensor = _entries_path(columns, weights, x).soft_mean(columns, *inputs)
    return out


def largest_places(x: Tensor, count: int) -> Tensor:
    """As `portable.largest_places`."""
    return (tuned_for(x) or portable).largest_places(x, min(count, len(x)))


def diffuse(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """GRAND's vector field g·(ĀX − X), [nodes, width]. `portable.diffuse` defines Ā.

    Args:
        adjacency: The edge weights, [nodes, nodes]. Row i holds the edges into node i.
        x: The state X, [nodes, width].
        weight: Maps x_i to its queries and then its keys, [2·heads·dim, width].
        bias: That map's bias, [2·heads·dim].
        heads: The number of attention heads.
        gate: The factor g, usually a tensor of no dimensions.
    """
    path = _field_path(adjacency, x, weight, heads, gate)
    out: Tensor = path.diffuse(adjacency, x, weight, bias, heads, gate)[0]
    return out


def beltrami(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """GraphBel's vector field g·Σ_j Ā_ij B_ij (x_j − x_i), [nodes, width].

    `portable.diffuse` defines Ā, and `portable.beltrami_flow` defines B.

    Args:
        adjacency: The edge weights, [nodes, nodes]. Row i holds the edges into node i.
        x: The state X, [nodes, width].
        weight: Maps x_i to its queries and then its keys, [2·heads·dim, width].
        bias: That map's bias, [2·heads·dim].
        heads: The number of attention heads.
        gate: The factor g, usually a tensor of no dimensions.
    """
    path = _field_path(adjacency, x, weight, heads, gate)
    out: Tensor = path.beltrami(adjacency, x, weight, bias, heads, gate)
    return out


def unroller(solver: Solver, x0: Tensor, weight: Tensor) -> Callable[..., Tensor] | None:
    """`cpu.unroll`, if it can stand in for `solver` stepping through these fields, or else None.

    Args:
        solver: Only `Solver` itself with the predictor can be unrolled.
        x0: The first state, whose device, dtype and width decide the kernels.
        weight: The attention's projection, as for `diffuse`.
    """
    path = _attention_path(x0, weight)
    if isinstance(path, Tuned) and has_recurrence(solver):
        return getattr(path.kernels, "unroll", None)
    return None


def is_scalar(gate: object) -> bool:
    """Whether the tuned kernels can take `gate`: they read one number from a tensor."""
    return isinstance(gate, Tensor) and gate.dim() == 0


def _entries_path(columns: Tensor, weights: Tensor, x: Tensor) -> Any:
    return (columns.shape == weights.shape and tuned_for(weights) and tuned_for(x)) or portable


def _field_path(matrix: SparseMatrix, x: Tensor, weight: Tensor, heads: int, gate: Tensor) -> Any:
    """Shapes that the tuned kernels were not written for are left to the definition."""
    _check_shapes(matrix, x)
    is_usual = is_scalar(gate) and matrix.shape[0] == len(x) and len(weight) % (2 * heads) == 0
    return _attention_path(x, weight) if is_usual else portable


def _attention_path(x: Tensor, weight: Tensor) -> Any:
    """Queries and keys must fit in registers too."""
    return (len(weight) <= MAX_WIDTH and tuned_for(x)) or portable


def _check_shapes(matrix: SparseMatrix, x: Tensor) -> None:
    """The tuned kernels read memory unchecked."""
    values = (len(matrix.pattern.col), *x.shape[1:-1])
    if matrix.shape[1] != x.shape[0] or matrix.values.shape != values:
        raise SettingError(
            f"A sparse matrix of shape {list(matrix.shape)} with values "
            f"{list(matrix.values.shape)} cannot multiply {list(x.shape)}: "
            "build the model with this graph's number of features, and give one weight an edge."
        )
