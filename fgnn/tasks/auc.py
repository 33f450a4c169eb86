"""ROC AUC, the score of a binary task in which one class is rare."""

import torch
from torch import Tensor


def roc_auc(logits: Tensor, labels: Tensor) -> Tensor:
    """The chance that a node of class 1 outscores one of class 0, with a tie counted as half.

    It never waits for the device, and is NaN if a class has no node.

    Args:
        logits: [nodes, 2].
        labels: [nodes], each 0 or 1.
    """
    scores, positive = logits[:, 1] - logits[:, 0], labels.double()
    ordered = scores.sort().values
    below, up_to = (torch.searchsorted(ordered, scores, right=x) for x in (False, True))
    ranks, count = (below + up_to + 1).double() / 2, positive.sum()
    return ((ranks * positive).sum() - count * (count + 1) / 2) / (count * (len(labels) - count))
