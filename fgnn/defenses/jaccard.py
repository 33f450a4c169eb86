"""The Jaccard defence (Wu et al., 2019)."""

from dataclasses import dataclass

from torch import Tensor

from fgnn.data.matrices import to_scipy
from fgnn.data.similarity import similarities
from fgnn.defenses.base import GraphFilter
from fgnn.errors import NotApplicableError, check_choice, check_number
from fgnn.foreign import overrides
from fgnn.graph import Graph
from fgnn.graph.features import Features
from fgnn.training.victim import EdgeMask


@dataclass(frozen=True)
class Jaccard(GraphFilter):
    """Delete the edges whose ends have a similarity below `threshold`.

    `jaccard` compares which features are nonzero, and `cosine` their values. A node without
    features has similarity 0 with every node.

    Attributes:
        threshold: The lowest similarity at which an edge stays.
        similarity: `jaccard` or `cosine`.
    """

    threshold: float = 0.01
    similarity: str = "jaccard"

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, 0, 1)
        check_choice("similarity", self.similarity, ("jaccard", "cosine"))

    def check(self, graph: Graph) -> None:
        users = (to_scipy(graph.x) != 0).sum(0)
        if users.max() <= 1:
            raise NotApplicableError(
                "Jaccard() would delete every edge: no two nodes share a feature, as with "
                "identity features. Use SVD(), or no defence."
            )
        if self.similarity == "jaccard" and users.min() == graph.num_nodes:
            raise NotApplicableError(
                "Jaccard() would delete no edge: every node has every feature. "
                "Set similarity=cosine."
            )

    def edge_mask(self, x: Features, pairs: Tensor) -> Tensor:
        """[pairs]: which of the node `pairs` [2, pairs] would stay, given the features `x`."""
        return similarities(x, pairs, self.similarity) >= self.threshold

    def stand_in(self) -> EdgeMask | None:
        return None if overrides(self, Jaccard, "__call__", "transform") else self.edge_mask

    def __call__(self, graph: Graph) -> Graph:
        kept = self.edge_mask(graph.x, graph.pairs)
        return graph.with_pairs(graph.pairs[:, kept], graph.pair_weights[kept])
