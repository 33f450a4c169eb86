"""Train on the training nodes and choose the checkpoint on the validation nodes.

Nothing here is given a test label.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import torch
from torch import Tensor, nn

from fgnn.errors import DivergedError, SettingError
from fgnn.graph import Graph, Graphs
from fgnn.models import GraphModel
from fgnn.models.base import auxiliary_losses, has_foreign_parts, loss_of
from fgnn.tasks import NODES
from fgnn.tasks.examples import Examples
from fgnn.training.replay import Replay
from fgnn.training.settings import Training

# Given the model as it is now, the examples on which to take the next step.
Adversary = Callable[[nn.Module, Examples], Examples]
# Given the model and the examples of a step, a term to add to its loss.
ExtraLoss = Callable[[nn.Module, Examples], Tensor]
# Given logits [examples, classes] and labels, their loss.
Criterion = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Epoch:
    """The record of one training step and its validation. Epochs count from 1."""

    number: int
    train_loss: float
    val_loss: float
    val_score: float
    seconds: float
    diagnostics: dict[str, float]

    def score(self, monitor: str | None) -> float:
        """How good it is by `Training.monitor`. Higher is better."""
        if monitor == "val_loss":
            return -self.val_loss
        return self.diagnostics.get(monitor or "", self.val_score)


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
    others = [f"val_{x}" for x in _other_metrics(validation, settings)]
    best_score, names = -math.inf, [*_diagnostics(model), *others]
    for number in range(1, settings.epochs + 1):
        start = time.perf_counter()
        train_loss, val_loss, val_score, *values = step().tolist()
        seconds = time.perf_counter() - start
        if not math.isfinite(train_loss + val_loss):
            raise DivergedError(f"The loss is not finite in epoch {number}.")
        diagnostics = dict(zip(names, values, strict=True))
        epoch = Epoch(number, train_loss, val_loss, val_score, seconds, diagnostics)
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
    """One epoch of `train` as a function. On the nodes of a graph, it never waits for the device.

    It returns the training loss, the validation loss, the validation score, the model's
    diagnostics, and the monitored metric if that is another.
    """
    # Users' code and an adversary may do Python work in each call, which a replay would skip.
    is_eager = not training.nodes.is_cuda or adversary or extra_loss or has_foreign_parts(model)
    in_batches = isinstance(training.graph, Graphs)
    auxiliary, task = auxiliary_losses(model), validation.task
    metrics = _other_metrics(validation, settings)
    optimizer, done = adam_for(model, settings), count()

    def descend(examples: Examples) -> Tensor:
        examples = examples if adversary is None else adversary(model, examples)
        optimizer.zero_grad()
        graph, nodes, labels = examples.graph, examples.nodes, examples.labels
        if robust_loss is None:
            loss = loss_of(model.train(), graph, nodes, labels)
        else:
            loss = robust_loss(task.outputs(model.train(), graph, nodes), labels)
        loss = sum((term() for term in auxiliary), loss)
        if extra_loss is not None:
            loss = loss + extra_loss(model, examples)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    def step() -> Tensor:
        if in_batches:
            # At a constant rate, the batches' noise would choose the checkpoint.
            decay = (1 + math.cos(math.pi * next(done) / settings.epochs)) / 2
            optimizer.param_groups[0]["lr"] = settings.lr * decay
            batches = training.batches(settings.graphs_per_step(len(training.nodes)))
            loss = torch.stack([descend(batch) for batch in batches]).mean()
        else:
            loss = descend(training)
        graph = (adversary(model, validation) if adversary and robust_loss else validation).graph
        with torch.no_grad():
            answers = task.outputs(model.eval(), graph, validation.nodes), validation.labels
            val_loss = (robust_loss or task.loss)(*answers)
            score, *others = (task.measure(x, *answers) for x in (task.metric, *metrics))
            return torch.stack([loss, val_loss, score, *_diagnostics(model).values(), *others])

    return step if is_eager or in_batches else Replay(step)


def adam_for(model: nn.Module, settings: Training) -> torch.optim.Adam:
    """PyTorch's Adam, for a model that may have sparse gradients or run as a CUDA graph."""
    if not (weights := list(model.parameters())):
        raise SettingError(
            "The model has no parameters, so it cannot be trained. Keep its weights in "
            "nn.Parameter and its layers in nn.ModuleList, or give it to fgnn.attack as it is."
        )
    # The fused kernel ignores strides, and would silently spoil a weight that is a slice.
    fused = all(nn.parameter.is_lazy(x) or x.is_contiguous() for x in weights)
    adam = torch.optim.Adam(weights, settings.lr, weight_decay=settings.weight_decay, fused=fused)

    def before_step(*_: object) -> None:
        # A capture needs this flag, and any other step warns of it.
        is_captured = weights[0].is_cuda and torch.cuda.is_current_stream_capturing()
        adam.param_groups[0]["capturable"] = is_captured
        for weight in weights:
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.to_dense()

    adam.register_step_pre_hook(before_step)
    return adam


def _other_metrics(validation: Examples, settings: Training) -> list[str]:
    """The monitored metric, unless it is the loss or the score, which every epoch has."""
    monitored = settings.for_metric(validation.task.metric).monitored
    return [] if monitored in ("loss", validation.task.metric) else [monitored]


def _diagnostics(model: nn.Module) -> dict[str, Tensor]:
    return model.diagnostics() if isinstance(model, GraphModel) else {}


@torch.no_grad()
def predict(model: nn.Module, graph: Graph) -> Tensor:
    """[nodes]: the predicted classes, on the CPU."""
    logits = NODES.outputs(model.eval(), graph)
    if not logits.isfinite().all():
        raise DivergedError("The trained model's output is not finite.")
    return NODES.predictions(logits).cpu()
