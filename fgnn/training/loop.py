"""Train on the training nodes and choose the checkpoint on the validation nodes.

Nothing here is given a test label.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fgnn.data.splits import Split
from fgnn.errors import DivergedError
from fgnn.graph import Graph
from fgnn.models import GraphModel, logits_of
from fgnn.models.adapter import has_foreign_parts
from fgnn.models.base import auxiliary_losses, loss_of
from fgnn.training.adam import Adam
from fgnn.training.auc import roc_auc
from fgnn.training.replay import Replay
from fgnn.training.settings import Training


@dataclass(frozen=True)
class Examples:
    """Some nodes of a graph, and the labels of those nodes only."""

    graph: Graph
    nodes: Tensor
    labels: Tensor

    @staticmethod
    def select(graph: Graph, nodes: Tensor, labels: Tensor) -> "Examples":
        """Take `nodes` and their entries of `labels` to the graph's device."""
        return Examples(graph, nodes.to(graph.device), labels[nodes].to(graph.device))

    def on(self, graph: Graph) -> "Examples":
        """The same nodes in another version of the graph, which may be on another device."""
        return Examples(graph, self.nodes.to(graph.device), self.labels.to(graph.device))

    def clone(self) -> "Examples":
        """Equal examples that share no memory with these."""
        return Examples(self.graph.clone(), self.nodes.clone(), self.labels.clone())


# Given the model as it is now, the examples on which to take the next step.
Adversary = Callable[[nn.Module, Examples], Examples]
# Given the model and the examples of a step, a term to add to its loss.
ExtraLoss = Callable[[nn.Module, Examples], Tensor]
# Given logits [examples, classes] and labels, their loss.
Criterion = Callable[[Tensor, Tensor], Tensor]


def examples_of(
    graph: Graph, split: Split, labels: Tensor, inductive: bool = False
) -> tuple[Examples, Examples]:
    """The training examples and the validation examples of a `split`, given all nodes' `labels`.

    Inductive training sees the graph among the training nodes, and its validation that among the
    training and validation nodes. Both also have the split's `unlabelled` nodes.
    """
    if not inductive:
        training, validation = (Examples.select(graph, x, labels) for x in (split.train, split.val))
        return training, validation
    seen = torch.cat([split.train, split.unlabelled(graph.num_nodes)])
    known = torch.cat([seen, split.val])
    smaller, larger = (graph.subgraph(x.to(graph.device)) for x in (seen, known))
    return (
        Examples.select(smaller, torch.arange(len(split.train)), labels[known]),
        Examples.select(larger, torch.arange(len(seen), len(known)), labels[known]),
    )


@dataclass(frozen=True)
class Epoch:
    """The record of one training step and its validation. Epochs count from 1."""

    number: int
    train_loss: float
    val_loss: float
    val_acc: float
    seconds: float
    diagnostics: dict[str, float]

    def score(self, monitor: str) -> float:
        """How good it is by `Training.monitor`. Higher is better."""
        return (self.diagnostics | {"val_acc": self.val_acc, "val_loss": -self.val_loss})[monitor]


@dataclass(frozen=True)
class History:
    """All epochs of a training, and the one whose weights were kept.

    On a GPU, `cuda_graph` says whether the epoch was `captured`, `not tried`, or that it `failed`.
    After a search, `chosen` has the settings that won it.
    """

    epochs: list[Epoch]
    best: Epoch
    cuda_graph: str | None = None
    chosen: dict[str, float] = field(default_factory=dict)


