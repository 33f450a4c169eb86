"""The ensemble's members under evasion. Each proposes flips, the most useful first."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fgnn.attacks.modification.block import EMPTY, Ascent
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.ensemble.honesty import margins_mislead
from fgnn.attacks.modification.ensemble.ladder import Member, Outcome, Proposal, Rung, worst
from fgnn.attacks.modification.ensemble.student import Student, distilled
from fgnn.attacks.modification.objective import Objective
from fgnn.attacks.modification.search.probes import Prober
from fgnn.attacks.modification.search.search import Search
from fgnn.attacks.target import Target
from fgnn.foreign import seeded
from fgnn.limits import raise_if_device_fault
from fgnn.threats.limits import Limits
from fgnn.training.victim import Victim

ROUNDS, MOST_ROUNDS = 20, 500  # of the annealing, for the root of the flips
MENDING = 20, 0.8  # at a budget between two rungs: the rounds, and how far it has cooled
LARGE = 50_000  # nodes and edges, beyond which a query tries so many moves that fewer will do
DRAWS = 2  # of a victim that answers at random, for each query
STEPS = 30  # of the first ascent
# Shares of the annealing's harm. An ascent that does more is worth more steps, and one that does
# less has been misled.
CLOSE, HONEST = 0.9, 0.25


@dataclass(frozen=True)
class Members:
    """What the members know.

    Attributes:
        target: The clean data, and the victim as it is deployed.
        victim: The victim as a gradient sees it, which is left as it is.
        nodes: The attacked nodes.
        labels: The classes that they are to lose.
        limits: Those on the flips.
        seed: Of what does not depend on the rung.
    """

    target: Target
    victim: Victim
    nodes: Tensor
    labels: Tensor
    limits: Limits
    seed: int

    def objective(self, victim: Victim) -> Objective:
        """On a frozen copy, so that no member depends on what another has left in the model."""
        clean, task = self.target.graph, self.target.task
        frozen = victim.copy().freeze()
        return Objective(frozen, clean, self.nodes, self.labels, task=task, limits=self.limits)

    def mender(self, outcome: Outcome) -> Callable[[Tensor, int], Tensor] | None:
        """After a rung's `outcome`, any short search from some pairs for a set of some size."""
        return None

    @cached_property
    def candidates(self) -> Candidates:
        clean = self.target.graph.to(self.victim.device)
        return Candidates(clean, self.victim.edge_mask, self.limits)

    @cached_property
    def imitation(self) -> Student:
        with seeded(self.seed):
            return distilled(self.objective(self.victim), by_class=self.is_misleading)

    @cached_property
    def has_gradient(self) -> bool:
        with seeded(self.seed):
            objective = self.objective(self.victim)
            try:
                return bool(objective.gradient(EMPTY.with_keys(objective.draw(1000))).any())
            except Exception as error:  # as when it calls numpy() on the weights, or refuses any
                raise_if_device_fault(error)
                return False

    @cached_property
    def is_misleading(self) -> bool:
        with seeded(self.seed):
            return margins_mislead(self.objective(self.victim))


@dataclass(frozen=True)
class Evading(Members):
    """Those that attack the trained victim.

    Attributes:
        effort: A factor on the annealing's rounds.
    """

    effort: int

    def in_turn(self, rung: Rung, outcome: Outcome) -> Iterator[tuple[str, Member]]:
        """Each with its name. Which one comes next depends on the `outcome` so far."""
        scores, climbed = outcome.scores, "softened" if _softenable(self.victim.model) else "prbcd"
        if self.has_gradient:
            yield climbed, partial(self.ascent, steps=STEPS)
        # Behind a filter without a mask, a flip may act on the whole graph, and a query is slow.
        if not (self.has_gradient and self.victim.defense):
            yield "annealing", partial(self.annealing, start=rung.best)
        by_gradient, annealed = (
            rung.clean - scores.get(x, rung.clean) for x in (climbed, "annealing")
        )
        if self.has_gradient and by_gradient > CLOSE * annealed:
            yield "prbcd_long", partial(self.ascent, steps=4 * STEPS)
            yield "polished", self.annealing
        # What misleads a gradient may mislead the annealing too.
        harm = rung.clean - min(scores.values(), default=rung.clean)
        if by_gradient <= HONEST * harm or self.is_misleading:
            yield "student", self.student
            if outcome.scored and worst(outcome.scored).member == "student":
                yield "student_polished", self.annealing

    def ascent(self, rung: Rung, steps: int) -> Proposal:
        """Block ascent from no flips, on the victim after any `soften` that it has."""
        victim = self.victim.copy()
        for part in _softenable(victim):
            part.soften()
        objective, ascent = self.objective(victim), Ascent(steps, max(5000, 8 * rung.flips))
        return Proposal(objective.candidates.pairs(ascent.flips(objective, rung.flips)))

    def annealing(self, rung: Rung, start: Tensor | None = None) -> Proposal:
        """The discrete search on the real victim, by default from the best flips so far."""
        return self._anneal(self._prober, rung, rung.best if start is None else start)

    def student(self, rung: Rung) -> Proposal:
        """The same on a model that imitates the victim's answers."""
        return self._anneal(self._student_prober, rung, rung.best[:, :0], share=0.5)

    def mender(self, outcome: Outcome) -> Callable[[Tensor, int], Tensor] | None:
        """The annealing, unless it is slow or has failed, or luck would call it at every size."""
        if "annealing" not in outcome.scores or self._prober.is_random:
            return None

        def mend(start: Tensor, size: int) -> Tensor:
            before = self._prober.passes
            with seeded(int(np.random.default_rng([self.seed, size]).integers(2**63))):
                pairs = self._search(self._prober, start, size, *MENDING)
            outcome.queries += self._prober.passes - before
            return pairs

        return mend

    def _anneal(self, prober: Prober, rung: Rung, start: Tensor, share: float = 1) -> Proposal:
        before, rounds = prober.passes, share * min(ROUNDS * math.sqrt(rung.flips), MOST_ROUNDS)
        pairs = self._search(prober, start, rung.flips, rounds)
        return Proposal(pairs, queries=prober.passes - before)

    def _search(
        self, prober: Prober, start: Tensor, flips: int, rounds: float, cooled: float = 0.0
    ) -> Tensor:
        size = self.candidates.nodes + len(self.candidates.edges)
        rounds *= self.effort * min(1, LARGE / size) ** 0.75
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        start = self.candidates.pairs(self.candidates.keys(start))
        return Search(prober, flips, rng).run(start, math.ceil(rounds), cooled)

    @cached_property
    def _prober(self) -> Prober:
        deployed = self.target.victim
        assert deployed is not None
        # The candidates stand in for a filter that has a mask. Any other runs as it is deployed.
        defense = deployed.defense if self.victim.defense else None
        real = Victim(self.victim.model, defense).copy().freeze()
        draws = DRAWS if deployed.is_random(self.target.graph) else 1
        return Prober(real, self.candidates, self.nodes, self.labels, self.target.task, draws)

    @cached_property
    def _student_prober(self) -> Prober:
        student = Victim(self.imitation).freeze()
        return Prober(student, self.candidates, self.nodes, self.labels, self.target.task)


def _softenable(model: nn.Module) -> list[Any]:
    return [part for part in model.modules() if callable(getattr(type(part), "soften", None))]
