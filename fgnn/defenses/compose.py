"""Several defences as one. It is also what stands between fgnn and a user's own defence."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fgnn.defenses.base import Defense
from fgnn.errors import SettingError
from fgnn.foreign import copy_of, is_foreign
from fgnn.graph import Graph
from fgnn.tasks.examples import Examples
from fgnn.training.loop import Adversary, History
from fgnn.training.settings import Training
from fgnn.training.victim import EdgeMask


class Compose(Defense):
    """The `defenses` in their order: each transforms, wraps and perturbs what the last has left.

    Their losses add up. A foreign defence gets copies of the data, and what it returns is checked.
    """

    def __init__(self, defenses: Iterable[Defense] = ()) -> None:
        if not isinstance(defenses, Iterable):
            raise SettingError("Compose takes a list, as in Compose([Jaccard(), GNNGuard()]).")
        self.defenses: list[Defense] = []
        for defense in defenses:
            if not isinstance(defense, Defense):
                raise SettingError(
                    f"defense={defense!r} is not allowed: give an instance of a subclass of "
                    "fgnn.defenses.Defense, such as Jaccard(threshold=0.01)."
                )
            self.defenses += defense.defenses if type(defense) is Compose else [defense]
        self.gives_weights = any(x.gives_weights for x in self.defenses)
        self.has_foreign_members = any(is_foreign(type(x)) for x in self.defenses)
        if self.has("fit") and len(names := self._with("fit", "loss", "adversary")) > 1:
            raise SettingError(
                f"{' and '.join(type(x).__name__ for x in names)} cannot be stacked: one brings "
                "its own training loop, which would leave out the other. Make them one class."
            )

    def has(self, *methods: str) -> bool:
        return bool(self._with(*methods))

    def transform(self, graph: Graph) -> Graph:
        for defense in self._with("transform"):
            if is_foreign(type(defense)):  # as a copy, it cannot answer with an earlier graph
                graph = _checked_graph(defense, copy_of(defense).transform(graph.clone()), graph)
            else:
                graph = defense.transform(graph)
        return graph

    def wrap(self, model: nn.Module) -> nn.Module:
        for defense in self.defenses:
            model = _checked(defense, "wrap", defense.wrap(model), nn.Module)
        return model

    def relabel(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> Examples:
        for defense in self._with("relabel"):
            if is_foreign(type(defense)):
                training, validation = training.clone(), validation.clone()
            found = defense.relabel(model, training, validation, settings)
            training = replace(_checked(defense, "relabel", found, Examples), task=training.task)
        return training

    def loss(self, model: nn.Module, examples: Examples, rng: np.random.Generator) -> Tensor:
        terms = [
            _checked(x, "loss", x.loss(model, examples.clone(), rng), Tensor).reshape(())
            for x in self._with("loss")
        ]
        return sum(terms, super().loss(model, examples, rng))

    def adversary(self, rng: np.random.Generator) -> Adversary | None:
        adversaries = [(x, perturb) for x in self.defenses if (perturb := x.adversary(rng))]

        def perturb_in_turn(model: nn.Module, examples: Examples) -> Examples:
            for defense, perturb in adversaries:
                if not is_foreign(type(defense)):
                    examples = perturb(model, examples)
                    continue
                perturbed = perturb(model, examples.clone())
                is_whole = perturbed.graph.attributes is not None  # as a subgraph is
                examples = (
                    perturbed if is_whole else perturbed.on(perturbed.graph.like(examples.graph))
                )
            return examples

        return perturb_in_turn if adversaries else None

    def fit(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> History | None:
        for defense in self._with("fit"):
            history = defense.fit(model, training.clone(), validation.clone(), settings)
            return history if isinstance(history, History) else None
        return super().fit(model, training, validation, settings)

    def stand_in(self) -> EdgeMask | None:
        masks = [defense.stand_in() for defense in self._with("transform")]
        if not masks or None in masks:
            return None
        return lambda x, pairs: reduce(torch.logical_and, (f(x, pairs) for f in masks if f))

    def differentiable(self) -> "Compose":
        return Compose(defense.differentiable() for defense in self.defenses)

    def check(self, graph: Graph) -> None:
        for defense in self.defenses:
            defense.check(graph)

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        for defense in self.defenses:
            defense.check_model(model, graph, training_nodes)

    def _with(self, *methods: str) -> list[Defense]:
        return [defense for defense in self.defenses if defense.has(*methods)]


def _checked_graph(defense: Defense, output: object, given: Graph) -> Graph:
    graph: Graph = _checked(defense, "transform", output, Graph)
    weights = graph.adjacency.values
    if graph.x.shape != given.x.shape or graph.adjacency.shape != given.adjacency.shape:
        fault = f"features of shape {list(graph.x.shape)}. Keep them {list(given.x.shape)}"
    elif weights.shape != graph.adjacency.pattern.row.shape:
        fault = "another number of weights than of edges. Give one for each column of edge_index"
    elif not (weights.isfinite() & (weights >= 0)).all():
        fault = "edge weights that are negative or not finite. Give weights of at least 0"
    else:
        return graph.like(given)
    raise SettingError(f"{type(defense).__name__}.transform returns a graph with {fault}.")


def _checked(defense: Defense, method: str, output: Any, kind: type) -> Any:
    if not isinstance(output, kind):
        raise SettingError(
            f"{type(defense).__name__}.{method} returns a {type(output).__name__}. "
            f"It must return a {kind.__name__}."
        )
    return output
