"""The attacker flips the edges of single nodes, each of which has a budget of its own."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.graph.pairs import pair_keys
from fgnn.threats.edges import Flips, FlipThreat, apply_flips, check_shape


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
class FlipsAtTargets(FlipThreat):
    """Target u may gain or lose `flips` + ⌊`degree_share`·deg(u)⌋ of its own edges.

    Attributes:
        targets: The nodes with their budgets. A rule may need a training to choose them, so until
            the attack runs this is None, and `largest` stands in for the budget.
        largest: The most flips that any one node could have.
    """

    kind, setting, unit = "targets", "flips", "flips for each target"

    flips: int | None
    degree_share: float | None
    separate: bool
    largest: int
    targets: TargetNodes | None = None

    @property
    def budget(self) -> int:
        return self.largest if self.targets is None else int(self.targets.budgets.sum())

    def apply(self, graph: Graph, perturbation: Flips) -> Graph:
        return self.checked(graph, perturbation).together()

    def checked(self, graph: Graph, flips: Flips) -> "TargetedFlips":
        """The `flips` by their targets."""
        assert self.targets is not None
        return TargetedFlips(graph, self.targets, flips.pairs.cpu())

    def constraints(self) -> dict[str, Any]:
        return {"degree_share": self.degree_share, "separate": self.separate}


@dataclass(frozen=True)
class TargetedFlips:
    """Flips `pairs` [2, flips] of the `clean` graph, each with its one of the `targets` first.

    Making one checks that each target keeps to its own edges and its own budget.
    """

    clean: Graph
    targets: TargetNodes
    pairs: Tensor

    def __post_init__(self) -> None:
        pairs, nodes = self.pairs, self.targets.nodes
        check_shape(pairs)
        if strays := pairs[0][~torch.isin(pairs[0], nodes)].tolist():
            raise ThreatModelError(
                f"A flip must start at a target, and one starts at node {strays[0]}."
            )
        for node, budget in zip(nodes.tolist(), self.targets.budgets.tolist(), strict=True):
            partners = self.partners(node)
            if len(partners) > budget:
                raise ThreatModelError(
                    f"The attack spends {len(partners)} flips on node {node}, of its {budget}."
                )
            if len(partners.unique()) < len(partners):
                raise ThreatModelError("The attack flips a pair twice.")
        self.together()

    @property
    def has_copies(self) -> bool:
        """Whether each target is scored on the clean graph with no flips but its own."""
        return self.targets.separate or self.pairs.shape[1] == 0

    def partners(self, node: int) -> Tensor:
        """The other ends of the flips that the target `node` has paid for."""
        return self.pairs[1][self.pairs[0] == node]

    def copy_for(self, node: int) -> Graph:
        """The clean graph with the flips of this one target."""
        own = self.pairs[:, self.pairs[0] == node]
        return apply_flips(self.clean, Flips(own), own.shape[1])

    def together(self) -> Graph:
        """The graph with all flips. Two targets with their own copies may have made the same."""
        pairs, n = self.pairs, self.clean.num_nodes
        if self.targets.separate and ((pairs >= 0) & (pairs < n)).all():
            keys = pair_keys(pairs, n).unique()
            pairs = torch.stack([keys // n, keys % n])
        return apply_flips(self.clean, Flips(pairs), pairs.shape[1])
