"""What an attacker is allowed to see."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn.data.dataset import Dataset
from fgnn.data.splits import Split
from fgnn.graph import Graph

HIDDEN = -1


@dataclass(frozen=True, eq=False)
class Target:
    """A dataset without its test labels.

    Attributes:
        graph: The clean graph.
        labels: [nodes]; `HIDDEN` outside the training and validation nodes.
        split: Which nodes are which.
        num_classes: The number of classes.
        published: As `Dataset.published`.
    """

    graph: Graph
    labels: Tensor
    split: Split
    num_classes: int
    published: str | None

    @staticmethod
    def of(dataset: Dataset) -> "Target":
        split = dataset.split
        known = torch.cat([split.train, split.val])
        labels = torch.full_like(dataset.labels, HIDDEN).index_put((known,), dataset.labels[known])
        return Target(dataset.graph, labels, split, dataset.num_classes, dataset.published)
