"""A tuned path serves only the built-in operation that it was written for."""

import copy
from types import MethodType

import pytest
import torch

from fgnn import Graph, Solver, kernels, models

DYNAMICS = [models.GRAND, models.GraphBel, models.GraphCON]
SOLVER = Solver(0.6, 3, 1)


@pytest.fixture
def x0():
    return torch.randn(200, 64)


@pytest.fixture
def evolve(small, x0):
    """X(T), on which the tuned and the portable kernels must agree."""

    def solve(model):
        found = model.eval().evolve(x0, small.graph.adjacency)
        with kernels.use("portable"):
            expected = model.evolve(x0, small.graph.adjacency)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
        return found

    return solve


def still(self, x0, adjacency, attention):
    return (lambda t, x: 0 * x), x0


@pytest.mark.parametrize("base", [*DYNAMICS, models.ContinuousModel])
def test_a_subclasss_equation_is_solved(base, evolve, x0):
    assert torch.equal(evolve(type("Still", (base,), {"equation": still})(3, 2, SOLVER)), x0)


@pytest.mark.parametrize("base", DYNAMICS)
def test_an_equation_that_is_set_later_is_solved(base, evolve, x0, monkeypatch):
    model = base(3, 2, SOLVER)
    model.equation = MethodType(still, model)
    assert torch.equal(evolve(model), x0)
    monkeypatch.setattr(base, "equation", still)
    assert torch.equal(evolve(base(3, 2, SOLVER)), x0)


def test_an_equation_may_be_borrowed(evolve):
    class Borrower(models.GraphBel):
        equation = models.GRAND.equation

    evolve(Borrower(3, 2, SOLVER))
    model, other = models.GRAND(3, 2, SOLVER), models.GRAND(3, 2, SOLVER, gated=False)
    before, model.equation = evolve(model), other.equation
    assert not torch.allclose(evolve(model), before)


@pytest.mark.parametrize("base", DYNAMICS)
def test_a_subclass_with_the_same_equation_is_still_unrolled(base, small, x0, monkeypatch):
    model = copy.deepcopy(type("Same", (base,), {})(3, 2, SOLVER))
    monkeypatch.setattr("fgnn.kernels.cpu.unroll", lambda *_, **__: "unrolled")
    assert model.evolve(x0, small.graph.adjacency) == "unrolled"


@pytest.mark.parametrize("pack", [tuple, torch.stack])
def test_the_first_part_of_a_state_is_decoded(pack, evolve, x0):
    class Drifting(models.ContinuousModel):
        def equation(self, x0, adjacency, attention):
            return (lambda t, y: pack([y[1], 0 * y[1]])), pack([x0, torch.ones_like(x0)])

    torch.testing.assert_close(evolve(Drifting(3, 2, Solver(1, 3, 1))), x0 + 3)


@pytest.mark.parametrize("learn_beta", [True, False])
@pytest.mark.parametrize("base", DYNAMICS)
def test_a_subclass_of_solver_is_called(base, learn_beta, evolve, x0):
    class Idle(Solver):
        def __call__(self, f, y0):
            return y0

    assert torch.equal(evolve(base(3, 2, Idle(0.6, 3, 1), learn_beta=learn_beta)), x0)


@pytest.mark.parametrize("shape", [(), (64,), (200, 1)])
def test_a_gate_may_differ_by_channel_or_by_node(shape, evolve):
    gate = torch.rand(shape)

    class Gated(models.GRAND):
        def rate(self, like):
            return gate

    model, plain = Gated(3, 2, SOLVER), models.GRAND(3, 2, SOLVER)
    plain.load_state_dict(model.state_dict())
    assert not torch.allclose(evolve(model), evolve(plain))


@pytest.mark.parametrize("path", ["auto", "portable"])
def test_a_mask_is_not_taken_for_node_numbers(path, small):
    model = models.GRAND(small.graph.num_features, 2, SOLVER)
    with kernels.use(path), pytest.raises(RuntimeError, match="int32 or int64"):
        model.logits(small.graph, torch.arange(200) % 2 == 0)


def test_rgcn_trains_a_subclasss_logits():
    class Reversed(models.RGCN):
        def logits(self, graph, nodes=None):
            return super().logits(graph, nodes).flip(1)

    graph = Graph.undirected(torch.rand(4, 3), torch.tensor([[0, 1], [1, 2]]))
    nodes, labels = torch.arange(4), torch.tensor([0, 0, 0, 1])
    model, plain = Reversed(3, 2, penalty=0.1).eval(), models.RGCN(3, 2, penalty=0.1).eval()
    plain.load_state_dict(model.state_dict())
    found = model.loss(graph, nodes, labels)
    torch.testing.assert_close(found, plain.loss(graph, nodes, 1 - labels))
    assert not torch.allclose(found, plain.loss(graph, nodes, labels))
