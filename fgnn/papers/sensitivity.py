"""How far a perturbation moves a continuous model's solution, and what Theorems 1 and 2 allow.

If F has the Lipschitz constant L, Grönwall's inequality joins the two theorems into

    ‖X(T) − X̃(T)‖ ≤ ε·E_β(L·T^β),    ε = ‖X₀ − X̃₀‖ + sup_t ‖F(X̃(t)) − F̃(X̃(t))‖ / L.

Every norm is the Frobenius norm over all nodes.
"""

import copy
import dataclasses
import math
import sys
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.models.continuous import ContinuousModel
from fgnn.papers.envelope import log10_envelope

PROBE_SIZE = 1e-3  # of the point's norm: small, but far above a float's rounding
ITERATIONS = 25
PROBED_STATES = 6


def steepest(
    f: Callable[[Tensor], Tensor], x: Tensor, rng: np.random.Generator
) -> tuple[Tensor, float]:
    """The unit direction d in which f changes most near x, and ‖f(x + rd) − f(x)‖ / r along it.

    For a linear f this is the power iteration for the largest singular value. For any f the slope
    is one that f really has, so it cannot exceed f's Lipschitz constant.

    Args:
        f: A differentiable function of one tensor.
        x: The point around which f is probed.
        rng: Draws the first direction.
    """
    radius, direction = PROBE_SIZE * norm(x), random_direction(x, rng)
    with torch.no_grad():
        centre = f(x)
    best = direction, 0.0
    for _ in range(ITERATIONS):
        with torch.enable_grad():
            moved = (x + radius * direction).requires_grad_()
            change = f(moved) - centre
            (gradient,) = torch.autograd.grad(change, moved, change.detach())
        if (slope := norm(change) / radius) > best[1]:
            best = direction, slope
        if norm(gradient) == 0:
            break
        direction = gradient / norm(gradient)
    return best


def random_direction(like: Tensor, rng: np.random.Generator) -> Tensor:
    """A uniformly random direction of Frobenius norm 1, with the shape of `like`."""
    direction = torch.from_numpy(rng.standard_normal(like.shape)).to(like)
    return direction / norm(direction)


def norm(x: Tensor) -> float:
    """The Frobenius norm, in double precision."""
    return float(x.detach().double().norm())


def at_order(model: ContinuousModel, beta: float) -> ContinuousModel:
    """A frozen copy with the same field, which solves at the fixed order β."""
    frozen = copy.deepcopy(model).eval().requires_grad_(False)
    frozen.solver, frozen.order = dataclasses.replace(model.solver, beta=beta), None
    return frozen


class Solution:
    """The solve of a frozen model from one X₀ on one graph.

    Args:
        model: In evaluation mode and at a fixed order, as `at_order` returns it.
        x0: The encoded features X₀, [nodes, hidden].
        adjacency: The edge weights, [nodes, nodes].
    """

    def __init__(self, model: ContinuousModel, x0: Tensor, adjacency: SparseMatrix) -> None:
        self.model, self.x0, self.adjacency = model, x0, adjacency
        field, start = model.equation(x0, adjacency, model.projection())
        self.field = partial(field, x0.new_zeros(()))  # no model's field depends on the time
        self.states = model.solver(field, start, trajectory=True)
        self.output = model.evolve(x0, adjacency)

    @cached_property
    def predictions(self) -> Tensor:
        logits: Tensor = self.model.decode(self.output)
        return logits.argmax(1)

    def lipschitz(self, rng: np.random.Generator) -> float:
        """The field's steepest slope at a few states, first to last: L is at least this."""
        steps = np.unique(np.linspace(0, len(self.states) - 1, PROBED_STATES).round().astype(int))
        return max(steepest(self.field, self.states[k], rng)[1] for k in steps)

    def steepest_direction(self, rng: np.random.Generator) -> Tensor:
        """The direction in which a small change of X₀ moves X(T) most."""
        return steepest(lambda x0: self.model.evolve(x0, self.adjacency), self.x0, rng)[0]

    def compare(self, other: "Solution", lipschitz: float) -> dict[str, float]:
        """The discrepancy of a perturbed solution, beside its bound."""
        epsilon = norm(other.states[0] - self.states[0])
        if lipschitz > 0:
            epsilon += max(norm(other.field(y) - self.field(y)) for y in other.states) / lipschitz
        solver, discrepancy = self.model.solver, norm(other.output - self.output)
        envelope = log10_envelope(float(solver.beta), lipschitz, solver.T)
        return {
            "epsilon": epsilon,
            "discrepancy": discrepancy,
            "relative_discrepancy": discrepancy / norm(self.output),
            "changed_predictions": float((other.predictions != self.predictions).float().mean()),
            "log10_envelope": envelope,
            "log10_bound": math.log10(max(epsilon, sys.float_info.min)) + envelope,
        }
