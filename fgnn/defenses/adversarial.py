"""Adversarial training (Madry et al., 2018): each step is taken on freshly attacked examples."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import nn
from torch.nn.functional import cross_entropy

from fgnn.attacks.features import FeatureAttack
from fgnn.attacks.injection.objective import Objective
from fgnn.attacks.injection.pgd import PGDInjection
from fgnn.defenses.base import Defense
from fgnn.errors import NotApplicableError, SettingError, check_choice, check_integer, check_number
from fgnn.graph import Graph
from fgnn.graph.features import feature_box
from fgnn.models import probes
from fgnn.models.base import has_foreign_parts
from fgnn.tasks.examples import Examples
from fgnn.threats.injection import inject
from fgnn.training.loop import Adversary
from fgnn.training.victim import Victim


@dataclass(frozen=True)
class AdversarialTraining(Defense):
    """The attack is PGD on the model as it is, aimed at the training nodes and their true labels.

    Attributes:
        attack: `injection` adds nodes to the training graph, as in GRB (Zheng et al., 2021).
            `features` shifts all its features.
        steps: PGD's steps.
        nodes: For `injection`, the new nodes.
        edges: For `injection`, the edges of each.
        step_size: For `injection`, the size of a step.
        epsilon: For `features`, the radius in L∞.
    """

    attack: str = "injection"
    steps: int = 10
    nodes: int = 20
    edges: int = 20
    step_size: float = 0.01
    epsilon: float = 0.01

    def __post_init__(self) -> None:
        if self.attack in ("prbcd", "lrbcd"):
            raise SettingError(
                f"attack={self.attack} flips edges: use AdversarialEdges() for that."
            )
        check_choice("attack", self.attack, ("injection", "features"))
        check_integer("steps", self.steps, 1)
        if self.attack == "features":
            check_number("epsilon", self.epsilon, above=True)
            return
        check_integer("nodes", self.nodes, 1, 10**5)
        check_integer("edges", self.edges, 1)
        check_number("step_size", self.step_size, above=True)

    def unused_settings(self) -> list[str]:
        return ["epsilon"] if self.attack == "injection" else ["nodes", "edges", "step_size"]

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        name, is_foreign = type(model).__name__, has_foreign_parts(model)
        if is_foreign and not probes.has_gradient(model, graph, "features"):
            raise NotApplicableError(
                f"Adversarial training needs a gradient for the features, and {name} gives none. "
                "Leave this defence out."
            )
        if is_foreign and self.attack == "injection" and not probes.takes_more_nodes(model, graph):
            raise NotApplicableError(
                f"{name} runs only on its {graph.num_nodes:,} nodes, so adversarial training "
                "cannot inject any. Set attack=features."
            )
        if self.attack == "injection" and self.edges > training_nodes:
            raise SettingError(
                f"edges={self.edges} is more than the {training_nodes} training nodes. "
                f"Give edges={training_nodes} or fewer."
            )

    def adversary(self, rng: np.random.Generator) -> Adversary:
        attack = partial(self._inject, rng=rng) if self.attack == "injection" else self._shift

        def adversary(model: nn.Module, clean: Examples) -> Examples:
            victim = Victim(model)
            with victim.frozen():
                return replace(clean, graph=attack(victim, clean))

        return adversary

    def _inject(self, victim: Victim, clean: Examples, rng: np.random.Generator) -> Graph:
        pgd = PGDInjection(
            nodes=self.nodes, edges=self.edges, steps=self.steps, step_size=self.step_size
        )
        objective = Objective(victim, clean.graph, clean.nodes, rng, labels=clean.labels)
        return inject(clean.graph, pgd.against(objective, feature_box(clean.graph.x), rng))

    def _shift(self, victim: Victim, clean: Examples) -> Graph:
        shift = FeatureAttack(epsilon=self.epsilon, steps=self.steps).against(
            lambda graph: cross_entropy(victim.logits(graph, clean.nodes), clean.labels),
            clean.graph,
        )
        return clean.graph.with_features(clean.graph.dense_x + shift)
