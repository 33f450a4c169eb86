"""The attacker adds nodes, and leaves the graph's own nodes and edges as they are."""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fgnn.cache import Arrays
from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.graph.features import Extended, feature_box
from fgnn.threats.base import ThreatModel
from fgnn.threats.encoding import Bits, Columns


@dataclass(frozen=True)
class Injection:
    """New nodes, and their edges to the old ones.

    Attributes:
        features: [new nodes, features].
        edges: [2, edges]: the new node, counted from 0, and the old node that it links to.
        notes: Plain values for the result's record. Those under `flags` become its warnings.
    """

    features: Tensor
    edges: Tensor
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class NodeInjection(ThreatModel):
    """What an injection may do.

    Attributes:
        nodes: The most new nodes.
        edges: The most edges of a new node.
        targets: The old nodes to which they may link.
        box: The range of their features.
        per_node: If false, `edges` limits only the mean over the `nodes`.
        like: If given, their features must also be like those of the real nodes.
    """

    kind, setting, unit, changes = "injection", "nodes", "nodes", ("edges", "nodes")
    is_cached = True

    nodes: int
    edges: int
    targets: Tensor
    box: tuple[float, float]
    per_node: bool = True
    like: Bits | Columns | None = None

    @property
    def budget(self) -> int:
        """The edges that may be added."""
        return self.nodes * self.edges

    def apply(self, graph: Graph, perturbation: Injection) -> Graph:
        _check_features(perturbation.features, graph.num_features, self)
        _check_edges(perturbation.edges, len(perturbation.features), self)
        return inject(graph, perturbation) if len(perturbation.features) else graph

    def spent(self, perturbation: Injection) -> int:
        return perturbation.edges.shape[1]

    def notes(self, perturbation: Injection) -> dict[str, Any]:
        features = perturbation.features
        return {
            "nodes": len(features),
            "most_edges": int(perturbation.edges[0].bincount(minlength=1).max()),
            "feature_range": feature_box(features) if len(features) else None,
        } | perturbation.notes

    def constraints(self) -> dict[str, Any]:
        limits = {"edges": self.edges, "per_node": self.per_node, "feature_range": list(self.box)}
        if self.like is None:
            return limits
        return limits | {"features": "like real ones"} | self.like.limits()

    def to_arrays(self, perturbation: Injection) -> Arrays:
        return {
            "features": perturbation.features.detach().numpy(),
            "edges": perturbation.edges.numpy(),
            "notes": json.dumps(perturbation.notes).encode(),
        }

    def from_arrays(self, arrays: Arrays) -> Injection:
        features, edges = (torch.from_numpy(arrays[key]) for key in ("features", "edges"))
        return Injection(features, edges, json.loads(bytes(arrays["notes"])))


def inject(graph: Graph, injection: Injection, weights: Tensor | None = None) -> Graph:
    """Return the graph with the injected nodes after its own. Nothing is checked.

    In a directed graph, each new edge runs from the injected node to the old one.

    Args:
        graph: The clean graph.
        injection: The new nodes and their edges.
        weights: Those of the new edges, [edges], in units of its `new_weight`. By default 1.
    """
    new, old = injection.edges
    weights = graph.pair_weights.new_ones(len(new)) if weights is None else weights
    weights = graph.new_weight * weights
    pairs = torch.cat([graph.pairs, torch.stack([new + graph.num_nodes, old])], dim=1)
    x = Extended(graph.x, injection.features.to(graph.x.dtype))
    return graph.with_features(x).with_pairs(pairs, torch.cat([graph.pair_weights, weights]))


def _check_features(features: Tensor, width: int, limits: NodeInjection) -> None:
    if features.dim() != 2 or features.shape[1] != width:
        raise ThreatModelError(f"Features must be [nodes, {width}], not {list(features.shape)}.")
    if len(features) > limits.nodes:
        raise ThreatModelError(f"The attack injects {len(features)} nodes of {limits.nodes}.")
    low, high = limits.box
    if not ((features >= low) & (features <= high)).all():
        raise ThreatModelError(f"An injected feature lies outside [{low:.4g}, {high:.4g}].")
    if limits.like is not None:
        limits.like.check(features)


def _check_edges(edges: Tensor, nodes: int, limits: NodeInjection) -> None:
    if edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point():
        raise ThreatModelError(f"Edges must be integers [2, edges], not {list(edges.shape)}.")
    new, old = edges
    if ((new < 0) | (new >= nodes)).any() or not torch.isin(old, limits.targets).all():
        raise ThreatModelError("An edge does not link an injected node to a target.")
    if edges.unique(dim=1).shape[1] < len(new):
        raise ThreatModelError("The attack injects an edge twice.")
    if len(new) > limits.nodes * limits.edges:
        raise ThreatModelError(
            f"The attack adds {len(new)} edges of {limits.nodes * limits.edges}."
        )
    if limits.per_node and (most := int(new.bincount(minlength=1).max())) > limits.edges:
        raise ThreatModelError(f"An injected node has {most} edges, and may have {limits.edges}.")
