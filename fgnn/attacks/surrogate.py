"""The attacker's own GCN, trained on the clean graph."""

from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.target import Target
from fgnn.foreign import seeded
from fgnn.models import GCN
from fgnn.models.base import device_of
from fgnn.tasks.examples import Examples, examples_of
from fgnn.training.cache import train_once
from fgnn.training.loop import epoch_step, predict, train
from fgnn.training.settings import Training

INDUCTIVE = Training(epochs=500, weight_decay=0, burn_in=0.5)
RARE = 0.25  # of the validation nodes


def seeded_torch(rng: np.random.Generator) -> AbstractContextManager[None]:
    """Within the block, the global random streams follow from `rng`."""
    return seeded(int(rng.integers(2**63)))


def trained_gcn(target: Target) -> GCN:
    """The GCN baseline, with its checkpoint chosen on the validation nodes."""
    model = GCN(target.graph.num_features, target.num_classes).to(target.device)
    examples = examples_of(target.graph.to(target.device), target.split, target.labels)
    train(model, *examples, _monitored(Training(), target))
    return model


def shared_gcn(target: Target, rng: np.random.Generator, hidden: int, layers: int) -> GCN:
    """A GCN that is trained as the protocol trains its victims. Attacks with one seed share it.

    Args:
        target: The clean data.
        rng: The attack's generator, from which the GCN's seed is drawn.
        hidden: Its width.
        layers: Its depth.
    """
    settings = _monitored(INDUCTIVE if target.inductive else Training(), target)
    graph = target.graph.to(target.device)
    examples = examples_of(graph, target.split, target.labels, target.inductive)
    with seeded_torch(rng):
        model = GCN(graph.num_features, target.num_classes, hidden, layers).to(target.device)
        recipe = ["surrogate", torch.initial_seed(), vars(settings)]
        train_once(model, *examples, recipe, lambda: train(model, *examples, settings))
    return model


def _monitored(settings: Training, target: Target) -> Training:
    """Where one of two classes is rare, accuracy would keep an epoch that never predicts it."""
    share = float(target.labels[target.split.val].float().mean())
    is_skewed = target.num_classes == 2 and 0 < min(share, 1 - share) < RARE
    return replace(settings, monitor="val_auc") if is_skewed else settings


def trained_linear_gcn(target: Target, weight_decay: float) -> GCN:
    """A GCN without ReLU, after 200 epochs. It sees only training labels."""
    model = GCN(target.graph.num_features, target.num_classes, linear=True).to(target.device)
    examples = Examples.select(target.graph.to(target.device), target.split.train, target.labels)
    settings = Training(weight_decay=weight_decay)
    step = epoch_step(model, examples, examples, settings)
    for _ in range(settings.epochs):
        step()
    return model


def pseudo_labels(model: GCN, target: Target) -> Tensor:
    """[nodes]: the true labels of the training nodes, and the model's predictions elsewhere."""
    train_nodes, predicted = target.split.train, predict(model, target.graph.to(device_of(model)))
    return predicted.index_put((train_nodes,), target.labels[train_nodes])
