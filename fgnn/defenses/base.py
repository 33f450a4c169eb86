"""The contract of a defence. It may clean the graph, change the model, or join in training."""

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from fgnn.errors import NotApplicableError
from fgnn.graph import Graph
from fgnn.graph.features import Features
from fgnn.training.loop import Adversary


class Defense:
    """Each method does nothing, until a subclass overrides it."""

    changes_examples = False  # whether it has an adversary

    def check(self, graph: Graph) -> None:
        """Raise a `SettingError`, before any long work, if it cannot run on `graph`."""

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        """The same for the model."""

    def unused_settings(self) -> list[str]:
        """Arguments that the others have left without effect."""
        return []

    def wrap(self, model: nn.Module) -> nn.Module:
        """The model that is trained and tested."""
        return model

    def adversary(self, rng: np.random.Generator) -> Adversary | None:
        """What perturbs the training examples before each step."""
        return None

    def stand_in(self) -> Callable[[Features, Tensor], Tensor] | None:
        """`Victim.admits`, by which a white-box attack gets past a filter."""
        return None


class GraphFilter(Defense):
    """It is applied to every graph that the victim meets, and sees no label."""

    gives_weights = False  # if so, it has no effect on a model that ignores edge weights

    def __call__(self, graph: Graph) -> Graph:
        raise NotImplementedError

    def stand_in(self) -> Callable[[Features, Tensor], Tensor] | None:
        raise NotApplicableError(
            f"No gradient passes through {type(self).__name__}, so it gets transferred attacks "
            "only. Set attack.white_box=false."
        )
