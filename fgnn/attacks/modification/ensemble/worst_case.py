"""The worst case over a fixed ensemble of attacks on the edges."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.cache import cache_entry
from fgnn.attacks.modification.block_attack import check_block
from fgnn.attacks.modification.ensemble import ladder
from fgnn.attacks.modification.ensemble.flags import flags
from fgnn.attacks.modification.ensemble.ladder import Outcome, Scored
from fgnn.attacks.modification.ensemble.members import Members, Rung
from fgnn.attacks.modification.limited import LimitedAttack
from fgnn.attacks.modification.meta_pgd import MetaPGD
from fgnn.attacks.modification.objective import reads_edges
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import TargetedAttack
from fgnn.attacks.targeted.ensemble import NodeEnsemble
from fgnn.attacks.targeted.linear import trained_surrogate
from fgnn.cache import Entry
from fgnn.errors import DivergedError, SettingError
from fgnn.graph.pairs import no_pairs
from fgnn.threats.edges import Flips, apply_flips


@dataclass(frozen=True, kw_only=True)
class WorstCase(TargetedAttack, LimitedAttack, ModelAttack):
    """A fixed ensemble of attacks on the edges, with nothing to tune. The worst result stands.

    It is for graphs what AutoAttack (Croce and Hein, 2020) is for images. Its members take the
    victim's gradient, an imitation's, or none, and each is scored on the real defended model: as
    it is under evasion, and trained anew under poisoning. A larger `rate` never leaves a higher
    accuracy. The result's `perturbation` names the winning `member`, gives what all `members` left,
    and has `flags` for the signs of a failed attack:

        fgnn.attack(model, data, WorstCase(rate=0.1)).perturbation["member"]

    It sees the victim, and by default the attacked nodes' labels. Without the labels, "accuracy"
    here means agreement with the clean predictions.

    With the targets of `TargetedAttack` in place of `rate`, each target meets Nettack, GR-BCD, a
    search without gradients and PR-BCD, until one of them has it misclassified.
    """

    differentiates = ()
    retrains = True
    memory_advice = "Lower `rate`, as its blocks grow with that"

    def __post_init__(self) -> None:
        TargetedAttack.__post_init__(self)
        LimitedAttack.__post_init__(self)
        ModelAttack.__post_init__(self)
        if not self.white_box:
            raise SettingError(
                "white_box=False is not allowed: the ensemble scores its members on the victim. "
                "To transfer an attack, give that setting to PRBCD() or MetaPGD()."
            )

    @property
    def caches_parts(self) -> bool:  # type: ignore[override]
        return not self.has_targets

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if not self.has_targets:
            check_block(self, target, 16 * self.allowance(target))
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        if self.has_targets:
            return self._at_targets(target, rng)
        victim, seed = self.attacked_model(target, rng), int(rng.integers(2**63))
        clean, nodes, budget = target.graph, self.targets(target), self.allowance(target)
        if (labels := self.known_labels(target)) is None:
            labels = target.task.predictions(target.outputs(clean)[nodes])

        def score(pairs: Tensor) -> float:
            outputs = target.outputs(apply_flips(clean, Flips(pairs), pairs.shape[1]))
            return target.task.score(outputs[nodes], labels)

        scored = [Scored("none", score(no_pairs()), no_pairs())]
        # A filter may drop every edge that the trial has, and still let others pass.
        if victim.edge_mask is None and not reads_edges(target.outputs, clean):
            return Flips(no_pairs(), notes={"member": "none"})
        poisoning, edges = target.stage == "poisoning", self.counted_edges(target)
        transfer = MetaPGD(
            0, white_box=False, knows_labels=self.knows_labels, target=self.target, iterations=60
        )
        members = Members(target, victim, nodes, labels, transfer, seed).of_protocol(poisoning)
        below, outcome = 0, Outcome()
        for rate, flips in ladder.rungs(edges, budget):
            rung = Rung(rate, flips, ladder.worst(scored).pairs)
            sizes = [size for size in ladder.grid(edges, poisoning) if size > below]
            entry = cache_entry(replace(self, rate=rate), target, seed, "rung")
            earlier_errors, below = outcome.errors, flips
            outcome = _cached(entry, partial(ladder.climb, members, score, rung, sizes, seed))
            if not outcome.scored:
                diverged = all(x.startswith("DivergedError") for x in outcome.errors.values())
                kind = DivergedError if diverged else RuntimeError
                raise kind(f"No member of the ensemble could run: {outcome.errors}")
            outcome.errors |= earlier_errors
            scored += outcome.scored
        worst = ladder.worst([x for x in scored if x.pairs.shape[1] <= budget])
        notes = {
            "member": worst.member,
            "members": outcome.accuracies,
            "members_budget": below,
            "flags": flags(outcome, worst.pairs.shape[1], budget, worst.accuracy),
        }
        return Flips(worst.pairs, notes=notes)

    def _at_targets(self, target: Target, rng: np.random.Generator) -> Flips:
        victim, clean = self.attacked_model(target, rng), target.graph
        surrogate = trained_surrogate(target, rng)  # the first draw, so it is Nettack's own
        if victim.edge_mask is None and not reads_edges(target.outputs, clean):
            return Flips(no_pairs(), notes={"member": "none"})
        labels = target.labels
        if not self.knows_labels:
            labels = target.task.predictions(target.outputs(clean))
        own_logits = surrogate.own_logits(clean.to(target.device))
        ensemble = NodeEnsemble(victim, target.outputs, labels, own_logits)
        return Flips(self.in_turn(target, rng, ensemble), notes=ensemble.notes())


def _cached(entry: Entry, climb: Callable[[], Outcome]) -> Outcome:
    """A rung with a hole is not kept, as the error may not come again."""
    with entry.lock():
        if arrays := entry.load():
            return Outcome.from_arrays(arrays)
        if not (outcome := climb()).errors:
            entry.save(outcome.to_arrays())
    return outcome
