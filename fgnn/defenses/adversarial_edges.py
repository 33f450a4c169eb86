"""Adversarial training on the edges (Gosch et al., 2023)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fgnn.attacks.modification.block import Ascent
from fgnn.attacks.modification.objective import Objective
from fgnn.console import progress
from fgnn.defenses.base import Defense
from fgnn.defenses.self_training import SelfTraining
from fgnn.errors import NotApplicableError, check_choice, check_integer, check_number
from fgnn.graph import Graph
from fgnn.tasks.examples import Examples
from fgnn.tasks.margins import as_logits, margins
from fgnn.threats.limits import Limits
from fgnn.training.loop import Epoch, History, train
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

WARM_UP = 10  # clean epochs


@dataclass(frozen=True)
class AdversarialEdges(Defense):
    """Each step is taken on freshly flipped edges (Gosch et al., 2023, arXiv 2306.15427).

    The loss is the mean of tanh(−margin), in place of the model's own. The validation nodes are
    attacked in each epoch too, so the epoch that is kept is the best under attack. Ten clean
    epochs come first. The authors' block has a million pairs.

    Attributes:
        attack: `prbcd`, or `lrbcd`, in which a node is an end of at most half its degree in flips.
        rate: The flips, as a share of the edges with at least one end at an attacked node.
        steps: Those of the attack's ascent.
        block_size: How many pairs are candidates at a time.
        self_training: Also train on the unlabelled nodes of the training graph, with the
            predictions of a copy that was trained as usual.
    """

    version = 3

    attack: str = "prbcd"
    rate: float = 0.2
    steps: int = 20
    block_size: int = 10_000
    self_training: bool = False

    def __post_init__(self) -> None:
        check_choice("attack", self.attack, ("prbcd", "lrbcd"))
        check_number("rate", self.rate, 0, 1, above=True)
        check_integer("steps", self.steps, 1)
        check_integer("block_size", self.block_size, 1, 10**7)
        check_choice("self_training", self.self_training, (True, False))

    def check_model(self, model: nn.Module, graph: Graph, training_nodes: int) -> None:
        if not Victim(model).takes_fractions(graph):
            raise NotApplicableError(
                "Adversarial training on the edges needs a gradient for the edge weights, and "
                f"{type(model).__name__} gives none. Let all its layers use edge_weight."
            )

    def fit(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> History:
        taught = (
            SelfTraining().relabel(model, training, validation, settings)
            if self.self_training
            else training
        )
        train(model, training, validation, replace(settings, epochs=WARM_UP, burn_in=0.9))
        with progress("Adversarial training", settings.epochs) as advance:

            def show(epoch: Epoch) -> None:
                advance(epoch.number, f"epoch {epoch.number}, under attack {epoch.val_score:.1%}")

            return train(
                model, taught, validation, settings, show, self.perturb, robust_loss=tanh_margin
            )

    def perturb(self, model: nn.Module, clean: Examples) -> Examples:
        """The same nodes and labels, on the graph after an attack on `model` as it is."""
        victim, limits = Victim(model), Limits(local_rate=0.5 if self.attack == "lrbcd" else None)
        touching = int(torch.isin(clean.graph.pairs, clean.nodes).any(0).sum())
        budget = max(1, round(self.rate * touching))
        with victim.frozen():
            objective = Objective(
                victim, clean.graph, clean.nodes, clean.labels, task=clean.task, limits=limits
            )
            keys = Ascent(self.steps, max(self.block_size, 2 * budget)).flips(objective, budget)
        return clean.on(objective.candidates.flipped(keys))


def tanh_margin(logits: Tensor, labels: Tensor) -> Tensor:
    return -margins(as_logits(logits), labels).tanh().mean()
