"""Hide the attacked nodes in training, so that no model can learn its answers for them by heart.

The idea is that of Gosch et al. (2023). Here the split stays the data's own.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fgnn import seeds
from fgnn.data.dataset import Dataset
from fgnn.data.splits import PARTS, HeldOutSplit, Split, TrainingSplit
from fgnn.errors import NotApplicableError, check_choice, check_integer
from fgnn.graph import Graph

HIDDEN = 10  # at most one in so many nodes, which leaves the training graph much as it was


def hold_out(dataset: Dataset, seed: int, part: str = "test") -> Dataset:
    """The same graph, whose test nodes are some *targets* that training does not see.

    Args:
        dataset: The data with its own split.
        seed: Of the draw, in which each class keeps its share.
        part: Whose nodes are drawn. With `val` those are at most half of the validation nodes,
            and the data's own test nodes lose their labels: such a run may choose a setting.
    """
    check_integer("seed", seed)
    check_choice("part", part, ("test", "val"))
    own, labels, nodes = dataset.split, dataset.labels, dataset.graph.num_nodes
    if dataset.has_graphs:  # training sees no test graph anyway
        return dataset if part == "test" else _with_validation_graphs_tested(dataset, seed)
    available = len(own.test) if part == "test" else len(own.val) // 2
    if (count := min(available, nodes // HIDDEN)) == 0:
        raise NotApplicableError(
            f"No target can be hidden among {nodes} nodes, of which {len(getattr(own, part))} are "
            f"in the {part} part. Use a graph of at least {HIDDEN} nodes, with more in that part."
        )
    rng = seeds.generator(f"holdout {part}", seed)
    targets = _drawn_by_class(getattr(own, part).long().sort().values, labels, count, rng)
    split = HeldOutSplit(own.train, own.val[~torch.isin(own.val, targets)], targets)
    if part == "val":
        labels = dataset.known_labels
    return replace(
        dataset,
        graph=_with_masks(dataset.graph, split),
        labels=labels,
        split=split,
        drawn_from=dataset.drawn_from or own,
        published=None,
        inductive=True,
    )


def _with_validation_graphs_tested(dataset: Dataset, seed: int) -> Dataset:
    own, rng = dataset.split, seeds.generator("holdout val", seed)
    if len(own.val) < 2:
        raise NotApplicableError("A single validation graph cannot be halved. Give more.")
    targets = _drawn_by_class(own.val.long(), dataset.labels, len(own.val) // 2, rng)
    split = Split(own.train, own.val[~torch.isin(own.val, targets)], targets)
    return replace(dataset, labels=dataset.known_labels, split=split, drawn_from=own)


def _drawn_by_class(nodes: Tensor, labels: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """So many of `nodes`, sorted. Each class has its share, and one if there is room for that."""
    members = [rng.permutation(nodes[labels[nodes] == x].numpy()) for x in labels[nodes].unique()]
    # Sainte-Laguë's apportionment: the k-th node of a class of n has its turn at (k + ½) / n.
    turns = [np.append(-len(x), (np.arange(1, len(x)) + 0.5) / len(x)) for x in members]
    first = np.concatenate(turns).argsort(kind="stable")[:count]
    return torch.from_numpy(np.sort(np.concatenate(members)[first]))


def _with_masks(graph: Graph, split: Split) -> Graph:
    """A user's model reads the masks and the known labels from its data, so they follow `split`."""
    if (own := graph.attributes) is None:
        return graph
    nodes, others = dict(own.nodes), dict(own.others)
    for part in PARTS:
        if (name := f"{part}_mask") in nodes or others.pop(name, None) is not None:
            nodes[name] = torch.isin(torch.arange(graph.num_nodes), getattr(split, part))
    if "y" in nodes:
        nodes["y"] = nodes["y"].index_fill(0, split.test, 0)
    return replace(graph, attributes=replace(own, nodes=nodes, others=others))


def without_targets(
    graph: Graph, split: HeldOutSplit, labels: Tensor
) -> tuple[Graph, Split, Tensor]:
    """What training sees of `graph`, `split` and `labels` [nodes], renumbered in their order."""
    kept = split.kept(graph.num_nodes)
    train, val = (torch.searchsorted(kept, x.long()) for x in (split.train, split.val))
    return graph.subgraph(kept.to(graph.device)), TrainingSplit(train, val, kept[:0]), labels[kept]
