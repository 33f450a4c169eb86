"""GRAND (Chamberlain et al., 2021) and, for β < 1, F-GRAND."""

from typing import Any

import torch
from torch import Tensor, nn

from fgnn import kernels
from fgnn.errors import check_choice
from fgnn.graph import SparseMatrix
from fgnn.models.continuous import ContinuousModel, Projection
from fgnn.solvers import multistep
from fgnn.solvers.integrate import Solver
from fgnn.solvers.schemes import Field


class GRAND(ContinuousModel):
    """Graph neural diffusion (Chamberlain et al., 2021); for β < 1, F-GRAND (Kang et al., 2024).

        D^β X = g·(Ā(X)X − X)

    Ā(X) is the attention along the edges, averaged over the heads, and the gate g is the sigmoid of
    a learned scalar.

    Args:
        *args: `in_channels`, `out_channels`, `solver` and the others of `ContinuousModel`.
        gated: If false, g = 1, which is Eq. 18 of Kang et al. as printed.
        **kwargs: `ContinuousModel`'s arguments, by name.
    """

    def __init__(self, *args: Any, gated: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_choice("gated", gated, (True, False))
        self.gate = nn.Parameter(torch.zeros(())) if gated else None

    def rate(self, like: Tensor) -> Tensor:
        """Return the gate g: a tensor of no dimensions, with the dtype and device of `like`."""
        return like.new_ones(()) if self.gate is None else self.gate.sigmoid()

    def equation(
        self, x0: Tensor, adjacency: SparseMatrix, attention: Projection
    ) -> tuple[Field, Tensor]:
        g = self.rate(x0)
        return lambda t, x: kernels.diffuse(adjacency, x, *attention, g), x0

    _unrolled_equation = equation

    def _unroll_arguments(self, solver: Solver, x0: Tensor) -> dict[str, Any]:
        g = self.rate(x0)
        return {"scheme": multistep.first_order(solver), "gate": g} if kernels.is_scalar(g) else {}
