"""What the three ensembles share: their members, the choice among them, and their flags."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.masking import is_masked
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.attacks.realistic.search import FeatureSearch, Gradient
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.errors import DivergedError, check_integer
from fgnn.graph import Graph
from fgnn.limits import raise_if_device_fault, require_memory
from fgnn.models import probes
from fgnn.training.victim import Victim

BYTES_PER_FEATURE = 48  # the features, their gradient and what a step makes of them
# A lead counts as a sign if it is this share of all that the attack has gained, and so many nodes.
LEAD, LEAD_IN_NODES = 0.25, 4


@dataclass(frozen=True, kw_only=True)
class FeatureEnsemble(ModelAttack):
    """The worst result of four members, each of which is scored on the real defended model.

    `gradient` follows the victim's gradient, and `imitation` that of a linear model which is fitted
    to its outputs. `search` improves the better of them by queries alone. `random` is a control.

    Attributes:
        rounds: Those of `search`, each of two queries. The others take steps in proportion.
    """

    can_poison = False
    differentiates = ()
    memory_advice = "It holds dense features: take WorstCase() in its place"

    rounds: int = 150

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("rounds", self.rounds, 1)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        size = BYTES_PER_FEATURE * target.graph.num_nodes * target.graph.num_features
        require_memory(size, f"{type(self).__name__}()", "WorstCase()", target.device)
        return super().resolve_settings(target)

    @contextmanager
    def judged(self, target: Target, rng: np.random.Generator) -> Iterator[tuple[Judge, Victim]]:
        """The judge, and the model whose gradient is taken. Draws in the block follow `rng`."""
        searched = self.attacked_model(target, rng)
        victim = target.victim if self.white_box and target.victim else searched
        clean, targets = target.graph.to(victim.device), self.targets(target).to(victim.device)
        with seeded_torch(rng):
            judge = Judge(victim, clean, targets, self.known_labels(target), target.task)
            with searched.frozen():
                yield judge, searched

    def worst(
        self,
        search: FeatureSearch,
        searched: Victim,
        start: Answer,
        climb: Callable[[Answer, Gradient], Answer],
        finish: Callable[[Answer], Answer],
    ) -> tuple[Graph | None, dict[str, Any]]:
        """The worst graph, or None if none is worse than the clean one, and the result's notes.

        Args:
            search: Over the features.
            searched: The model whose gradient is taken.
            start: Where the members begin.
            climb: A member that follows a gradient.
            finish: The search by queries.
        """
        judge, flags = search.judge, {}
        found = {"random": search.at_random(start)}
        found["imitation"] = climb(start, search.imitated_gradient)
        gradient = partial(judge.gradient, searched, nodes=search.nodes)
        try:
            if is_masked(searched, judge.clean, judge.targets):
                flags["no_gradient"] = (
                    "The model's gradient for the features is zero at most of the attacked nodes. "
                    "The ensemble relies on its other members."
                )
            found["gradient"] = climb(start, lambda answer: gradient(answer.graph))
        except (DivergedError, MemoryError):
            raise
        except Exception as error:  # as when the model calls x.numpy()
            raise_if_device_fault(error)
            flags["gradient_failed"] = (
                "The ensemble went on without its member gradient, which could not run on this "
                f"model: {type(error).__name__}: {error}"
            )
        found["search"] = finish(max(found.values(), key=lambda x: judge.ask(x.graph).total))
        graphs = {"none": judge.clean} | {name: x.graph for name, x in found.items()}
        scores = {name: judge.score(graph) for name, graph in graphs.items()}
        member = min(scores, key=scores.__getitem__)
        flags |= _signs(scores, len(judge.targets))
        if _has_no_effect(judge, found["search"]):
            flags["no_effect"] = (
                "Nothing that the attack tried changed the model's output. It may be out of this "
                "attacker's reach, or sit behind a filter that the search did not get past."
            )
        del scores["none"]
        notes = {"member": member, "members": scores, "flags": flags} if self.white_box else {}
        return None if member == "none" else graphs[member], notes


def _signs(scores: dict[str, float], targets: int) -> dict[str, str]:
    """A sentence for each sign that the attack has failed, from the members' scores."""
    lead = max(LEAD * (scores["none"] - min(scores.values())), LEAD_IN_NODES / targets)
    direct, others = scores.get("gradient"), min(scores["imitation"], scores["random"])
    found = {}
    if direct is not None and others < direct - lead:
        found["transfer_beats_direct"] = (
            f"A search without the model's gradient left {others:.1%}, and the same search with it "
            f"{direct:.1%}. Its gradient misleads, so its true worst case may be lower."
        )
    guided = min(scores.get("gradient", torch.inf), scores["imitation"])
    if scores["search"] < guided - 2 * lead:
        found["search_beats_gradients"] = (
            f"Trial and error left {scores['search']:.1%}, and the gradients of the model and of "
            f"its imitation {guided:.1%}. More `rounds` may leave less."
        )
    return found


def _has_no_effect(judge: Judge, worst: Answer) -> bool:
    """A model that reads no edges is rightly unmoved by new nodes."""
    clean = judge.logits(judge.clean)[judge.targets]
    if not probes.is_same(judge.logits(worst.graph)[judge.targets], clean):
        return False
    injects = worst.graph.num_nodes > judge.clean.num_nodes
    edgeless = judge.clean.with_pairs(judge.clean.pairs[:, :0])
    return not (injects and probes.is_same(judge.logits(edgeless)[judge.targets], clean))
