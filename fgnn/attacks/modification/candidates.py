"""The node pairs that an attack may flip, and the graphs that their flips give.

A pair (i, j) with i < j is known by its key i·n + j, so that a set of pairs is one sorted vector.
In a directed graph, (i, j) is the edge from i to j, whichever is the smaller.
"""

from dataclasses import replace

import torch
from torch import Tensor

from fgnn.attacks.modification.block import NO_KEY, Block, project
from fgnn.attacks.modification.local import affordable, project_locally
from fgnn.graph import Graph, Pattern, SparseMatrix
from fgnn.threats.limits import NO_LIMITS, Limits
from fgnn.training.victim import EdgeMask

# The clean edges take up to this share of a draw. Drawn among all pairs, they would hardly ever
# come up, and nothing would be deleted.
EDGE_SHARE = 0.1


class Candidates:
    """The pairs of the `clean` graph that keep to the `limits`, and pass a filter's `edge_mask`.

    Its keys and graphs are on the device of `clean`. A draw has a fixed length, so that nothing
    waits for that device, and has `NO_KEY` where the pair is no candidate.

    Attributes:
        graph: The clean graph, without the edges that the filter deletes.
        edges: The keys of its edges, sorted.
        room: [nodes]: of how many flips each may be an end, if that is limited.
        controlled: The nodes of which each flip needs one, if that is limited.
    """

    def __init__(
        self, clean: Graph, edge_mask: EdgeMask | None = None, limits: Limits = NO_LIMITS
    ) -> None:
        self.x, self.nodes, self.edge_mask = clean.x, clean.num_nodes, edge_mask
        self.device, kept = clean.device, self._passes(clean.pairs)
        self.graph = clean.with_pairs(clean.pairs[:, kept], clean.pair_weights[kept])
        self.edges, self._weights = clean.keys(self.graph.pairs), self.graph.pair_weights
        self._edge_of_entry = torch.searchsorted(self.edges, clean.keys(self.graph.edge_index))
        self.new_weight, self.only, self.room = clean.new_weight, limits.only, limits.room(clean)
        self.controlled = None if limits.controlled is None else limits.controlled.to(self.device)
        self._is_controlled = torch.zeros(self.nodes, dtype=torch.bool, device=self.device)
        if self.controlled is not None:
            self._is_controlled[self.controlled] = True
        self.deletable = self.edges[self._keeps_to_limits(self.graph.pairs)]

    def allows(self, pairs: Tensor) -> Tensor:
        """[pairs]: which of the node `pairs` [2, pairs] are candidates."""
        return self._passes(pairs) & self._keeps_to_limits(pairs)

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

    def draw(self, count: int, near: Tensor | None = None, share: float = 0.5) -> Tensor:
        """At most `count` keys, of which some may repeat: clean edges, and then other pairs.

        Args:
            count: How many.
            near: Some nodes, at which a `share` of the pairs has one end. The rest is uniform.
            share: See above.
        """
        if self.only == "deletions":
            return self._edges(count)
        at_nodes = 0 if near is None else int(share * count)
        edges = self._edges(int(EDGE_SHARE * count))
        keys = torch.cat([edges, self.uniform(max(0, count - len(edges) - at_nodes))])
        if near is not None:
            keys = torch.cat([keys, self._with_partners(_among(near, at_nodes))])
        return keys

    def uniform(self, count: int) -> Tensor:
        """At most `count` keys, of which some may repeat, with the same chance for each."""
        if self.only == "deletions":
            return self._edges(count)
        return self._with_partners(torch.randint(self.nodes, (count,), device=self.device))

    def project(self, block: Block, budget: int) -> Block:
        """A block near this one, whose probabilities keep to the `budget` and each node's room."""
        if self.room is None:
            return project(block, budget)
        return project_locally(block, self.pairs(block.keys), self.room, budget)

    def affordable(self, ranked: Tensor, budget: int) -> Tensor:
        """The first of the keys `ranked` that the `budget` and each node's room can pay for."""
        if self.room is None:
            return ranked[:budget]
        return ranked[affordable(self.pairs(ranked), torch.ones_like(ranked), self.room, budget)]

    def relaxed(self, keys: Tensor, probabilities: Tensor) -> Graph:
        """The graph in which a new edge is scaled by its probability p, and an old by 1 − p."""
        places, is_old = self._find(keys)
        removed = self._weights.new_zeros(len(self.edges) + 1).index_add(
            0, places, (probabilities * is_old).to(self._weights)
        )
        new = (~is_old).nonzero().squeeze(1)
        source, target = self.pairs(keys.index_select(0, new))
        weights = (self.new_weight * probabilities.index_select(0, new)).to(self.x.dtype)
        if not self.graph.directed:
            source, target = torch.cat([source, target]), torch.cat([target, source])
            weights = weights.repeat(2)
        added, order = Pattern.ordered(target, source, (self.nodes, self.nodes))
        pattern, merged = self.graph.adjacency.pattern.merged(added)
        kept = (self._weights * (1 - removed[:-1])).index_select(0, self._edge_of_entry)
        values = torch.cat([kept, weights.index_select(0, order)]).index_select(0, merged)
        return self.graph.with_adjacency(SparseMatrix(replace(pattern, is_hollow=True), values))

    def flipped(self, keys: Tensor) -> Graph:
        """The graph after these flips. A deleted edge is gone, as a model may ignore weights."""
        places, is_old = self._find(keys)
        kept = torch.ones_like(self.edges, dtype=torch.bool).index_fill(0, places[is_old], False)
        added, weights = self.pairs(keys[~is_old]), self._weights[kept]
        weights = torch.cat([weights, weights.new_full((added.shape[1],), self.new_weight)])
        return self.graph.with_pairs(torch.cat([self.graph.pairs[:, kept], added], 1), weights)

    def _passes(self, pairs: Tensor) -> Tensor:
        is_pair = pairs[0] != pairs[1]
        return is_pair if self.edge_mask is None else is_pair & self.edge_mask(self.x, pairs)

    def _keeps_to_limits(self, pairs: Tensor) -> Tensor:
        allowed = torch.ones_like(pairs[0], dtype=torch.bool)
        if self.only is not None:
            allowed &= self._find(self.graph.keys(pairs))[1] == (self.only == "deletions")
        if self.controlled is not None:
            allowed &= self._is_controlled[pairs].any(0)
        return allowed if self.room is None else allowed & (self.room[pairs] > 0).all(0)

    def _edges(self, count: int) -> Tensor:
        return self.deletable[torch.randperm(len(self.deletable), device=self.device)[:count]]

    def _with_partners(self, nodes: Tensor) -> Tensor:
        partners = (
            torch.randint_like(nodes, self.nodes)
            if self.controlled is None
            else _among(self.controlled, len(nodes))
        )
        pairs = self.either_way(torch.stack([nodes, partners]))
        return self.graph.keys(pairs).masked_fill(~self.allows(pairs), NO_KEY)

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each key's place among the edges, and whether it is there."""
        places = torch.searchsorted(self.edges, keys)
        return places, torch.cat([self.edges, self.edges.new_full((1,), -1)])[places] == keys


def _among(nodes: Tensor, count: int) -> Tensor:
    return nodes[torch.randint(len(nodes), (count,), device=nodes.device)]
