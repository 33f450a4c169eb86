"""The budgets at which the ensemble searches, which keep a larger one from doing less harm.

The members run at fixed rates, the rungs, from the lowest up. Under evasion, each rung's best flips
are also scored in their first k, for k on a fine grid, and the weak ones of those are mended. A
budget's outcome is the worst of all these sets that it can pay for. As none of them depends on the
budget, a larger one chooses among more.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.candidates import Candidates
from fgnn.cache import Arrays
from fgnn.foreign import seeded
from fgnn.limits import raise_if_device_fault
from fgnn.shares import count_of

RATES = (0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1)
MANY_EDGES = 100_000  # then 1% is a rung too, as the way on to 2.5% is long
FEWEST = 2  # flips, on a rung below those rates
LAG = 0.01  # of the score, by which a set may be above the line from one rung to the next
FINENESS = 32  # a size of the grid is at most 1/32 above the last


@dataclass(frozen=True)
class Rung:
    """One budget: so many `flips`, or that `rate`.

    Attributes:
        best: [2, flips]: the best pairs known so far.
        clean: The score without any.
    """

    rate: float
    flips: int
    best: Tensor
    clean: float


@dataclass(frozen=True)
class Proposal:
    """A member's `pairs` [2, flips], how its ascent has failed, and how many `queries` it took."""

    pairs: Tensor
    fault: str | None = None
    queries: int = 0


Member = Callable[[Rung], Proposal]


@dataclass(frozen=True)
class Scored:
    """Some `pairs` [2, flips] of a `member`, and the task's `score` that they leave."""

    member: str
    score: float
    pairs: Tensor


@dataclass
class Outcome:
    """What one rung found.

    Attributes:
        scored: The members' flips, and after them the beginnings of the best.
        scores: What each member left, with the whole budget.
        faults: For a member whose ascent has failed, how.
        queries: Those of its discrete searches.
        errors: For a member that could not run, what it raised.
    """

    scored: list[Scored] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    queries: int = 0
    errors: dict[str, str] = field(default_factory=dict)

    def to_arrays(self) -> Arrays:
        sets = [(x.member, x.score, x.pairs.shape[1]) for x in self.scored]
        record = json.dumps([sets, self.scores, self.faults, self.queries]).encode()
        return {"record": record, "pairs": torch.cat([x.pairs for x in self.scored], 1).numpy()}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Outcome":
        sets, *others = json.loads(bytes(arrays["record"]))
        parts = torch.split(torch.from_numpy(arrays["pairs"]), [size for *_, size in sets], dim=1)
        return Outcome([Scored(x[0], x[1], y) for x, y in zip(sets, parts, strict=True)], *others)


def rungs(edges: int, budget: int) -> list[tuple[float, int]]:
    """Under evasion: the rates and their numbers of flips, up to the first that reaches `budget`.

    Below the fixed rates, each is a quarter of the next.
    """
    rates = [0.01, *RATES] if edges > MANY_EDGES else list(RATES)
    while rates[0] / 4 * edges >= FEWEST:
        rates.insert(0, rates[0] / 4)
    return list(_rising(rates, edges, budget))


def poisoning_rungs(edges: int, rate: float) -> list[tuple[float, int]]:
    """The `RATES` below `rate`, and that itself, as each beginning would take a training."""
    return list(_rising([*(x for x in RATES if x < rate), rate], edges, edges))


def grid(edges: int, below: int, flips: int) -> list[int]:
    """The sizes between two rungs at which beginnings are scored, with those of whole percents."""
    sizes, size = {percent * edges // 100 for percent in range(100)}, 1
    while size < flips:
        sizes.add(size)
        size += max(1, size // FINENESS)
    return sorted(x for x in sizes if below < x < flips)


def worst(scored: list[Scored]) -> Scored:
    """Of those with the lowest score, the first with the most flips."""
    return min(scored, key=lambda x: (x.score, -x.pairs.shape[1]))


def climb(
    members: Callable[[Rung, Outcome], Iterable[tuple[str, Member]]],
    score: Callable[[Tensor], float],
    rung: Rung,
    seed: int,
) -> Outcome:
    """Run the `members` in turn on one `rung`. One that raises an error leaves a hole.

    Args:
        members: Gives them with their names.
        score: What some pairs leave, on the real defended model.
        rung: The budget, with the best flips of the rung below.
        seed: Of the whole ladder.
    """
    outcome = Outcome()
    for number, (name, member) in enumerate(members(rung, outcome)):
        best = worst(outcome.scored).pairs if outcome.scored else rung.best
        try:
            with seeded(int(np.random.default_rng([seed, rung.flips, number]).integers(2**63))):
                proposal = member(replace(rung, best=best))
            pairs = proposal.pairs.cpu()
            outcome.scores[name] = score(pairs)
        except Exception as error:
            raise_if_device_fault(error)
            outcome.errors[name] = f"{type(error).__name__}: {error}"
            continue
        outcome.scored.append(Scored(name, outcome.scores[name], pairs))
        outcome.queries += proposal.queries
        if proposal.fault:
            outcome.faults[name] = proposal.fault
    return outcome


def beginnings(
    winner: Scored,
    below: Scored,
    sizes: list[int],
    score: Callable[[Tensor], float],
    candidates: Candidates,
) -> Iterator[Scored]:
    """Sets of each of the `sizes`, from a rung's `winner` and the best of the rungs `below`.

    Where the winner's first flips do less than a smaller set has done, they are added to that set.
    """
    ranked, best = candidates.keys(winner.pairs), below
    for size in (x for x in sizes if x < winner.pairs.shape[1]):
        pairs = winner.pairs[:, :size]
        found = Scored(winner.member, score(pairs), pairs)
        if found.score > best.score:
            kept = candidates.keys(best.pairs)
            keys = torch.cat([kept, ranked[~torch.isin(ranked, kept)]])
            pairs = candidates.pairs(candidates.affordable(keys, size)).cpu()
            found = Scored(winner.member, score(pairs), pairs)
        if found.score <= best.score:
            yield (best := found)


def mended(
    known: list[Scored],
    below: Scored,
    sizes: list[int],
    score: Callable[[Tensor], float],
    mend: Callable[[Tensor, int], Tensor],
) -> Iterator[Scored]:
    """Better sets of those `sizes` at which a rung's `known` sets do too little.

    The first flips do the most harm, so a good set is under the line from the best one `below` to
    the rung's best. Where none is, or none has that size, `mend` searches on from the best so far.
    A budget above the rung does not pay for this, so a set that beats the rung's best is left out.
    """
    winner, best = worst(known), below
    line = [x.pairs.shape[1] for x in (below, winner)], [below.score, winner.score]
    for size in sizes:
        best = worst([best, *(x for x in known if x.pairs.shape[1] <= size)])
        lags = best.pairs.shape[1] < size or best.score > np.interp(size, *line) + LAG
        if lags and best.score > winner.score:
            pairs = mend(best.pairs, size)
            if winner.score <= (left := score(pairs)) <= best.score:
                yield (best := Scored("annealing", left, pairs))


def _rising(rates: list[float], edges: int, budget: int) -> Iterator[tuple[float, int]]:
    below = 0
    for rate in rates:
        flips = count_of(rate, edges)
        if below < min(flips, budget):
            yield rate, (below := flips)
