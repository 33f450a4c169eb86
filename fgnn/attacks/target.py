"""What an attacker is allowed to see."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fgnn.data.dataset import Dataset
from fgnn.data.splits import Split
from fgnn.errors import SettingError
from fgnn.foreign import copy_of, digest
from fgnn.graph import Graph
from fgnn.graph.fingerprint import fingerprint, graph_tensors
from fgnn.tasks import NODES, Task
from fgnn.threats.targets import TargetNodes
from fgnn.training.victim import Victim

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
        target_nodes: For an attack on single nodes.
        stage: `evasion`, or `poisoning` if the victim will be trained anew on the attacked graph.
        task: What the victim predicts.
        victim_key: Differs between victims that differ. Without one, no attack on it is cached.
        seed: The attack's, so that an ensemble can run other attacks as they would run alone.
        node_ids: As `Dataset.node_ids`.
        code: Stands for the code of a user's attack.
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
    stage: str = "evasion"
    task: Task = NODES
    victim_key: str | None = None
    seed: int = 0
    node_ids: tuple[str, ...] = ()
    code: str = ""

    @staticmethod
    def of(
        dataset: Dataset,
        with_test_labels: bool = False,
        victim: Victim | None = None,
        device: torch.device = CPU,
    ) -> "Target":
        """The attacker's view of `dataset`, with the trained `victim` if it is a white box."""
        return Target(
            dataset.graph,
            dataset.labels if with_test_labels else dataset.known_labels,
            dataset.split,
            dataset.num_classes,
            dataset.published,
            dataset.inductive,
            victim,
            device,
            node_ids=dataset.node_ids,
        )

    def outputs(self, attacked: Graph) -> Tensor:
        """The victim's answer on the `attacked` graph, exactly as the protocol will score it."""
        if self.victim is None:
            raise SettingError("A white-box attack needs a victim, and the target has none.")
        victim = self.victim.refit(attacked) if self.stage == "poisoning" else self.victim
        return victim.outputs(attacked)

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
        labels, split = self.labels.clone(), copy_of(self.split)
        victim = None if self.victim is None else self.victim.copy()
        copied = replace(self, graph=self.graph.clone(), labels=labels, split=split, victim=victim)
        return replace(copied, target_nodes=copy_of(self.target_nodes))

    @property
    def fingerprint(self) -> str:
        """A hash of all that the attacker sees."""
        seen = self.labels, torch.tensor(self.num_classes), *vars(self.split).values()
        words = [fingerprint(*graph_tensors(self.graph), *seen)]
        words += map(str, [self.inductive, self.task.describe(), self.code, digest(self.node_ids)])
        if self.victim is not None:
            words += [str(self.victim_key), self.stage]
        if chosen := self.target_nodes:
            words.append(fingerprint(chosen.nodes, chosen.budgets, torch.tensor(chosen.separate)))
        return " ".join(words)
