import gc
import math
import weakref

import numpy as np
import pytest
import torch
from FDEint import FDEint
from pymittagleffler import mittag_leffler

from fgnn import Solver, solve
from fgnn.errors import SettingError
from fgnn.solvers import memory, multistep

METHODS = ["predictor", "corrector"]
ONE = torch.ones(1, dtype=torch.float64)


def decay(t, y):
    return -y


def doubles(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("beta", [0.3, 0.6, 0.9, 1.0])
@pytest.mark.parametrize("method", METHODS)
def test_convergence_order_against_mittag_leffler(method, beta):
    exact = mittag_leffler(-1.0, beta, 1.0).real
    errors = [
        abs(solve(decay, ONE, beta=beta, T=1, step_size=1 / n, method=method).item() - exact)
        for n in (800, 1600)
    ]
    expected = 1 if method == "predictor" else min(2, 1 + beta)
    assert math.log2(errors[0] / errors[1]) == pytest.approx(expected, abs=0.1)


def test_corrector_integrates_a_linear_forcing_exactly():
    y = solve(lambda t, y: t * ONE, ONE, beta=0.4, T=2, step_size=0.25, method="corrector")
    assert y.item() == pytest.approx(1 + 2**1.4 / math.gamma(2.4), rel=1e-12)


def test_corrector_matches_fdeint():
    y0, times = doubles(3, 5), torch.linspace(0, 2, 21, dtype=torch.float64)
    theirs = FDEint(lambda t, y: y.sin(), times, y0, 0.6 * ONE, dtype=torch.float64)[:, -1]
    ours = solve(lambda t, y: y.sin(), y0, beta=0.6, T=2, step_size=0.1, method="corrector")
    torch.testing.assert_close(ours, theirs, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("beta", [1, 1.0, torch.tensor(1.0)])
def test_order_one_is_euler_with_one_evaluation_a_step(beta):
    y0, times = doubles(4), []

    def field(t, y):
        times.append(t.item())
        return t - y**3

    found = solve(field, y0, beta=beta, T=5, step_size=0.2)
    np.testing.assert_allclose(times, np.arange(25) * 0.2)
    expected = y0
    for k in range(25):
        expected = expected + 0.2 * (0.2 * k - expected**3)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("method", ["rk4", "dopri5"])
def test_ordinary_methods(method):
    states = solve(decay, ONE, beta=1, T=1, step_size=0.1, method=method, trajectory=True)
    np.testing.assert_allclose(states[:, 0], np.exp(-np.arange(11) / 10), rtol=1e-5)


@pytest.mark.parametrize("trajectory", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_gradients_of_state_parameters_and_order(method, trajectory):
    def solution(y0, matrix, beta):
        options = {"T": 1, "step_size": 0.25, "method": method, "trajectory": trajectory}
        return solve(lambda t, y: (y @ matrix).tanh() + t, y0, beta=beta, **options)

    beta = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(solution, (doubles(2, 3), doubles(3, 3), beta))


@pytest.mark.parametrize("method", METHODS)
def test_order_has_a_gradient_at_one(method):
    def final(beta):
        return solve(decay, ONE, beta=beta, T=2, step_size=0.25, method=method)

    beta = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(final(beta), beta)
    assert gradient.item() == pytest.approx((final(1.0) - final(1 - 1e-7)).item() / 1e-7, rel=1e-4)


def test_gradient_of_an_early_state_alone():
    y0, seen = doubles(3), []
    solve(lambda t, y: seen.append(y) or y.sin(), y0, beta=0.5, T=6, step_size=1)
    short = solve(lambda t, y: y.sin(), y0, beta=0.5, T=3, step_size=1)
    with torch.autograd.set_detect_anomaly(True):
        found, expected = (torch.autograd.grad(y.sum(), y0) for y in (seen[3], short))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("method", METHODS)
def test_tuple_states_of_unequal_shapes(method):
    options = {"beta": 0.8, "T": 1, "step_size": 0.5, "method": method, "trajectory": True}
    a, b = doubles(2, 3), torch.tensor(2.0)
    found = solve(lambda t, y: (-y[0], y[1].cos()), (a, b), **options)
    expected = solve(decay, a, **options), solve(lambda t, y: y.cos(), b, **options)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("method", METHODS)
def test_result_has_the_dtype_of_y0(method, dtype):
    y0, beta = torch.tensor(1, dtype=dtype), torch.tensor([0.5])
    assert solve(decay, y0, beta=beta, T=1, step_size=0.5, method=method).dtype == dtype


def test_no_steps_gives_y0():
    assert solve(decay, ONE, beta=0.5, T=0, step_size=1, trajectory=True).tolist() == [[1]]


def test_an_unstable_step_amplifies_as_the_scheme_says():
    y = solve(lambda t, y: -2 * y, ONE, beta=0.1, T=10, step_size=1)
    assert round(abs(y.item())) == 879


def test_the_history_is_freed_without_the_garbage_collector(monkeypatch):
    histories, history_sum = [], memory.history_sum

    def watched(history, *arguments):
        histories.append(weakref.ref(history))
        return history_sum(history, *arguments)

    monkeypatch.setattr(memory, "history_sum", watched)
    gc.disable()
    try:
        y = solve(decay, doubles(2), beta=0.5, T=3, step_size=1)
        assert y.requires_grad
        assert [history() for history in histories] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("beta", "T", "h"), [(0.1, 16, 1), (0.6, 2, 0.25), (0.5, 2, 1), (1, 8, 0.125)]
)
def test_recurrences_equal_the_predictor(beta, T, h):
    x0, v0, source = doubles(3), doubles(3), doubles(3)
    solver = Solver(beta, T, h)

    def recur(scheme):
        states = [x0]
        for k in range(1, solver.steps + 1):
            force = states[k - scheme.delay].sin() if k >= scheme.delay else 0
            drift = scheme.of_source[k] * source + scheme.of_velocity[k] * v0
            states.append(
                scheme.coupling[k, :k] @ torch.stack(states) + scheme.gain * force + drift
            )
        return torch.stack(states)

    expected = solver(lambda t, y: y.sin(), x0, trajectory=True)
    torch.testing.assert_close(recur(multistep.first_order(solver)), expected)
    expected = solver(lambda t, y: (y[1] + source, y[0].sin() - y[1]), (x0, v0), trajectory=True)
    torch.testing.assert_close(recur(multistep.oscillator(solver)), expected[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 0}, "beta=0"),
        ({"beta": 1.5}, "beta=1.5"),
        ({"beta": math.nan}, "beta=nan"),
        ({"T": 1.05}, "not a whole number"),
        ({"T": 1e-9}, "not a whole number"),
        ({"T": -1}, "T=-1"),
        ({"step_size": 0}, "step_size=0"),
        ({"step_size": 1e-320}, "limit"),
        ({"method": "rk4"}, "only order 1"),
        ({"method": "heun"}, "predictor, corrector"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(SettingError, match=message):
        solve(decay, ONE, **{"beta": 0.5, "T": 1, "step_size": 0.1} | options)


def test_numpy_numbers_are_ordinary_settings():
    found = solve(decay, ONE, beta=np.float32(0.5), T=np.int64(2), step_size=np.float64(0.5))
    assert found.item() == pytest.approx(
        solve(decay, ONE, beta=0.5, T=2, step_size=0.5).item(), rel=1e-12
    )


def test_a_field_of_the_wrong_shape_is_refused():
    with pytest.raises(SettingError, match="shape"):
        solve(lambda t, y: y.sum(), doubles(3), beta=0.5, T=1, step_size=1)
