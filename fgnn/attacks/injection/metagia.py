"""MetaGIA (Chen et al., 2022). Despite the name, nothing is retrained."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.injection.attack import (
    InjectionAttack,
    add_nodes,
    draw_features,
    draw_neighbours,
    no_injection,
)
from fgnn.attacks.injection.objective import Objective
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.errors import check_choice
from fgnn.threats.injection import Injection, NodeInjection


@dataclass(frozen=True, kw_only=True)
class MetaGIA(InjectionAttack):
    """MetaGIA (Chen et al., 2022): injection that follows the gradient for edges and features.

    Batch by batch, it alternates between ascent on the new nodes' features and rewiring their
    edges. It takes `InjectionAttack`'s settings.

    Short of edges, it adds those of highest gradient, where the reference code (GIA-HAO) adds those
    of lowest. It keeps the earlier edges unless a round gains to first order.

    Attributes:
        limits: `strict` gives each node Δ edges. `reference` limits only a batch's total, as the
            reference code does, so that one node may have more.
    """

    differentiates = ("features", "edge weights")

    limits: str = "strict"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("limits", self.limits, ("strict", "reference"))

    def threat_model(self, target: Target) -> NodeInjection:
        return replace(super().threat_model(target), per_node=self.limits == "strict")

    def against(
        self, objective: Objective, box: tuple[float, float], rng: np.random.Generator
    ) -> Injection:
        clean, injection = objective.clean, no_injection(objective.clean)

        def redrawn(injection: Injection, first: int, deviation: float) -> Injection:
            drawn = draw_features(clean, len(injection.features) - first, deviation, rng)
            return Injection(torch.cat([injection.features[:first], drawn]), injection.edges)

        with progress("MetaGIA", self.nodes) as advance:
            for count in self.batches(self.nodes):
                first = len(injection.features)
                neighbours = draw_neighbours(objective.targets, count, self.edges, rng)
                blank = injection.features.new_zeros(count, clean.num_features)
                injection = add_nodes(injection, blank, neighbours)
                for _ in range(max(1, count // 6)):
                    injection = redrawn(injection, first, box[1] / 10)
                    injection = objective.ascend(injection, box, self.steps, self.step_size, first)
                    injection = self.rewire(objective, injection, first)
                    advance(first, f"node {first} of {self.nodes}")
                injection = redrawn(injection, first, 1)
                injection = objective.ascend(injection, box, self.steps, self.step_size)
        return injection

    def rewire(self, objective: Objective, injection: Injection, first: int) -> Injection:
        """Move some edges of the latest batch, if that raises the loss to first order.

        Args:
            objective: The loss to raise.
            injection: All injected nodes so far.
            first: The batch is the injected nodes from this one on.
        """
        earlier = injection.edges[:, injection.edges[0] < first]
        pairs, linked = candidates(objective.targets, injection, first)
        weights = linked.to(injection.features).requires_grad_()
        every = Injection(injection.features, torch.cat([earlier, pairs.flatten(1)], dim=1))
        all_weights = torch.cat([weights.new_ones(earlier.shape[1]), weights.flatten()])
        loss = objective.loss_fn(every, all_weights)(injection.features).of_targets.mean()
        # The second term gives a model that never reads the edges its gradient of 0.
        (gradient,) = torch.autograd.grad(loss + 0 * weights.sum(), weights)

        moved = flip_steepest(linked, gradient, self.edges)
        if self.limits == "strict":
            moved = restore_counts(moved, gradient, self.edges)
        else:
            total = len(linked) * self.edges
            moved = restore_counts(moved.view(1, -1), gradient.view(1, -1), total).view_as(linked)
        if gradient[moved].sum() <= gradient[linked].sum():
            return injection
        return Injection(injection.features, torch.cat([earlier, pairs[:, moved]], dim=1))


def candidates(targets: Tensor, injection: Injection, first: int) -> tuple[Tensor, Tensor]:
    """Each pair of a batch's node and a target, [2, batch, targets], and whether it is linked.

    Args:
        targets: The nodes to which an injected node may link.
        injection: All injected nodes so far.
        first: The batch is the injected nodes from this one on.
    """
    batch = torch.arange(first, len(injection.features), device=targets.device)
    pairs, size = torch.stack(torch.meshgrid(batch, targets, indexing="ij")), targets.max() + 1
    new, old = injection.edges
    return pairs, torch.isin(pairs[0] * size + pairs[1], new * size + old)


def flip_steepest(linked: Tensor, gradient: Tensor, most: int) -> Tensor:
    """Return `linked` after the flips that raise the loss most, as far as any do.

    Args:
        linked: Which pairs have an edge, [batch, targets].
        gradient: The loss's gradient for each pair's weight, [batch, targets].
        most: The largest number of flips.
    """
    gains, best = torch.where(linked, -gradient, gradient).flatten().topk(most)
    flips = torch.zeros_like(linked).flatten().index_put((best,), gains > 0)
    return linked ^ flips.view_as(linked)


def restore_counts(linked: Tensor, gradient: Tensor, count: int) -> Tensor:
    """Return `linked` with `count` edges a row: drop the lowest gradients, or add the highest.

    Args:
        linked: Which pairs have an edge, [batch, targets].
        gradient: The loss's gradient for each pair's weight, [batch, targets].
        count: The number of edges that each row must have.
    """
    order = gradient.argsort(dim=1, descending=True, stable=True)
    linked_first = linked.gather(1, order).byte().argsort(dim=1, descending=True, stable=True)
    return torch.zeros_like(linked).scatter(1, order.gather(1, linked_first[:, :count]), True)
