"""The contract of a task. Training, attacks and protocols score a model only through this."""

from typing import ClassVar

from torch import Tensor, nn

from fgnn.graph import Graph
from fgnn.tasks.harm import Harm


class Task:
    """What is predicted for each *item*, such as a node, and by which metrics that is judged.

    Attributes:
        name: The items, as a result records them.
        metric: The name of the score, which is the higher the better. A result has it as
            `test_METRIC`, `val_METRIC` and so on.
    """

    name: ClassVar[str]
    metric: str

    def outputs(self, model: nn.Module, graph: Graph, items: Tensor | None = None) -> Tensor:
        """The model's answer for `items`, by default for all: a row for each."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """What validation measures, and what a model without a loss of its own is trained on."""
        raise NotImplementedError

    def predictions(self, outputs: Tensor) -> Tensor:
        """[items]: the labels that the `outputs` stand for."""
        raise NotImplementedError

    def guessed_labels(self, outputs: Tensor) -> Tensor:
        """[items]: what an attacker without the labels takes for them."""
        return self.predictions(outputs)

    def margins(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """[items]: positive where the prediction is right. Attacks lower them."""
        raise NotImplementedError

    def harm(self, clean_outputs: Tensor, labels: Tensor) -> Harm:
        """A function from these items' outputs to how much of the score each has lost."""
        return Harm(clean_outputs, labels)

    def measure(self, metric: str, outputs: Tensor, labels: Tensor) -> Tensor:
        """One metric, as a scalar in double precision. It never waits for the device."""
        raise NotImplementedError

    def metric_names(self, labels: Tensor, classes: int) -> list[str]:
        """The metrics that items with these `labels` have, of so many `classes`: `metric` first."""
        return [self.metric]

    def metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """All metrics that these items have. The first is the score."""
        names = self.metric_names(labels, outputs.shape[-1])
        return {name: float(self.measure(name, outputs, labels)) for name in names}

    def score(self, outputs: Tensor, labels: Tensor) -> float:
        return float(self.measure(self.metric, outputs, labels))

    def describe(self) -> dict[str, str]:
        """As a result stores it."""
        return {"name": self.name, "metric": self.metric}
