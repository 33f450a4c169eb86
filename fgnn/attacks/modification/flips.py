"""The contract of an edge-flipping attack."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from fgnn.attacks.base import Attack
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, check_number
from fgnn.graph import Graph
from fgnn.graph.pairs import no_pairs, pair_keys
from fgnn.shares import count_of
from fgnn.threats import EdgeFlips, ThreatModel
from fgnn.threats.edges import Flips

__all__ = ["FlipAttack", "Flips", "GreedyAttack", "pair_keys"]  # all that a user's attack needs


@dataclass(frozen=True)
class FlipAttack(Attack):
    """An attack that may flip Δ = ⌊rate·m⌋ pairs, where m counts the clean graph's `pairs`.

    Attributes:
        rate: The budget, as a share of the edges.
    """

    cache_ignore: ClassVar[tuple[str, ...]] = ("source",)

    rate: float

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 0, 1)

    def budget(self, graph: Graph) -> int:
        """The most flips."""
        return count_of(self.rate, graph.pairs.shape[1])

    def threat_model(self, target: Target) -> ThreatModel:
        return EdgeFlips(self.budget(target.graph), getattr(self, "rate", None))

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
        stored: Flips | None = self.stored(target)
        if stored:
            return stored
        budget, pairs = self.budget(target.graph), no_pairs()
        for pairs in self.extend(target, rng, no_pairs()):
            if pairs.shape[1] >= budget:
                break
        return Flips(pairs[:, :budget])
