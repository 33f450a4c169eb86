"""A graph with a few flips, and the part of it that those can reach, both without sorting anew."""

from functools import cached_property

import numpy as np
import torch

from fgnn.graph.graph import Graph
from fgnn.graph.sparse import Pattern, SparseMatrix
from fgnn.kernels.cpu.entries import place_block, toggled


class Edges:
    """A graph's adjacency on the host, as sorted entries.

    Attributes:
        keys: [entries]: row·n + column.
        weights: [entries].
        new_weight: That of an added edge.
    """

    def __init__(
        self, keys: np.ndarray, weights: np.ndarray, nodes: int, directed: bool, new_weight: float
    ) -> None:
        self.keys, self.weights, self.nodes = keys, weights, nodes
        self.directed, self.new_weight = directed, new_weight

    @staticmethod
    def of(graph: Graph, new_weight: float) -> "Edges":
        """Those of a `graph` without self-loops or repeated edges."""
        pattern, n = graph.adjacency.pattern, graph.num_nodes
        keys, weights = pattern.row * n + pattern.col, graph.adjacency.values.detach()
        return Edges(keys.cpu().numpy(), weights.cpu().numpy(), n, graph.directed, new_weight)

    def has(self, pairs: np.ndarray) -> np.ndarray:
        """[pairs]: which of the node `pairs` [2, pairs] are edges."""
        keys = pairs[1] * self.nodes + pairs[0]
        return np.asarray(self.keys.searchsorted(keys) < self.keys.searchsorted(keys, "right"))

    def flipped(self, pairs: np.ndarray) -> "Edges":
        """After the distinct flips `pairs` [2, flips]."""
        if not self.directed:
            pairs = np.concatenate([pairs, pairs[::-1]], axis=1)
        changed = np.sort(pairs[1] * self.nodes + pairs[0])
        keys, weights = toggled(self.keys, self.weights, changed, self.new_weight)
        return Edges(keys, weights, self.nodes, self.directed, self.new_weight)

    @cached_property
    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's neighbours begin [nodes + 1], and those, in either direction."""
        keys, n = self.keys, self.nodes
        if self.directed:
            keys = np.union1d(keys, keys % n * n + keys // n)
        row = keys // n
        return np.bincount(row + 1, minlength=n + 1).cumsum(), keys - row * n

    def within(self, hops: int, nodes: np.ndarray, most: int) -> np.ndarray | None:
        """The sorted nodes within so many `hops` of `nodes`, or None if there are over `most`."""
        (indptr, neighbours), found = self.links, np.unique(nodes)
        for _ in range(hops):
            if np.sum(indptr[found + 1] - indptr[found]) > 2 * most:
                return None
            found = np.union1d(found, neighbours[_ranges(indptr[found], indptr[found + 1])])
        return found if len(found) <= most else None

    def among(self, nodes: np.ndarray) -> "Edges":
        """Those between the sorted `nodes`, which are numbered in their order."""
        first, last = (np.searchsorted(self.keys, x * self.nodes) for x in (nodes, nodes + 1))
        entries, counts = _ranges(first, last), last - first
        row, col = np.repeat(np.arange(len(nodes)), counts), self.keys[entries] % self.nodes
        kept = np.isin(col, nodes)
        keys = row[kept] * len(nodes) + np.searchsorted(nodes, col[kept])
        return Edges(keys, self.weights[entries[kept]], len(nodes), self.directed, self.new_weight)


def side_by_side(parts: list[Edges], device: torch.device) -> SparseMatrix:
    """The block-diagonal adjacency of one graph that has all `parts`, with no edge between them."""
    weights, nodes = np.concatenate([x.weights for x in parts]), sum(x.nodes for x in parts)
    (row, col), counts = np.empty((2, len(weights)), np.int64), np.zeros(nodes + 1, np.int64)
    first = start = 0
    for part in parts:
        place_block(part.keys, start, row[first:], col[first:], counts[start + 1 :][: part.nodes])
        first, start = first + len(part.keys), start + part.nodes
    *indices, values = (
        torch.from_numpy(x).to(device) for x in (row, col, counts.cumsum(), weights)
    )
    return SparseMatrix(Pattern.hollow(*indices), values)


def _ranges(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """All numbers from each of `first` to below its `last`."""
    counts = last - first
    found: np.ndarray = np.arange(counts.sum()) + np.repeat(last - counts.cumsum(), counts)
    return found
