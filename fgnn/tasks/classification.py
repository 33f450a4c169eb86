"""Classification, whatever the items are."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgnn.tasks.auc import roc_auc
from fgnn.tasks.base import Task
from fgnn.tasks.harm import Harm, RankHarm, balanced_weights
from fgnn.tasks.margins import margins

RARE = 0.1  # the share that is guessed for a class which is never predicted


@dataclass(frozen=True)
class Classification(Task):
    """One class for each item, from logits [items, classes].

    Its metrics are the accuracy `acc`, and with two classes the ROC AUC `auc`. The `metric` may
    also be `balanced_acc`, the mean recall of the classes that are there.
    """

    metric: str = "acc"

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(outputs, labels)

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def guessed_labels(self, outputs: Tensor) -> Tensor:
        predicted = self.predictions(outputs)
        if self.metric != "auc" or len(predicted.unique()) > 1:
            return predicted
        # A detector may rank well and still flag nobody. An AUC needs both classes.
        doubtful = margins(outputs, predicted).argsort()[: max(1, int(RARE * len(predicted)))]
        return predicted.index_put((doubtful,), 1 - predicted[doubtful])

    def margins(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return margins(outputs, labels)

    def harm(self, clean_outputs: Tensor, labels: Tensor) -> Harm:
        if self.metric == "auc" and len(labels.unique()) == 2:
            return RankHarm(clean_outputs, labels)
        weights = balanced_weights(labels) if self.metric == "balanced_acc" else None
        return Harm(clean_outputs, labels, weights)

    def measure(self, metric: str, outputs: Tensor, labels: Tensor) -> Tensor:
        if metric == "auc":
            return roc_auc(outputs, labels)
        is_right = (self.predictions(outputs) == labels).double()
        if metric != "balanced_acc":
            return is_right.sum() / len(labels)
        zeros = is_right.new_zeros(outputs.shape[1])
        counts = zeros.index_add(0, labels, torch.ones_like(is_right))
        return (zeros.index_add(0, labels, is_right) / counts).nanmean()

    def metric_names(self, labels: Tensor, classes: int) -> list[str]:
        names = ["acc", "auc"] if classes == len(labels.unique()) == 2 else ["acc"]
        if self.metric == "balanced_acc":
            names.append(self.metric)
        return sorted(names, key=lambda name: name != self.metric)
