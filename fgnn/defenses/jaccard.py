"""The Jaccard defence (Wu et al., 2019)."""

from dataclasses import dataclass

import numpy as np
import torch

from fgnn.data.dataset import to_scipy
from fgnn.defenses.base import GraphFilter
from fgnn.errors import NotApplicableError, check_choice, check_number
from fgnn.graph import Graph

EDGES_AT_ONCE = 20_000


@dataclass(frozen=True)
class Jaccard(GraphFilter):
    """Delete the edges whose ends have a similarity below `threshold`.

    `jaccard` compares which features are nonzero, and `cosine` their values. A node without
    features has similarity 0 with every node.
    """

    threshold: float = 0.01
    similarity: str = "jaccard"

    def __post_init__(self) -> None:
        check_number("defense.threshold", self.threshold, 0, 1)
        check_choice("defense.similarity", self.similarity, ("jaccard", "cosine"))

    def check(self, graph: Graph) -> None:
        users = (to_scipy(graph.x) != 0).sum(0)
        if users.max() <= 1:
            raise NotApplicableError(
                "defense=jaccard would delete every edge: no two nodes share a feature, as with "
                "identity features. Use defense=svd or defense=none."
            )
        if self.similarity == "jaccard" and users.min() == graph.num_nodes:
            raise NotApplicableError(
                "defense=jaccard would delete no edge: every node has every feature. "
                "Set defense.similarity=cosine."
            )

    def __call__(self, graph: Graph) -> Graph:
        x, (i, j) = to_scipy(graph.x).astype(float), graph.pairs.numpy()
        if self.similarity == "jaccard":
            x = (x != 0).astype(float)
        shared, size = np.empty(len(i)), x.multiply(x).sum(1)
        for start in range(0, len(i), EDGES_AT_ONCE):
            part = slice(start, start + EDGES_AT_ONCE)
            shared[part] = x[i[part]].multiply(x[j[part]]).sum(1)
        is_jaccard = self.similarity == "jaccard"
        whole = size[i] + size[j] - shared if is_jaccard else np.sqrt(size[i] * size[j])
        kept = torch.from_numpy(shared / np.where(whole > 0, whole, 1) >= self.threshold)
        return Graph.undirected(graph.x, graph.pairs[:, kept], graph.pair_weights[kept])
