"""GraphBel (Song et al., 2022) and, for β < 1, F-GraphBel."""

from typing import Any

from torch import Tensor

from fgnn import kernels
from fgnn.graph import SparseMatrix
from fgnn.models.continuous import Projection
from fgnn.models.grand import GRAND
from fgnn.solvers.integrate import Solver
from fgnn.solvers.schemes import Field


class GraphBel(GRAND):
    """Graph Beltrami flow (Song et al., 2022); for β < 1, F-GraphBel (Kang et al., 2024).

        D^β x_i = g·Σ_j Ā_ij B_ij (x_j − x_i)

    This is GRAND's diffusion, slowed by B where the state is rough. B is defined by
    `kernels.portable.beltrami_flow`. The attention's Q and K are spectrally normalised. The model
    takes `GRAND`'s arguments.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.attention.normalise_spectrally()

    def equation(
        self, x0: Tensor, adjacency: SparseMatrix, attention: Projection
    ) -> tuple[Field, Tensor]:
        g = self.rate(x0)
        return lambda t, x: kernels.beltrami(adjacency, x, *attention, g), x0

    _unrolled_equation = equation

    def _unroll_arguments(self, solver: Solver, x0: Tensor) -> dict[str, Any]:
        arguments = super()._unroll_arguments(solver, x0)
        return arguments and arguments | {"is_beltrami": True}
