"""The PGD and Min-Max topology attacks (Xu et al., 2019)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgnn.attacks import surrogate
from fgnn.attacks.base import LabelAttack
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.modification.relaxed import RelaxedGraph
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.errors import check_choice, check_integer
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.models import GCN
from fgnn.models.base import device_of
from fgnn.tasks.margins import margins
from fgnn.threats.edges import Flips, apply_flips

SAMPLES = 20
BYTES_PER_PAIR = 16  # the matrix, and in the worst case the search for the projection's shift


def negated_margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The Carlini-Wagner loss: −mean of max(0, true logit − best rival logit)."""
    return -margins(logits, labels).relu().mean()


# Each loss, with its step size η.
LOSSES: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], float]] = {
    "cross_entropy": (cross_entropy, 200),
    "margin": (negated_margin, 0.1),
}


@dataclass(frozen=True)
class PGD(FlipAttack, LabelAttack):
    """The PGD topology attack (Xu et al., 2019), against a GCN that it trains itself.

    It ascends on flip probabilities, projected to the budget, and keeps the best of 20 samples. The
    loss covers the training nodes, and the test nodes with the GCN's own predictions, or with
    their labels if it `knows_labels`.

    Attributes:
        iterations: The number of ascent steps.
        loss: `cross_entropy` or `margin`.
    """

    needs_symmetry = True

    memory_advice = "It holds an n×n matrix: take PRBCD() in its place"

    iterations: int = 200
    loss: str = "cross_entropy"

    def __post_init__(self) -> None:
        FlipAttack.__post_init__(self)
        LabelAttack.__post_init__(self)
        check_integer("iterations", self.iterations, 1)
        check_choice("loss", self.loss, LOSSES)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        n = target.graph.num_nodes
        what = f"A dense topology attack on {n:,} nodes"
        require_memory(BYTES_PER_PAIR * n * n, what, "Metattack() or DICE()", target.device)
        return {} if self.sees_test_labels() else {"knows_labels": None}

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        with surrogate.seeded_torch(rng):
            model, nodes = surrogate.trained_gcn(target), self.nodes(target)
            labels = target.labels if self.knows_labels else surrogate.pseudo_labels(model, target)
            return self.against(model, target.graph, nodes, labels)

    def nodes(self, target: Target) -> Tensor:
        """The nodes in the attack's loss."""
        return torch.cat([target.split.train, target.split.test])

    def against(self, model: GCN, clean: Graph, nodes: Tensor, labels: Tensor) -> Flips:
        """Attack a given GCN, drawing on PyTorch's random stream.

        Args:
            model: The trained GCN.
            clean: The graph before the attack.
            nodes: The nodes whose loss is raised.
            labels: True or predicted labels, [all nodes].
        """
        (criterion, eta), budget = LOSSES[self.loss], self.budget(clean)
        clean = clean.to(device_of(model))
        nodes, labels = nodes.to(clean.device), labels[nodes].to(clean.device)

        def loss(graph: Graph) -> Tensor:
            return criterion(model.logits(graph, nodes), labels)

        relaxed, adapt = RelaxedGraph(clean, budget), self.adaptation(model.eval(), loss)
        with progress(type(self).__name__, self.iterations) as advance:
            for t in range(1, self.iterations + 1):
                adapt(relaxed.graph)
                relaxed.ascend(loss, eta / math.sqrt(t))
                advance(t, f"iteration {t} of {self.iterations}")
        with torch.no_grad():
            samples = sample_flips(*relaxed.flip_probabilities(), budget)
            best = max(samples, key=lambda flips: float(loss(apply_flips(clean, flips, budget))))
        return Flips(best.pairs.cpu())

    def adaptation(self, model: GCN, loss: Callable[[Graph], Tensor]) -> Callable[[Graph], None]:
        """Return the inner step by which the GCN adapts before each ascent step. PGD has none."""
        return lambda graph: None


@dataclass(frozen=True)
class MinMax(PGD):
    """The Min-Max topology attack (Xu et al., 2019), with `PGD`'s settings.

    It is PGD on the training nodes, against a GCN that takes an Adam step before each ascent step.
    """

    def sees_test_labels(self) -> bool:
        return False

    def nodes(self, target: Target) -> Tensor:
        return target.split.train

    def adaptation(self, model: GCN, loss: Callable[[Graph], Tensor]) -> Callable[[Graph], None]:
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

        def adapt(graph: Graph) -> None:
            model.train()
            optimizer.zero_grad()
            loss(graph).backward()
            optimizer.step()
            model.eval()

        return adapt


def sample_flips(pairs: Tensor, amounts: Tensor, budget: int) -> list[Flips]:
    """Draw Bernoulli samples, and return those within the budget, or else the likeliest flips.

    Args:
        pairs: The candidates, [2, pairs].
        amounts: The probability of flipping each, [pairs].
        budget: The most flips.
    """
    draws = (torch.rand_like(amounts) < amounts for _ in range(SAMPLES))
    within = [Flips(pairs[:, drawn]) for drawn in draws if drawn.sum() <= budget]
    return within or [Flips(pairs[:, amounts.topk(budget).indices])]
