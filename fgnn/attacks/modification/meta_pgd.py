"""Meta-PGD (Mujkanovic et al., 2022): poisoning by ascent through the victim's training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.block import Ascent, Block
from fgnn.attacks.modification.block_attack import check_block
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.modification.limited import LimitedAttack
from fgnn.attacks.modification.meta.unrolled import MAX_EPOCHS, UnrolledTraining
from fgnn.attacks.modification.objective import Trace
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.errors import NotApplicableError, check_integer
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.models import GCN, logits_of
from fgnn.models.adapter import adapted
from fgnn.tasks.examples import examples_of
from fgnn.tasks.margins import as_logits
from fgnn.threats.edges import Flips
from fgnn.threats.limits import NO_LIMITS, Limits
from fgnn.training.settings import Training
from fgnn.training.victim import EdgeMask, Victim

STEP_SIZE = 0.1  # a third of that under evasion, as each training gives another gradient
TRAINING_SHARE = 0.8  # of the candidates have a training node at one end, as most poison does
NEGLIGIBLE = 1e-3  # a pair with a lower probability is left out of the training graph


@dataclass(frozen=True)
class Learner:
    """A way to train a victim, which the attacker can repeat.

    Attributes:
        new_model: Gives an untrained model, from the global random streams.
        training: Its settings.
        transform: What a defence makes of the graph first.
        edge_mask: Which pairs a filter lets pass.
    """

    new_model: Callable[[], nn.Module]
    training: Training
    transform: Callable[[Graph], Graph] = lambda graph: graph
    edge_mask: EdgeMask | None = None

    @staticmethod
    def of(victim: Victim | None) -> "Learner":
        """The training that has made `victim`."""
        recipe = None if victim is None else victim.recipe
        if victim is None or recipe is None or recipe.training is None:
            raise NotApplicableError(
                "MetaPGD() trains the victim anew, and this one came trained. Let fgnn build and "
                "train it, or set white_box=False."
            )
        weights = sum(x.numel() * x.element_size() for x in victim.parameters())
        require_memory(4 * MAX_EPOCHS * weights, "Unrolling this model's training", "a smaller one")
        searched = victim.differentiable()
        return Learner(
            lambda: adapted(recipe.build()).to(recipe.device),
            recipe.training,
            searched.unmasked().defend,
            searched.edge_mask,
        )

    @staticmethod
    def gcn(target: Target, hidden: int = 16, edge_mask: EdgeMask | None = None) -> "Learner":
        """The attacker's own GCN."""
        sizes = target.graph.num_features, target.num_classes, hidden
        training = Training(monitor="val_loss")
        return Learner(lambda: GCN(*sizes).to(target.device), training, edge_mask=edge_mask)


class MetaObjective:
    """The margin loss on `nodes`, with these `labels`, of a model that is trained on the flips."""

    title = "Meta-PGD"

    def __init__(
        self,
        learner: Learner,
        target: Target,
        nodes: Tensor,
        labels: Tensor,
        limits: Limits = NO_LIMITS,
    ) -> None:
        clean = target.graph.to(target.device)
        self.nodes, self.labels = nodes.to(clean.device), labels.to(clean.device)
        self.learner, self.examples = learner, examples_of(clean, target.split, target.labels)
        self.candidates, self.trace = Candidates(clean, learner.edge_mask, limits), Trace()
        self.task = target.task

    def draw(self, count: int) -> Tensor:
        return self.candidates.draw(count, self.examples[0].nodes, TRAINING_SHARE)

    def gradient(self, block: Block) -> Tensor:
        """∂loss/∂p for each pair of `block`, through one training from fresh weights."""
        model, p = self.learner.new_model(), block.probabilities.clone().requires_grad_()

        def graph_of(keys: Tensor, probabilities: Tensor) -> Graph:
            return self.learner.transform(self.candidates.relaxed(keys, probabilities))

        likely = block.probabilities > NEGLIGIBLE
        sparse = graph_of(block.keys[likely], block.probabilities[likely])
        examples, validation = (x.on(sparse) for x in self.examples)
        training = UnrolledTraining(model, examples, validation, self.learner.training)
        graph = graph_of(block.keys, p)
        logits = as_logits(logits_of(model, graph, self.nodes))
        loss = MarginLoss(logits.detach(), self.labels, self.task)(logits)
        return self.trace.record(loss, training.gradient(loss, graph, p))


@dataclass(frozen=True, kw_only=True)
class MetaPGD(LimitedAttack, ModelAttack):
    """Meta-PGD (Mujkanovic et al., 2022, arXiv 2301.13694), on a block of candidates at a time.

    Each step trains the model from fresh weights on the relaxed graph, with its own loss, Adam
    and choice of epoch, and differentiates the targets' margin loss through that training.
    That is the victim's own, or with `white_box=False` a GCN's, whose poison is transferred:

        fgnn.attack(MyModel, data, MetaPGD(rate=0.1))

    A defence's change of the graph and of the model is part of that training. Its extra loss, its
    adversary and its own loop are not.

    Attributes:
        iterations: The ascent steps.
        block_size: How many pairs are candidates at a time. By default 10,000, or 8 for each flip.
    """

    version = 2
    differentiates = ("edge weights",)
    protocol, retrains = "poisoning", True
    memory_advice = "Lower `block_size`, or set white_box=False"

    surrogate_hidden: int = 16
    iterations: int = 150
    block_size: int | None = None

    def __post_init__(self) -> None:
        FlipAttack.__post_init__(self)
        LimitedAttack.__post_init__(self)
        ModelAttack.__post_init__(self)
        check_integer("iterations", self.iterations, 1)
        if self.block_size is not None:
            check_integer("block_size", self.block_size, 1)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        check_block(self, target, self._ascent(target).block_size)
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        victim, nodes = self.attacked_model(target, rng), self.targets(target)
        learner = (
            Learner.of(target.victim)
            if self.white_box
            else Learner.gcn(target, self.surrogate_hidden)
        )
        with seeded_torch(rng):
            if (labels := self.known_labels(target)) is None:
                with victim.frozen():
                    logits = victim.logits(target.graph.to(victim.device))
                labels = target.task.guessed_labels(logits.cpu()[nodes])
            objective = MetaObjective(learner, target, nodes, labels, self.limits(target))
            keys = self._ascent(target).flips(objective, self.allowance(target))
        notes = objective.trace.notes(victim, target.graph)
        return Flips(objective.candidates.pairs(keys).cpu(), notes=notes)

    def _ascent(self, target: Target) -> Ascent:
        return meta_ascent(self.iterations, self.allowance(target), self.block_size)


def meta_ascent(steps: int, budget: int, block_size: int | None = None) -> Ascent:
    return Ascent(steps, block_size or max(10_000, 8 * budget), STEP_SIZE)
