"""`FractionalGNN`, with vector fields as users write them."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from pymittagleffler import mittag_leffler
from torch import nn
from torch_geometric import nn as pyg

from fgnn import Graph, Solver
from fgnn.defenses import GNNGuard
from fgnn.errors import SettingError
from fgnn.models import FractionalGNN
from fgnn.papers.sensitivity import Solution, at_order

EDGES = torch.tensor([[3, 0, 1, 1, 2, 2, 0, 3, 2], [4, 1, 0, 2, 1, 0, 2, 2, 3]])
SOLVERS = [
    Solver(0.6, 1, 0.01),
    Solver(0.6, 1, 0.02, "corrector"),
    Solver(1, 1, 0.1, "rk4"),
    Solver(1, 1, 1, "dopri5"),
]


class Decay(nn.Module):
    def forward(self, x, edge_index):
        return -x


class Diffusion(nn.Module):
    """It requires weights, and edits all its arguments in place."""

    def forward(self, x, edge_index, edge_weight):
        source, target = edge_index.clone()
        messages = edge_weight.mul_(0.5)[:, None] * x[source]
        edge_index.zero_()
        return x.neg_().index_add(0, target, messages)


class Mixing(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(channels))

    def forward(self, x, edge_index):
        return pyg.SimpleConv()(x, edge_index) @ self.weight


def two_layers(first):
    layers = [(pyg.GCNConv(first, 5), "x, edge_index -> x"), nn.Tanh(), nn.Linear(5, 12)]
    return pyg.Sequential("x, edge_index", layers)


# Each with the width of the state that it leads to.
FIELDS = {
    "GCNConv": (lambda: pyg.GCNConv(8, 8), 8),
    "GAT, concatenated": (lambda: pyg.GATConv(12, 3, heads=4), 12),
    "GAT, averaged": (lambda: pyg.GATConv(8, 8, heads=4, concat=False), 8),
    "SAGEConv": (lambda: pyg.SAGEConv(8, 8), 8),
    "GINConv": (lambda: pyg.GINConv(pyg.MLP([8, 20, 8], norm=None)), 8),
    "APPNP": (lambda: pyg.APPNP(2, 0.1), 64),
    "ChebConv": (lambda: pyg.ChebConv(8, 8, K=3), 8),
    "lazy": (lambda: pyg.GCNConv(-1, 8), 8),
    "lazy with heads": (lambda: pyg.GATConv(-1, 3, heads=4), 12),
    "lazy pair": (lambda: pyg.SAGEConv((-1, -1), 8), 8),
    "Sequential": (lambda: two_layers(12), 12),
    "lazy Sequential": (lambda: two_layers(-1), 12),
    "class": (lambda: pyg.GCNConv, 64),
    "class with channels": (lambda: Mixing, 64),
    "function": (lambda: lambda channels: pyg.GINConv(nn.Linear(channels, channels)), 64),
    "partial": (lambda: partial(pyg.ChebConv, K=2), 64),
    "partial without widths": (lambda: partial(pyg.APPNP, K=2, alpha=0.1), 64),
    "partial with heads": (lambda: partial(pyg.GATConv, out_channels=3, heads=4), 12),
    "partial by position": (lambda: partial(pyg.GCNConv, 8), 8),
    "lazy partial": (lambda: partial(pyg.GCNConv, in_channels=-1), 64),
}


def graph_of(x, weights=None):
    return Graph.from_edges(x, EDGES, weights)


@pytest.mark.parametrize("name", FIELDS)
def test_layers_learn_with_and_without_weights(name, small):
    make, width = FIELDS[name]
    graph, nodes = small.graph, small.split.train
    model = FractionalGNN(graph.num_features, small.num_classes, make(), Solver(0.6, 0.4, 0.2))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    weighted = graph.with_weights(torch.rand(graph.edge_index.shape[1]))
    for epoch in range(20):
        optimizer.zero_grad()
        model.loss(weighted if epoch % 2 else graph, nodes, small.labels[nodes]).backward()
        optimizer.step()
    assert model.encode(graph.x).shape[1] == width
    assert all(x.grad.abs().sum() > 0 for x in model.parameters() if x.dim() == 2)
    assert (model.eval().logits(graph, nodes).argmax(1) == small.labels[nodes]).float().mean() > 0.8


@pytest.mark.parametrize("solver", SOLVERS, ids=lambda solver: solver.method)
def test_every_solver_follows_the_mittag_leffler_solution(solver):
    x0, model = torch.randn(6, 4), FractionalGNN(3, 2, Decay(), solver, hidden=4)
    factor = mittag_leffler(-1.0, float(solver.beta), 1.0).real
    found = model.evolve(x0, graph_of(x0).adjacency)
    torch.testing.assert_close(found, factor * x0, rtol=5e-3, atol=0)


@pytest.mark.parametrize("weighted", [True, False])
def test_values_and_gradients_match_a_dense_loop(weighted):
    model = FractionalGNN(3, 2, Diffusion(), Solver(0.5, 2, 0.5), 4, learn_beta=True).double()
    x0 = torch.randn(6, 4, dtype=torch.float64, requires_grad=True)
    weights = torch.rand(9, dtype=torch.float64, requires_grad=True) if weighted else None
    beta = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    dense = torch.zeros(6, 6).double()
    dense[EDGES[1], EDGES[0]] = weights if weighted else 1
    x, slopes = x0, []
    for k in range(4):
        slopes.append(0.5 * dense @ x - x)
        history = sum(((k - j + 1) ** beta - (k - j) ** beta) * f for j, f in enumerate(slopes))
        x = x0 + 0.5**beta / (beta + 1).lgamma().exp() * history

    found, shared = model.evolve(x0, graph_of(x0, weights).adjacency), [x0] + [weights] * weighted
    torch.testing.assert_close(found, x)
    torch.testing.assert_close(
        torch.autograd.grad(found.sin().sum(), [model.order.change, *shared]),
        torch.autograd.grad(x.sin().sum(), [beta, *shared]),
    )


@pytest.mark.parametrize("layer", [pyg.GCNConv, pyg.SAGEConv, pyg.GATConv])
def test_weight_zero_is_no_edge_and_other_weights_go_only_to_a_layer_that_takes_them(layer):
    model, x = FractionalGNN(3, 2, layer, hidden=8).eval(), torch.randn(6, 3)
    weights = torch.tensor([0.0] + [1.0] * 8)
    torch.testing.assert_close(model(x, EDGES, weights), model(x, EDGES[:, 1:]))
    assert not torch.allclose(model(x, EDGES, weights), model(x, EDGES))
    changes = not torch.allclose(model(x, EDGES, torch.rand(9) + 0.1), model(x, EDGES))
    assert changes == (layer is pyg.GCNConv)


def test_it_has_no_weights_but_the_frames_and_the_fields():
    model = FractionalGNN(3, 2, pyg.GCNConv(8, 8))
    assert {key.partition(".")[0] for key in model.state_dict()} == {"encode", "decode", "field"}


def test_the_bound_measures_its_field():
    model, x0 = FractionalGNN(3, 2, Decay(), hidden=4, learn_beta=True), torch.randn(6, 4)
    solution = Solution(at_order(model, 0.5), x0, graph_of(x0).adjacency)
    assert math.isclose(solution.lipschitz(np.random.default_rng(0)), 1, rel_tol=1e-2)


def test_gnnguard_prunes_for_a_field_that_takes_no_weights():
    x = torch.eye(6)[[0, 0, 0, 0, 1, 1]]  # only the edge from 3 to 4 joins unlike nodes
    model = FractionalGNN(6, 2, pyg.SAGEConv(8, 8))
    guarded = GNNGuard(space="input").wrap(model).eval()
    torch.testing.assert_close(guarded(x, EDGES), model(x, EDGES[:, 1:]))


class Pair(nn.Module):
    def forward(self, x, edge_index):
        return x, edge_index


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (lambda: pyg.GCNConv(8, 5), r"shape \[6, 8\] to \[6, 5\].*8 channels in and out"),
        (lambda: pyg.GCNConv(8, 1), r"shape \[6, 8\] to \[6, 1\]"),
        (lambda: partial(pyg.GATConv, heads=2), r"to \[6, 16\].*turn the layer's concat off"),
        (lambda: pyg.GCNConv(5, 5), "cannot take a state of width hidden=8"),
        (lambda: Pair, "returned a tuple"),
        (lambda: pyg.ChebConv, "widths alone: missing a required argument: 'K'"),
        (lambda: lambda x, edge_index: -x, "widths alone"),
        (lambda: lambda: 3, "must make a torch module"),
        (lambda: "GCNConv", "give a module"),
    ],
)
def test_a_field_that_does_not_fit_is_refused_with_the_remedy(field, message):
    with pytest.raises(SettingError, match=message):
        FractionalGNN(3, 2, field(), hidden=8)(torch.randn(6, 3), EDGES)
