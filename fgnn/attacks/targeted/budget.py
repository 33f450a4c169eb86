"""The one check of a targeted attack's threat model, and the graphs that its flips give."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fgnn.attacks.base import ThreatModelError
from fgnn.attacks.modification.flips import Flips, apply_flips, pair_keys
from fgnn.attacks.target import TargetNodes
from fgnn.graph import Graph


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
        if pairs.dim() != 2 or len(pairs) != 2 or pairs.is_floating_point():
            raise ThreatModelError(f"Flips must be integers [2, flips], not {list(pairs.shape)}.")
        for node in pairs[0][~torch.isin(pairs[0], nodes)].tolist():
            raise ThreatModelError(f"A flip must start at a target, and one starts at node {node}.")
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
