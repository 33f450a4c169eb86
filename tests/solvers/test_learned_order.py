import dataclasses

import pytest
import torch

from fgnn import Graph, Solver, kernels, models
from fgnn.solvers.order import LOWEST_ORDER, LearnedOrder
from fgnn.tasks.examples import Examples
from fgnn.training.loop import train
from fgnn.training.settings import Training
from tests.kernels import cases

DYNAMICS = [models.GRAND, models.GraphBel, models.GraphCON]
SMALL = "run dataset.nodes=200 train.epochs=5"


def descend(order, loss, steps, weight_decay=0.0):
    optimizer = torch.optim.Adam(order.parameters(), lr=0.02, weight_decay=weight_decay)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(order()).backward()
        optimizer.step()
    return order.value.item()


def test_it_recovers_the_order_of_a_known_solution():
    # E_½(−√t) = exp(t)·erfc(√t)
    exact = torch.special.erfcx(torch.tensor(4.0).sqrt())
    solver = Solver(0.8, 4, 0.25, "corrector")

    def loss(beta):
        return (solver.with_order(beta)(lambda t, y: -y, torch.ones(())) - exact).square()

    assert descend(LearnedOrder(0.8), loss, 120) == pytest.approx(0.5, abs=0.03)


def test_weight_decay_does_not_move_the_optimum():
    found = descend(LearnedOrder(0.3), lambda beta: 1e-3 * (beta - 0.8) ** 2, 300, weight_decay=10)
    assert found == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize(("sign", "end"), [(-1, 1), (1, LOWEST_ORDER)])
def test_it_stops_at_an_end_and_can_leave_it_at_once(sign, end):
    order = LearnedOrder(0.5)
    assert descend(order, lambda beta: sign * beta, 100) == pytest.approx(end)
    assert descend(order, lambda beta: -sign * beta, 1) == pytest.approx(end + sign * 0.02)


@pytest.mark.parametrize("method", ["predictor", "corrector"])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_the_gradient_is_the_difference_of_two_fixed_orders(dynamics, method):
    adjacency = cases.draw_adjacency("plain", 40, torch.float64)
    x0, solver = torch.randn(40, 7).double(), Solver(0.5, 3, 0.5, method)
    learned, fixed = (
        dynamics(1, 1, solver, hidden=7, heads=3, head_dim=5, learn_beta=learn).double().eval()
        for learn in (True, False)
    )
    fixed.load_state_dict(learned.state_dict(), strict=False)

    def loss(model):
        return model.evolve(x0, adjacency, torch.arange(3)).sin().sum()

    def at(beta):
        fixed.solver = dataclasses.replace(solver, beta=beta)
        return loss(fixed).item()

    (gradient,) = torch.autograd.grad(loss(learned), learned.order.change)
    assert loss(learned).item() == pytest.approx(at(0.5))
    assert gradient.item() == pytest.approx((at(0.5 + 1e-6) - at(0.5 - 1e-6)) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("method", ["predictor", "corrector"])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_training_pass_never_reads_a_value_on_the_host(dynamics, method):
    """That would keep an epoch out of a CUDA graph. On the meta device it is an error."""
    meta = torch.device("meta")
    graph = Graph(torch.ones(40, 3), cases.draw_adjacency("plain", 40, torch.float32)).to(meta)
    model = dynamics(3, 2, Solver(0.5, 2, 1, method), learn_beta=True).to(meta)
    with kernels.use("portable"):
        model.logits(graph).sum().backward()
    assert model.order.change.grad.device == model.diagnostics()["beta"].device == meta


def test_the_best_epoch_records_the_order_of_the_checkpoint(small):
    graph, split = small.graph, small.split
    model = models.GRAND(graph.num_features, small.num_classes, Solver(0.6, 4, 1), learn_beta=True)
    examples = (Examples.select(graph, x, small.labels) for x in (split.train, split.val))
    history = train(model, *examples, Training(epochs=100, patience=3))
    kept = model.current_solver().beta.item()
    assert [x.number for x in history.epochs if x.diagnostics["beta"] == kept] == [
        history.best.number
    ]
    assert history.best.number < len(history.epochs)


@pytest.mark.parametrize("model", ["f_grand", "f_graphbel", "f_graphcon"])
def test_a_run_records_the_order_in_every_epoch(model, fgnn):
    curve = fgnn(f"{SMALL} model={model} solver.beta=0.4 model.learn_beta=true").result["curves"]
    assert len(set(curve["beta"])) == 5
    assert abs(curve["beta"][0] - 0.4) == pytest.approx(0.005, rel=1e-3)  # Adam's first step is lr


def test_false_keeps_the_order_fixed(fgnn):
    assert "beta" not in fgnn(f"{SMALL} model.learn_beta=false").result["curves"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ("model=grand", "model=f_grand"),
        ("model=graphbel", "f_graphbel"),
        ("model=graphcon", "f_graphcon"),
        ("solver=rk4 solver.beta=1", "predictor or corrector"),
        ("solver=dopri5 solver.beta=1", "predictor or corrector"),
    ],
)
def test_what_has_only_order_one_refuses(settings, advice, fgnn):
    done = fgnn(f"{SMALL} {settings} model.learn_beta=true")
    assert (done.status, done.results) == (1, [])
    assert "model.learn_beta" in done.err
    assert advice in done.err
