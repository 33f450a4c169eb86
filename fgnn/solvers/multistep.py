"""The predictor, rewritten as a recurrence on the states alone.

With W the strictly lower triangular matrix of its weights, the predictor is X = X₀ + WF. Inverting
W puts each state in terms of the earlier states and one value of the field:

    X_k = Σ_{j<k} C_kj X_j + gain·F(X_{k − delay}).

A backward pass needs those states anyway, so no history of F is stored. At β = 1, C is banded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, wraps

import torch
from torch import Tensor

from fgnn.solvers.integrate import Solver
from fgnn.solvers.schemes import rectangle_weights

# The recurrence adds up rounding errors faster than the sum does, for an oscillator quadratically.
MAX_STEPS = 64


@dataclass(frozen=True)
class Multistep:
    """A recurrence over `len(coupling) − 1` steps, in double precision.

    It is differentiable in an order that is a tensor.

    Attributes:
        coupling: C, [steps + 1, steps + 1].
        gain: The factor of the field.
        delay: How many steps pass before the field reaches the state.
        of_source: [steps + 1], the factor of an oscillator's S in each state.
        of_velocity: [steps + 1], the factor of an oscillator's V₀ in each state.
    """

    coupling: Tensor
    gain: float | Tensor
    delay: int
    of_source: Tensor
    of_velocity: Tensor


def has_recurrence(solver: Solver) -> bool:
    """Whether `solver` is the predictor, at a length that suits it. A subclass may do anything."""
    return (
        type(solver) is Solver and solver.method == "predictor" and 2 <= solver.steps <= MAX_STEPS
    )


def _cached_at_fixed_order(build: Callable[[Solver], Multistep]) -> Callable[[Solver], Multistep]:
    """Cache `build`, but not for a tensor β, which may change and needs a new graph each pass."""
    cached = lru_cache(maxsize=64)(build)

    @wraps(build)
    def lookup(solver: Solver) -> Multistep:
        return build(solver) if isinstance(solver.beta, Tensor) else cached(solver)

    return lookup


@_cached_at_fixed_order
def first_order(solver: Solver) -> Multistep:
    """The predictor's recurrence for D^β X = F(X)."""
    w = _weight_matrix(solver)
    return _invert(w, 1, torch.zeros_like(w), torch.zeros_like(w))


@_cached_at_fixed_order
def oscillator(solver: Solver) -> Multistep:
    """The predictor's recurrence for D^β X = V + S and D^β V = F(X) − V, with a constant S.

    Eliminating V from X = X₀ + W(V + S) and V = V₀ + W(F − V) leaves

        X = X₀ + WS + RV₀ + RWF, where R = W(I + W)⁻¹.
    """
    w = _weight_matrix(solver)
    identity = torch.eye(len(w), dtype=w.dtype)
    r = torch.linalg.solve_triangular(identity + w, w, upper=False)
    return _invert(r @ w, 2, w, r)


def _weight_matrix(solver: Solver) -> Tensor:
    cpu = torch.device("cpu")
    w = rectangle_weights(solver.order(cpu), solver.step_size, solver.steps, cpu)
    return _toeplitz(torch.cat([w.new_zeros(1), w]))


def _toeplitz(column: Tensor) -> Tensor:
    k = torch.arange(len(column))
    return column[k[:, None] - k].tril()


@torch.inference_mode(False)
def _invert(of_field: Tensor, delay: int, of_source: Tensor, of_velocity: Tensor) -> Multistep:
    """Multiply X = X₀ + … + MF by the N for which NM is a shift by `delay`, times the gain."""
    column = torch.cat([of_field[delay:, 0], of_field[-1:, 0].repeat(delay)])
    gain = column[0] if column.requires_grad else float(column[0])
    identity = torch.eye(len(column), dtype=column.dtype)
    n = torch.linalg.solve_triangular(_toeplitz(column / gain), identity, upper=False)
    coupling = identity - n
    coupling[1:, 0] += n[1:].sum(1)
    if not coupling.requires_grad:  # a zero still has a derivative in β
        coupling[coupling.abs() < 1e-12] = 0  # rounding errors, in place of the zeros at β = 1
    return Multistep(coupling, gain, delay, n @ of_source.sum(1), n @ of_velocity.sum(1))
