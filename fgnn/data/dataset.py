"""A graph with its labels and its split."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from fgnn.data.leaks import telltale_feature
from fgnn.data.matrices import to_scipy
from fgnn.data.splits import Split
from fgnn.errors import SettingError
from fgnn.graph import Graph, Graphs
from fgnn.graph.features import Shifted
from fgnn.graph.fingerprint import fingerprint, graph_tensors

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a dataset's `_target_` returns.

    Attributes:
        graph: Without self-loops, on the CPU. Symmetric, unless it is `directed`. If it is
            `Graphs`, the labels and the split are those of the graphs.
        labels: [nodes], numbered from 0; `UNLABELLED` for a node that is in no part of the split.
        split: The training, validation and test nodes.
        generated: Whether the graph is made up. All output says so.
        published: The name under which attacks on this very graph and split are published.
        fixed_split: Whether the split came with the user's data. Every protocol then keeps it.
        inductive: Whether training sees only a part of the graph, which the split names.
        feature_names: For messages, if the features have names.
        node_ids: What the user's file calls each node. Empty if that is its number from 0.
        drawn_from: The data's own split, if a protocol has drawn `split` from that.
    """

    graph: Graph
    labels: Tensor
    split: Split
    generated: bool = False
    published: str | None = None
    fixed_split: bool = False
    inductive: bool = False
    feature_names: tuple[str, ...] = ()
    node_ids: tuple[str, ...] = ()
    drawn_from: Split | None = None

    def __post_init__(self) -> None:
        if not self.has_graphs:
            _check_simple(self.graph)
        _check_labels(self.labels, self.split, self.graph.num_items)

    @property
    def has_graphs(self) -> bool:
        """Whether whole graphs are classified, or else the nodes of one."""
        return isinstance(self.graph, Graphs)

    def clone(self) -> "Dataset":
        """An equal dataset that shares no memory with this one."""
        split = copy.deepcopy(self.split)
        return replace(self, graph=self.graph.clone(), labels=self.labels.clone(), split=split)

    @property
    def known_labels(self) -> Tensor:
        """`labels`, with `UNLABELLED` outside the training and validation nodes."""
        known = torch.cat([self.split.train, self.split.val])
        return torch.full_like(self.labels, UNLABELLED).index_put((known,), self.labels[known])

    @cached_property
    def num_classes(self) -> int:
        # A few graphs that are only attacked may all be of class 0.
        return max(int(self.labels.max()) + 1, 2 * self.has_graphs)

    @cached_property
    def warnings(self) -> list[str]:
        """Reasons to doubt any accuracy on this data."""
        if self.generated or self.published or self.has_graphs:
            return []
        x = self.graph.x.sparse if isinstance(self.graph.x, Shifted) else self.graph.x
        if (feature := telltale_feature(to_scipy(x), self.labels.numpy())) is None:
            return []
        name = repr(self.feature_names[feature]) if self.feature_names else feature
        return [
            f"The feature {name} gives the label away, so a model needs no edges and seems more "
            "robust than it is. If it was made from the label, leave it out."
        ]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """A user's own split is part of their data, so that no report pools two of them."""
        split, own = (list(vars(x).values()) for x in (self.split, self.drawn_from or self.split))
        data = fingerprint(
            *graph_tensors(self.graph), self.labels, *(own if self.fixed_split else ())
        )
        if self.drawn_from is None:
            return {"data": data, "split": fingerprint(*split)}
        return {"data": data, "split": fingerprint(*split, *own), "drawn_from": fingerprint(*own)}


def _check_simple(graph: Graph) -> None:
    """Attacks and filters rebuild a graph from its `pairs`, and would lose all else."""
    row, col = graph.adjacency.pattern.row, graph.adjacency.pattern.col
    fault: str | None
    if (row == col).any():
        fault = "self-loops"
    elif ((row.diff() == 0) & (col.diff() == 0)).any():
        fault = "repeated edges"
    elif graph.directed or not (fault := graph.adjacency.asymmetry()):
        return
    raise SettingError(
        f"The dataset's graph has {fault}. Build it with Graph.undirected, from pairs of two "
        "different nodes, each given once."
    )


def _check_labels(labels: Tensor, split: Split, nodes: int) -> None:
    if labels.shape != (nodes,) or labels.dtype != torch.long:
        raise SettingError(
            f"The dataset's labels are {labels.dtype} of shape {list(labels.shape)}. "
            f"Give one torch.long for each of the {nodes:,} nodes."
        )
    for part, members in vars(split).items():
        if ((members < 0) | (members >= nodes)).any() or (labels[members] < 0).any():
            raise SettingError(
                f"The split has a {part} node that is unlabelled, or not in the graph. "
                f"List only nodes from 0 to {nodes - 1} that have a label."
            )
