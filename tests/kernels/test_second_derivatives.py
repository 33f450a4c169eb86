"""A gradient of a gradient, through each of fgnn's own autograd functions."""

import pytest
import torch
from torch.autograd import gradgradcheck
from torch.nn.utils import parameters_to_vector

from fgnn import Graph, Solver, kernels, models
from fgnn.attacks.modification.relaxed import RelaxedGraph
from fgnn.graph import SparseMatrix

EDGES = torch.tensor([[3, 0, 1, 1, 2, 2, 0, 3, 2], [4, 1, 0, 2, 1, 0, 2, 2, 3]])
PATTERN = Graph.from_edges(torch.ones(6, 1), EDGES).adjacency.pattern
MASK = torch.arange(24, dtype=torch.uint8).mul(37).view(1, 6, 4)
FIELD = [(9,), (6, 7), (30, 7), (30,), ()]


def field(name):
    return lambda w, x, weight, bias, gate: getattr(kernels, name)(
        SparseMatrix(PATTERN, w), 3 * x, weight - 0.5, bias, 3, gate
    )


OPERATIONS = {
    "aggregate": (lambda w, x: kernels.aggregate(SparseMatrix(PATTERN, w), x), [(9,), (6, 7)]),
    "heads": (lambda w, x: kernels.aggregate(SparseMatrix(PATTERN, w), x), [(9, 3), (6, 3, 7)]),
    "entry_dots": (lambda x: kernels.entry_dots(PATTERN, x), [(6, 7)]),
    "masked_sums": (lambda weight: kernels.masked_sums(MASK, weight), [(20, 7)]),
    "diffuse": (field("diffuse"), FIELD),
    "beltrami": (field("beltrami"), FIELD),
}


def draw(*shapes):
    return [torch.rand(shape, dtype=torch.float64).requires_grad_() for shape in shapes]


def assert_twice_differentiable(f, inputs):
    """`gradgradcheck` takes the first derivative on trust, so that is compared with the usual."""
    first = [
        torch.autograd.grad(f(*inputs).sin().sum(), inputs, create_graph=x) for x in (True, False)
    ]
    torch.testing.assert_close(*first)
    tolerances = {"atol": 1e-8, "rtol": 1e-6}
    assert gradgradcheck(lambda *inputs: f(*inputs).sin(), inputs, fast_mode=True, **tolerances)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation(name):
    operation, shapes = OPERATIONS[name]
    assert_twice_differentiable(operation, draw(*shapes))


@pytest.mark.parametrize("steps", [slice(-1, None), slice(2, 3), slice(None)], ids=str)
@pytest.mark.parametrize("method", ["predictor", "corrector"])
def test_the_history_in_the_state_the_field_and_the_order(method, steps):
    def solve(y0, a, beta):
        solver = Solver(0.3 + beta / 2, 2, 0.5, method)
        return solver(lambda t, y: (a @ y).tanh(), y0, trajectory=True)[steps]

    assert_twice_differentiable(solve, draw((3,), (3, 3), ()))


def test_a_third_derivative_through_the_history():
    def slope(y0, beta):
        y = Solver(0.3 + beta / 2, 1.5, 0.5)(lambda t, y: y.sin(), y0)
        return sum(x.sum() for x in torch.autograd.grad(y.sum(), [y0, beta], create_graph=True))

    assert_twice_differentiable(slope, draw((2,), ()))


def build(name, method, learn_beta):
    solver = Solver(0.6, 1.5, 0.5, method)
    model = getattr(models, name)(5, 3, solver, 7, 3, 5, 0, 0, learn_beta).double()
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            parameter.normal_(std=0.01 if "order" in key else 0.3)
    for _ in range(20):  # settles the spectral norms
        model.projection()
    return model.eval()


@pytest.mark.parametrize("path", ["auto", "portable"])
@pytest.mark.parametrize("learn_beta", [False, True])
@pytest.mark.parametrize("method", ["predictor", "corrector"])
@pytest.mark.parametrize("name", ["GRAND", "GraphBel", "GraphCON"])
def test_a_whole_model_in_its_inputs_and_its_weights(name, method, learn_beta, path):
    model = build(name, method, learn_beta)
    shapes = {key: weight.shape for key, weight in model.named_parameters()}
    # In one vector, as the check repeats its work for each input.
    weights = parameters_to_vector(model.parameters()).detach().requires_grad_()

    def logits(x, w, weights):
        parts = weights.split([shape.numel() for shape in shapes.values()])
        named = {key: part.view(shapes[key]) for key, part in zip(shapes, parts, strict=True)}
        return torch.func.functional_call(model, named, (x, EDGES, w))

    with kernels.use(path):
        assert_twice_differentiable(logits, [*draw((6, 5), (9,)), weights])


@pytest.mark.parametrize("name", ["GRAND", "GraphBel", "GraphCON"])
def test_a_gradient_penalty_trains_as_on_the_portable_path(name):
    """By `backward`, for a few nodes, in training mode, and with an edge of weight 0."""

    def gradients(path):
        torch.manual_seed(0)
        model, (x,) = build(name, "predictor", True).train(), draw((6, 5))
        graph = Graph.from_edges(x, EDGES, torch.arange(9.0) / 4)
        with kernels.use(path):
            loss = model.loss(graph, torch.tensor([4, 1]), torch.tensor([0, 2]))
            (slope,) = torch.autograd.grad(loss, x, create_graph=True)
            (loss + 100 * slope.square().sum()).backward()
        return [x.grad, *(weight.grad for weight in model.parameters())]

    torch.testing.assert_close(gradients("auto"), gradients("portable"))


def test_the_product_with_a_relaxed_graph():
    clean = Graph.undirected(torch.ones(6, 1).double(), torch.tensor([[0, 1, 2], [1, 2, 5]]))
    operator = RelaxedGraph(clean, 1).graph.operator
    assert_twice_differentiable(lambda x: operator @ x, draw((6, 2)))
