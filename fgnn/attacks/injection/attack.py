"""The contract of an injection attack."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.injection.objective import Objective
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, check_integer, check_number
from fgnn.graph import Graph
from fgnn.graph.features import feature_box
from fgnn.limits import require_memory
from fgnn.threats.injection import Injection, NodeInjection

BYTES_PER_FEATURE, BYTES_PER_EDGE = 32, 400  # with their gradients and the model's messages


@dataclass(frozen=True, kw_only=True)
class InjectionAttack(ModelAttack):
    """A graph injection attack: it adds nodes, and links them to the attacked nodes (the targets).

    The injected features stay in the range of the clean ones. A subclass writes `against`.

    Attributes:
        nodes: The number n of injected nodes.
        edges: The number Δ of edges of each.
        steps: The most steps of one optimisation of the features.
        step_size: The size of those steps.
        homophily: The weight λ of the term that keeps a new node similar to its neighbours.
    """

    version = 2
    can_poison = False
    surrogate_layers = 3
    memory_advice = "Lower `nodes` or `edges`"

    nodes: int
    edges: int
    steps: int = 500
    step_size: float = 0.01
    homophily: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("nodes", self.nodes)
        check_integer("edges", self.edges)
        check_integer("steps", self.steps, 1)
        check_number("step_size", self.step_size, above=True)
        check_number("homophily", self.homophily)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if self.edges > (count := len(self.targets(target))):
            raise SettingError(
                f"edges={self.edges} asks for more edges per injected node than there are "
                f"targets ({count} {self.target} nodes). Give edges={count} or fewer."
            )
        each = BYTES_PER_FEATURE * target.graph.num_features + BYTES_PER_EDGE * self.edges
        require_memory(self.nodes * each, f"nodes={self.nodes:,}", "fewer nodes", target.device)
        if self.homophily:  # it holds a few dense copies of all features
            entries = target.graph.num_nodes * target.graph.num_features
            require_memory(
                16 * entries, f"homophily={self.homophily}", "homophily=0", target.device
            )
        return super().resolve_settings(target)

    def threat_model(self, target: Target) -> NodeInjection:
        return NodeInjection(
            self.nodes, self.edges, self.targets(target), feature_box(target.graph.x)
        )

    def __call__(self, target: Target, rng: np.random.Generator) -> Injection:
        victim = self.attacked_model(target, rng)
        clean, targets = target.graph.to(victim.device), self.targets(target).to(victim.device)
        with victim.frozen():
            if (labels := self.known_labels(target)) is not None:
                # The cross-entropy would spend the budget on the nodes that are wrong already.
                is_right = target.task.predictions(victim.logits(clean, targets)).cpu() == labels
                if is_right.sum() >= self.edges:
                    targets, labels = targets[is_right.to(targets.device)], labels[is_right]
            objective = Objective(victim, clean, targets, rng, self.homophily, labels)
            injection = self.against(objective, self.threat_model(target).box, rng)
        return Injection(injection.features.cpu(), injection.edges.cpu())

    def against(
        self, objective: Objective, box: tuple[float, float], rng: np.random.Generator
    ) -> Injection:
        """Choose the injected nodes' features and edges.

        Args:
            objective: The loss to raise. It holds the frozen model, the clean graph and targets.
            box: The smallest and the largest value that an injected feature may have.
            rng: The source of all randomness.

        Returns:
            At most `nodes` nodes, each with at most `edges` edges to targets.
        """
        raise NotImplementedError

    def batches(self, largest: int) -> list[int]:
        """The sizes of the batches: a fifth of the nodes each, or `largest` if that is less."""
        size = max(1, min(self.nodes // 5, largest))
        return [min(size, self.nodes - start) for start in range(0, self.nodes, size)]


def no_injection(graph: Graph) -> Injection:
    """An injection of no nodes, with the graph's feature width, dtype and device."""
    features = graph.adjacency.values.new_empty(0, graph.num_features)
    return Injection(features, graph.pairs.new_empty(2, 0))


def add_nodes(injection: Injection, features: Tensor, neighbours: Tensor) -> Injection:
    """Return an injection with more nodes.

    Args:
        injection: The nodes so far.
        features: The new nodes' features, [count, width].
        neighbours: The targets to which each links, [count, Δ].
    """
    new = torch.arange(len(features), device=neighbours.device) + len(injection.features)
    edges = torch.stack([new.repeat_interleave(neighbours.shape[1]), neighbours.flatten()])
    return Injection(
        torch.cat([injection.features, features]), torch.cat([injection.edges, edges], 1)
    )


def draw_neighbours(targets: Tensor, count: int, edges: int, rng: np.random.Generator) -> Tensor:
    """Draw distinct targets uniformly for each new node: [count, edges].

    Args:
        targets: The nodes to draw from.
        count: The number of new nodes.
        edges: The number of edges of each.
        rng: The source of randomness.
    """
    drawn = np.stack([rng.choice(len(targets), edges, replace=False) for _ in range(count)])
    return targets[torch.from_numpy(drawn).to(targets.device)]


def draw_features(graph: Graph, count: int, deviation: float, rng: np.random.Generator) -> Tensor:
    """Draw normal features with mean 0 for new nodes: [count, features].

    Args:
        graph: Gives the width, the dtype and the device.
        count: The number of new nodes.
        deviation: The standard deviation.
        rng: The source of randomness.
    """
    drawn = rng.standard_normal((count, graph.num_features))
    return torch.from_numpy(deviation * drawn).to(graph.device, graph.x.dtype)
