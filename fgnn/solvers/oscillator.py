"""The predictor for a damped second-order system, with its velocity eliminated."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fgnn.solvers.integrate import Solver
from fgnn.solvers.memory import HistorySum, Memory
from fgnn.solvers.schemes import rectangle_weights


def solve_oscillator(
    solver: Solver,
    force: Callable[[Tensor], Tensor],
    x0: Tensor,
    velocity: Tensor,
    source: Tensor,
    kernel: HistorySum,
) -> Tensor:
    """X(T) of D^β X = V + S, D^β V = force(X) − V, as the predictor gives it for a fixed β.

    The predictor is linear in the field: with W its strictly lower triangular matrix of weights,
    X = X₀ + W(V + S) and V = V₀ + W(F − V). Solving for V leaves

        X = X₀ + (W·1) S + (R·1) V₀ + W R F, where R = (I + W)⁻¹ W.

    That needs one history instead of two, and no force at the last step.
    """
    steps = solver.steps
    if steps == 0:
        return x0
    assert not isinstance(solver.beta, Tensor)
    weights, of_start = _weights(solver.beta, solver.step_size, steps, x0.dtype, x0.device)
    # Without a force, X_k is row k of `of_start` applied to X₀, S and V₀.
    memory = Memory(weights, x0, kernel)
    x = _drift(x0, source, velocity, of_start[0])
    previous = x0
    for k in range(1, steps):
        drift = _drift(x0, source, velocity, of_start[k])
        previous, x = x, memory.add(force(previous), to=drift)
    return x


def _drift(x0: Tensor, source: Tensor, velocity: Tensor, factors: list[float]) -> Tensor:
    return x0.add(source, alpha=factors[0]).add_(velocity, alpha=factors[1])


@lru_cache(maxsize=64)
def _weights(
    beta: float, h: float, steps: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, list[list[float]]]:
    """The first column of WR from its third row, and (W·1, R·1) from their second."""
    w = rectangle_weights(beta, h, steps, torch.device("cpu")).numpy()
    r = w.copy()
    for k in range(1, steps):
        r[k] -= w[:k][::-1] @ r[:k]
    with torch.inference_mode(False):
        weights = torch.tensor(np.convolve(w, r)[: steps - 1], dtype=dtype, device=device)
    return weights, np.stack([w.cumsum(), r.cumsum()], axis=1).tolist()
