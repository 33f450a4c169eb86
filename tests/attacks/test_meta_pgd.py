import pytest
import torch
from torch.nn.functional import cosine_similarity, cross_entropy
from torch_geometric.nn import GCNConv

import fgnn as library
from fgnn.attacks import MetaPGD, RandomFlips
from fgnn.attacks.modification.meta import unrolled
from fgnn.data.convert import to_data
from fgnn.errors import SettingError
from fgnn.graph import Graph
from fgnn.models import GCN, GRAND, RGCN
from fgnn.tasks.examples import examples_of
from fgnn.training.loop import train
from fgnn.training.settings import Training

EPOCHS = 10
SETTINGS = Training(EPOCHS, lr=0.005, monitor="val_loss")
QUICK = {"iterations": 10, "block_size": 2000, "knows_labels": True}


class Users(torch.nn.Module):
    """With a lazy layer, batch norm, a cached graph and a weight that is never used."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.second = GCNConv(-1, 16, cached=True), GCNConv(16, out_channels)
        self.norm, self.unused = torch.nn.BatchNorm1d(16), torch.nn.Linear(2, 2)

    def forward(self, x, edge_index, edge_weight=None):
        hidden = self.norm(self.first(x, edge_index, edge_weight)).relu()
        return self.second(hidden, edge_index, edge_weight)


def twins():
    first, second = (GCN(128, 4, dropout=0, linear=True) for _ in range(2))
    second.load_state_dict(first.state_dict())
    return first, second


def test_the_unrolled_training_is_the_real_one(small):
    real, ours = twins()
    examples = examples_of(small.graph, small.split, small.labels)
    assert train(real, *examples, SETTINGS).best.number == EPOCHS
    unrolled.UnrolledTraining(ours, *examples, SETTINGS)
    torch.testing.assert_close(ours.state_dict(), real.state_dict())


def test_the_meta_gradient_points_where_autograds_through_dense_adam_does(small):
    """It is damped, so it is not equal. The gradient at fixed weights shows what training adds."""
    graph, split, labels = small.graph, small.split, small.labels
    weights = graph.pair_weights.clone().requires_grad_()
    start, model = twins()
    a = torch.zeros(200, 200).index_put(tuple(graph.pairs), weights)
    a = a + a.t() + torch.eye(200)
    a = a / a.sum(0).sqrt() / a.sum(1, keepdim=True).sqrt()

    def loss(theta, nodes):
        first_bias, first, second_bias, second = theta
        logits = a @ (a @ graph.dense_x @ first + first_bias) @ second + second_bias
        return cross_entropy(logits[nodes], labels[nodes])

    theta = list(start.parameters())
    m, v = [0] * 4, [0] * 4
    for t in range(1, EPOCHS + 1):
        gradients = torch.autograd.grad(loss(theta, split.train), theta, create_graph=True)
        for i, gradient in enumerate(gradients):
            gradient = gradient + SETTINGS.weight_decay * theta[i]
            m[i], v[i] = 0.9 * m[i] + 0.1 * gradient, 0.999 * v[i] + 0.001 * gradient**2
            root = (v[i] / (1 - 0.999**t)).sqrt() + 1e-8
            # The weights whose gradient is tiny would swamp the exact derivative.
            damped = m[i] / (root + root.mean().detach())
            step = (m[i] / root).detach() + damped - damped.detach()
            theta[i] = theta[i] - SETTINGS.lr / (1 - 0.9**t) * step
    (exact,) = torch.autograd.grad(loss(theta, split.test), weights, retain_graph=True)
    (direct,) = torch.autograd.grad(loss([x.detach() for x in theta], split.test), weights)

    training = unrolled.UnrolledTraining(model, *examples_of(graph, split, labels), SETTINGS)
    relaxed = Graph.undirected(graph.x, graph.pairs, weights)
    outer = cross_entropy(model.logits(relaxed, split.test), labels[split.test])
    ours = training.gradient(outer, relaxed, weights)
    assert cosine_similarity(ours - direct, exact - direct, dim=0) > 0.9


@pytest.mark.parametrize(
    "model", [GCN, RGCN, Users, lambda: GRAND(128, 4, library.Solver(0.6, 2, 1))]
)
def test_poison_made_for_the_victim_beats_random_flips(model, small):
    data = to_data(small, small.graph)
    poisoned, random = (
        library.attack(model, data, attack, epochs=20)
        for attack in (MetaPGD(0.2, white_box=True, **QUICK), RandomFlips(0.2))
    )
    assert poisoned.protocol == "poisoning"
    assert poisoned.accuracy < random.accuracy - 0.08


def test_transferred_poison_is_the_same_for_every_victim_and_needs_no_test_label(fgnn):
    run = "run -m dataset.nodes=200 train.epochs=20 model=gcn,gat attack=meta_pgd attack.rate=0,0.2"
    results = fgnn(
        f"{run} attack.white_box=false attack.knows_labels=false attack.iterations=10"
    ).results
    clean, poisoned = ([x for x in results if x["config"]["attack"]["rate"] == r] for r in (0, 0.2))
    assert poisoned[0]["perturbation"] == poisoned[1]["perturbation"]
    assert "sees_test_labels" not in poisoned[0]["perturbation"]
    accuracies = [[x["metrics"]["test_acc"] for x in each] for each in (clean, poisoned)]
    assert max(accuracies[1]) < min(accuracies[0]) - 0.08


def test_a_model_that_came_trained_is_refused_with_a_remedy(small):
    with pytest.raises(SettingError, match=r"came trained.*white_box=False"):
        library.attack(GCN(128, 4), to_data(small, small.graph), MetaPGD(0.1, white_box=True))
