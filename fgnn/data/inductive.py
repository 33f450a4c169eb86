"""The inductive protocols' data, after Zheng et al. (2021) and after Gosch et al. (2023)."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fgnn import seeds
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.splits import SemiSupervisedSplit, Split
from fgnn.errors import SettingError
from fgnn.graph.features import Features, Shifted, dense
from fgnn.graph.sparse import SparseMatrix

MIN_NODES = 10
LABELS_PER_CLASS = 20


def prepare(dataset: Dataset, split_seed: int = 0) -> Dataset:
    """Ready a dataset for inductive training: arctan features, and a split by degree.

    A user's own split is kept. `split_seed` seeds any other.
    """
    graph, split = dataset.graph, dataset.split
    if not dataset.fixed_split:
        labelled = (dataset.labels != UNLABELLED).nonzero().squeeze(1)
        split = degree_split(labelled, graph.count_neighbours()[labelled], split_seed)
    graph = graph.with_features(arctan(graph.x))
    return replace(dataset, graph=graph, split=split, published=None, inductive=True)


def prepare_gosch(dataset: Dataset, split_seed: int = 0) -> Dataset:
    """Ready a dataset for inductive training with few labels, among many unlabelled nodes.

    Each class gives 20 training nodes, 20 validation nodes, and a tenth of its nodes for the test.
    A user's own split is kept.
    """
    if dataset.fixed_split:
        return replace(dataset, split=SemiSupervisedSplit(**vars(dataset.split)), inductive=True)
    rng, labels, classes = seeds.generator("split", split_seed), dataset.labels.numpy(), []
    for label in np.unique(labels[labels != UNLABELLED]):
        members = rng.permutation(np.flatnonzero(labels == label))
        ends = np.cumsum([LABELS_PER_CLASS, LABELS_PER_CLASS, math.ceil(len(members) / 10)])
        if len(members) < ends[-1]:
            raise SettingError(
                f"Class {label} has {len(members)} nodes, and this split needs {ends[-1]} of it. "
                "Use a larger graph, or give the data a split of its own."
            )
        classes.append(np.split(members, ends)[:3])
    parts = (torch.from_numpy(np.sort(np.concatenate(x))) for x in zip(*classes, strict=True))
    return replace(dataset, split=SemiSupervisedSplit(*parts), published=None, inductive=True)


def arctan(x: Features) -> Features:
    """Map features to (2/π)·arctan((x − μ)/σ), with μ and σ taken over all entries.

    Sparse features stay sparse, since all zeros map to one constant.
    """
    values = (x.values if isinstance(x, SparseMatrix) else dense(x)).double()
    count = x.shape[0] * x.shape[1]
    mean = values.sum() / count
    variance = ((values - mean).square().sum() + (count - values.numel()) * mean**2) / count

    def mapped(values: Tensor) -> Tensor:
        return 2 / math.pi * torch.atan((values - mean) / (float(variance.sqrt()) or 1))

    if not isinstance(x, SparseMatrix):
        return mapped(values).to(x.dtype)
    zero = mapped(values.new_zeros(()))
    return Shifted(x.with_values((mapped(values) - zero).to(x.dtype)), float(zero))


def degree_split(nodes: Tensor, degrees: Tensor, seed: int) -> Split:
    """Split 60/10/30, with test nodes equally from a low, a middle and a high band of degree.

    The bands leave out the lowest 5% and the highest 9.5%, which may still train or validate.

    Args:
        nodes: The labelled nodes.
        degrees: The degree of each of them.
        seed: Seeds the draw.
    """
    n, rng = len(nodes), seeds.generator("split", seed)
    if n < MIN_NODES:
        raise SettingError(
            f"The split by degree has no test nodes among {n} labelled ones. It needs "
            f"{MIN_NODES}: use a larger graph, or give the data a split of its own."
        )
    by_degree, skipped = nodes.numpy()[np.argsort(degrees.numpy(), kind="stable")], n // 20
    bands = by_degree[skipped:][: 3 * (3 * (n - skipped) // 10)].reshape(3, -1)
    test = np.concatenate([rng.choice(band, n // 10, replace=False) for band in bands])
    train, val = np.split(rng.permutation(np.setdiff1d(nodes.numpy(), test)), [6 * n // 10])
    return Split(*(torch.from_numpy(np.sort(part)) for part in (train, val, test)))
