"""APPNP, GPRGNN and RUNG against their equations on a dense adjacency."""

import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.utils import to_dense_adj

from fgnn import FractionalGNN, Solver
from fgnn.data.synthetic import generate
from fgnn.models import APPNP, GPRGNN, RUNG, RobustAggregation


@pytest.fixture
def graph():
    """x, edge_index and weights, of which some are 0."""
    graph = generate(nodes=40, features=16).graph
    weights = (2 * torch.rand(graph.edge_index.shape[1], dtype=torch.float64) - 0.3).relu()
    return graph.dense_x.double(), graph.edge_index, weights.requires_grad_()


def dense(edge_index, weights):
    """A, the degrees of A + I, and Â."""
    a = to_dense_adj(edge_index.flip(0), edge_attr=weights, max_num_nodes=40)[0]
    d = a.sum(1, keepdim=True) + 1
    return a, d, (a + torch.eye(40)) / (d * d.t()).sqrt()


def dense_step(f, anchor, matrices, gamma, lam, is_detached=False):
    (a, d, a_hat), pull = matrices, 1 / lam - 1
    z = ((f / d.sqrt())[:, None] - f / d.sqrt()).square().sum(2).add(0.01).sqrt()
    w = (1 / (2 * z) - 1 / (2 * gamma)).relu() * (1 - torch.eye(40))
    w = w.detach() if is_detached else w
    return ((w * a_hat) @ f + pull * anchor) / ((w * a).sum(1, keepdim=True) / d + pull)


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    cotangent = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, cotangent) for x in (ours, theirs)))


def test_appnp_is_pygs(graph):
    x, edge_index, weights = graph
    model = APPNP(16, 4, hops=6, alpha=0.25).double().eval()
    theirs = pyg.APPNP(6, 0.25)(model.mlp(x), edge_index, weights)
    assert_same_with_gradients(model(*graph), theirs, weights)


def test_gprgnn_is_its_polynomial(graph):
    model, a_hat = GPRGNN(16, 4, hops=5).double().eval(), dense(*graph[1:])[2]
    assert model.gamma.abs().sum().item() == pytest.approx(1)
    theirs = sum(g * a_hat.matrix_power(k) for k, g in enumerate(model.gamma)) @ model.mlp(graph[0])
    assert_same_with_gradients(model(*graph), theirs, [graph[2], model.gamma])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("penalty", "gamma"), [("mcp", 0.15), ("mcp", 6), ("l1", torch.inf)])
def test_rung_follows_its_equations_and_only_training_skips_the_gradient_of_w(
    penalty, gamma, training, graph
):
    model = RUNG(16, 4, layers=4, gamma=gamma, lam=0.8, penalty=penalty, dropout=0)
    model.double().train(training)
    matrices, anchor = dense(*graph[1:]), model.mlp(graph[0])
    f = anchor
    for _ in range(4):
        f = dense_step(f, anchor, matrices, gamma, 0.8, is_detached=training)
    assert_same_with_gradients(model(*graph), f, [graph[2], *model.parameters()])


def test_rung_ignores_the_value_of_a_neighbour_beyond_gamma():
    field, edges = RobustAggregation(gamma=1), torch.tensor([[1, 2], [0, 0]])
    near, far, farther = (field(torch.tensor([[0], [0.1], [x]]), edges)[0] for x in (0.5, 5, 500))
    assert near != far == farther


def test_the_twin_of_f_rung_takes_rungs_steps_with_each_node_its_own_anchor(graph):
    model = FractionalGNN(16, 4, RobustAggregation(12), Solver(1, 3, 1), hidden=8).double().eval()
    matrices, state = dense(*graph[1:]), model.encode(graph[0])
    for _ in range(3):
        state = dense_step(state, state, matrices, 12, 0.9)
    assert_same_with_gradients(model(*graph), model.decode(state), graph[2])
