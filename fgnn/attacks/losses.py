"""Losses for an attack on many nodes at once."""

import torch
from torch import Tensor

from fgnn.errors import DivergedError


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """[nodes]: the label's logit minus the best rival's."""
    own = logits.gather(1, labels[:, None]).squeeze(1)
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


class MarginLoss:
    """−mean tanh(margin / τ), which spends nothing on nodes already lost (Geisler et al., 2021).

    The margins are those of the clean predictions, and τ is half their clean median. So a model
    cannot hide its gradient behind large logits.
    """

    def __init__(self, clean_logits: Tensor) -> None:
        self.labels = clean_logits.argmax(1)
        self.temperature = float(margins(clean_logits, self.labels).median()) / 2 or 1.0

    def __call__(self, logits: Tensor) -> Tensor:
        if not logits.isfinite().all():
            raise DivergedError("The model's output is not finite under the attack.")
        return -(margins(logits, self.labels) / self.temperature).tanh().mean()
