"""What an attacker is allowed to see."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fgnn.attacks.victim import Victim
from fgnn.data.dataset import UNLABELLED, Dataset, fingerprint, graph_tensors
from fgnn.data.splits import Split
from fgnn.errors import SettingError
from fgnn.foreign import copy_of
from fgnn.graph import Graph

CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class TargetNodes:
    """The single nodes at which an attack aims.

    Attributes:
        nodes: [targets], in the order of their turns.
        budgets: [targets]: how many of its own edges each may gain or lose.
        separate: Whether each has its own copy of the graph, or else all share one.
    """

    nodes: Tensor
    budgets: Tensor
    separate: bool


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
        target_nodes: For an attack on single nodes.
    """

    graph: Graph
    labels: Tensor
    split: Split
    num_classes: int
    published: str | None
    inductive: bool = False
    victim: Victim | None = None
    device: torch.device = CPU
    target_nodes: TargetNodes | None = None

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

    def chosen_nodes(self) -> TargetNodes:
        """`target_nodes`, for an attack that needs them."""
        if self.target_nodes is None:
            raise SettingError(
                "The attack aims at single nodes, and the target has none. Call it through "
                "fgnn.attack, or set Target.target_nodes to what select_targets gives."
            )
        return self.target_nodes

    def clone(self) -> "Target":
        """An equal target that shares no memory with this one, not even the victim's weights."""
        labels, split, victim = self.labels.clone(), copy_of(self.split), copy.copy(self.victim)
        if victim is not None:
            victim.model = copy_of(victim.model)
        copied = replace(self, graph=self.graph.clone(), labels=labels, split=split, victim=victim)
        return replace(copied, target_nodes=copy_of(self.target_nodes))

    @property
    def fingerprint(self) -> str:
        """A hash of all that the attacker sees."""
        seen = self.labels, torch.tensor(self.num_classes), *vars(self.split).values()
        words = [fingerprint(*graph_tensors(self.graph), *seen)]
        words += ["inductive"] * self.inductive + ([str(self.victim.key)] if self.victim else [])
        if chosen := self.target_nodes:
            words.append(fingerprint(chosen.nodes, chosen.budgets, torch.tensor(chosen.separate)))
        return " ".join(words)
