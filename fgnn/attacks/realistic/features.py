"""Attacks on the attacked nodes' own features, which stay such as a real node could have."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fgnn.attacks.realistic.ensemble import FeatureEnsemble, Plan
from fgnn.attacks.realistic.imitation import imitate
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.attacks.realistic.search import FeatureSearch
from fgnn.attacks.realistic.spaces import BitSpace, BoxSpace, Space
from fgnn.attacks.realistic.sweep import sweep
from fgnn.attacks.target import CPU, Target
from fgnn.errors import NotApplicableError, check_integer, check_number
from fgnn.graph import Graph
from fgnn.graph.rows import rows_of
from fgnn.threats.encoding import Bits, Columns, encoding_of
from fgnn.threats.features import FeatureFlips, FlippedBits, NewRows, ScaledShift

ROUNDS_PER_STEP = 5
COLUMNS_PER_ROUND = 2  # in a block of the sweep
RADIUS_PER_LEVEL = 0.1


class _OwnFeatures(FeatureEnsemble):
    def resolve_settings(self, target: Target) -> dict[str, Any]:
        settings = super().resolve_settings(target)
        self.threat_model(target)  # it refuses the wrong kind of features
        return settings

    def plan_within(self, space: Space, judge: Judge, start: Graph) -> Plan:
        search, first = FeatureSearch(judge, imitate(judge), space, judge.targets), judge.ask(start)
        climb = partial(search.ascend, first, steps=max(1, self.rounds // ROUNDS_PER_STEP))
        return Plan(search, first, climb, partial(search.refine, rounds=self.rounds))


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

    def plan(self, judge: Judge, target: Target) -> Plan:
        code = self.threat_model(target).code.to(judge.clean.device)
        space = BitSpace(code, code.decode(rows_of(judge.clean.x, judge.targets)), 0, self.flips)
        return self.plan_within(space, judge, judge.clean)

    def __call__(self, target: Target, rng: np.random.Generator) -> FlippedBits:
        code, targets = self.threat_model(target).code, self.targets(target)
        worst, notes = self.worst(target, rng)
        old, new = (code.decode(rows_of(x.x.to(CPU), targets)) for x in (target.graph, worst))
        entries = (old != new).nonzero().t().contiguous()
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

    version = 2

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

    def plan(self, judge: Judge, target: Target) -> Plan:
        clean = judge.clean
        box = BoxSpace(*(x.to(clean.device) for x in self.threat_model(target).bounds()))
        plan = self.plan_within(box, judge, clean.with_features(clean.dense_x))

        def finish(answer: Answer) -> Answer:
            return sweep(plan.search, box, plan.finish(answer), COLUMNS_PER_ROUND * self.rounds)

        return replace(plan, finish=finish)

    def __call__(self, target: Target, rng: np.random.Generator) -> NewRows:
        worst, notes = self.worst(target, rng)
        return NewRows(rows_of(worst.x.to(CPU), self.targets(target)), notes)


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
