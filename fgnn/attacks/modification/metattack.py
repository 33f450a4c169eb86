"""Metattack (Zügner and Günnemann, 2019): computed exactly, or as Pro-GNN published it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgnn.attacks import surrogate
from fgnn.attacks.base import LabelAttack
from fgnn.attacks.modification.flips import GreedyAttack
from fgnn.attacks.modification.meta.constraints import Constraints
from fgnn.attacks.modification.meta.gradient import meta_gradient
from fgnn.attacks.modification.meta.scale import at_usual_scale
from fgnn.attacks.modification.meta.search import best_flips
from fgnn.attacks.target import Target
from fgnn.data import published, sources
from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.graph import Graph
from fgnn.graph.pairs import symmetric_difference
from fgnn.limits import require_memory
from fgnn.threats.edges import Flips, apply_flips

WIDTH = 16


@dataclass(frozen=True)
class Metattack(GreedyAttack, LabelAttack):
    """Metattack (Zügner and Günnemann, 2019): poisoning by meta-gradients.

    It trains a linear GCN afresh, differentiates a loss through that training, flips the pair with
    the best gradient, and repeats. Its own copy of very large or small features is rescaled.

    Attributes:
        source: `published`, `compute`, or `auto`: the published graph where one fits.
        variant: `self` raises the loss of the other nodes on their predicted labels (Meta-Self),
            or on their true ones if it `knows_labels`. `train` raises the training loss
            (Meta-Train).
        surrogate_weight_decay: For the GCN that predicts those labels.
        inner_steps: The surrogate's training steps before each flip.
        flips_per_step: The flips taken from one gradient. More are faster, and weaker.
        singleton_constraint: Never delete a node's last edge.
        degree_constraint: Keep the degrees to the clean graph's power law.
    """

    version = 2
    needs_symmetry = True

    memory_advice = "Lower `inner_steps`, or take MetaPGD() in its place"

    source: str = "auto"
    variant: str = "self"
    surrogate_weight_decay: float = 0.0
    inner_steps: int = 100
    flips_per_step: int = 1
    singleton_constraint: bool = True
    degree_constraint: bool = True

    def __post_init__(self) -> None:
        GreedyAttack.__post_init__(self)
        LabelAttack.__post_init__(self)
        check_choice("source", self.source, ("auto", "published", "compute"))
        check_choice("variant", self.variant, ("self", "train"))
        check_number("surrogate_weight_decay", self.surrogate_weight_decay)
        check_integer("inner_steps", self.inner_steps, 1, 10_000)
        check_integer("flips_per_step", self.flips_per_step, 1)
        check_choice("singleton_constraint", self.singleton_constraint, (True, False))
        check_choice("degree_constraint", self.degree_constraint, (True, False))

    def sees_test_labels(self) -> bool:
        return super().sees_test_labels() and self.variant == "self"

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        reason = self._why_not_published(target)
        unused = {} if self.sees_test_labels() else {"knows_labels": None}
        if reason and self.source == "published":
            raise SettingError(f"source=published: {reason}, or set source=compute.")
        if reason or self.source == "compute":
            self._check_computable(target)
            return {"source": "compute"} | unused
        sources.fetch(sources.metattack_file(str(target.published), self.rate))
        return {"source": "published", "seed": None} | unused

    def stored(self, target: Target) -> Flips | None:
        if self.source == "compute" or self._why_not_published(target):
            return None
        attacked, graph = published.metattack_pairs(str(target.published), self.rate), target.graph
        return Flips(symmetric_difference(graph.pairs, attacked, graph.num_nodes), "published")

    def extend(self, target: Target, rng: np.random.Generator, pairs: Tensor) -> Iterator[Tensor]:
        target = replace(target, graph=target.graph.with_features(at_usual_scale(target.graph.x)))
        clean, train = target.graph, target.split.train
        nodes, labels = (x.to(target.device) for x in self._objective(target, rng))
        x, known = clean.x.to(target.device), target.labels[train].to(target.device)
        degrees = clean.count_neighbours().numpy()
        constraints = Constraints(degrees, self.singleton_constraint, self.degree_constraint)
        stream = int(rng.integers(2**63))
        while True:
            graph = apply_flips(clean, Flips(pairs), pairs.shape[1])
            # Each step has a stream of its own, so that a resumed pass goes on as it would have.
            start = _draw_weights(target, np.random.default_rng([stream, pairs.shape[1]]))
            gradient = meta_gradient(
                Graph(x, graph.adjacency.to(target.device)),
                *(train.to(target.device), known, start, self.inner_steps),
                lambda z: cross_entropy(z[nodes], labels),
            )
            new = best_flips(gradient, graph, pairs, constraints, self.flips_per_step)
            del gradient  # or two would be held at once
            if new.shape[1] == 0:
                raise SettingError(
                    f"No admissible flip is left after {pairs.shape[1]}. On a small graph few pass "
                    "the degree test: set degree_constraint=False, or lower `rate`."
                )
            pairs = torch.cat([pairs, new], dim=1)
            yield pairs

    def _objective(self, target: Target, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The nodes whose loss the attack raises, and their labels."""
        if self.variant == "train":
            return target.split.train, target.labels[target.split.train]
        nodes = torch.cat([target.split.val, target.split.test])
        if self.knows_labels:
            return nodes, target.labels[nodes]
        with surrogate.seeded_torch(rng):
            model = surrogate.trained_linear_gcn(target, self.surrogate_weight_decay)
        return nodes, surrogate.pseudo_labels(model, target)[nodes]

    def _why_not_published(self, target: Target) -> str | None:
        if target.published is None:
            return (
                "no Metattack graph is published for this dataset and `split_seed`. Choose "
                f"one of {', '.join(sources.with_published_attacks())} with split_seed=None"
            )
        if self.rate not in sources.PUBLISHED_RATES:
            rates = ", ".join(map(str, sources.PUBLISHED_RATES))
            return f"no graph is published for rate={self.rate}. Choose from 0, {rates}"
        if replace(self, source="auto") != Metattack(self.rate):
            return "a published graph cannot follow the attack's other settings. Leave them out"
        return None

    def _check_computable(self, target: Target) -> None:
        graph, t = target.graph, len(target.split.train)
        n, degrees = graph.num_nodes, graph.count_neighbours()
        last_edges = int((degrees[graph.pairs] == 1).any(0).sum()) * self.singleton_constraint
        self.check_budget(n * (n - 1) // 2 - last_edges, graph)
        floats = t * (5 * n + 4 * t + 4 * graph.num_features + 8 * WIDTH * self.inner_steps)
        what = f"Metattack() on {n:,} nodes, {t:,} of them for training,"
        require_memory(4 * floats, what, "DICE() or RandomFlips()", target.device)


def _draw_weights(target: Target, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """W₁ and W₂, uniform in ±1/√(output width)."""
    shapes = (target.graph.num_features, WIDTH), (WIDTH, target.num_classes)
    first, second = (torch.tensor(rng.uniform(-1, 1, x) / x[1] ** 0.5).float() for x in shapes)
    return first.to(target.device), second.to(target.device)
