"""What an attacker is allowed to see."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fgnn.attacks.victim import Victim
from fgnn.data.dataset import UNLABELLED, Dataset, fingerprint, graph_tensors
from fgnn.data.splits import Split
from fgnn.foreign import copy_of
from fgnn.graph import Graph

CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Target:
    """A dataset without its test labels, unless the attack is defined by them.

    Attributes:
        graph: The clean graph.
        labels: [nodes]; `UNLABELLED` outside the training and validation nodes.
        split: Which nodes are which.
        num_classes: The number of classes.
        published: As `Dataset.published`.
        inductive: As `Dataset.inductive`.
        victim: The trained victim, for a white-box attack.
        device: Where the attack should compute. The tensors here are on the CPU.
    """

    graph: Graph
    labels: Tensor
    split: Split
    num_classes: int
    published: str | None
    inductive: bool = False
    victim: Victim | None = None
    device: torch.device = CPU

    @staticmethod
    def of(
        dataset: Dataset,
        with_test_labels: bool = False,
        victim: Victim | None = None,
        device: torch.device = CPU,
    ) -> "Target":
        """The attacker's view of `dataset`, with the trained `victim` if it is a white box."""
        split, labels = dataset.split, dataset.labels
        if not with_test_labels:
            known = torch.cat([split.train, split.val])
            labels = torch.full_like(labels, UNLABELLED).index_put((known,), labels[known])
        return Target(
            dataset.graph,
            labels,
            split,
            dataset.num_classes,
            dataset.published,
            dataset.inductive,
            victim,
            device,
        )

    def clone(self) -> "Target":
        """An equal target that shares no memory with this one, not even the victim's weights."""
        labels, split, victim = self.labels.clone(), copy_of(self.split), copy.copy(self.victim)
        if victim is not None:
            victim.model = copy_of(victim.model)
        return replace(self, graph=self.graph.clone(), labels=labels, split=split, victim=victim)

    @property
    def fingerprint(self) -> str:
        """A hash of all that the attacker sees."""
        seen = self.labels, torch.tensor(self.num_classes), *vars(self.split).values()
        words = [fingerprint(*graph_tensors(self.graph), *seen)]
        words += ["inductive"] * self.inductive + ([str(self.victim.key)] if self.victim else [])
        return " ".join(words)
