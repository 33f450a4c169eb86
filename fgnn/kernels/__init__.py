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
    "diffuse",
    "distrust",
    "entry_dots",
    "masked_sums",
    "name",
    "unroller",
    "use",
]


def aggregate(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """See `portable.aggregate`."""
    _check_shapes(matrix, x)
    return (tuned_for(x) or portable).aggregate(matrix, x)


def entry_dots(pattern: Pattern, x: Tensor) -> Tensor:
    """See `portable.entry_dots`. Wide rows, such as input features, go in pieces."""
    if pattern.shape != (len(x), len(x)):
        raise SettingError(f"A pattern of shape {pattern.shape} does not fit {len(x)} nodes.")
    pieces = x.split(MAX_WIDTH // 4, dim=1)
    return torch.stack([(tuned_for(x) or portable).entry_dots(pattern, x) for x in pieces]).sum(0)


def masked_sums(mask: Tensor, weight: Tensor) -> Tensor:
    """See `portable.masked_sums`. The mask's last word may have columns to spare."""
    if mask.dtype != torch.uint8 or mask.shape[::2] != (-(-len(weight) // 32), 4):
        raise SettingError(
            f"A mask of shape {list(mask.shape)} does not fit {len(weight)} columns."
        )
    padded = torch.nn.functional.pad(weight, (0, 0, 0, 32 * len(mask) - len(weight)))
    return (tuned_for(weight) or portable).masked_sums(mask, padded)


def diffuse(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """See `portable.diffuse`."""
    _check_shapes(adjacency, x)
    out: Tensor = _attention_path(x, weight).diffuse(adjacency, x, weight, bias, heads, gate)[0]
    return out


def beltrami(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """See `portable.beltrami`."""
    _check_shapes(adjacency, x)
    out: Tensor = _attention_path(x, weight).beltrami(adjacency, x, weight, bias, heads, gate)
    return out


def unroller(solver: Solver, x0: Tensor, weight: Tensor) -> Callable[..., Tensor] | None:
    """`cpu.unroll`, where it can stand in for `solver` stepping through these fields."""
    path = _attention_path(x0, weight)
    if isinstance(path, Tuned) and has_recurrence(solver):
        return getattr(path.kernels, "unroll", None)
    return None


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
