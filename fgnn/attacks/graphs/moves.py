"""The single changes that one graph permits. A search combines them."""

import numpy as np
import torch

from fgnn.threats.graphs import DELETION, GraphFlips


class Moves:
    """Those of the graph `item`, as rows (i, j, k). They can be counted and drawn without a list.

    Args:
        threat: What is permitted.
        item: The graph's number.
        edge_kinds: How many of the first kinds of edge are tried.
    """

    def __init__(self, threat: GraphFlips, item: int, edge_kinds: int) -> None:
        graph = threat.clean.take(torch.tensor([item]))
        self.nodes, self.directed, links = graph.num_nodes, graph.directed, graph.links.numpy()
        self.size = max(1, self.nodes + links.shape[1])  # what one query costs
        flips = "edges" in threat.changes
        deletions = links.T if flips and threat.only != "additions" else links.T[:0]
        self._listed = np.pad(deletions, ((0, 0), (0, 1)), constant_values=DELETION)
        if "features" in threat.changes:
            own = threat.rules.node_kinds[threat.clean.ptr[item] :][: self.nodes].numpy()
            nodes, kinds = (
                x.ravel() for x in np.meshgrid(range(self.nodes), [*threat.rules.features])
            )
            changes = np.stack([nodes, nodes, kinds], 1).astype(int)
            self._listed = np.vstack([self._listed, changes[changes[:, 2] != own[changes[:, 0]]]])
        self._taken = links[0] * self.nodes + links[1]
        self._edge_kinds = edge_kinds if flips and threat.only != "deletions" else 0
        pairs = self.nodes * (self.nodes - 1) // (1 if self.directed else 2) - links.shape[1]
        self.count = len(self._listed) + self._edge_kinds * pairs

    def all(self) -> np.ndarray:
        """[count, 3]."""
        return np.vstack([self._listed, self.additions_among(np.arange(self.nodes))])

    def additions_among(self, nodes: np.ndarray) -> np.ndarray:
        """[additions, 3]: all between these `nodes`."""
        if not self._edge_kinds:
            return self._listed[:0]
        first, second = (x.ravel() for x in np.meshgrid(nodes, nodes))
        return self._additions(first, second, np.arange(self._edge_kinds)[:, None])

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """About so many distinct ones, of which at most half are not additions if there are any."""
        listed = rng.permutation(self._listed)[: count // (2 if self._edge_kinds else 1)]
        if not self._edge_kinds:
            return listed
        return np.vstack([listed, self._drawn_additions(count - len(listed), rng)])

    def uniform(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """So many distinct ones, or all if they are fewer. Each is as likely as any other."""
        if self.count <= 8 * max(count, self.nodes):
            return rng.permutation(self.all())[:count]
        listed = rng.hypergeometric(len(self._listed), self.count - len(self._listed), count)
        added = self._listed[:0]
        while len(added) < count - listed:
            added = np.unique(np.vstack([added, self._drawn_additions(2 * count, rng)]), axis=0)
        parts = (self._listed, listed), (added, count - listed)
        return np.vstack([rng.permutation(moves)[:size] for moves, size in parts])

    def _drawn_additions(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        ends = rng.integers(self.nodes, size=(2, draws))
        first, second = ends if self.directed else np.sort(ends, axis=0)
        kinds = rng.integers(self._edge_kinds, size=(1, draws))
        return np.unique(self._additions(first, second, kinds), axis=0)

    def _additions(self, first: np.ndarray, second: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Of those pairs that are open, with the `kinds`, which broadcast to [any, pairs]."""
        is_open = first != second if self.directed else first < second
        is_open &= ~np.isin(first * self.nodes + second, self._taken)
        return np.stack(np.broadcast_arrays(first, second, kinds), -1)[:, is_open].reshape(-1, 3)
