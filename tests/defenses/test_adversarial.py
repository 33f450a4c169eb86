import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fgnn.data import inductive
from fgnn.defenses import AdversarialTraining
from fgnn.models import GCN
from fgnn.tasks.examples import examples_of
from fgnn.training.loop import train
from fgnn.training.settings import Training


@pytest.mark.parametrize(
    "defense",
    [
        AdversarialTraining(steps=3, step_size=0.2, edges=10),
        AdversarialTraining("features", steps=2, epsilon=0.1),
    ],
)
def test_adversarial_training_lowers_the_loss_under_its_attack(defense, small):
    data = inductive.prepare(small)
    training, validation = examples_of(data.graph, data.split, data.labels, True)
    adversary = defense.adversary(np.random.default_rng(0))

    def losses(during_training):
        torch.manual_seed(0)
        model = GCN(128, 4)
        train(model, training, validation, Training(60, burn_in=0.9), adversary=during_training)
        graphs = training.graph, adversary(model, training).graph
        return [cross_entropy(model.logits(x, training.nodes), training.labels) for x in graphs]

    (clean, attacked), (_, defended) = losses(None), losses(adversary)
    assert attacked > 2 * clean
    assert defended < 0.7 * attacked
