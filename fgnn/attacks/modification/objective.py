"""What an attack on the edges of a trained model raises, as a function of the flips."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.block import Block
from fgnn.attacks.modification.candidates import Candidates
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.models import probes
from fgnn.tasks import NODES, Task
from fgnn.tasks.margins import are_probabilities, logarithm
from fgnn.threats.limits import NO_LIMITS, Limits
from fgnn.training.victim import Victim

# The ways in which an ascent can be seen to have failed.
FAULTS = {
    "no_gradient": (
        "The model's output depends on the edges, but its gradient for them is zero, or it counts "
        "an edge of weight 0 as a whole one."
    ),
    "loss_stalled": "Following the model's gradient did not lower its margins.",
    "gradient_not_finite": "The model's gradient was not finite for some edges, and taken as 0.",
}
LEAST_GAIN = 1e-6  # of the loss; less is rounding


@dataclass
class Trace:
    """The `losses` at the gradients of one ascent, and what those gradients were like.

    They stay on their device until a fault is asked for.
    """

    losses: list[Tensor] = field(default_factory=list)
    has_gradient: Tensor | bool = False
    is_finite: Tensor | bool = True

    def record(self, loss: Tensor, gradient: Tensor) -> Tensor:
        """Note a step, and return its `gradient` with 0 wherever that is not finite."""
        finite = gradient.nan_to_num(0, 0, 0)
        self.losses.append(loss.detach())
        self.has_gradient = finite.any() | self.has_gradient
        self.is_finite = (finite == gradient).all() & self.is_finite
        return finite

    @property
    def fault(self) -> str | None:
        """A key of `FAULTS`, or None."""
        if not self.has_gradient:
            return "no_gradient"
        late = [float(x) for x in self.losses[len(self.losses) // 2 :]]
        if len(late) > 2 and max(late) <= float(self.losses[0]) + LEAST_GAIN:
            return "loss_stalled"
        return None if self.is_finite else "gradient_not_finite"

    @property
    def gradient_fault(self) -> str | None:
        """`fault` for the trace of several ascents, whose losses cannot be compared."""
        return replace(self, losses=[]).fault

    def notes(self, victim: Victim, clean: Graph) -> dict[str, Any]:
        """`fault_notes` for this ascent."""
        return fault_notes(self.fault, victim, clean)


def fault_notes(fault: str | None, victim: Victim, clean: Graph) -> dict[str, Any]:
    """For `Flips`: the `fault` as a flag, unless no attack on the edges could move `victim`."""
    if fault is None:
        return {}
    if not reads_edges(partial(probes.trial_output, victim.unmasked()), clean.to(victim.device)):
        return {}
    return {"flags": {fault: f"{FAULTS[fault]} Use the worst_case ensemble."}}


def reads_edges(logits: Callable[[Graph], Tensor], graph: Graph) -> bool:
    """Whether the `logits` change at all when all edges of `graph` are moved, or all go."""
    others = probes.rewired(graph), graph.with_pairs(graph.pairs[:, :0])
    clean = logits(graph)
    return not all(torch.equal(logits(other), clean) for other in others)


class Objective:
    """A frozen model's margin loss on some nodes.

    Args:
        victim: The attacked model.
        clean: The graph before the attack. It is taken to the victim's device, where all else is.
        nodes: The attacked nodes.
        labels: Their classes. By default the model's predictions on `clean`.
        loss: The kind of loss.
        task: Whose score that aims at.
        limits: Those on the flips.

    Attributes:
        candidates: The pairs that may be flipped. Behind a filter, only those that pass it.
        trace: Of the gradients so far.
    """

    title = "Block attack"

    def __init__(
        self,
        victim: Victim,
        clean: Graph,
        nodes: Tensor,
        labels: Tensor | None = None,
        loss: type[MarginLoss] = MarginLoss,
        task: Task = NODES,
        limits: Limits = NO_LIMITS,
    ) -> None:
        self.candidates = Candidates(clean.to(victim.device), victim.edge_mask, limits)
        self._victim, self.nodes = victim.unmasked(), nodes.to(victim.device)
        with torch.no_grad():
            outputs = self._victim.logits(self.candidates.graph)
        self._gives_probabilities = are_probabilities(outputs)
        self.loss = loss(self._as_logits(outputs)[self.nodes], labels, task)
        self.trace = Trace()
        self._takes_fractions = self._victim.takes_fractions(self.candidates.graph)

    def draw(self, count: int) -> Tensor:
        return self.candidates.draw(count, self.nodes)

    def logits(self, graph: Graph) -> Tensor:
        """[all nodes, classes]."""
        return self._as_logits(self._victim.logits(graph))

    @torch.no_grad()
    def value(self, graph: Graph) -> float:
        """The loss on `graph`. A model that answers at random draws the same each time."""
        with seeded(0):
            return float(self.loss.of_nodes(self.logits(graph)[self.nodes]).mean())

    def gradient(self, block: Block) -> Tensor:
        """∂loss/∂p for each pair of `block`. It is 0 for a model that never reads the weights."""
        if not self._takes_fractions:
            return self.trace.record(torch.zeros(()), torch.zeros_like(block.probabilities))
        p = block.probabilities.clone().requires_grad_()
        logits = self.logits(self.candidates.relaxed(block.keys, p))[self.nodes]
        (gradient,) = torch.autograd.grad(self.loss(logits) + 0 * p.sum(), p)
        # The margins are traced whatever the loss, as a masked one falls when nodes are lost.
        return self.trace.record(MarginLoss.of_nodes(self.loss, logits.detach()).mean(), gradient)

    def _as_logits(self, outputs: Tensor) -> Tensor:
        return logarithm(outputs) if self._gives_probabilities else outputs
