"""What an injection attack maximises, and its ascent on the injected features."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgnn.attacks.injection.homophily import Homophily
from fgnn.errors import DivergedError
from fgnn.graph import Graph
from fgnn.graph.features import Extended
from fgnn.threats.injection import Injection, inject
from fgnn.training.victim import Victim

PATIENCE = 200
# With the homophily term, a node whose prediction has sunk below this is attacked no further.
MIN_PROBABILITY = 1e-8


@dataclass(frozen=True)
class Losses:
    """The terms of the attack's objective, from one pass through the model."""

    of_targets: Tensor  # [targets]: ℓ_v = −log p_v(ŷ_v)
    homophily: Tensor | float
    agreement: int  # how many targets are still predicted as ŷ


class Objective:
    """What an injection attack raises: a frozen model's cross-entropy on the targets.

    Args:
        victim: The attacked model.
        clean: The graph before the attack.
        targets: The attacked nodes.
        rng: Draws the homophily term's reference values.
        homophily: The weight λ of the homophily term.
        labels: The targets' labels ŷ. By default the model's predictions on `clean`.
    """

    def __init__(
        self,
        victim: Victim,
        clean: Graph,
        targets: Tensor,
        rng: np.random.Generator,
        homophily: float = 0,
        labels: Tensor | None = None,
    ) -> None:
        self.victim, self.clean, self.targets = victim, clean, targets
        if labels is None:
            labels = victim.task.predictions(victim.logits(clean, targets))
        self.labels = labels.to(targets.device)
        self._homophily = Homophily(homophily, clean, rng) if homophily else None
        self._max_loss = -math.log(min(homophily, MIN_PROBABILITY)) if homophily else math.inf
        self._products: dict[Tensor, Tensor] = {}

    def loss_fn(
        self, injection: Injection, weights: Tensor | None = None
    ) -> Callable[[Tensor], Losses]:
        """Return the losses as a function of the injected features, for fixed edges.

        The edges are those of `injection`. They weigh 1, or `weights`.
        """
        graph = inject(self.clean, injection, weights)
        term = self._homophily.term(graph) if self._homophily and weights is None else None

        def losses(z: Tensor) -> Losses:
            x = Extended(self.clean.x, z, self._products)
            logits = self.victim.logits(graph.with_features(x), self.targets)
            if not logits.isfinite().all():
                raise DivergedError("The model's output is not finite under the attack.")
            agreement = int((self.victim.task.predictions(logits) == self.labels).sum())
            each = cross_entropy(logits, self.labels, reduction="none")
            return Losses(each, term(z) if term else 0.0, agreement)

        return losses

    def ascend(
        self,
        injection: Injection,
        box: tuple[float, float],
        steps: int,
        size: float,
        first: int = 0,
    ) -> Injection:
        """Optimise injected features by projected sign ascent, Z ← clip(Z + size·sign ∇L).

        Args:
            injection: The features to start from, and the edges, which stay.
            box: The range of the features.
            steps: The most steps. `EarlyStop` may end the ascent sooner.
            size: The step size.
            first: The injected nodes before this one keep their features.
        """
        losses_at, stop = self.loss_fn(injection), EarlyStop()
        fixed, z = injection.features[:first], injection.features[first:].clamp(*box)
        for _ in range(steps):
            losses = losses_at(torch.cat([fixed, z.requires_grad_()]))
            loss = losses.of_targets.clamp(max=self._max_loss).mean() + losses.homophily
            (gradient,) = torch.autograd.grad(loss, z)
            z = z.detach().add_(gradient.sign_(), alpha=size).clamp_(*box)
            if stop(losses.agreement):
                break
        return Injection(torch.cat([fixed, z]), injection.edges)


class EarlyStop:
    """Says when more than `PATIENCE` steps in a row have brought no lower agreement."""

    def __init__(self) -> None:
        self._lowest, self._since = math.inf, 0

    def __call__(self, agreement: int) -> bool:
        self._since = 0 if agreement < self._lowest else self._since + 1
        self._lowest = min(self._lowest, agreement)
        return self._since > PATIENCE
