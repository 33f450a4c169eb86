import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import log_ndtr

from fgnn import Graph, Solver, kernels, models
from fgnn.papers.envelope import log10_envelope
from fgnn.papers.sensitivity import Solution, at_order, steepest

DYNAMICS = [models.GRAND, models.GraphBel, models.GraphCON]
SMALL = "run protocol=bound dataset.nodes=200 train.epochs=5 model.hidden=16"
STAR = torch.stack([torch.zeros(7, dtype=torch.long), torch.arange(1, 8)])


def adjacency_of(pairs, nodes=8):
    return Graph.undirected(torch.ones(nodes, 1).double(), pairs).adjacency


def frozen(dynamics, solver, **settings):
    model = dynamics(1, 2, solver, hidden=7, heads=3, head_dim=5, **settings)
    return at_order(model.double(), solver.beta)


def table(result, kind):
    prefix = f"bound/{kind}/"
    columns = {key: x for key, x in result["curves"].items() if key.startswith(prefix)}
    return pd.DataFrame(columns).rename(columns=lambda key: key.removeprefix(prefix))


@pytest.mark.parametrize("lipschitz", [0, 0.5, 3.1, 3.2, 100])
def test_the_envelope_has_its_closed_forms_even_where_it_overflows(lipschitz):
    assert log10_envelope(1, lipschitz, 10) == pytest.approx(10 * lipschitz / math.log(10))
    z = lipschitz * math.sqrt(10)  # E_½(z) = exp(z²)·erfc(−z)
    half = (z**2 + math.log(2) + log_ndtr(z * math.sqrt(2))) / math.log(10)
    assert log10_envelope(0.5, lipschitz, 10) == pytest.approx(half, abs=1e-10)


def test_an_envelope_whose_logarithm_overflows_is_infinite():
    assert log10_envelope(0.001, 3, 4) == math.inf


def test_the_steepest_direction_of_a_matrix_is_its_first_singular_vector():
    matrix = torch.tensor([[1.0, 3, 0], [0, 1, 0], [1, 0, 0.5]]).double()
    direction, slope = steepest(matrix.mv, torch.ones(3).double(), np.random.default_rng(0))
    _, values, vectors = torch.linalg.svd(matrix)
    assert slope == pytest.approx(values[0].item())
    assert abs(direction @ vectors[0]).item() == pytest.approx(1)


@pytest.mark.parametrize("dynamics", [*DYNAMICS, partial(models.GraphCON, form="printed")])
def test_the_estimate_is_the_largest_norm_of_the_jacobian_along_the_solve(dynamics):
    model = frozen(dynamics, Solver(0.6, 2, 0.5))
    with kernels.use("portable"):
        solution = Solution(model, torch.randn(8, 7).double(), adjacency_of(STAR))
        jacobians = [torch.autograd.functional.jacobian(solution.field, y) for y in solution.states]
        estimate = solution.lipschitz(np.random.default_rng(0))
    size = solution.states[0].numel()
    exact = max(torch.linalg.matrix_norm(x.reshape(size, size), 2).item() for x in jacobians)
    assert estimate == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_the_measured_equation_is_the_one_that_the_model_solves(dynamics):
    model = frozen(dynamics, Solver(0.6, 2, 0.5))
    solution = Solution(model, torch.randn(8, 7).double(), adjacency_of(STAR))
    torch.testing.assert_close(solution.states[-1].reshape(-1, 8, 7)[0], solution.output)


def test_a_removed_edge_has_the_discrepancy_and_the_bound_of_the_exact_solution():
    """Two nodes at 1 stay there while joined. Apart, each follows dx/dt = −x/2."""
    model, x0 = frozen(models.GRAND, Solver(1, 2, 0.01, "rk4")), torch.ones(2, 7).double()
    joined, apart = (Solution(model, x0, adjacency_of(STAR[:, :n], 2)) for n in (1, 0))
    lipschitz = joined.lipschitz(np.random.default_rng(0))
    row = joined.compare(apart, lipschitz)
    assert lipschitz == pytest.approx(1)  # ½(Ā − I) has the eigenvalues 0 and −1
    assert row["relative_discrepancy"] == pytest.approx(1 - math.exp(-1))
    assert row["epsilon"] == pytest.approx(x0.norm().item() / 2)
    assert 10 ** row["log10_bound"] == pytest.approx(row["epsilon"] * math.exp(2))


@pytest.mark.parametrize("model", ["f_grand", "f_graphbel", "f_graphcon"])
def test_a_run_records_growing_discrepancies_below_the_bound(model, fgnn):
    result = fgnn(f"{SMALL} model={model} solver.T=2 protocol.orders=[1]").result
    steep, noise, edges = (table(result, kind) for kind in ("steepest", "noise", "edges"))
    for rows in (steep, noise, edges):
        assert set(rows["beta"]) == {0.6, 1}
        assert (np.log10(rows["discrepancy"]) < rows["log10_bound"]).all()
        assert rows.groupby("beta")["discrepancy"].is_monotonic_increasing.all()
    assert steep["discrepancy"][0] > noise["discrepancy"][0]
    assert edges["discrepancy"].is_unique


def test_the_victim_is_the_one_of_poisoning(fgnn):
    attacked = f"{SMALL} attack=random attack.rate=0.1"
    fgnn(f"{attacked} protocol.orders=[]")
    done = fgnn(attacked.replace("=bound", "=poisoning"))
    first, second = (x["metrics"]["growth"] for x in done.results)
    assert first == second


def test_a_learned_order_is_measured_where_it_ended(fgnn):
    result = fgnn(f"{SMALL} model.learn_beta=true protocol.orders=[]").result
    kept = result["curves"]["beta"][result["metrics"]["best_epoch"] - 1]
    assert set(table(result, "edges")["beta"]) == {kept}


def test_an_ordinary_solver_keeps_to_order_one(fgnn):
    result = fgnn(f"{SMALL} model=grand solver=rk4 solver.T=1").result
    assert set(table(result, "edges")["beta"]) == {1}


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ("model=gcn", "continuous model"),
        ("defense=gnnguard", "without defense=gnnguard"),
        ("attack=pgd_gia attack.nodes=2 attack.edges=2", "attacks only a trained model"),
        ("protocol.sizes=0.1", "must be a list"),
        ("protocol.orders=[0.5,2]", "protocol.orders=2"),
    ],
)
def test_what_cannot_be_measured_is_refused(settings, advice, fgnn):
    done = fgnn(f"{SMALL} {settings}")
    assert done.status == 1
    assert advice in done.out + done.err
