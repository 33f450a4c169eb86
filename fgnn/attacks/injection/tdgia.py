"""TDGIA (Zou et al., 2021)."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.injection.attack import InjectionAttack, add_nodes, draw_features, no_injection
from fgnn.attacks.injection.objective import EarlyStop, Objective
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.errors import check_choice
from fgnn.threats.injection import Injection, NodeInjection, inject

LOSS_CEILING = 5


@dataclass(frozen=True, kw_only=True)
class TDGIA(InjectionAttack):
    """The topological defective graph injection attack (Zou et al., 2021).

    Batch by batch, it links new nodes to the most vulnerable targets, and then optimises all
    injected features. It takes `InjectionAttack`'s settings.

    It departs from the reference code (GIA-HAO) in three ways. The first batch is ranked by
    probabilities as the others are, each batch has a fresh early stop, and a batch that would need
    more targets than there are shrinks, where the reference leaves nodes isolated.

    Attributes:
        limits: `strict` keeps the features in the clean range [lo, hi]. `reference` lets them range
            over ±hi, as the reference code does.
    """

    limits: str = "strict"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("limits", self.limits, ("strict", "reference"))

    def threat_model(self, target: Target) -> NodeInjection:
        limits = super().threat_model(target)
        high = abs(limits.box[1])
        return limits if self.limits == "strict" else replace(limits, box=(-high, high))

    def against(
        self, objective: Objective, box: tuple[float, float], rng: np.random.Generator
    ) -> Injection:
        injection = no_injection(objective.clean)
        # A batch uses each target at most once, so it must not need more than there are.
        batches = self.batches(len(objective.targets) // self.edges)
        with progress("TDGIA", self.nodes) as advance:
            for count in batches:
                weakest = self.vulnerability(objective, injection).topk(count * self.edges).indices
                order = deal_by_class(objective.labels[weakest].cpu().numpy(), rng)
                neighbours = objective.targets[weakest[order]].view(count, self.edges)
                angles = draw_features(objective.clean, count, 1 / (abs(box[1]) or 1), rng)
                injection = add_nodes(injection, to_box(angles, box), neighbours)
                injection = self.optimise(objective, injection, box)
                done = len(injection.features)
                advance(done, f"node {done} of {self.nodes}")
        return injection

    def vulnerability(self, objective: Objective, injection: Injection) -> Tensor:
        """Score each target by (q + 2)(0.9/d + 0.1/√(dΔ)).

        q is the probability of its label ŷ, and d its degree + 1, both after `injection`.
        """
        q = (-objective.loss_fn(injection)(injection.features).of_targets).exp()
        d = inject(objective.clean, injection).count_neighbours()[objective.targets] + 1
        score: Tensor = (q + 2) * (0.9 / d + 0.1 / (d * self.edges).sqrt())
        return score

    def optimise(
        self, objective: Objective, injection: Injection, box: tuple[float, float]
    ) -> Injection:
        """Minimise the mean of max(0, 5 − ℓ_v)² with Adam, on the angles Θ of the features.

        Args:
            objective: Gives each target's loss ℓ_v.
            injection: The features to start from, and the edges, which stay.
            box: The range of the features.
        """
        losses_at, stop = objective.loss_fn(injection), EarlyStop()
        angles = to_angles(injection.features, box).contiguous().requires_grad_()
        optimizer = torch.optim.Adam([angles], self.step_size, fused=True)
        for _ in range(self.steps):
            losses = losses_at(to_box(angles, box))
            loss = (LOSS_CEILING - losses.of_targets - losses.homophily).relu().square().mean()
            angles.grad = torch.autograd.grad(loss, angles)[0].contiguous()
            optimizer.step()
            if stop(losses.agreement):
                break
        return Injection(to_box(angles.detach(), box).clamp(*box), injection.edges)


def to_box(angles: Tensor, box: tuple[float, float]) -> Tensor:
    """Map angles Θ to features inside the box: Z = centre + radius·sin Θ."""
    low, high = box
    return (high + low) / 2 + (high - low) / 2 * angles.sin()


def to_angles(features: Tensor, box: tuple[float, float]) -> Tensor:
    """The angles in ±π/2 that `to_box` maps to `features`."""
    low, high = box
    return ((2 * features - high - low) / (high - low or 1)).clamp(-1, 1).asin()


def deal_by_class(classes: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Return a random order of positions in which each class is spread evenly.

    It queues each class, and always pops the queue of which the smallest share has gone.
    """
    shuffled, gone = rng.permutation(len(classes)), np.empty(len(classes))
    for label in np.unique(classes):
        queue = shuffled[classes[shuffled] == label]
        gone[queue] = np.arange(len(queue)) / len(queue)
    order: list[int] = np.lexsort((classes, gone)).tolist()
    return order
