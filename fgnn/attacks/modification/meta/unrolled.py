"""Differentiate through any model's training with Adam, by first derivatives alone.

Training is run forwards and remembered, and its adjoint is then run backwards. That needs products
of the training loss's second derivatives with a vector v, and each is taken as a difference of two
gradients, at θ and at θ + εv. So the model and its kernels need no second derivative.

The exact derivative of a long, noisy training is chaotic, and useless for finding flips. So this
training has no dropout and takes no large steps, and the way back is damped.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fgnn.errors import DivergedError
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.models.base import auxiliary_losses, loss_of
from fgnn.tasks.examples import Examples
from fgnn.training.settings import Training

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam's
MAX_EPOCHS, PATIENCE = 50, 15
WINDOW = 5  # so many epochs share one validation, and one gradient for the edges
DIFFERENCE = 0.01  # ‖εv‖ / ‖θ‖
MAX_STEP = 1 / 8  # the learning rate is at most this share of a typical first weight
MAX_GROWTH = 1.05  # an epoch whose curvature would grow the adjoint by more is taken as flat


@dataclass(frozen=True)
class _Step:
    weights: Tensor  # θ before the step
    gradient: Tensor  # of the loss, without the weight decay
    momentum: Tensor  # m
    root: Tensor  # √v̂ + ε


class UnrolledTraining:
    """Trains `model` in place, and leaves it at its best epoch.

    It follows `training.loop.train`, but stops after `MAX_EPOCHS`, or `PATIENCE` epochs without a
    better one. To choose the epoch as the victim does matters: poison that acts only in late epochs
    is undone by early stopping.

    Args:
        model: Untrained.
        training: The examples to train on.
        validation: Those that choose the epoch.
        settings: The optimiser's settings.
    """

    def __init__(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> None:
        self.model, self.training, self.settings = model, training, settings
        self._seed, self._auxiliary = int(torch.randint(2**40, ())), auxiliary_losses(model)
        model.eval()
        for layer in model.modules():
            if hasattr(layer, "running_mean"):  # batch norm has no other statistics yet
                layer.train()
        _validate(model, validation, settings)  # lazy layers get their weights
        self.parameters = [x for x in model.parameters() if x.requires_grad]
        self._weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self._weights, self.parameters)  # as views of that vector
        self._lr = min(settings.lr, MAX_STEP * float(self._weights.square().mean().sqrt()) or 1)
        self._steps: list[_Step] = []
        self._train(validation)

    def _train(self, validation: Examples) -> None:
        momentum, variance = torch.zeros_like(self._weights), torch.zeros_like(self._weights)
        epochs, best, best_score = min(self.settings.epochs, MAX_EPOCHS), 0, -math.inf
        for epoch in range(1, epochs + 1):
            gradient = self._weight_gradient(epoch)
            decayed = gradient.add(self._weights, alpha=self.settings.weight_decay)
            momentum = momentum.lerp(decayed, 1 - BETA1)
            variance.lerp_(decayed.square_(), 1 - BETA2)
            root = (variance / (1 - BETA2**epoch)).sqrt_().add_(EPSILON)
            self._steps.append(_Step(self._weights.clone(), gradient, momentum, root))
            self._weights.addcdiv_(momentum, root, value=-self._lr / (1 - BETA1**epoch))
            if epoch % WINDOW and epoch < epochs:
                continue
            if (score := _validate(self.model, validation, self.settings)) > best_score:
                best, best_score = epoch, score
                checkpoint = self._weights.clone()
            elif epoch - best >= PATIENCE:
                break
        del self._steps[best:]
        self._weights.copy_(checkpoint)

    def gradient(self, loss: Tensor, graph: Graph, inputs: Tensor) -> Tensor:
        """d loss / d inputs, directly and by way of the training. It spoils the model's weights.

        Args:
            loss: A function of the trained model, and perhaps of `graph`.
            graph: The training graph as a function of `inputs`. It may add edges of weight 0.
            inputs: What the gradient is for.
        """
        *of_weights, total = _gradients(loss, [*self.parameters, inputs])
        adjoint, settings = nn.utils.parameters_to_vector(of_weights), self.settings
        of_momentum, of_variance, window = (torch.zeros_like(adjoint) for _ in range(3))
        for epoch, step in reversed(list(enumerate(self._steps, 1))):
            # Adam moves a weight with a tiny gradient as far as any other. Its derivative there is
            # huge, and true only for tiny changes, so the mean is added to each denominator.
            root = step.root + step.root.mean()
            scaled = adjoint / root * (self._lr / (1 - BETA1**epoch))
            of_momentum.mul_(BETA1).sub_(scaled)
            of_variance.mul_(BETA2).addcdiv_(
                scaled.mul_(step.momentum), root.square(), value=0.5 / (1 - BETA2**epoch)
            )
            decayed = step.gradient.add(step.weights, alpha=settings.weight_decay)
            of_gradient = ((1 - BETA1) * of_momentum).addcmul_(
                decayed, of_variance, value=2 * (1 - BETA2)
            )
            size = self._move(step.weights, of_gradient, DIFFERENCE)
            curved = adjoint.add(self._weight_gradient(epoch) - step.gradient, alpha=1 / size)
            metric = root.rsqrt_()
            if curved.square().dot(metric) <= MAX_GROWTH**2 * adjoint.square().dot(metric):
                adjoint = curved
            adjoint.add_(of_gradient, alpha=settings.weight_decay)
            window += of_gradient
            if (epoch - 1) % WINDOW == 0:
                middle = self._steps[min(epoch - 1 + WINDOW // 2, len(self._steps) - 1)]
                for sign in (1, -1):
                    size = self._move(middle.weights, window, sign * DIFFERENCE)
                    total = total + _gradients(self._loss(graph, epoch), [inputs])[0] / (2 * size)
                window.zero_()
        return total

    def _move(self, weights: Tensor, direction: Tensor, share: float) -> float:
        """Set θ = weights + ε·direction, so that it moves by that `share` of its norm. Return ε."""
        size = share * (float(weights.norm()) or 1) / (float(direction.norm()) or 1)
        if not math.isfinite(size) or size == 0:
            raise DivergedError("The gradient through the training is not finite.")
        torch.add(weights, direction, alpha=size, out=self._weights)
        return size

    def _loss(self, graph: Graph, epoch: int) -> Tensor:
        with seeded(self._seed + epoch):  # a model that draws does so again on the way back
            loss = loss_of(self.model, graph, self.training.nodes, self.training.labels)
            return sum((term() for term in self._auxiliary), loss)

    def _weight_gradient(self, epoch: int) -> Tensor:
        gradients = _gradients(self._loss(self.training.graph, epoch), self.parameters)
        return torch.cat([x.reshape(-1) for x in gradients])


def _gradients(value: Tensor, inputs: list[Tensor] | list[nn.Parameter]) -> tuple[Tensor, ...]:
    """The autograd graph is kept, as each window passes through the same relaxed graph."""
    return torch.autograd.grad(value, inputs, retain_graph=True, materialize_grads=True)


@torch.no_grad()
def _validate(model: nn.Module, validation: Examples, settings: Training) -> float:
    """The score of the model as it is: higher is better."""
    task, labels = validation.task, validation.labels
    outputs = task.outputs(model, validation.graph, validation.nodes)
    if not math.isfinite(loss := float(task.loss(outputs, labels))):
        raise DivergedError("The loss is not finite in the attacker's training of the victim.")
    if settings.monitored == "loss":
        return -loss
    return float(task.measure(settings.monitored, outputs, labels))
