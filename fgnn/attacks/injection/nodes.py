"""What an injection is, and the one check of its threat model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn.attacks.base import ThreatModelError
from fgnn.graph import Graph
from fgnn.graph.features import Extended


@dataclass(frozen=True)
class Injection:
    """New nodes, and their edges to the old ones.

    Attributes:
        features: [new nodes, features].
        edges: [2, edges]: the new node, counted from 0, and the old node that it links to.
    """

    features: Tensor
    edges: Tensor


@dataclass(frozen=True)
class Limits:
    """What an injection may do.

    Attributes:
        nodes: The most new nodes.
        edges: The most edges of a new node.
        targets: The old nodes to which they may link.
        box: The range of their features.
        per_node: If false, `edges` limits only the mean over the `nodes`.
    """

    nodes: int
    edges: int
    targets: Tensor
    box: tuple[float, float]
    per_node: bool = True


def apply_injection(graph: Graph, injection: Injection, limits: Limits) -> Graph:
    """Return the attacked graph, or raise `ThreatModelError` if the injection breaks a limit.

    Args:
        graph: The clean graph.
        injection: The new nodes and their edges.
        limits: What the attack may do.
    """
    _check_features(injection.features, graph.num_features, limits)
    _check_edges(injection.edges, len(injection.features), limits)
    return inject(graph, injection) if len(injection.features) else graph


def inject(graph: Graph, injection: Injection, weights: Tensor | None = None) -> Graph:
    """Return the graph with the injected nodes after its own. Nothing is checked.

    Args:
        graph: The clean graph.
        injection: The new nodes and their edges.
        weights: Those of the new edges, [edges]. By default they weigh 1.
    """
    new, old = injection.edges
    weights = graph.pair_weights.new_ones(len(new)) if weights is None else weights
    pairs = torch.cat([graph.pairs, torch.stack([old, new + graph.num_nodes])], dim=1)
    x = Extended(graph.x, injection.features.to(graph.x.dtype))
    return Graph.undirected(x, pairs, torch.cat([graph.pair_weights, weights]))


def _check_features(features: Tensor, width: int, limits: Limits) -> None:
    if features.dim() != 2 or features.shape[1] != width:
        raise ThreatModelError(f"Features must be [nodes, {width}], not {list(features.shape)}.")
    if len(features) > limits.nodes:
        raise ThreatModelError(f"The attack injects {len(features)} nodes of {limits.nodes}.")
    low, high = limits.box
    if not ((features >= low) & (features <= high)).all():
        raise ThreatModelError(f"An injected feature lies outside [{low:.4g}, {high:.4g}].")


def _check_edges(edges: Tensor, nodes: int, limits: Limits) -> None:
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
