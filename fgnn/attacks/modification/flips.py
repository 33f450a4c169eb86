"""The contract of an edge-flipping attack, and the one check of its threat model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.base import Attack, ThreatModelError
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, check_number
from fgnn.graph import Graph


@dataclass(frozen=True)
class Flips:
    """Unordered node `pairs` [2, flips], each of which gains an edge or loses the one it has.

    `notes` are plain values for the result's record. Those under `flags` become its warnings.
    """

    pairs: Tensor
    source: str = "computed"
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FlipAttack(Attack):
    """An attack that may flip Δ = ⌊rate·m⌋ pairs, where m counts the clean undirected edges."""

    cache_ignore: ClassVar[tuple[str, ...]] = ("source",)

    rate: float

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 0, 1)

    def budget(self, graph: Graph) -> int:
        # In decimals, as the rate was typed: 0.29 · 100 is 28.999… in floating point.
        return math.floor(Fraction(str(self.rate)) * graph.pairs.shape[1])

    def stored(self, target: Target) -> Flips | None:
        """Published flips that take the place of computing any."""
        return None

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        """Choose the flips. It is not called with a budget of 0."""
        raise NotImplementedError

    def check_budget(self, admissible: int, graph: Graph) -> None:
        """Refuse a budget above the `admissible` pairs that this attack may flip."""
        if self.budget(graph) > admissible:
            raise SettingError(
                f"rate={self.rate} asks for {self.budget(graph):,} flips, but this attack "
                f"can flip only {admissible:,} pairs of this graph. Lower `rate`."
            )


@dataclass(frozen=True)
class GreedyAttack(FlipAttack):
    """An attack whose flips at a lower rate are the first ones at a higher rate."""

    cache_ignore = ("source", "rate")

    def extend(self, target: Target, rng: np.random.Generator, pairs: Tensor) -> Iterator[Tensor]:
        """Go on from the flips `pairs` [2, flips], and yield all flips so far after each step.

        It need not heed the rate, and may end before the budget is spent.
        """
        raise NotImplementedError

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        if stored := self.stored(target):
            return stored
        budget, pairs = self.budget(target.graph), no_pairs()
        for pairs in self.extend(target, rng, no_pairs()):
            if pairs.shape[1] >= budget:
                break
        return Flips(pairs[:, :budget])


def no_pairs() -> Tensor:
    return torch.empty(2, 0, dtype=torch.long)


def apply_flips(graph: Graph, flips: Flips, budget: int) -> Graph:
    """The attacked graph, whose new edges weigh 1. All but its symmetry is checked here."""
    n, pairs = graph.num_nodes, flips.pairs.to(graph.device)
    if pairs.dim() != 2 or len(pairs) != 2 or pairs.is_floating_point():
        raise ThreatModelError(f"Flips must be integers [2, flips], not {list(pairs.shape)}.")
    if ((pairs < 0) | (pairs >= n)).any():
        raise ThreatModelError(f"The attack names a node outside 0 to {n - 1}.")
    if (pairs[0] == pairs[1]).any():
        raise ThreatModelError("The attack flips a self-loop.")
    if len(pair_keys(pairs, n).unique()) < pairs.shape[1]:
        raise ThreatModelError("The attack flips a pair twice.")
    if pairs.shape[1] > budget:
        raise ThreatModelError(f"The attack spends {pairs.shape[1]} flips of a budget of {budget}.")
    if pairs.shape[1] == 0:
        return graph
    old, flipped = pair_keys(graph.pairs, n), pair_keys(pairs, n)
    kept, added = ~torch.isin(old, flipped), pairs[:, ~torch.isin(flipped, old)].long()
    weights = torch.cat([graph.pair_weights[kept], graph.pair_weights.new_ones(added.shape[1])])
    return Graph.undirected(graph.x, torch.cat([graph.pairs[:, kept], added], dim=1), weights)


def symmetric_difference(first: Tensor, second: Tensor, nodes: int) -> Tensor:
    """The unordered pairs that are in exactly one of two sets."""
    keys, counts = pair_keys(torch.cat([first, second], dim=1), nodes).unique(return_counts=True)
    keys = keys[counts == 1]
    return torch.stack([keys // nodes, keys % nodes])


def pair_keys(pairs: Tensor, nodes: int) -> Tensor:
    """One integer for each unordered pair."""
    return torch.minimum(pairs[0], pairs[1]).long() * nodes + torch.maximum(pairs[0], pairs[1])
