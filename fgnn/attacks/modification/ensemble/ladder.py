"""The budgets at which the ensemble searches, which keep a larger one from doing less harm.

The members run at fixed rates, the rungs, from the lowest up. Each rung's best flips are also
scored in their first k, for k on a fixed grid. A budget's outcome is the worst of all these sets
that it can pay for. As none of them depends on the budget, a larger one chooses among more.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.ensemble.members import Proposal, Rung
from fgnn.cache import Arrays
from fgnn.foreign import seeded
from fgnn.limits import raise_if_device_fault

RATES = (0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1)
# Each score of a poison is a training, so poisoning has a coarser grid.
GRID = {False: Fraction(1, 400), True: Fraction(1, 100)}


@dataclass(frozen=True)
class Scored:
    """Some `pairs` [2, flips] of a `member`, and the `accuracy` that they leave."""

    member: str
    accuracy: float
    pairs: Tensor


@dataclass
class Outcome:
    """What one rung found.

    Attributes:
        scored: The members' flips, and after them the beginnings of the best.
        accuracies: What each member left, with the whole budget.
        faults: For a member whose ascent has failed, how.
        errors: For a member that could not run, what it raised.
    """

    scored: list[Scored] = field(default_factory=list)
    accuracies: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def to_arrays(self) -> Arrays:
        scores = [(x.member, x.accuracy) for x in self.scored]
        record = json.dumps([scores, self.accuracies, self.faults]).encode()
        return {"record": record} | {
            f"pairs{i}": x.pairs.numpy() for i, x in enumerate(self.scored)
        }

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Outcome":
        scores, accuracies, faults = json.loads(bytes(arrays["record"]))
        scored = [
            Scored(member, accuracy, torch.from_numpy(arrays[f"pairs{i}"]))
            for i, (member, accuracy) in enumerate(scores)
        ]
        return Outcome(scored, accuracies, faults)


def rungs(edges: int, budget: int) -> list[tuple[float, int]]:
    """The rates and their numbers of flips, up to the first that reaches `budget`."""
    found: list[tuple[float, int]] = []
    for rate in RATES:
        flips, below = math.floor(Fraction(str(rate)) * edges), found[-1][1] if found else 0
        if below < min(flips, budget):
            found.append((rate, flips))
    return found


def grid(edges: int, poisoning: bool) -> list[int]:
    """The sizes at which beginnings are scored: the multiples of a rate, and below it 1, 2, 4, …"""
    step = GRID[poisoning] * edges
    multiples = {math.floor(k * step) for k in range(1, int(1 / GRID[poisoning]) + 1)}
    return sorted((multiples | {2**k for k in range(math.floor(step).bit_length())}) - {0})


def worst(scored: list[Scored]) -> Scored:
    """Of those with the lowest accuracy, the first with the most flips."""
    return min(scored, key=lambda x: (x.accuracy, -x.pairs.shape[1]))


def climb(
    members: dict[str, Callable[[Rung], Proposal]],
    score: Callable[[Tensor], float],
    rung: Rung,
    sizes: list[int],
    seed: int,
) -> Outcome:
    """Run the `members` in turn on one `rung`. One that raises an error leaves a hole.

    Args:
        members: By their names.
        score: The accuracy that some pairs leave, on the real defended model.
        rung: The budget, with the best flips of the rung below.
        sizes: Those of the beginnings to score.
        seed: Of the whole ladder.
    """
    outcome = Outcome()
    for number, (name, member) in enumerate(members.items()):
        best = worst(outcome.scored).pairs if outcome.scored else rung.best
        try:
            with seeded(int(np.random.default_rng([seed, rung.flips, number]).integers(2**63))):
                proposal = member(Rung(rung.rate, rung.flips, best))
            pairs = proposal.pairs.cpu()
            outcome.accuracies[name] = score(pairs)
        except Exception as error:
            raise_if_device_fault(error)
            outcome.errors[name] = f"{type(error).__name__}: {error}"
            continue
        outcome.scored.append(Scored(name, outcome.accuracies[name], pairs))
        if proposal.trace and proposal.trace.fault:
            outcome.faults[name] = proposal.trace.fault
    if outcome.scored:
        winner = worst(outcome.scored)
        beginnings = [winner.pairs[:, :size] for size in sizes if size < winner.pairs.shape[1]]
        outcome.scored += [Scored(winner.member, score(pairs), pairs) for pairs in beginnings]
    return outcome
