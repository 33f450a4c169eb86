"""What the three ensembles share: their settings, their members, and the choice among those."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.masking import is_masked
from fgnn.attacks.realistic.flags import NO_GRADIENT, flags_after, flags_before
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.attacks.realistic.search import FeatureSearch, Gradient
from fgnn.attacks.surrogate import seeded_torch, shared_gcn
from fgnn.attacks.target import Target
from fgnn.errors import DivergedError, check_integer
from fgnn.graph import Graph
from fgnn.limits import raise_if_device_fault, require_memory
from fgnn.training.victim import Victim

BYTES_PER_FEATURE = 48  # the features, their gradient and what a step makes of them


@dataclass(frozen=True)
class Plan:
    """How the members search under one threat.

    Attributes:
        search: Over the features.
        start: Where the members begin.
        climb: A member that follows a gradient from there.
        finish: The search by queries, which goes on from another member.
    """

    search: FeatureSearch
    start: Answer
    climb: Callable[[Gradient], Answer]
    finish: Callable[[Answer], Answer]


@dataclass(frozen=True, kw_only=True)
class FeatureEnsemble(ModelAttack):
    """The worst result of some members, each of which is scored on the real defended model.

    `gradient` follows the victim's gradient, and `imitation` that of a linear model which is fitted
    to its outputs. If the former does badly, `transfer` attacks the attacker's own GCN.
    `search` improves the best of them by queries alone. `random` is a control.

    Attributes:
        rounds: Those of `search`, each of two queries. The others take steps in proportion.
    """

    can_poison = False
    differentiates = ()
    memory_advice = "It holds dense features: take WorstCase() in its place"

    rounds: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("rounds", self.rounds, 1)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        size = BYTES_PER_FEATURE * target.graph.num_nodes * target.graph.num_features
        require_memory(size, f"{type(self).__name__}()", "WorstCase()", target.device)
        return super().resolve_settings(target)

    def plan(self, judge: Judge, target: Target) -> Plan:
        """How the members search against the model of that `judge`."""
        raise NotImplementedError

    def worst(self, target: Target, rng: np.random.Generator) -> tuple[Graph, dict[str, Any]]:
        """The worst graph, which may be the clean one, and the notes for the result."""
        searched = self.attacked_model(target, rng)
        victim = target.victim if self.white_box and target.victim else searched
        clean, targets = target.graph.to(victim.device), self.targets(target).to(victim.device)
        with seeded_torch(rng):
            judge = Judge(victim, clean, targets, self.known_labels(target), target.task)
            plan, flags = self.plan(judge, target), flags_before(judge)
            found = {"random": plan.search.at_random(plan.start)}
            found["imitation"] = plan.climb(plan.search.imitated_gradient)
            with _contained("gradient", flags), searched.frozen():
                if is_masked(searched, clean, targets):
                    flags["no_gradient"] = NO_GRADIENT
                found["gradient"] = plan.climb(partial(judge.gradient, searched, plan.search.nodes))
            if self.white_box and (flags or _best(judge, found) != "gradient"):
                with _contained("transfer", flags):
                    found["transfer"] = judge.ask(self._transferred(judge, target, rng))
            found["search"] = plan.finish(found[_best(judge, found)])
            graphs = {"none": clean} | {name: x.graph for name, x in found.items()}
            scores = {name: judge.score(graph) for name, graph in graphs.items()}
            flags |= flags_after(judge, scores, graphs["search"])
        member = min(scores, key=scores.__getitem__)
        del scores["none"]
        notes = {"member": member, "members": scores, "flags": flags}
        return graphs[member], notes if self.white_box else {}

    def _transferred(self, judge: Judge, target: Target, rng: np.random.Generator) -> Graph:
        gcn = Victim(shared_gcn(target, rng, self.surrogate_hidden, self.surrogate_layers)).freeze()
        own = Judge(gcn, judge.clean, judge.targets, judge.labels, judge.task)
        plan = self.plan(own, target)
        return plan.climb(partial(own.gradient, gcn, plan.search.nodes)).graph


def _best(judge: Judge, found: dict[str, Answer]) -> str:
    """Asked anew, as a random model has answered each under another draw."""
    return max(found, key=lambda name: judge.ask(found[name].graph).total)


@contextmanager
def _contained(member: str, flags: dict[str, str]) -> Iterator[None]:
    """An error in the block, as when the model calls x.numpy(), costs only that `member`."""
    try:
        yield
    except (DivergedError, MemoryError):
        raise
    except Exception as error:
        raise_if_device_fault(error)
        flags[f"{member}_failed"] = (
            f"The ensemble went on without its member {member}, which could not run on this "
            f"model: {type(error).__name__}: {error}"
        )
