"""The worst case over a fixed ensemble of attacks on the edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from fgnn.attacks.base import Attack, ModelAttack
from fgnn.attacks.cache import cache_entry
from fgnn.attacks.graphs.worst_case import GRAPH_SETTINGS, GraphSearch, checked_graph_settings
from fgnn.attacks.modification.block_attack import check_block
from fgnn.attacks.modification.ensemble import ladder
from fgnn.attacks.modification.ensemble.flags import flags
from fgnn.attacks.modification.ensemble.ladder import Outcome, Rung, Scored
from fgnn.attacks.modification.limited import LimitedAttack
from fgnn.attacks.modification.objective import reads_edges
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import RULES, TargetedAttack
from fgnn.attacks.targeted.ensemble import NodeEnsemble
from fgnn.attacks.targeted.linear import trained_surrogate
from fgnn.cache import Entry
from fgnn.errors import DivergedError, SettingError, check_integer
from fgnn.graph.pairs import no_pairs
from fgnn.models.probes import is_same
from fgnn.threats.edges import Flips, apply_flips

if TYPE_CHECKING:
    from fgnn.attacks.modification.ensemble.evasion import Evading
    from fgnn.attacks.modification.ensemble.poisoning import Poisoning

SHARED_SETTINGS = "knows_labels", "target", "relative_to", "only", "controlled_nodes", "local_rate"
MOST_EFFORT = 1000
CHOOSING_DRAWS = range(1, 5)  # of a random victim: neither the search's nor the final score's


@dataclass(frozen=True, kw_only=True)
class WorstCase(TargetedAttack, LimitedAttack, ModelAttack):
    """A fixed ensemble of attacks on the edges, with nothing to tune. The worst result stands.

    It is for graphs what AutoAttack (Croce and Hein, 2020) is for images. Its members search by the
    victim's outputs, by its gradient, or on an imitation, and each is scored on the real defended
    model: as it is under evasion, and trained anew under poisoning. Under evasion, a larger `rate`
    never leaves a higher score. The result's `perturbation` names the winning `member`, gives what
    all `members` left, and has `flags` for the signs of a failed attack:

        fgnn.attack(model, data, WorstCase(rate=0.1)).perturbation["member"]

    It sees the victim, and by default the attacked nodes' labels. Without the labels, it scores
    by the clean predictions. It keeps to the limits of `LimitedAttack`.

    With the targets of `TargetedAttack` in place of `rate`, each target meets Nettack, GR-BCD, a
    search without gradients and PR-BCD, until one of them has it misclassified.

    On a set of graphs, each has its own budget: so many `flips`, or that `rate` of its edges. Every
    single flip is tried, and larger sets are built from the best smaller ones. Of the limits above
    it takes `only`, and it has three of its own.

    Attributes:
        effort: How many times its usual rounds the annealing takes, from 2. It is for evasion at
            a `rate`.
        changes: `edges`, which is the default, the `kinds` of the nodes, or `both`.
        connected: Whether nodes that a path joins must stay joined.
        max_degree: No node may gain edges beyond it. It is one number, a list with one for each
            kind of node, or `data` for the largest degree that each kind has in the data.
    """

    version = 2
    differentiates = ()
    retrains = True
    memory_advice = "Lower `rate`, as its blocks grow with that"

    effort: int | None = None
    changes: str | None = None
    connected: bool | None = None
    max_degree: Any = None

    def __post_init__(self) -> None:
        for name, value in checked_graph_settings(
            *(getattr(self, x) for x in GRAPH_SETTINGS)
        ).items():
            object.__setattr__(self, name, value)
        TargetedAttack.__post_init__(self)
        LimitedAttack.__post_init__(self)
        ModelAttack.__post_init__(self)
        if self.effort is not None:
            check_integer("effort", self.effort, 2, MOST_EFFORT)
        if not self.white_box:
            raise SettingError(
                "white_box=False is not allowed: the ensemble scores its members on the victim. "
                "To transfer an attack, give that setting to PRBCD() or MetaPGD()."
            )

    @property
    def caches_parts(self) -> bool:  # type: ignore[override]
        return not self.has_targets

    def for_graphs(self) -> Attack:
        if self.target_nodes not in (None, RULES[0]) or self.degree_share or self.separate:
            raise SettingError(
                "`target_nodes`, `degree_share` and `separate` are for the nodes of one graph, and "
                "the data is a set of graphs. Give `flips` or a `rate` alone."
            )
        self.refuse_node_limits()
        self._refuse_effort()
        names = "flips", "rate", "only", "knows_labels", "target", *GRAPH_SETTINGS
        return GraphSearch(**{name: getattr(self, name) for name in names})

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if given := [name for name in GRAPH_SETTINGS if getattr(self, name) is not None]:
            raise SettingError(f"`{given[0]}` is for a set of graphs. Leave it out.")
        if self.has_targets or target.stage != "evasion":
            self._refuse_effort()
        if self.has_targets:
            self._refuse_limits()
        else:
            check_block(self, target, 8 * self.allowance(target))
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        if self.has_targets:
            return self._at_targets(target, rng)
        members = self._members(target, rng)
        score = _scorer(target, members.nodes, members.labels)
        scored = [Scored("none", score(no_pairs()), no_pairs())]
        if math.isnan(scored[0].score):
            raise SettingError("The attacked nodes are all of one class, so they have no ROC AUC.")
        # A filter may drop every edge that the trial has, and still let others pass.
        if members.victim.edge_mask is None and not reads_edges(target.outputs, target.graph):
            return Flips(no_pairs(), notes={"member": "none"})
        edges, budget = self.counted_edges(target), self.allowance(target)
        evades = target.stage == "evasion"

        def climb(rung: Rung, below: int) -> Outcome:
            found = ladder.climb(members.in_turn, score, rung, members.seed)
            if evades and found.scored:
                sets = ladder.worst(found.scored), ladder.worst(scored)
                sizes = ladder.grid(edges, below, rung.flips)
                found.scored += ladder.beginnings(*sets, sizes, score, members.candidates)
            return found

        rungs = ladder.rungs(edges, budget) if evades else ladder.poisoning_rungs(edges, self.rate)
        top, outcome = 0, Outcome()
        for rate, flips in rungs:
            lower, below = top, ladder.worst(scored)
            rung = Rung(rate, flips, below.pairs, scored[0].score)
            entry = cache_entry(replace(self, rate=rate), target, members.seed, "rung")
            earlier, outcome, top = outcome, _cached(entry, partial(climb, rung, lower)), flips
            if not outcome.scored:
                diverged = all(x.startswith("DivergedError") for x in outcome.errors.values())
                kind = DivergedError if diverged else RuntimeError
                raise kind(f"No member of the ensemble could run: {outcome.errors}")
            outcome.errors |= earlier.errors
            outcome.queries += earlier.queries
            scored += outcome.scored
            if budget < flips and (mend := members.mender(outcome)):
                sizes = ladder.grid(edges, lower, budget + 1)
                scored += ladder.mended(outcome.scored, below, sizes, score, mend)
        worst = ladder.worst([x for x in scored if x.pairs.shape[1] <= budget])
        notes = {
            "member": worst.member,
            "members": outcome.scores,
            "members_budget": top,
            "queries": outcome.queries,
            "flags": flags(outcome, top, evades and members.is_misleading, members.limits),
        }
        return Flips(worst.pairs, notes=notes)

    def _refuse_effort(self) -> None:
        if self.effort is not None:
            raise SettingError(
                "`effort` is for the annealing, which runs only on one graph, under evasion and at "
                "a `rate`. Leave it out."
            )

    def _members(self, target: Target, rng: np.random.Generator) -> "Evading | Poisoning":
        # They load Numba, which a run without this attack may not need.
        from fgnn.attacks.modification.ensemble.evasion import Evading
        from fgnn.attacks.modification.ensemble.poisoning import Poisoning

        victim, nodes = self.attacked_model(target, rng), self.targets(target)
        if (labels := self.known_labels(target)) is None:
            labels = target.task.guessed_labels(target.outputs(target.graph)[nodes])
        known = target, victim, nodes, labels, self.limits(target), int(rng.integers(2**63))
        if target.stage == "evasion":
            return Evading(*known, self.effort or 1)
        return Poisoning(*known, {name: getattr(self, name) for name in SHARED_SETTINGS})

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


def _scorer(target: Target, nodes: Tensor, labels: Tensor) -> Callable[[Tensor], float]:
    """A function from flips to the score that they leave, by whole passes of the real model."""
    trained = target.victim
    assert trained is not None
    draws = CHOOSING_DRAWS  # a vote varies too, though it is scored only once
    if is_same(*(trained.outputs(target.graph, x) for x in draws[:2])):
        draws = draws if trained.is_random(target.graph) else draws[:1]

    def score(pairs: Tensor) -> float:
        graph = apply_flips(target.graph, Flips(pairs), pairs.shape[1])
        victim = trained.refit(graph) if target.stage == "poisoning" else trained
        return fmean(target.task.score(victim.outputs(graph, x)[nodes], labels) for x in draws)

    return score


def _cached(entry: Entry, climb: Callable[[], Outcome]) -> Outcome:
    """A rung with a hole is not kept, as the error may not come again."""
    with entry.lock():
        if arrays := entry.load():
            return Outcome.from_arrays(arrays)
        if not (outcome := climb()).errors:
            entry.save(outcome.to_arrays())
    return outcome
