"""The frame of the continuous models (Kang et al., 2024): encode, solve to T, decode."""

import math
from itertools import count
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations

from fgnn import kernels
from fgnn.errors import DivergedError, SettingError, check_choice, check_integer
from fgnn.graph import Graph, SparseMatrix
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import Linear, nodewise
from fgnn.solvers.grid import ORDINARY_METHODS
from fgnn.solvers.integrate import Solver
from fgnn.solvers.order import LearnedOrder
from fgnn.solvers.schemes import Field

Projection = tuple[Tensor, Tensor, int]

# A sound model needs a few steps for each unit of time.
DOPRI5_STAGES, DOPRI5_STEPS, DOPRI5_STEPS_PER_TIME = 6, 500, 50


class Attention(nn.Module):
    """The maps Q and K of multi-head dot-product attention, a_ij = softmax_j(q_i·k_j / √dim).

    They start almost constant, so attention starts uniform. The layers `query` and `key` are never
    called: the kernels read their weights through `projection`.

    Args:
        width: The width of the state.
        heads: The number of heads.
        head_dim: The width of one head's queries and keys.
    """

    def __init__(self, width: int, heads: int, head_dim: int) -> None:
        super().__init__()
        self.heads, self.head_dim = heads, head_dim
        self.query, self.key = (nn.Linear(width, heads * head_dim) for _ in range(2))
        for layer in (self.query, self.key):
            nn.init.constant_(layer.weight, 1e-5)

    def normalise_spectrally(self) -> None:
        """Divide Q and K by their largest singular values from now on."""
        # The maps are read once a solve, so one read takes several power iterations.
        for layer in (self.query, self.key):
            parametrizations.spectral_norm(layer, n_power_iterations=5)

    def projection(self) -> Projection:
        """The `weight`, `bias` and `heads` of `kernels.diffuse`; 1/√dim is folded into Q."""
        scale = 1 / math.sqrt(self.head_dim)
        weight = torch.cat([scale * self.query.weight, self.key.weight])
        return weight, torch.cat([scale * self.query.bias, self.key.bias]), self.heads


