"""The ensemble's members under poisoning. Those that are also attacks of their own run just as
they would alone, with the same seed, so none of them can leave less than the ensemble does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fgnn.attacks.cache import cached_perturbation
from fgnn.attacks.modification.block import Block
from fgnn.attacks.modification.ensemble.evasion import Members
from fgnn.attacks.modification.ensemble.ladder import Member, Outcome, Proposal, Rung
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.modification.meta_pgd import Learner, MetaObjective, MetaPGD, meta_ascent
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.modification.objective import FAULTS
from fgnn.attacks.modification.prbcd import PRBCD
from fgnn.data.dataset import UNLABELLED
from fgnn.errors import SettingError

WARM = 0.7  # the probability at which another attack's flips start
METATTACK_NODES = 5000  # on a larger graph it takes hours, and only a published poison is used


@dataclass(frozen=True)
class Poisoning(Members):
    """Those that act before the victim's training.

    Attributes:
        settings: The ensemble's own about the attacker, which the single attacks get too.
    """

    settings: dict[str, Any]

    def in_turn(self, rung: Rung, outcome: Outcome) -> Iterator[tuple[str, Member]]:
        """Each with its name."""
        transfer = MetaPGD(rung.rate, white_box=False, **self.settings)
        yield "meta_transfer", partial(self.alone, transfer)
        if (metattack := self._metattack(rung)) is not None:
            yield "metattack", partial(self.alone, metattack)
        if self.has_gradient:
            yield "meta_pgd", partial(self.alone, MetaPGD(rung.rate, **self.settings))
            yield "prbcd", partial(self.alone, PRBCD(rung.rate, **self.settings))
        yield "relabel", self.relabel
        yield "refined", self.refined

    def alone(self, attack: FlipAttack, rung: Rung) -> Proposal:
        """What `attack` finds by itself. Those that see no victim are shared through the cache."""
        target = self.target if attack.sees_victim() else replace(self.target, victim=None)
        if not attack.sees_test_labels():
            target = replace(target, labels=self._without_test_labels())
        flips = cached_perturbation(attack, target, target.seed)
        flags = flips.notes.get("flags", {}) if attack.sees_victim() else {}
        fault = next((x for x in flags if x in FAULTS), None)
        return Proposal(self._within_limits(flips.pairs, rung), fault)

    def refined(self, rung: Rung) -> Proposal:
        """More Meta-PGD on the victim, from the best flips so far. If the victim has no gradient,
        then on a GCN behind the filter that a student has found in it."""
        learner = (
            Learner.of(self.target.victim)
            if self.has_gradient
            else Learner.gcn(self.target, edge_mask=self.imitation.edge_mask)
        )
        objective = MetaObjective(learner, self.target, self.nodes, self.labels, self.limits)
        start = Block.of(objective.candidates.keys(rung.best), WARM)
        keys = meta_ascent(30, rung.flips).flips(objective, rung.flips, start)
        fault = None if self.has_gradient else "no_gradient"
        return Proposal(objective.candidates.pairs(keys), fault)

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
        return Proposal(self._within_limits(torch.cat([rung.best[:, :0], *pairs], dim=1), rung))

    def _metattack(self, rung: Rung) -> Metattack | None:
        """At the rate that has the rung's flips, if it can run on this graph."""
        graph, attack = self.target.graph, Metattack(rung.rate)
        if attack.budget(graph) != rung.flips:
            attack = Metattack(min(1, (rung.flips + 0.5) / graph.pairs.shape[1]))
        try:
            attack.resolve_settings(self.target)
        except SettingError:
            return None
        is_cheap = graph.num_nodes <= METATTACK_NODES or attack.stored(self.target) is not None
        return attack if is_cheap and not graph.directed else None

    def _within_limits(self, pairs: Tensor, rung: Rung) -> Tensor:
        """The first distinct ones of `pairs` that can be paid for."""
        allowed = self.candidates.keys(pairs)
        keys = allowed.new_tensor(list(dict.fromkeys(allowed.tolist())))
        return self.candidates.pairs(self.candidates.affordable(keys, rung.flips))

    def _without_test_labels(self) -> Tensor:
        split, labels = self.target.split, self.target.labels
        known = torch.cat([split.train, split.val])
        return torch.full_like(labels, UNLABELLED).index_put((known,), labels[known])
