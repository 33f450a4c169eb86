"""The node pairs that an attack may flip, and the graphs that their flips give.

A pair (i, j) with i < j is known by its key i·n + j, so that a set of pairs is one sorted vector.
In a directed graph, (i, j) is the edge from i to j, whichever is the smaller.
"""

import torch
from torch import Tensor

from fgnn.graph import Graph, SparseMatrix
from fgnn.training.victim import EdgeMask

# The clean edges take up to this share of a draw. Drawn among all pairs, they would hardly ever
# come up, and nothing would be deleted.
EDGE_SHARE = 0.1


class Candidates:
    """All pairs of the `clean` graph, or behind a filter those that its `edge_mask` lets pass.

    Its keys and graphs are on the device of `clean`.

    Attributes:
        graph: The clean graph, without the edges that the filter deletes.
        edges: The keys of its edges, sorted.
        ends: [nodes]: if it is set, both ends of a candidate must be among these.
    """

    ends: Tensor | None = None

    def __init__(self, clean: Graph, edge_mask: EdgeMask | None = None) -> None:
        self.x, self.nodes, self.edge_mask = clean.x, clean.num_nodes, edge_mask
        self.device, kept = clean.device, self.allows(clean.pairs)
        self.graph = clean.with_pairs(clean.pairs[:, kept], clean.pair_weights[kept])
        self.edges, self._weights = clean.keys(self.graph.pairs), self.graph.pair_weights
        entries = clean.keys(self.graph.edge_index)
        self._edge_of_entry = torch.searchsorted(self.edges, entries)

    def allows(self, pairs: Tensor) -> Tensor:
        """[pairs]: which of the node `pairs` [2, pairs] are candidates."""
        allowed = pairs[0] != pairs[1]
        allowed = allowed if self.ends is None else allowed & self.ends[pairs].all(0)
        return allowed if self.edge_mask is None else allowed & self.edge_mask(self.x, pairs)

    def keys(self, pairs: Tensor) -> Tensor:
        """The keys of those `pairs` [2, pairs] that are candidates."""
        pairs = pairs.to(self.device)
        return self.graph.keys(pairs)[self.allows(pairs)]

    def either_way(self, pairs: Tensor) -> Tensor:
        """`pairs` [2, pairs], of which a random half is reversed if the graph is directed."""
        if not self.graph.directed:
            return pairs
        return pairs.where(torch.rand(pairs.shape[1], device=pairs.device) < 0.5, pairs.flip(0))

    def pairs(self, keys: Tensor) -> Tensor:
        """[2, keys]: the pairs that `keys` stand for."""
        first = keys.div(self.nodes, rounding_mode="trunc")
        return torch.stack([first, keys.sub(first, alpha=self.nodes)])

    def draw(self, count: int) -> Tensor:
        """At most `count` keys, of which some may repeat: clean edges, and uniform pairs."""
        order = torch.randperm(len(self.edges), device=self.device)
        edges = self.edges[order[: int(EDGE_SHARE * count)]]
        others = torch.randint(self.nodes, (2, count - len(edges)), device=self.device)
        edges = edges if self.ends is None else self.keys(self.pairs(edges))
        return torch.cat([edges, self.keys(others)])

    def relaxed(self, keys: Tensor, probabilities: Tensor) -> Graph:
        """The graph in which a new edge weighs its flip probability p, and an old one w(1 − p)."""
        places, is_old = self._find(keys)
        old, new = is_old.nonzero().squeeze(1), (~is_old).nonzero().squeeze(1)
        removed = torch.zeros_like(self._weights).index_put((places[old],), probabilities[old])
        pairs, weights = self.pairs(keys.index_select(0, new)), probabilities.index_select(0, new)
        added = self.graph.with_pairs(pairs, weights).adjacency
        pattern, order = self.graph.adjacency.pattern.merged(added.pattern)
        kept = (self._weights * (1 - removed)).index_select(0, self._edge_of_entry)
        values = torch.cat([kept.to(added.dtype), added.values]).index_select(0, order)
        return self.graph.with_adjacency(SparseMatrix(pattern, values))

    def flipped(self, keys: Tensor) -> Graph:
        """The graph after these flips. A deleted edge is gone, as a model may ignore weights."""
        places, is_old = self._find(keys)
        kept = torch.ones_like(self.edges, dtype=torch.bool).index_fill(0, places[is_old], False)
        added, weights = self.pairs(keys[~is_old]), self._weights[kept]
        weights = torch.cat([weights, weights.new_ones(added.shape[1])])
        return self.graph.with_pairs(torch.cat([self.graph.pairs[:, kept], added], 1), weights)

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each key's place among the edges, and whether it is there."""
        places = torch.searchsorted(self.edges, keys)
        return places, torch.cat([self.edges, self.edges.new_full((1,), -1)])[places] == keys
