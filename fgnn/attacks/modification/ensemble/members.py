"""The attacks in the ensemble. Each proposes flips, the most useful first."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from fgnn.attacks.cache import cached_perturbation
from fgnn.attacks.losses import MarginLoss, SoftmaxMarginLoss
from fgnn.attacks.modification.block import EMPTY, Ascent, Block
from fgnn.attacks.modification.ensemble.queries import LocalSearch
from fgnn.attacks.modification.ensemble.student import Student, distilled
from fgnn.attacks.modification.grbcd import greedy_flips
from fgnn.attacks.modification.meta_pgd import Learner, MetaObjective, MetaPGD, meta_ascent
from fgnn.attacks.modification.objective import Objective, Trace
from fgnn.attacks.target import Target
from fgnn.foreign import seeded
from fgnn.limits import raise_if_device_fault
from fgnn.training.victim import Victim

WARM = 0.7  # the probability at which another attack's flips start


@dataclass(frozen=True)
class Proposal:
    """A member's `pairs` [2, flips], and the `trace` of its ascent if that was on the victim."""

    pairs: Tensor
    trace: Trace | None = None


@dataclass(frozen=True)
class Rung:
    """One budget: so many `flips`, or that `rate`, and the best pairs [2, flips] known so far."""

    rate: float
    flips: int
    best: Tensor


