"""Losses for an attack on many nodes at once. An attack raises them."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from fgnn.errors import DivergedError
from fgnn.tasks.margins import margins


class MarginLoss:
    """−mean tanh(margin / τ), which spends nothing on nodes already lost (Geisler et al., 2021).

    τ is half the median margin of the clean predictions, so a model cannot hide its gradient behind
    large logits.

    Args:
        clean_logits: [nodes, classes], before the attack.
        labels: [nodes]: the classes to be lost. By default the clean predictions.
    """

    def __init__(self, clean_logits: Tensor, labels: Tensor | None = None) -> None:
        predicted = clean_logits.argmax(1)
        self.labels = predicted if labels is None else labels.to(predicted.device)
        self.temperature = float(margins(clean_logits, predicted).median()) / 2 or 1.0

    def __call__(self, logits: Tensor) -> Tensor:
        if not logits.isfinite().all():
            raise DivergedError("The model's output is not finite under the attack.")
        return self.of_nodes(logits).mean()

    def of_nodes(self, logits: Tensor) -> Tensor:
        """[nodes]: each node's term."""
        return -(margins(logits, self.labels) / self.temperature).tanh()


class MaskedCrossEntropy(MarginLoss):
    """The cross-entropy of the nodes that are still classified rightly."""

    def of_nodes(self, logits: Tensor) -> Tensor:
        is_right = logits.argmax(1) == self.labels
        return cross_entropy(logits, self.labels, reduction="none") * is_right


class SoftmaxMarginLoss(MarginLoss):
    """The mean of the best rival's probability minus the label's, in softmax(logits · 2/τ)."""

    def of_nodes(self, logits: Tensor) -> Tensor:
        return -margins((2 * logits / self.temperature).softmax(1), self.labels)
