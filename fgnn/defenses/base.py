"""The contract of a defence. It may change the graph, the model, the loss or the training."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from fgnn.foreign import overrides
from fgnn.graph import Graph
from fgnn.tasks.examples import Examples
from fgnn.training.loop import Adversary, History
from fgnn.training.recipe import usual_training
from fgnn.training.settings import Training
from fgnn.training.victim import EdgeMask

IN_TRAINING = ("relabel", "loss", "adversary", "fit")  # the methods that act only there


class Defense:
    """Override any of `transform`, `wrap` and those `IN_TRAINING`. None sees test labels."""

    version: ClassVar[int] = 1  # of its outcome, which each result records
    tasks: ClassVar[tuple[str, ...]] = ("nodes",)  # for which one of fgnn's own is defined
    gives_weights = False  # if so, it has no effect on a model that ignores edge weights

    def transform(self, graph: Graph) -> Graph:
        """The graph that the model gets in place of `graph`, in training and under attack alike.

        It has the same nodes. Edges may be deleted, added or reweighted, and features changed.
        """
        return graph

    def wrap(self, model: nn.Module) -> nn.Module:
        """The module that is trained and tested in place of `model`."""
        return model

    def relabel(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> Examples:
        """The examples to train on in place of `training`. The arguments are those of `fit`."""
        return training

    def loss(self, model: nn.Module, examples: Examples, rng: np.random.Generator) -> Tensor:
        """A term that each training step adds to the model's own loss.

        Args:
            model: In training mode. `model.logits(graph, nodes)` calls it, whatever its class.
            examples: The training `graph`, with the training `nodes` and their `labels`.
            rng: For whatever the defence draws.
        """
        return torch.zeros((), device=examples.graph.device)

    def adversary(self, rng: np.random.Generator) -> Adversary | None:
        """A function that perturbs the training examples before each step, or None."""
        return None

    def fit(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> History | None:
        """Train `model` in place. A loop of your own need not return a history.

        Args:
            model: Untrained. `model.logits(graph, nodes)` calls it, whatever its class.
            training: The transformed `graph`, with the training `nodes` and their `labels`.
            validation: The same for the validation nodes.
            settings: The epochs, the learning rate and so on.
        """
        rng = np.random.default_rng(torch.initial_seed())
        return usual_training(self, model, training, validation, settings, rng)

    def stand_in(self) -> EdgeMask | None:
        """What a white-box attack uses in place of `transform`. None takes `transform` itself."""
        return None

    def differentiable(self) -> "Defense":
        """A defence whose `transform` is close to this one's, and has a gradient for the weights.

        A white-box attack searches with it, and is scored on this one.
        """
        return self

    def resolve_settings(self, clean: Graph) -> dict[str, Any]:
        """For a dataclass: the fields that the `clean` graph decides, once and before training."""
        return {}

    def check(self, graph: Graph) -> None:
        """Raise a `SettingError`, before any long work, if the defence cannot run on `graph`."""

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        """Raise a `SettingError` if it cannot defend `model` with so many `training_nodes`."""

    def unused_settings(self) -> list[str]:
        """The names of the arguments that the others have left without effect."""
        return []

    def has(self, *methods: str) -> bool:
        """Whether the defence has its own version of any of these `methods`."""
        return overrides(self, Defense, *methods)


def resolved(defense: Defense, clean: Graph) -> Defense:
    """`defense` with the settings that the `clean` graph decides."""
    settings = defense.resolve_settings(clean)
    return replace(cast(Any, defense), **settings) if settings else defense


class GraphFilter(Defense):
    """A defence that only transforms the graph, and is called as a function. Write `__call__`."""

    def __call__(self, graph: Graph) -> Graph:
        raise NotImplementedError

    def transform(self, graph: Graph) -> Graph:
        return self(graph)
