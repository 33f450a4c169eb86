"""The labelled items from which a model learns. They hold no test label."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn.data.splits import Split
from fgnn.graph import Graph, Graphs
from fgnn.tasks.base import Task
from fgnn.tasks.nodes import NODES


@dataclass(frozen=True)
class Examples:
    """Some nodes of a graph, the labels of those nodes only, and the task that they pose.

    Of `Graphs`, the `nodes` are the numbers of graphs.
    """

    graph: Graph
    nodes: Tensor
    labels: Tensor
    task: Task = NODES

    @staticmethod
    def select(graph: Graph, nodes: Tensor, labels: Tensor, task: Task = NODES) -> "Examples":
        """Take `nodes` and their entries of `labels` to the graph's device."""
        return Examples(graph, nodes.to(graph.device), labels[nodes].to(graph.device), task)

    def on(self, graph: Graph) -> "Examples":
        """The same nodes in another version of the graph, which may be on another device."""
        return Examples(graph, self.nodes.to(graph.device), self.labels.to(graph.device), self.task)

    def batches(self, size: int) -> Iterator["Examples"]:
        """The examples of `Graphs` in a new random order, in even batches of about that `size`."""
        assert isinstance(self.graph, Graphs)
        order = torch.randperm(len(self.nodes)).to(self.nodes.device)
        # None is left with a single graph, on which a batch norm cannot train.
        for places in order.tensor_split(max(1, len(order) // size)):
            graphs, items = self.graph.take(self.nodes[places]), torch.arange(len(places))
            yield Examples(graphs, items.to(graphs.device), self.labels[places], self.task)

    def clone(self) -> "Examples":
        """Equal examples that share no memory with these."""
        return Examples(self.graph.clone(), self.nodes.clone(), self.labels.clone(), self.task)


def examples_of(
    graph: Graph, split: Split, labels: Tensor, inductive: bool = False, task: Task = NODES
) -> tuple[Examples, Examples]:
    """The training examples and the validation examples of a `split`, given all nodes' `labels`.

    Inductive training sees the graph among the training nodes, and its validation that among the
    training and validation nodes. Both also have the split's `unlabelled` nodes. Of `Graphs`, each
    sees only its own graphs.
    """
    if isinstance(graph, Graphs):
        training, validation = (
            Examples.select(graph.take(x), torch.arange(len(x)), labels[x], task)
            for x in (split.train, split.val)
        )
        return training, validation
    if not inductive:
        training, validation = (
            Examples.select(graph, x, labels, task) for x in (split.train, split.val)
        )
        return training, validation
    seen = torch.cat([split.train, split.unlabelled(graph.num_nodes)])
    known = torch.cat([seen, split.val])
    smaller, larger = (graph.subgraph(x.to(graph.device)) for x in (seen, known))
    return (
        Examples.select(smaller, torch.arange(len(split.train)), labels[known], task),
        Examples.select(larger, torch.arange(len(seen), len(known)), labels[known], task),
    )
