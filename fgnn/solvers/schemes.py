"""Explicit schemes for D^β y = f(t, y). Each yields y at `times[1:]`, a step h apart."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from fgnn.solvers.memory import Memory

Field = Callable[[Tensor, Tensor], Tensor]
Order = float | Tensor


def rectangle_weights(beta: Order, h: float, steps: int, device: torch.device) -> Tensor:
    """The predictor's quadrature weights w_m = h^β ((m+1)^β − m^β) / Γ(β+1), as doubles.

    Args:
        beta: The order β.
        h: The step size.
        steps: The number of weights.
        device: Where they are made.
    """
    m = torch.arange(steps + 1, dtype=torch.float64, device=device)
    return _power(m, beta).diff() * (h**beta / _gamma(beta + 1))


def euler(f: Field, y0: Tensor, times: Tensor, h: float) -> Iterator[Tensor]:
    """Yield the steps of Euler's method, y_{k+1} = y_k + h f(t_k, y_k).

    It is the predictor at β = 1, where no history is needed.

    Args:
        f: The vector field f(t, y).
        y0: The state at time 0.
        times: The grid 0, h, …, T.
        h: The step size.
    """
    y = y0
    for t in times[:-1]:
        y = y.add(f(t, y), alpha=h)
        yield y


def predictor(f: Field, y0: Tensor, times: Tensor, h: float, beta: Order) -> Iterator[Tensor]:
    """Yield the steps of the fractional Adams-Bashforth method: Eq. 12 of Kang et al. (2024).

    It has order 1: y_{k+1} = y₀ + Σ_{j≤k} w_{k−j} f(t_j, y_j), with the `rectangle_weights` w.

    Args:
        f: The vector field f(t, y).
        y0: The state at time 0.
        times: The grid 0, h, …, T.
        h: The step size.
        beta: The order β.
    """
    memory = Memory(rectangle_weights(beta, h, len(times) - 1, y0.device), y0)
    y = y0
    for t in times[:-1]:
        y = memory.add(f(t, y), to=y0)
        yield y


def corrector(f: Field, y0: Tensor, times: Tensor, h: float, beta: Order) -> Iterator[Tensor]:
    """The predictor-corrector of Diethelm, Ford and Freed. Order min(2, 1 + β).

    After each prediction p, y_{k+1} = y₀ + c (f(t_{k+1}, p) + Σ_{j≤k} a_j f(t_j, y_j)), where
    c = h^β / Γ(β+2), a₀ = k^(β+1) − (k−β)(k+1)^β, and with m = k − j the other weights are
    a_j = (m+2)^(β+1) + m^(β+1) − 2(m+1)^(β+1).

    Args:
        f: The vector field f(t, y).
        y0: The state at time 0.
        times: The grid 0, h, …, T.
        h: The step size.
        beta: The order β.
    """
    steps = len(times) - 1
    m = torch.arange(steps + 2, dtype=torch.float64, device=y0.device)
    c = h**beta / _gamma(beta + 2)
    a = c * _power(m, beta + 1).diff(n=2)
    a0 = c * (_power(m, beta + 1) - (m - beta) * (m + 1) ** beta)[:steps]
    predicted = Memory(rectangle_weights(beta, h, steps, y0.device), y0)
    corrected = Memory(a, y0)

    y = y0
    for k, first_excess in enumerate((a0 - a).to(y0)):
        slope = f(times[k], y)
        if k == 0:
            first_slope = slope
        p = predicted.add(slope, to=y0)
        y = corrected.add(slope, to=y0 + c * f(times[k + 1], p) + first_excess * first_slope)
        yield y


def _power(m: Tensor, exponent: Order) -> Tensor:
    """m^exponent for whole m ≥ 0. At m = 0, PyTorch's second derivative in the exponent is NaN."""
    return m.clamp(min=1) ** exponent * m.sign()


def _gamma(z: Order) -> Order:
    return z.lgamma().exp() if isinstance(z, Tensor) else math.gamma(z)
