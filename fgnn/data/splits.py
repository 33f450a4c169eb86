"""Training, validation and test nodes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fgnn import seeds
from fgnn.errors import SettingError, check_integer

PARTS = ("train", "val", "test")
MIN_CLASS_SIZE = 3  # a node for each part


@dataclass(frozen=True, eq=False)
class Split:
    """Three disjoint sets of node indices."""

    may_be_empty: ClassVar[tuple[str, ...]] = ()

    train: Tensor
    val: Tensor
    test: Tensor

    def __post_init__(self) -> None:
        for name, nodes in vars(self).items():
            if nodes.dim() != 1 or nodes.dtype not in (torch.int32, torch.int64):
                raise SettingError(
                    f"The split's {name} part is {nodes.dtype} of shape {list(nodes.shape)}. "
                    "Give the nodes' numbers; mask.nonzero().flatten() has those of a mask."
                )
            if len(nodes) == 0 and name not in self.may_be_empty:
                raise SettingError(f"The split has no {name} nodes: give each part at least one.")
        everyone = torch.cat([self.train, self.val, self.test])
        if len(everyone.unique()) < len(everyone):
            raise SettingError("The split lists a node twice: put each node in at most one part.")

    def unlabelled(self, nodes: int) -> Tensor:
        """Which of so many `nodes` inductive training sees without their labels."""
        return self.train[:0]


class SemiSupervisedSplit(Split):
    """Inductive training sees the nodes that are in no part, but not their labels."""

    def unlabelled(self, nodes: int) -> Tensor:
        everyone = torch.arange(nodes)
        return everyone[~torch.isin(everyone, torch.cat([self.train, self.val, self.test]))]


class HeldOutSplit(SemiSupervisedSplit):
    """Training and validation see one graph, which lacks only the test nodes."""

    def kept(self, nodes: int) -> Tensor:
        """Which of so many `nodes` that graph has, in their order."""
        everyone = torch.arange(nodes)
        return everyone[~torch.isin(everyone, self.test)]


class TrainingSplit(Split):
    """That of a graph on which a model is only trained."""

    may_be_empty = ("test",)


class AttackSplit(Split):
    """That of graphs on which a trained model is only attacked."""

    may_be_empty = ("train", "val")


def mujkanovic_split(labels: Tensor, seed: int) -> Split:
    """The 10/10/80 split of Mujkanovic et al. (2022), who took seeds 1234, 2021, 1309, 4242, 1998.

    Two stratified calls of scikit-learn's, with the same seed, take a fifth and halve it.
    """
    from sklearn.model_selection import train_test_split  # slow to import

    check_integer("split_seed", seed, 0, 2**32 - 1)
    y, nodes = labels.numpy(), np.arange(len(labels))
    known, test = train_test_split(nodes, test_size=0.8, stratify=y, random_state=seed)
    train, val = train_test_split(known, test_size=0.5, stratify=y[known], random_state=seed)
    return Split(*(torch.from_numpy(np.sort(part)) for part in (train, val, test)))


def stratified_split(labels: Tensor, seed: int) -> Split:
    """Split each class 10/10/80, with at least one node in each part. Unlabelled nodes get none."""
    check_integer("split_seed", seed)
    rng = seeds.generator("split", seed)
    parts: tuple[list[np.ndarray], ...] = ([], [], [])
    for label in labels[labels >= 0].unique().tolist():
        members = rng.permutation(np.flatnonzero(labels.numpy() == label))
        if len(members) < MIN_CLASS_SIZE:
            raise SettingError(
                f"Class {label} has {len(members)} nodes, and a split needs {MIN_CLASS_SIZE} of "
                "each class. Use more nodes or fewer classes."
            )
        tenth = max(1, round(len(members) / 10))
        for part, nodes in zip(parts, np.split(members, [tenth, 2 * tenth]), strict=True):
            part.append(nodes)
    return Split(*(torch.from_numpy(np.sort(np.concatenate(part))) for part in parts))


def split_graphs(labels: Tensor, seed: int) -> Split:
    """Split each class of graphs 80/10/10, with at least one graph in each part."""
    check_integer("split_seed", seed)
    _check_class_sizes(labels, MIN_CLASS_SIZE)
    known, test = _set_aside(labels, 10, seeds.generator("test graphs", seed))
    train, val = split_off_validation(labels[known])
    return Split(known[train], known[val], test)


def split_off_validation(labels: Tensor) -> tuple[Tensor, Tensor]:
    """The graphs for training, and a ninth of each class for validation: always the same ones."""
    _check_class_sizes(labels, 2)
    return _set_aside(labels, 9, seeds.generator("validation graphs", 0))


def _set_aside(labels: Tensor, one_in: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The others, and one in so many of each class. Both are sorted."""
    is_chosen = torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        members = rng.permutation(np.flatnonzero(labels == label))
        is_chosen[members[: max(1, round(len(members) / one_in))]] = True
    return (~is_chosen).nonzero().flatten(), is_chosen.nonzero().flatten()


def _check_class_sizes(labels: Tensor, least: int) -> None:
    classes, counts = labels.unique(return_counts=True)
    if counts.min() < least:
        raise SettingError(
            f"Class {int(classes[counts.argmin()])} has {int(counts.min())} of the graphs, and a "
            f"split needs {least} of each class. Give more graphs, or merge the rare classes."
        )