def train(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Training,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    adversary: Adversary | None = None,
    extra_loss: ExtraLoss | None = None,
    robust_loss: Criterion | None = None,
) -> History:
    """Train `model`, and leave it in evaluation mode with the weights of the best epoch.

    Args:
        model: A `GraphModel` or any PyG module, on the examples' device.
        training: The nodes whose loss is minimised.
        validation: The nodes that choose the best epoch.
        settings: The optimiser's settings, and when to stop.
        on_epoch: Called with the record of each epoch.
        adversary: Perturbs the training examples before each step.
        extra_loss: Adds a term to the model's own loss.
        robust_loss: Takes the place of that loss. Validation then uses it too, and meets the
            `adversary`.
    """
    step = epoch_step(model, training, validation, settings, adversary, extra_loss, robust_loss)
    epochs: list[Epoch] = []
    best_score, names = -math.inf, [*_diagnostics(model), *["val_auc"] * settings.needs_auc]
    for number in range(1, settings.epochs + 1):
        start = time.perf_counter()
        train_loss, val_loss, correct, *others = step().tolist()
        seconds = time.perf_counter() - start
        if not math.isfinite(train_loss + val_loss):
            raise DivergedError(f"The loss is not finite in epoch {number}.")
        val_acc = correct / len(validation.nodes)
        diagnostics = dict(zip(names, others, strict=True))
        epoch = Epoch(number, train_loss, val_loss, val_acc, seconds, diagnostics)
        epochs.append(epoch)
        on_epoch(epoch)
        if number < settings.first_checkpoint:
            continue

        if (score := epoch.score(settings.monitor)) > best_score:
            best, best_score = epoch, score
            checkpoint = {key: value.clone() for key, value in model.state_dict().items()}
        elif settings.patience is not None and number - best.number >= settings.patience:
            break
    model.load_state_dict(checkpoint)
    eager = "not tried" if training.nodes.is_cuda else None
    return History(epochs, best, step.capture if isinstance(step, Replay) else eager)


def epoch_step(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Training,
    adversary: Adversary | None = None,
    extra_loss: ExtraLoss | None = None,
    robust_loss: Criterion | None = None,
) -> Callable[[], Tensor]:
    """One epoch as a function, which never waits for the device. The arguments are `train`'s.

    It returns the training loss, the validation loss, the count of right validation nodes, the
    model's diagnostics, and the validation ROC AUC if that is monitored.
    """
    # Users' code and an adversary may do Python work in each call, which a replay would skip.
    is_eager = not training.nodes.is_cuda or adversary or extra_loss or has_foreign_parts(model)
    auxiliary = auxiliary_losses(model)
    optimizer = Adam(model.parameters(), settings.lr, settings.weight_decay)

    def step() -> Tensor:
        examples = training if adversary is None else adversary(model, training)
        optimizer.zero_grad()
        graph, nodes, labels = examples.graph, examples.nodes, examples.labels
        if robust_loss is None:
            loss = loss_of(model.train(), graph, nodes, labels)
        else:
            loss = robust_loss(logits_of(model.train(), graph, nodes), labels)
        loss = sum((term() for term in auxiliary), loss)
        if extra_loss is not None:
            loss = loss + extra_loss(model, examples)
        torch.autograd.backward(loss)
        optimizer.step()
        graph = (adversary(model, validation) if adversary and robust_loss else validation).graph
        with torch.no_grad():
            logits = logits_of(model.eval(), graph, validation.nodes)
            correct = (logits.argmax(1) == validation.labels).sum()
            val_loss = (robust_loss or cross_entropy)(logits, validation.labels)
            auc = [roc_auc(logits, validation.labels).to(loss)] if settings.needs_auc else []
            others = *_diagnostics(model).values(), *auc
            return torch.stack([loss, val_loss, correct.to(loss), *others])

    return step if is_eager else Replay(step)


def _diagnostics(model: nn.Module) -> dict[str, Tensor]:
    return model.diagnostics() if isinstance(model, GraphModel) else {}


@torch.no_grad()
def predict(model: nn.Module, graph: Graph) -> Tensor:
    """[nodes]: the predicted classes, on the CPU."""
    logits = logits_of(model.eval(), graph)
    if not logits.isfinite().all():
        raise DivergedError("The trained model's output is not finite.")
    return logits.argmax(1).cpu()
