"""The whole solve as one operation, against the solver stepping through the portable fields."""

import pytest
import torch

from fgnn import Graph, Solver, kernels, models
from tests.kernels import cases

DYNAMICS = [models.GRAND, models.GraphBel, models.GraphCON]
SOLVERS = [Solver(0.6, 2, 1), Solver(0.3, 1.5, 0.5), Solver(0.7, 2.5, 0.25), Solver(1, 4.5, 0.5)]


@pytest.fixture(autouse=True)
def unwritten_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def assert_paths_agree(model, adjacency, nodes, tolerance, change=0):
    x0 = torch.randn(adjacency.shape[0], model.attention.query.in_features).to(adjacency.values)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.2)
        if model.order is not None:
            model.order.change.fill_(change)
    for _ in range(20):  # settles the spectral norms, which then stay as they are
        model.attention.projection()
    model.attention.eval()
    inputs = [x0.requires_grad_(), adjacency.values.requires_grad_(), *model.parameters()]

    def evaluate(path):
        with kernels.use(path):
            unroll = kernels.unroller(model.current_solver(), x0, torch.ones(2))
            assert (unroll is None) == (path == "portable")
            out = model.evolve(x0, adjacency, nodes)
        return [out, *torch.autograd.grad(out.sin().sum(), inputs, materialize_grads=True)]

    for ours, theirs in zip(evaluate("auto"), evaluate("portable"), strict=True):
        scale = max([1, *theirs.abs().flatten().tolist()])
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("kind", ["plain", "weighted", "hub", "one node", "no edges", "path"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_values_and_gradients_for_any_wanted_nodes(dynamics, solver, kind):
    size = 1 if kind == "one node" else 40
    for training, nodes in enumerate(
        [None, torch.tensor([size - 1, 0, size - 1]), torch.tensor([0])]
    ):
        adjacency = cases.draw_adjacency(kind, size, torch.float64)
        if kind == "path":  # each step computes fewer rows than the one before
            pairs = torch.stack([torch.arange(39), torch.arange(1, 40)])
            adjacency = Graph.undirected(torch.ones(40, 1).double(), pairs).adjacency
        model = dynamics(1, 1, solver, hidden=7, heads=3, head_dim=5).double().train(training > 0)
        assert_paths_agree(model, adjacency, nodes, 1e-9)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("beta", [0.6, 1])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_floats_stay_accurate_over_the_most_steps(dynamics, beta, threads):
    torch.set_num_threads(threads)
    adjacency = cases.draw_adjacency("plain", 300, torch.float32)
    model = dynamics(1, 1, Solver(beta, 2, 1 / 32))
    assert_paths_agree(model, adjacency, torch.arange(5), 1e-3)


@pytest.mark.parametrize("change", [0, 0.5], ids=["inside", "at 1"])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("solver", [Solver(0.5, 2, 1), Solver(0.5, 2.5, 0.25)])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_learned_order_has_the_portable_gradient(dynamics, solver, training, change):
    pairs = torch.stack([torch.arange(39), torch.arange(1, 40)])  # late steps leave rows unwritten
    adjacency = Graph.undirected(torch.ones(40, 1).double(), pairs).adjacency
    model = dynamics(1, 1, solver, hidden=7, heads=3, head_dim=5, learn_beta=True)
    assert_paths_agree(
        model.double().train(training), adjacency, torch.tensor([0, 3]), 1e-9, change
    )


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_in_floats_the_order_has_an_accurate_gradient_over_the_most_steps(dynamics):
    adjacency = cases.draw_adjacency("plain", 300, torch.float32)
    model = dynamics(1, 1, Solver(0.6, 2, 1 / 32), learn_beta=True)
    assert_paths_agree(model, adjacency, torch.arange(5), 1e-3)
