"""Self-training, as Gosch et al. (2023) use it for robustness."""

from dataclasses import dataclass

from torch import nn

from fgnn.defenses.base import Defense
from fgnn.foreign import copy_of
from fgnn.tasks.examples import Examples
from fgnn.training.settings import Training
from fgnn.training.teaching import taught_by


@dataclass(frozen=True)
class SelfTraining(Defense):
    """A copy of the model is trained as usual, and labels the rest of the training graph.

    The model then learns from all those labels, and so relies more on each node's own features.
    """

    def relabel(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> Examples:
        return taught_by(copy_of(model), training, validation, settings)
