import pytest
import torch
from torch.nn.functional import normalize

from fgnn.data import inductive
from fgnn.defenses import GNNGuard
from fgnn.graph import Graph
from fgnn.models import GCN, GraphCON
from fgnn.solvers.integrate import Solver
from fgnn.training.victim import Victim


def dense_guard(adjacency, x, threshold):
    """The surviving edges, and the exponential of their row-normalised cosines."""
    cosines = normalize(x) @ normalize(x).t()
    adjacency = adjacency * (cosines >= threshold)
    return adjacency, adjacency * normalize(adjacency * cosines, p=1).exp()


@pytest.fixture(params=["sparse", "arctan"])
def graph(request, small):
    return small.graph if request.param == "sparse" else inductive.prepare(small).graph


@pytest.mark.parametrize("space", ["hidden", "input"])
def test_the_guarded_gcn_is_the_four_steps_in_dense_algebra(space, graph):
    model = GCN(128, 4, 64, 3).eval()
    adjacency, x = graph.adjacency.to_dense(), graph.dense_x
    for number, layer in enumerate(model.layers):
        x = x.relu() if number else x
        adjacency, weights = dense_guard(adjacency, x if space == "hidden" else graph.dense_x, 0.13)
        weights = weights + torch.diag((1 / (adjacency.sum(1) + 1)).exp())
        scale = weights.sum(1).rsqrt()
        x = (scale[:, None] * weights * scale) @ x @ layer.linear.weight + layer.bias
    assert 0 < adjacency.sum() < len(graph.adjacency.values)
    torch.testing.assert_close(GNNGuard(0.13, space).wrap(model).eval().logits(graph), x)


@pytest.mark.parametrize("space", ["hidden", "input"])
def test_a_guarded_continuous_model_solves_on_the_pruned_graph(space, graph):
    model = GraphCON(128, 4, Solver(0.5, 3, 1, "predictor")).eval()
    state = model.encode(graph.x).detach() if space == "hidden" else graph.dense_x
    _, weights = dense_guard(graph.adjacency.to_dense(), state, 0.13)
    row, col = weights.nonzero().t()
    pruned = Graph.from_edges(graph.x, torch.stack([col, row]), weights[row, col])
    found = GNNGuard(0.13, space).wrap(model).eval().logits(graph)
    torch.testing.assert_close(found, model.logits(pruned))


def test_an_attack_gets_the_real_output_and_a_gradient_through_dropped_edges():
    x = torch.zeros(2, 128).index_put((torch.arange(2), torch.arange(2)), torch.ones(()))
    x = x.index_put((torch.tensor([1]), torch.tensor([0])), torch.tensor(0.05)).requires_grad_()
    graph = Graph.undirected(x, torch.tensor([[0], [1]]))
    victim = Victim(GNNGuard(space="input").wrap(GCN(128, 4)).eval())
    real = victim.logits(graph)
    with victim.frozen():
        relaxed = victim.logits(graph)
    assert torch.equal(real, relaxed)
    from_neighbour = [
        torch.autograd.grad(out[0].sum(), x)[0][1].abs().sum() for out in (real, relaxed)
    ]
    assert from_neighbour[0] == 0 < from_neighbour[1]
