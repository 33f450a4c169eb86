"""GraphBel (Song et al., 2022) and, for β < 1, F-GraphBel."""

from typing import Any

from torch import Tensor

from fgnn import kernels
from fgnn.graph import SparseMatrix
from fgnn.models.base import rows
from fgnn.models.grand import GRAND
from fgnn.solvers import multistep


class GraphBel(GRAND):
    """D^β x_i = g·Σ_j Ā_ij B_ij (x_j − x_i): diffusion that slows where the state is rough.

    `kernels.portable.beltrami` defines B. Takes `GRAND`'s arguments; Q and K are spectrally
    normalised.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.attention.normalise_spectrally()

    def evolve(self, x0: Tensor, adjacency: SparseMatrix, nodes: Tensor | None = None) -> Tensor:
        attention, g = self.attention.projection(), self.rate(x0)
        if unroll := kernels.unroller(self.solver, x0, attention[0]):
            scheme = multistep.first_order(self.solver)
            return unroll(scheme, adjacency, x0, attention, g, nodes, is_beltrami=True)
        return rows(
            self.solver(lambda t, x: kernels.beltrami(adjacency, x, *attention, g), x0), nodes
        )
