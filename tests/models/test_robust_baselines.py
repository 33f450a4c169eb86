"""APPNP, GPRGNN, RUNG and Soft Median GDC against their equations on a dense adjacency."""

import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.utils import to_dense_adj

from fgnn import FractionalGNN, Solver, kernels
from fgnn.data.synthetic import generate
from fgnn.models import APPNP, GPRGNN, RUNG, RobustAggregation, SoftMedianGDC
from fgnn.training.victim import Victim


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


def dense_diffusion(edge_index, weights, neighbours):
    s = 0.15 * torch.linalg.inv(torch.eye(40) - 0.85 * dense(edge_index, weights)[2])
    s = s * torch.zeros_like(s).scatter(1, s.topk(neighbours).indices, 1)
    return s / s.sum(1, keepdim=True)


def dense_soft_median(s, h, temperature):
    """The median is the entry with the least weighted sum of distances to the others."""
    medians = h.gather(0, (s[:, :, None, None] * (h[:, None] - h).abs()).sum(1).argmin(1))
    w = s * (-(h - medians[:, None]).norm(dim=2) / (temperature * h.shape[1] ** 0.5)).exp()
    return w @ h / w.sum(1, keepdim=True)


def two_layers(model, x, aggregate):
    hidden = (aggregate(model.first.linear(x)) + model.first.bias).relu()
    return aggregate(model.second.linear(hidden)) + model.second.bias


def assert_close_with_gradients(ours, theirs, inputs):
    cotangent = torch.randn_like(ours)
    found = [(x, *torch.autograd.grad(x, inputs, cotangent)) for x in (ours, theirs)]
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("path", ["auto", "portable"])
@pytest.mark.parametrize("directed", [False, True])
def test_soft_median_gdc_follows_its_equations(directed, path, graph):
    x, edge_index, weights = graph
    pair = (edge_index.amin(0) * 40 + edge_index.amax(0)).unique(return_inverse=True)[1]
    own = weights + 0.1 if directed else weights[pair] + 0.1
    model = SoftMedianGDC(16, 4, hidden=4, neighbours=7).double().eval()
    own = own.detach().requires_grad_()
    s = dense_diffusion(edge_index, own, 7)
    theirs = two_layers(model, x, lambda h: dense_soft_median(s, h, 0.5))
    with kernels.use(path):
        assert_close_with_gradients(model(x, edge_index, own), theirs, [own, *model.parameters()])
        torch.testing.assert_close(model(x, edge_index, own.detach()), theirs, rtol=0, atol=1e-5)


def test_soft_median_at_a_large_temperature_is_gdc_even_with_nodes_out_of_reach(graph):
    model = SoftMedianGDC(16, 4, hidden=4, temperature=1e9).double().eval()
    s = dense_diffusion(graph[1], graph[2] * (graph[1] > 5).all(0), 40)
    ours = model(*graph[:2], graph[2] * (graph[1] > 5).all(0))
    torch.testing.assert_close(ours, two_layers(model, graph[0], s.matmul), rtol=0, atol=1e-6)


def test_an_attack_on_soft_median_gets_its_output_and_a_gradient_past_the_cut(graph):
    model = SoftMedianGDC(16, 4, hidden=4, neighbours=1).double().eval()
    real = model(*graph)
    assert torch.autograd.grad(real.sum(), graph[2])[0].abs().max() < 1e-9
    uncut = dense_diffusion(*graph[1:], 40)

    def aggregate(h):
        mean = uncut @ h.detach()
        return dense_diffusion(graph[1], graph[2].detach(), 1) @ h + (mean - mean.detach())

    with Victim(model).frozen():
        ours = model(*graph)
    torch.testing.assert_close(ours, real)
    assert_close_with_gradients(ours, two_layers(model, graph[0], aggregate), [graph[2]])
