"""The kinds of node and of edge that some graphs have, such as their atoms and their bonds."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fgnn.graph.graphs import Graphs, as_rows

MAX_NODE_KINDS, MAX_EDGE_KINDS = 128, 16


@dataclass(frozen=True, eq=False)
class EdgeKinds:
    """What an added edge may carry.

    Attributes:
        weights: [kinds].
        values: [kinds, ...] for each of `Graphs.on_edges`.
        is_complete: Whether these are all that the data has, or else only the most common.
    """

    weights: Tensor
    values: dict[str, Tensor]
    is_complete: bool = True

    def __len__(self) -> int:
        return len(self.weights)

    @staticmethod
    def of(graphs: Graphs) -> "EdgeKinds":
        """Those of the real edges, the most common first, with the values of `new_edges`."""
        real = graphs.edge_index[0] != graphs.edge_index[1]
        columns = graphs.on_edges | {"edge_weight": graphs.adjacency.values}
        columns = {name: x[real] for name, x in columns.items()}
        if not real.any():
            columns = {name: _first_kind(x) for name, x in columns.items()}
            columns["edge_weight"] = torch.ones(1)
        columns |= {name: x.expand_as(columns[name]) for name, x in graphs.new_edges.items()}
        rows = torch.cat([as_rows(x).double() for x in columns.values()], 1)
        firsts, _, counts = _distinct(rows)
        chosen = firsts[np.argsort(-counts, kind="stable")[:MAX_EDGE_KINDS]]
        values = {name: x[chosen] for name, x in columns.items()}
        count = len(firsts)
        stated, bonds = "edge_attr" in graphs.new_edges, columns.get("edge_attr")
        if bonds is not None and not stated and _is_one_hot(bonds):
            # A few graphs may lack a kind of bond that the model knows.
            lacking = torch.eye(bonds.shape[1]).to(bonds)[~bonds.any(0)]
            more = {name: x[:1].expand(len(lacking), *x.shape[1:]) for name, x in values.items()}
            more["edge_attr"], count = lacking, count + len(lacking)
            values = {k: torch.cat([x, more[k]])[:MAX_EDGE_KINDS] for k, x in values.items()}
        return EdgeKinds(values.pop("edge_weight"), values, count <= MAX_EDGE_KINDS)


def node_kinds(graphs: Graphs) -> Tensor | None:
    """[nodes]: the kind of each, or None if the features take too many values to be kinds.

    A kind is the column of a one-hot `x`, or the value of a single column of whole numbers.
    Otherwise the distinct rows of `x` are numbered in their lexicographic order.
    """
    x = graphs.dense_x
    if _is_one_hot(x):
        kinds = x.argmax(1)
    elif x.shape[1] == 1 and (x == x.round().abs()).all():
        kinds = x[:, 0].long() * graphs.has_x
    else:
        kinds = torch.from_numpy(_distinct(x)[1])
    return kinds if len(kinds.unique()) <= MAX_NODE_KINDS else None


def features_by_kind(graphs: Graphs, kinds: Tensor) -> dict[int, Tensor]:
    """The row of `x` that goes with each of the `kinds` [nodes]. One-hot ones need not occur."""
    if _is_one_hot(graphs.dense_x) and graphs.num_features <= MAX_NODE_KINDS:
        return dict(enumerate(torch.eye(graphs.num_features)))
    found, firsts = np.unique(kinds.numpy(), return_index=True)
    return dict(zip(found.tolist(), graphs.dense_x[firsts], strict=True))


def _is_one_hot(x: Tensor) -> bool:
    is_binary = x.dim() == 2 and x.shape[1] > 1 and ((x == 0) | (x == 1)).all()
    return bool(is_binary and (x.sum(1) == 1).all())


def _first_kind(values: Tensor) -> Tensor:
    """[1, ...]: a valid one where there are no `values` to go by: one-hot, or else zeros."""
    if values.dim() == 2 and values.is_floating_point():
        return torch.eye(1, values.shape[1]).to(values)
    return values.new_zeros(1, *values.shape[1:])


def _distinct(rows: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct row's first place, each row's number among those, and their counts."""
    options = {"return_index": True, "return_inverse": True, "return_counts": True}
    _, firsts, numbers, counts = np.unique(rows.numpy(), axis=0, **options)  # type: ignore[call-overload]
    return firsts, numbers.reshape(-1), counts
