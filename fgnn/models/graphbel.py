"""GraphBel (Song et al., 2022) and, for β < 1, F-GraphBel."""

from typing import Any

from torch import Tensor

from fgnn import kernels
from fgnn.graph import SparseMatrix
from fgnn.models.base import rows
from fgnn.models.continuous import Projection
from fgnn.models.grand import GRAND
from fgnn.solvers import multistep
from fgnn.solvers.schemes import Field


class GraphBel(GRAND):
    """D^β x_i = g·Σ_j Ā_ij B_ij (x_j − x_i): diffusion that slows where the state is rough.

    `kernels.portable.beltrami` defines B. Takes `GRAND`'s arguments; Q and K are spectrally
    normalised.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.attention.normalise_spectrally()

    def equation(
        self, x0: Tensor, adjacency: SparseMatrix, attention: Projection
    ) -> tuple[Field, Tensor]:
        g = self.rate(x0)
        return lambda t, x: kernels.beltrami(adjacency, x, *attention, g), x0

    def evolve(self, x0: Tensor, adjacency: SparseMatrix, nodes: Tensor | None = None) -> Tensor:
        solver, attention = self.current_solver(), self.attention.projection()
        if unroll := kernels.unroller(solver, x0, attention[0]):
            scheme, g = multistep.first_order(solver), self.rate(x0)
            return unroll(scheme, adjacency, x0, attention, g, nodes, is_beltrami=True)
        return rows(solver(*self.equation(x0, adjacency, attention)), nodes)
