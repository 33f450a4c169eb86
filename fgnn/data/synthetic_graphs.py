"""A generated set of small graphs, for runs without a download."""

import numpy as np
import torch
from torch.nn.functional import one_hot

from fgnn import seeds
from fgnn.data.dataset import Dataset
from fgnn.data.splits import split_graphs
from fgnn.errors import check_integer
from fgnn.graph import Graphs

# For each class: the shares of the kinds of node, and the chance that a node is of its parent's.
KINDS = (0.35, 0.25, 0.2, 0.2), (0.2, 0.2, 0.25, 0.35)
LIKENESS = 0.7, 0.0
BONDS = 2


def generate(graphs: int = 300, nodes: int = 12, seed: int = 0, split_seed: int = 0) -> Dataset:
    """Random trees with one more edge, four kinds of node and two of edge, in two classes.

    In class 0 neighbours tend to be of one kind. The kinds' shares differ a little too, so a model
    that reads no edge beats chance.

    Args:
        graphs: How many there are.
        nodes: Their mean size. Each has from half as many to half as many more.
        seed: Of the graphs.
        split_seed: Of the split, which is 80/10/10 within each class.
    """
    check_integer("graphs", graphs, 6, 100_000)
    check_integer("nodes", nodes, 6, 1000)
    check_integer("seed", seed)
    rng, labels = seeds.generator("graphs", seed), torch.arange(graphs) % 2
    sizes = rng.integers(nodes // 2, nodes + nodes // 2 + 1, graphs)
    drawn = [_graph(size, int(label), rng) for size, label in zip(sizes, labels, strict=True)]
    starts = sizes.cumsum() - sizes
    kinds = torch.from_numpy(np.concatenate([kinds for kinds, _ in drawn]))
    pairs = torch.from_numpy(np.hstack([x + at for (_, x), at in zip(drawn, starts, strict=True)]))
    bonds = one_hot(torch.from_numpy(rng.integers(BONDS, size=pairs.shape[1])), BONDS).float()
    whole = Graphs.join(
        torch.from_numpy(sizes),
        torch.cat([pairs, pairs.flip(0)], 1),
        {"x": one_hot(kinds, len(KINDS[0])).float()},
        {"edge_attr": bonds.repeat(2, 1)},
    )
    return Dataset(whole, labels, split_graphs(labels, split_seed), generated=True)


def _graph(size: int, label: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The kinds [size] of its nodes, and its edges [2, size]."""
    kinds, children = rng.choice(len(KINDS[label]), size, p=KINDS[label]), np.arange(1, size)
    parents = rng.integers(np.maximum(children - 3, 0), children)
    for child, parent in zip(children, parents, strict=True):
        if rng.random() < LIKENESS[label]:
            kinds[child] = kinds[parent]
    closing = rng.choice(np.setdiff1d(np.arange(size - 1), parents[-1:]))
    return kinds, np.stack([np.append(parents, closing), np.append(children, size - 1)])
