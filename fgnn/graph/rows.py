"""Read and replace the features of a few nodes, and keep the form that the others have."""

import torch
from torch import Tensor

from fgnn.graph.features import Extended, Features, dense, select_rows
from fgnn.graph.sparse import Pattern, SparseMatrix


def rows_of(x: Features, nodes: Tensor) -> Tensor:
    """[nodes, features]: the dense features of some distinct `nodes`."""
    if isinstance(x, Extended) and (nodes >= x.original.shape[0]).all():
        return x.added[nodes - x.original.shape[0]]
    return dense(select_rows(x, nodes))


def with_rows(x: Features, nodes: Tensor, rows: Tensor) -> Features:
    """`x` with these `rows` [nodes, features] for some distinct `nodes`. Gradients reach them."""
    if isinstance(x, Extended) and (nodes >= x.original.shape[0]).all():
        added = x.added.index_copy(0, nodes - x.original.shape[0], rows)
        return Extended(x.original, added, x.products)
    if not isinstance(x, SparseMatrix) or rows.requires_grad:
        return dense(x).index_copy(0, nodes, rows)
    stays = torch.ones(x.shape[0], dtype=torch.bool, device=nodes.device).index_fill(
        0, nodes, False
    )
    kept, (row, col) = x.keep(stays[x.pattern.row]), rows.nonzero().unbind(1)
    new = SparseMatrix.from_entries(nodes[row], col, rows[row, col], x.shape)
    pattern, order = kept.pattern.merged(new.pattern)
    return SparseMatrix(pattern, torch.cat([kept.values, new.values])[order])


def with_more_rows(x: Features, rows: Tensor) -> Features:
    """`x` with these `rows` below it, for the length of an attack, in which no weight changes."""
    if not isinstance(x, SparseMatrix):
        return Extended(x, rows, products={})
    (count, width), added = x.shape, torch.arange(len(rows), device=rows.device)
    longer = Pattern(x.pattern.row, x.pattern.col, (count + len(rows), width))
    return with_rows(SparseMatrix(longer, x.values), count + added, rows)
