"""How far a classifier is from changing its answer."""

import torch
from torch import Tensor


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """[items]: the label's logit minus the best rival's."""
    own = logits.gather(1, labels[:, None]).squeeze(1)
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


def as_logits(output: Tensor) -> Tensor:
    """A model's `output` [items, classes], or its logarithm if it is probabilities."""
    sums = output.detach().sum(1)
    if (output < 0).any() or not torch.allclose(sums, torch.ones_like(sums), atol=1e-3):
        return output
    return output.clamp(min=1e-30).log()
