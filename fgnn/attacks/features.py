"""PGD on the node features (Madry et al., 2018), which is the threat of the paper's Theorem 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.target import Target
from fgnn.errors import check_choice, check_integer, check_number
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.threats.features import NORMS, FeatureShift

BYTES_PER_FEATURE = 28  # the features, the shift, its gradient and what a step makes of them


@dataclass(frozen=True, kw_only=True)
class FeatureAttack(ModelAttack):
    """PGD on the node features (Madry et al., 2018), against a trained model.

    It raises a margin loss by shifting every node's features within a ball around them. The edges
    stay. It also takes `ModelAttack`'s settings.

    Attributes:
        epsilon: The ball's radius ε, for each node.
        norm: The ball's norm: `linf` or `l2`.
        steps: The number of steps, each of size 2.5 ε / steps.
    """

    can_poison = False
    memory_advice = "It holds dense features: take PRBCD() in its place"

    epsilon: float = 0.01
    norm: str = "linf"
    steps: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("epsilon", self.epsilon)
        check_choice("norm", self.norm, NORMS)
        check_integer("steps", self.steps, 1)

    def threat_model(self, target: Target) -> FeatureShift:
        return FeatureShift(self.epsilon, self.norm)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        entries = target.graph.num_nodes * target.graph.num_features
        require_memory(BYTES_PER_FEATURE * entries, "FeatureAttack()", "PRBCD()", target.device)
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Tensor:
        """Return the shift to add to the features, [nodes, features]."""
        victim = self.attacked_model(target, rng)
        clean, targets = target.graph.to(victim.device), self.targets(target).to(victim.device)
        with victim.frozen():
            loss = MarginLoss(victim.logits(clean, targets), self.known_labels(target))
            return self.against(lambda graph: loss(victim.logits(graph, targets)), clean).cpu()

    def against(self, loss: Callable[[Graph], Tensor], clean: Graph) -> Tensor:
        """Ascend on `loss` from the graph `clean`, and return the last shift, [nodes, features]."""
        shift, size = torch.zeros_like(clean.dense_x), 2.5 * self.epsilon / self.steps
        for _ in range(self.steps):
            x = (clean.dense_x + shift).requires_grad_()
            (gradient,) = torch.autograd.grad(loss(clean.with_features(x)), x)
            if self.norm == "linf":
                shift.add_(gradient.sign_(), alpha=size).clamp_(-self.epsilon, self.epsilon)
            else:
                shift.add_(_unit_rows(gradient), alpha=size).renorm_(2, 0, self.epsilon)
        return shift


def _unit_rows(x: Tensor) -> Tensor:
    """Rows of length 1, however tiny they were. A row of zeros stays."""
    x = x / x.abs().amax(1, keepdim=True).clamp(min=torch.finfo(x.dtype).tiny)
    length: Tensor = x.norm(dim=1, keepdim=True)
    return x / length.clamp(min=1)
