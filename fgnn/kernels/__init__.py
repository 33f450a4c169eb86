"""Sparse attention and aggregation. `portable` defines each operation; these pick the fastest."""

from collections.abc import Callable

from torch import Tensor

from fgnn.errors import SettingError
from fgnn.graph import SparseMatrix
from fgnn.kernels import portable
from fgnn.kernels.selection import distrust, name, tuned_for, use
from fgnn.solvers.integrate import Solver
from fgnn.solvers.multistep import has_recurrence

__all__ = [
    "aggregate",
    "beltrami",
    "diffuse",
    "distrust",
    "name",
    "unroller",
    "use",
]


def aggregate(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """See `portable.aggregate`."""
    _check_shapes(matrix, x)
    return (tuned_for(x) or portable).aggregate(matrix, x)


def diffuse(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """See `portable.diffuse`."""
    _check_shapes(adjacency, x)
    return (tuned_for(x) or portable).diffuse(adjacency, x, weight, bias, heads, gate)[0]


def beltrami(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """See `portable.beltrami`."""
    _check_shapes(adjacency, x)
    return (tuned_for(x) or portable).beltrami(adjacency, x, weight, bias, heads, gate)


def unroller(solver: Solver, x0: Tensor) -> Callable[..., Tensor] | None:
    """`cpu.unroll`, where it can stand in for `solver` stepping through these fields."""
    tuned = tuned_for(x0)
    return getattr(tuned.kernels, "unroll", None) if tuned and has_recurrence(solver) else None


def _check_shapes(matrix: SparseMatrix, x: Tensor) -> None:
    """The tuned kernels read memory unchecked."""
    values = (len(matrix.pattern.col), *x.shape[1:-1])
    if matrix.shape[1] != x.shape[0] or matrix.values.shape != values:
        raise SettingError(
            f"A sparse matrix of shape {list(matrix.shape)} with values "
            f"{list(matrix.values.shape)} cannot multiply {list(x.shape)}: "
            "build the model with this graph's number of features, and give one weight an edge."
        )
