"""Losses for an attack on many nodes at once. An attack raises them."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from fgnn.errors import DivergedError
from fgnn.tasks import NODES, Task


class MarginLoss:
    """The mean of 2·harm − 1, for the `task`'s score.

    For the accuracy that is −mean tanh(margin / τ), which spends nothing on nodes already lost
    (Geisler et al., 2021).

    Args:
        clean_logits: [nodes, classes], before the attack.
        labels: [nodes]: the classes to be lost. By default the clean predictions.
        task: Gives the harm.
    """

    def __init__(
        self, clean_logits: Tensor, labels: Tensor | None = None, task: Task = NODES
    ) -> None:
        labels = task.guessed_labels(clean_logits) if labels is None else labels
        self.task, self.harm = task, task.harm(clean_logits, labels.to(clean_logits.device))
        self.labels, self.temperature = self.harm.labels, self.harm.temperature

    def __call__(self, logits: Tensor) -> Tensor:
        if not logits.isfinite().all():
            raise DivergedError("The model's output is not finite under the attack.")
        return self.of_nodes(logits).mean()

    def of_nodes(self, logits: Tensor) -> Tensor:
        """[nodes]: each node's term."""
        return 2 * self.harm(logits) - 1


class MaskedCrossEntropy(MarginLoss):
    """For the accuracy, the cross-entropy of the nodes that are still classified rightly."""

    def of_nodes(self, logits: Tensor) -> Tensor:
        if self.task.metric != "acc":
            return super().of_nodes(logits)
        is_right = self.task.predictions(logits) == self.labels
        return cross_entropy(logits, self.labels, reduction="none") * is_right
