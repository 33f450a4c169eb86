"""Losses for an attack on many nodes at once."""

import torch
from torch import Tensor


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """[nodes]: the label's logit minus the best rival's."""
    own = logits.gather(1, labels[:, None]).squeeze(1)
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


def tanh_margin(logits: Tensor, labels: Tensor) -> Tensor:
    """−mean tanh(margin), which spends nothing on nodes already lost (Geisler et al., 2021)."""
    return -margins(logits, labels).tanh().mean()
