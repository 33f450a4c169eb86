"""How far a classifier is from changing its answer."""

import torch
from torch import Tensor


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """[items]: the label's logit minus the best rival's."""
    own = logits.gather(1, labels[:, None]).squeeze(1)
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


def as_logits(output: Tensor) -> Tensor:
    """A model's `output` [items, classes], or its logarithm if it is probabilities."""
    return logarithm(output) if are_probabilities(output) else output


def are_probabilities(output: Tensor) -> bool:
    sums = output.detach().sum(1)
    return bool((output >= 0).all() & ((sums - 1).abs() <= 1e-3).all())


def logarithm(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=1e-30).log()