class ContinuousModel(GraphModel):
    """dropout → linear → batch norm → solve D^β X = F(X) to T → ReLU → dropout → linear.

    A subclass gives the dynamics F by writing `equation`. At β = 1 it is the integer-order model,
    with the same parameters.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        solver: The order β, the end time T, the step size and the method.
        hidden: The width of the state X.
        heads: The number of attention heads.
        head_dim: The width of one head's queries and keys.
        input_dropout: Dropout on the input features.
        dropout: Dropout on the final state.
        learn_beta: Train β too, starting at the solver's.
    """

    # Those of Table 1 of Kang et al. (2024).
    train_settings: ClassVar[dict[str, Any]] = {"epochs": 800, "patience": 100, "lr": 0.005}

    has_attention: ClassVar[bool] = True
    # The one `equation` that `_unroll_arguments` was written for. Any other is stepped through.
    _unrolled_equation: Any = None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        solver: Solver,
        hidden: int = 64,
        heads: int = 4,
        head_dim: int = 4,
        input_dropout: float = 0.4,
        dropout: float = 0.4,
        learn_beta: bool | None = None,
    ) -> None:
        super().__init__()
        for key, size in {"hidden": hidden, "heads": heads, "head_dim": head_dim}.items():
            check_integer(key, size, 1)
        check_choice("learn_beta", learn_beta, (True, False, None))
        self.solver, self._hidden = solver, hidden
        self.order = _learned_order(solver) if learn_beta else None
        self.encode = nn.Sequential(
            Dropout(input_dropout, "input_dropout"),
            Linear(in_channels, hidden),
            nn.BatchNorm1d(hidden, affine=False),
        )
        if self.has_attention:
            self.attention = Attention(hidden, heads, head_dim)
        self.decode = nn.Sequential(nn.ReLU(), Dropout(dropout), Linear(hidden, out_channels))

    @property
    def state_width(self) -> int:
        """The `hidden` width of X."""
        return self._hidden

    @property
    def reach(self) -> float | None:
        return None if self.solver.method == "dopri5" else math.inf  # it chooses one step for all

    def current_solver(self) -> Solver:
        """Return the solver to use now: `solver`, at the learned order if there is one."""
        return self.solver if self.order is None else self.solver.with_order(self.order())

    def projection(self) -> Any:
        """The `attention` argument of `equation`: a `Projection`, or None without attention."""
        return self.attention.projection() if self.has_attention else None

    def equation(
        self, x0: Tensor, adjacency: SparseMatrix, attention: Projection
    ) -> tuple[Field, Tensor]:
        """Define the equation D^β y = F(t, y) that `evolve` solves.

        Args:
            x0: The encoded features X(0), [nodes, hidden].
            adjacency: The edge weights, [nodes, nodes]. Row i holds the edges into node i.
            attention: The `weight`, `bias` and `heads` that `kernels.diffuse` takes.

        Returns:
            The vector field F and the first state y(0). The state is X, or several tensors that
            are stacked along a new first dimension, with X first.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `equation`.")

    def evolve(self, x0: Tensor, adjacency: SparseMatrix, nodes: Tensor | None = None) -> Tensor:
        """Solve `equation` from time 0 to T, and return X(T), [len(nodes), hidden].

        Args:
            x0: The encoded features X(0), [all nodes, hidden].
            adjacency: The edge weights, [all nodes, all nodes].
            nodes: The rows of X(T) to return; by default all.
        """
        solver, attention = self.current_solver(), self.projection()
        # Bound methods are equal only for one function on one instance.
        if self.equation == self._unrolled_equation:
            unroll = kernels.unroller(solver, x0, attention[0])
            if unroll and (arguments := self._unroll_arguments(solver, x0)):
                return unroll(adjacency, x0, attention, nodes, **arguments)
        field, start = self.equation(x0, adjacency, attention)
        state = solver(
            _within_budget(field, solver.T) if solver.method == "dopri5" else field, start
        )
        return rows(state if isinstance(state, Tensor) and state.dim() == 2 else state[0], nodes)

    def _unroll_arguments(self, solver: Solver, x0: Tensor) -> dict[str, Any]:
        """The keywords with which `kernels.cpu.unroll` solves the equation; none if it cannot."""
        return {}

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x0 = nodewise(self.encode, graph.x)
        out: Tensor = self.decode(self.evolve(x0, graph.adjacency, nodes))
        return out

    def diagnostics(self) -> dict[str, Tensor]:
        return {} if self.order is None else {"beta": self.order.value.detach()}

    @torch.no_grad()
    def growth(self, graph: Graph) -> float:
        """‖X(T)‖ / ‖X(0)‖. An explicit scheme can blow up and still stay finite."""
        x0 = self.encode(graph.x)
        return float(self.evolve(x0, graph.adjacency).double().norm() / x0.double().norm())


def _within_budget(field: Field, T: float) -> Field:
    """The `field`, with a limit on its calls. On a stiff one, dopri5's steps become minute."""
    limit, calls = round(DOPRI5_STAGES * (DOPRI5_STEPS + DOPRI5_STEPS_PER_TIME * T)), count(1)

    def counted(t: Tensor, y: Tensor) -> Tensor:
        if next(calls) > limit:
            raise DivergedError(f"dopri5 has not reached T after {limit:,} evaluations.")
        return field(t, y)

    return counted


def _learned_order(solver: Solver) -> LearnedOrder:
    if solver.method in ORDINARY_METHODS:
        raise SettingError(
            f"learn_beta=True cannot work with {solver.method}, which solves only order 1. "
            "Choose predictor or corrector as the solver."
        )
    return LearnedOrder(float(solver.beta))
