"""Node classification."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fgnn.graph import Graph
from fgnn.models import logits_of
from fgnn.tasks.auc import roc_auc
from fgnn.tasks.base import Task
from fgnn.tasks.margins import margins


@dataclass(frozen=True)
class NodeClassification(Task):
    """One class for each node, from logits [nodes, classes].

    Its metrics are the accuracy `acc`, and with two classes the ROC AUC `auc`.
    """

    name = "nodes"

    metric: str = "acc"

    def outputs(self, model: nn.Module, graph: Graph, items: Tensor | None = None) -> Tensor:
        return logits_of(model, graph, items)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(outputs, labels)

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def margins(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return margins(outputs, labels)

    def measure(self, metric: str, outputs: Tensor, labels: Tensor) -> Tensor:
        if metric == "auc":
            return roc_auc(outputs, labels)
        return (self.predictions(outputs) == labels).double().sum() / len(labels)

    def metric_names(self, labels: Tensor, classes: int) -> list[str]:
        names = ["acc", "auc"] if classes == len(labels.unique()) == 2 else ["acc"]
        return sorted(names, key=lambda name: name != self.metric)


NODES = NodeClassification()
