"""Attacks on the attacked nodes' own features, which stay such as a real node could have."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from fgnn.attacks.realistic.ensemble import FeatureEnsemble
from fgnn.attacks.realistic.imitation import imitate
from fgnn.attacks.realistic.search import FeatureSearch
from fgnn.attacks.realistic.spaces import BitSpace, BoxSpace, Space
from fgnn.attacks.target import Target
from fgnn.errors import NotApplicableError, check_integer, check_number
from fgnn.graph import Graph
from fgnn.graph.rows import rows_of
from fgnn.threats.encoding import Bits, Columns, encoding_of
from fgnn.threats.features import FeatureFlips, FlippedBits, NewRows, ScaledShift

ROUNDS_PER_STEP = 10
RADIUS_PER_LEVEL = 0.1


class _OwnFeatures(FeatureEnsemble):
    def resolve_settings(self, target: Target) -> dict[str, Any]:
        settings = super().resolve_settings(target)
        self.threat_model(target)  # it refuses the wrong kind of features
        return settings

    def search(
        self, target: Target, space: Space, rng: np.random.Generator
    ) -> tuple[Tensor, dict[str, Any]]:
        """The worst features in the `space`, [targets, features], and the result's notes."""
        with self.judged(target, rng) as (judge, searched):
            search = FeatureSearch(judge, imitate(judge), space, judge.targets)
            graph = judge.clean
            if isinstance(space, BoxSpace):  # a shift leaves few zeros
                graph = graph.with_features(graph.dense_x)
            climb = partial(search.ascend, steps=max(1, self.rounds // ROUNDS_PER_STEP))
            finish = partial(search.refine, rounds=self.rounds)
            worst, notes = self.worst(search, searched, judge.ask(graph), climb, finish)
        return rows_of((worst or graph).x, judge.targets).cpu(), notes


@dataclass(frozen=True, kw_only=True)
class BitFlips(_OwnFeatures):
    """An ensemble that flips a few of each attacked node's binary features, such as its words.

    The features may be zeros and ones, also with normalised rows, or have any two values in each
    column. The result's `perturbation` names the winning `member`, gives what all `members` left,
    and has `flags` for the signs of a failed attack. It also takes `FeatureEnsemble`'s settings.

    Attributes:
        flips: The most bits of each node.
    """

    flips: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("flips", self.flips)

    def threat_model(self, target: Target) -> FeatureFlips:
        if not isinstance(code := _encoding(target.graph), Bits):
            column = int((~code.is_discrete).nonzero()[0])
            raise NotApplicableError(
                f"BitFlips() needs binary features, and column {column} has more than two values. "
                "Use WorstShift(), or give the bits themselves, and their scaling as `transform`."
            )
        return FeatureFlips(self.flips, self.targets(target), code)

    def __call__(self, target: Target, rng: np.random.Generator) -> FlippedBits:
        code, targets = self.threat_model(target).code, self.targets(target)
        clean = code.decode(rows_of(target.graph.x, targets))
        space = BitSpace(code.to(target.device), clean.to(target.device), 0, self.flips)
        x, notes = self.search(target, space, rng)
        entries = (code.decode(x) != clean).nonzero().t().contiguous()
        entries[0] = targets[entries[0]]
        return FlippedBits(entries, notes)


@dataclass(frozen=True, kw_only=True)
class WorstShift(_OwnFeatures):
    """An ensemble that shifts the attacked nodes' real-valued features, in their own units.

    Each value stays within its column's range, and a column with only one or two values stays as
    it is. The result and the other settings are those of `BitFlips`.

    Attributes:
        radius: The largest shift of a value, in standard deviations of its column.
    """

    radius: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("radius", self.radius)

    def threat_model(self, target: Target) -> ScaledShift:
        if not isinstance(columns := _encoding(target.graph), Columns):
            raise NotApplicableError(
                "WorstShift() needs real-valued features, and these are binary: rounding would "
                "undo any small shift. Use BitFlips()."
            )
        targets = self.targets(target)
        return ScaledShift(self.radius, targets, rows_of(target.graph.x, targets), columns)

    def __call__(self, target: Target, rng: np.random.Generator) -> NewRows:
        low, high = self.threat_model(target).bounds()
        space = BoxSpace(low.to(target.device), high.to(target.device))
        return NewRows(*self.search(target, space, rng))


def feature_attack(graph: Graph, level: int = 1, **settings: Any) -> BitFlips | WorstShift:
    """The attack that fits the features of `graph`.

    Args:
        graph: The clean graph.
        level: The budget: so many flips of binary features, or else tenths of a standard deviation.
        settings: Any other of the attack's.
    """
    if isinstance(_encoding(graph), Bits):
        return BitFlips(flips=level, **settings)
    return WorstShift(radius=round(RADIUS_PER_LEVEL * level, 10), **settings)


def _encoding(graph: Graph) -> Bits | Columns:
    if (graph.dense_x == graph.dense_x[0]).all():
        raise NotApplicableError(
            "All nodes have the same features, so there are none to attack. Use WorstCase()."
        )
    return encoding_of(graph.dense_x)
