"""`solve`, the one entry to the integrators, and `Solver`, which holds its settings."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeVar, cast

import torch
from torch import Tensor

from fgnn.errors import DivergedError, SettingError
from fgnn.solvers import schemes
from fgnn.solvers.grid import ORDINARY_METHODS, check_order, count_steps
from fgnn.solvers.schemes import Field, Order

State = TypeVar("State", Tensor, tuple[Tensor, ...])


def solve(
    f: Callable[[Tensor, State], State],
    y0: State,
    *,
    beta: Order,
    T: float,
    step_size: float,
    method: str = "predictor",
    trajectory: bool = False,
) -> State:
    """Solve the Caputo equation D^β y = f(t, y), y(0) = y₀, and return y(T).

    The result has the dtype and the device of `y0`. It is differentiable, to any order, in `y0`,
    in whatever `f` depends on, and in `beta` if that is a tensor.

    Args:
        f: The field. It gets t as a tensor of no dimensions, and returns the shape of y.
        y0: A tensor, or a tuple of tensors of any shapes.
        beta: The order, in (0, 1].
        T: The end time: a whole number of steps, which may be none.
        step_size: The step h. dopri5 adapts its own steps, and reports on this grid.
        method: `predictor`, `corrector`, or for β = 1 `rk4` or `dopri5`.
        trajectory: Return y at 0, h, …, T instead, stacked along a new first dimension.
    """
    return Solver(beta, T, step_size, method)(f, y0, trajectory=trajectory)


@dataclass(frozen=True)
class Solver:
    """An integrator for the Caputo equation D^β y = f(t, y). Its settings are checked at once.

    Attributes:
        beta: The order, in (0, 1]. A tensor gets a gradient.
        T: The end time: a whole number of steps.
        step_size: The step h. dopri5 adapts its own steps, and reports on this grid.
        method: `predictor`, `corrector`, or for β = 1 `rk4` or `dopri5`.
    """

    version: ClassVar[int] = 1  # of all methods' outcomes, which each result records

    beta: Order
    T: float
    step_size: float
    method: str = "predictor"

    def __post_init__(self) -> None:
        check_order(self.beta.item() if isinstance(self.beta, Tensor) else self.beta, self.method)
        count_steps(self.T, self.step_size)
        if self.method in ORDINARY_METHODS and getattr(self.beta, "requires_grad", False):
            raise SettingError(f"{self.method} has no gradient for beta: choose the predictor.")

    def with_order(self, beta: Tensor) -> "Solver":
        """A copy at another order. The caller keeps that in (0, 1]: a check would stall a GPU."""
        solver = copy.copy(self)
        object.__setattr__(solver, "beta", beta)
        return solver

    @property
    def steps(self) -> int:
        return round(self.T / self.step_size)

    @property
    def is_euler(self) -> bool:
        """Whether this is Euler's method. With a tensor β it is not: the gradient needs history."""
        return self.method == "predictor" and not isinstance(self.beta, Tensor) and self.beta == 1

    def order(self, device: torch.device) -> Order:
        """β as the weights need it: a number, or a double of no dimensions on `device`."""
        beta = self.beta
        return (
            beta.to(device, torch.float64).reshape(()) if isinstance(beta, Tensor) else float(beta)
        )

    def __call__(
        self, f: Callable[[Tensor, State], State], y0: State, *, trajectory: bool = False
    ) -> State:
        """Solve D^β y = f(t, y) from y(0) = y₀, and return y(T).

        Args:
            f: The vector field. It gets t as a tensor of no dimensions, and returns the shape of y.
            y0: A tensor, or a tuple of tensors of any shapes.
            trajectory: Return y at 0, h, …, T instead, stacked along a new first dimension.
        """
        if isinstance(y0, Tensor):
            _check_state(y0)
            return self._solve(lambda t, y: _like(y, f(t, y)), y0, trajectory)

        for part in y0:
            _check_state(part)

        def flat_field(t: Tensor, y: Tensor) -> Tensor:
            slopes = f(t, _unflatten(y, y0))
            if isinstance(slopes, Tensor) or len(slopes) != len(y0):
                raise SettingError(f"f must return a tuple of {len(y0)} tensors, as y0 is one.")
            return _flatten(tuple(map(_like, y0, slopes)))

        return _unflatten(self._solve(flat_field, _flatten(y0), trajectory), y0)

    def _solve(self, f: Field, y0: Tensor, trajectory: bool) -> Tensor:
        states = self._states(f, y0)
        return torch.stack(list(states)) if trajectory else deque(states, maxlen=1).pop()

    def _states(self, f: Field, y0: Tensor) -> Iterator[Tensor]:
        yield y0
        if self.steps == 0:
            return
        h = float(self.step_size)
        grid = h * torch.arange(self.steps + 1, dtype=torch.float64, device=y0.device)
        times = grid.to(y0.dtype)
        if self.method in ORDINARY_METHODS:
            yield from _solve_ordinary(f, y0, times, self.method)[1:]
        elif self.is_euler:
            yield from schemes.euler(f, y0, times, h)
        else:
            scheme = {"predictor": schemes.predictor, "corrector": schemes.corrector}[self.method]
            yield from scheme(f, y0, times, h, self.order(y0.device))


def _solve_ordinary(f: Field, y0: Tensor, times: Tensor, method: str) -> Tensor:
    from torchdiffeq import odeint

    # For dopri5: torchdiffeq's default tolerances suit doubles, but lie below a float's rounding.
    tolerances = {} if y0.dtype == torch.float64 else {"rtol": 1e-5, "atol": 1e-6}
    try:
        states: Tensor = odeint(f, y0, times, method=method, **tolerances)
    except AssertionError as error:
        if not str(error).startswith(("underflow in dt", "non-finite")):
            raise
        raise DivergedError(f"{method} found no step at which the state stays finite.") from error
    return states


def _check_state(y0: Tensor) -> None:
    if not y0.is_floating_point():
        raise SettingError(f"y0 is {y0.dtype}: convert it to floating point.")


def _like(y: Tensor, slope: Tensor) -> Tensor:
    if slope.shape != y.shape:
        raise SettingError(
            f"f returned shape {list(slope.shape)} for a state of shape {list(y.shape)}: "
            "make them equal."
        )
    return slope.to(y.dtype)


def _flatten(parts: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([part.reshape(-1) for part in parts])


def _unflatten(flat: Tensor, like: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """[..., size] → one tensor [..., *part.shape] for each part of `like`."""
    pieces = cast(list[Tensor], flat.split([part.numel() for part in like], dim=-1))
    return tuple(
        piece.reshape(flat.shape[:-1] + part.shape).to(part.dtype)
        for piece, part in zip(pieces, like, strict=True)
    )
