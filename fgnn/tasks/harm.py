"""How much of a score each item has lost, which is what an attack raises.

A score is flat almost everywhere, so a search needs a stand-in that also sees an item come closer
to being lost. The mean over the items follows 1 − score.
"""

import torch
from torch import Tensor

from fgnn.tasks.margins import margins

QUANTILES = 32  # stand for the scores of a class
BANDWIDTH = 0.1  # of the spread of the scores


class Harm:
    """For the accuracy: an item is lost when its margin is negative.

    Args:
        reference: [items, classes]: the logits before the attack. Half their median margin is the
            `temperature` τ, so a model cannot hide its gradient behind large logits.
        labels: [items].
        weights: [items], with a mean of 1: what each counts for in the score.
    """

    def __init__(self, reference: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        self.labels = labels.to(reference.device)
        self.weights = reference.new_ones(len(labels)) if weights is None else weights.to(reference)
        median = margins(reference.detach(), reference.argmax(1)).median()
        self.temperature = torch.where(median > 0, median / 2, 1)

    def __call__(self, logits: Tensor) -> Tensor:
        """[items]: (1 − tanh(margin / τ)) / 2 times the weight, which has a gradient."""
        return self.weights * (1 - (margins(logits, self.labels) / self.temperature).tanh()) / 2

    def steps(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The score as a staircase in each item's margin, for a search without gradients.

        Args:
            logits: [items, classes]: those around which the staircase is exact.

        Returns:
            The margins [items, steps] below which an item loses another equal share of its weight,
            sorted, and those weights [items].
        """
        return logits.new_zeros(len(logits), 1), self.weights


class RankHarm(Harm):
    """For the ROC AUC: an item has lost the share of the other class that outranks it."""

    def __init__(self, reference: Tensor, labels: Tensor) -> None:
        super().__init__(reference, labels, balanced_weights(labels))
        spread = (reference[:, 1] - reference[:, 0]).detach().std(correction=0)
        self.bandwidth = torch.where(spread > 0, BANDWIDTH * spread, 1)
        self._members = [(self.labels == label).nonzero().squeeze(1) for label in (0, 1)]

    def __call__(self, logits: Tensor) -> Tensor:
        ahead = self.steps(logits.detach())[0] - margins(logits, self.labels)[:, None]
        return self.weights * (ahead / self.bandwidth).sigmoid().mean(1)

    def steps(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        # Two items of different classes tie where their margins have opposite signs.
        opposite = -margins(logits, self.labels)
        middles = (torch.arange(QUANTILES, device=logits.device) + 0.5) / QUANTILES
        of_class = [opposite[x].sort().values[(middles * len(x)).long()] for x in self._members]
        return torch.stack(of_class)[1 - self.labels], self.weights


def balanced_weights(labels: Tensor) -> Tensor:
    """[items], with a mean of 1, and the same sum in each class."""
    counts = labels.bincount()
    return len(labels) / (counts[labels] * counts.count_nonzero())
