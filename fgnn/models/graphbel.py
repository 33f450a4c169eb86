"""GraphBel (Song et al., 2022) and, for β < 1, F-GraphBel."""

from typing import Any

from torch import Tensor

from fgnn import kernels
from fgnn.graph import SparseMatrix
from fgnn.models.grand import GRAND


class GraphBel(GRAND):
    """D^β x_i = g·Σ_j Ā_ij B_ij (x_j − x_i): diffusion that slows where the state is rough.

    `kernels.portable.beltrami` defines B. Takes `GRAND`'s arguments; Q and K are spectrally
    normalised.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.attention.normalise_spectrally()

    def evolve(self, x0: Tensor, adjacency: SparseMatrix) -> Tensor:
        (weight, bias, heads), g = self.attention(), self.rate(x0)

        def field(t: Tensor, x: Tensor) -> Tensor:
            return kernels.beltrami(adjacency, x, weight, bias, heads, g)

        return self.solver(field, x0, kernel=kernels.history_sum_for(x0))
