"""A graph's nodes, ordered by their distance from the nodes whose output is wanted."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from fgnn.graph.sparse import Pattern, SparseMatrix

KEPT_PER_PATTERN = 4  # training and validation ask for the same nodes in every epoch


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """A renumbered graph, in which the nodes within any number of hops come first.

    Attributes:
        order: [nodes], the old number of each node.
        pattern: The edges, in the new numbers.
        entries: [edges], the old position of each edge.
        wanted: The new numbers of the wanted nodes.
        counts: How many nodes lie within 0, 1, 2, … hops, until no more can be reached.
    """

    order: Tensor
    pattern: Pattern
    entries: Tensor
    wanted: Tensor
    counts: list[int]

    def within(self, hops: int) -> int:
        """How many nodes lie within `hops` hops of the wanted ones."""
        return self.counts[min(hops, len(self.counts) - 1)]

    def edge_values(self, adjacency: SparseMatrix) -> Tensor:
        return adjacency.values.index_select(0, self.entries)

    def wanted_rows(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.wanted)


_known: WeakKeyDictionary[Pattern, dict[bytes | None, Neighbourhood]] = WeakKeyDictionary()


def around(pattern: Pattern, nodes: Tensor | None) -> Neighbourhood:
    """Order a CPU pattern's nodes by their distance from `nodes`; None wants all.

    The result is kept as long as the pattern lives.
    """
    known = _known.setdefault(pattern, {})
    key = None if nodes is None else nodes.long().numpy().tobytes()
    if key not in known:
        if len(known) == KEPT_PER_PATTERN:
            del known[next(iter(known))]
        known[key] = _renumber(pattern, torch.arange(pattern.shape[0]) if nodes is None else nodes)
    return known[key]


@torch.inference_mode(False)
def _renumber(pattern: Pattern, nodes: Tensor) -> Neighbourhood:
    edges = np.ones(len(pattern.col)), pattern.col.int().numpy(), pattern.indptr.int().numpy()
    links = sp.csr_array(edges, shape=pattern.shape)
    hops = dijkstra(links, indices=nodes.numpy(), unweighted=True, min_only=True)
    order = torch.from_numpy(np.argsort(hops, kind="stable"))
    number = order.argsort()
    renumbered, entries = Pattern.sort(number[pattern.row], number[pattern.col], pattern.shape)
    counts = np.bincount(hops[np.isfinite(hops)].astype(int), minlength=1).cumsum().tolist()
    # Unlike number[nodes], this refuses a mask, which dijkstra has read as nodes 0 and 1.
    return Neighbourhood(order, renumbered, entries, number.index_select(0, nodes), counts)