class Members:
    """The members, for one victim.

    Args:
        target: The clean data.
        victim: The attacked model, which is left as it is.
        nodes: The attacked nodes.
        labels: The classes that they are to lose.
        transfer: The attack on the attacker's own GCN, whose rate is set for each rung.
        seed: Of what does not depend on the rung.
    """

    def __init__(
        self,
        target: Target,
        victim: Victim,
        nodes: Tensor,
        labels: Tensor,
        transfer: MetaPGD,
        seed: int,
    ) -> None:
        self.target, self.victim, self.nodes, self.labels = target, victim, nodes, labels
        self.transfer, self.seed = transfer, seed

    def of_protocol(self, poisoning: bool) -> dict[str, Callable[[Rung], Proposal]]:
        """By their names, in the order in which they run."""
        indirect = self.softened if _softenable(self.victim.model) else self.student
        evading = self.prbcd_tanh, indirect, self.prbcd_softmax, self.grbcd, self.queries
        training = self.meta_transfer, self.meta_pgd, self.prbcd_tanh, self.relabel
        return {member.__name__: member for member in (training if poisoning else evading)}

    def prbcd_tanh(self, rung: Rung) -> Proposal:
        """Block ascent on the tanh margin, from no flips."""
        objective = self._objective(self.victim)
        return Proposal(self._ascend(objective, rung, 120, EMPTY), objective.trace)

    def prbcd_softmax(self, rung: Rung) -> Proposal:
        """Block ascent on the margin in probability, from the best flips so far."""
        objective = self._objective(self.victim, SoftmaxMarginLoss)
        start = Block.of(objective.candidates.keys(rung.best), WARM)
        return Proposal(self._ascend(objective, rung, 50, start))

    def grbcd(self, rung: Rung) -> Proposal:
        """Greedy rounds after the best flips but their last fifth. They take gradients only at
        graphs with whole edges, and so are not misled by what a model does with fractions."""
        objective = self._objective(self.victim)
        keys = greedy_flips(objective, rung.flips, 10, 2 * _block_size(rung))
        return Proposal(objective.candidates.pairs(keys))

    def student(self, rung: Rung) -> Proposal:
        """Block ascent on a model that imitates the victim's answers."""
        objective = self._objective(Victim(self._student, edge_mask=self.victim.edge_mask))
        return Proposal(self._ascend(objective, rung, 100, EMPTY))

    def softened(self, rung: Rung) -> Proposal:
        """Block ascent on the victim after its `soften`, which needs no imitation."""
        softened = self.victim.copy()
        for part in _softenable(softened):
            part.soften()
        objective = self._objective(softened)
        return Proposal(self._ascend(objective, rung, 120, EMPTY))

    def queries(self, rung: Rung) -> Proposal:
        """Local search from the best flips so far. It goes on longer where no gradient helped."""
        objective = self._objective(self.victim)
        search = LocalSearch(objective, objective.candidates.keys(rung.best), rung.flips)
        keys = search.run(60 if self._has_gradient else 200)
        return Proposal(objective.candidates.pairs(keys))

    def meta_transfer(self, rung: Rung) -> Proposal:
        """Meta-PGD on the attacker's own GCN. All victims share it, through the cache."""
        attack, target = replace(self.transfer, rate=rung.rate), replace(self.target, victim=None)
        return Proposal(cached_perturbation(attack, target, self.seed).pairs)

    def meta_pgd(self, rung: Rung) -> Proposal:
        """Meta-PGD on the victim, from the best flips so far. If the victim has no gradient, then
        on a GCN behind the filter that the student has found in it."""
        is_direct = self._has_gradient
        learner = (
            Learner.of(self.target.victim)
            if is_direct
            else Learner.gcn(self.target, edge_mask=self._student.edge_mask)
        )
        objective = MetaObjective(learner, self.target, self.nodes, self.labels)
        start = Block.of(objective.candidates.keys(rung.best), WARM)
        keys = meta_ascent(30, rung.flips).flips(objective, rung.flips, start)
        return Proposal(objective.candidates.pairs(keys), objective.trace if is_direct else None)

    def relabel(self, rung: Rung) -> Proposal:
        """Without a gradient: link the training nodes of one class after another, the largest
        first, to targets of another class, so that the model learns to mistake that for theirs."""
        train, graph = self.target.split.train, self.target.graph
        classes = self.target.labels[train]
        order = classes.bincount(minlength=self.target.num_classes).argsort(descending=True)
        degrees, pairs = graph.count_neighbours(), []
        for place, mistaken in enumerate(order.tolist()):
            sources = train[classes == order[place ^ 1 if place ^ 1 < len(order) else 0]]
            sources = sources.repeat_interleave(degrees[sources] + 1)
            partners = self.nodes[self.labels == mistaken]
            if len(partners) and len(sources):
                drawn = (degrees[partners] + 1.0).pow(-2).multinomial(len(sources), True)
                pairs.append(torch.stack([sources, partners[drawn]]))
        found = torch.cat([rung.best[:, :0], *pairs], dim=1)
        keys = torch.tensor(list(dict.fromkeys(graph.keys(found).tolist()))).long()
        keys = keys[: rung.flips]
        return Proposal(torch.stack([keys // graph.num_nodes, keys % graph.num_nodes]))

    def _objective(self, victim: Victim, loss: type[MarginLoss] = MarginLoss) -> Objective:
        """On a frozen copy, so that no member depends on what another has left in the model."""
        return Objective(victim.copy().freeze(), self.target.graph, self.nodes, self.labels, loss)

    def _ascend(self, objective: Objective, rung: Rung, steps: int, start: Block) -> Tensor:
        keys = Ascent(steps, _block_size(rung)).flips(objective, rung.flips, start)
        return objective.candidates.pairs(keys)

    @cached_property
    def _student(self) -> Student:
        with seeded(self.seed):
            return distilled(self._objective(self.victim))

    @cached_property
    def _has_gradient(self) -> bool:
        with seeded(self.seed):
            objective = self._objective(self.victim)
            try:
                return bool(objective.gradient(EMPTY.with_keys(objective.draw(1000))).any())
            except Exception as error:  # as when it calls numpy() on the weights, or refuses any
                raise_if_device_fault(error)
                return False


def _softenable(model: nn.Module) -> list[Any]:
    return [part for part in model.modules() if callable(getattr(type(part), "soften", None))]


def _block_size(rung: Rung) -> int:
    return max(5000, 8 * rung.flips)
