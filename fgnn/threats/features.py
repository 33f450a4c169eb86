"""The attacker shifts the features of every node, and leaves the edges alone."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.threats.base import ThreatModel

NORMS = {"linf": torch.inf, "l2": 2}
ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class FeatureShift(ThreatModel):
    """Each node's features stay within the radius `epsilon`, in the `norm` `linf` or `l2`.

    A perturbation is the shift, [nodes, features]. It is as large as the dense features and quick
    to find, so it is not cached.
    """

    kind, setting, unit, changes = "features", "epsilon", "ε", ("features",)

    epsilon: float
    norm: str = "linf"

    def apply(self, graph: Graph, perturbation: Tensor) -> Graph:
        if perturbation.shape != graph.x.shape:
            raise ThreatModelError(
                f"The shift must be {list(graph.x.shape)}, not {list(perturbation.shape)}."
            )
        if not (largest := self.spent(perturbation)) <= self.epsilon * (1 + ROUNDING):
            raise ThreatModelError(
                f"The attack shifts a node by {largest:.4g}, and may by {self.epsilon}."
            )
        return graph.with_features(graph.dense_x + perturbation)

    def spent(self, perturbation: Tensor) -> float:
        """The largest norm of any node's shift."""
        return float(torch.linalg.vector_norm(perturbation, NORMS[self.norm], dim=1).max())

    def constraints(self) -> dict[str, Any]:
        return {"norm": self.norm}
