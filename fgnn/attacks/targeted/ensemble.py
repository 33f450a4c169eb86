"""The worst case at single nodes: several attacks on each target, of which the best stands."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from fgnn.attacks.modification.objective import FAULTS, Trace
from fgnn.attacks.targeted import search
from fgnn.attacks.targeted.base import Turn
from fgnn.attacks.targeted.nettack import greedy_flips
from fgnn.graph import Graph
from fgnn.limits import raise_if_device_fault
from fgnn.tasks.margins import as_logits, margins
from fgnn.training.victim import Victim

ROUNDS, STEPS = 6, 12


class NodeEnsemble:
    """The members run in turn, the cheapest first, until the target is misclassified.

    Args:
        victim: The attacked model, which is left as it is.
        scored_logits: [nodes, classes] on a graph, exactly as the protocol would score them.
        labels: [nodes]: the classes that the targets are to lose.
        own_logits: XW of Nettack's surrogate, [nodes, classes].
    """

    def __init__(
        self,
        victim: Victim,
        scored_logits: Callable[[Graph], Tensor],
        labels: Tensor,
        own_logits: Tensor,
    ) -> None:
        self._victim = victim.copy().freeze()
        self._scored_logits, self._labels, self._own_logits = scored_logits, labels, own_logits
        self._trace, self._wins = Trace(), Counter[str]()
        self._errors: dict[str, str] = {}

    def __call__(self, turn: Turn) -> Tensor:
        """The partners of the flips that leave the target its lowest margin."""
        found: list[tuple[float, str, Tensor]] = []
        for name, partners in self._proposals(turn):
            if any(set(partners.tolist()) == set(x[2].tolist()) for x in found):
                continue
            logits = as_logits(self._scored_logits(turn.flipped(partners))[[turn.node]])
            found.append((float(margins(logits, self._labels[[turn.node]])), name, partners))
            if found[-1][0] < 0:
                break
        _, name, partners = min(found, key=lambda x: x[0])
        self._wins[name] += 1
        return partners

    def notes(self) -> dict[str, Any]:
        """For `Flips`: how many targets each member has won, and the signs of failure."""
        flags = {
            f"{member}_failed": f"The ensemble went on without its member {member}, which could "
            f"not run on this model: {error}"
            for member, error in self._errors.items()
        }
        if self._trace.losses and (fault := self._trace.gradient_fault):
            flags[fault] = f"{FAULTS[fault]} The ensemble relies on its other members."
        wins = dict(self._wins.most_common())
        return {"member": next(iter(wins), "none"), "wins": wins, "flags": flags}

    def _proposals(self, turn: Turn) -> Iterator[tuple[str, Tensor]]:
        label = int(self._labels[turn.node])
        yield "nettack", greedy_flips(turn, self._own_logits, label)
        objective = search.NodeObjective(self._victim, turn, label, self._trace)
        members: dict[str, Callable[[], Tensor]] = {
            "grbcd": lambda: search.by_gradient(objective, ROUNDS),
            "queries": lambda: search.by_queries(objective, ROUNDS, self._victim.unmasked()),
            "prbcd": lambda: search.by_ascent(objective, STEPS),
        }
        for name, member in members.items() if len(objective.keys) else ():
            try:
                keys = member()
            except Exception as error:
                raise_if_device_fault(error)
                self._errors[name] = f"{type(error).__name__}: {error}"
                continue
            yield name, objective.partners(keys).cpu()
