"""GraphCON (Rusch et al., 2022) and, for β < 1, F-GraphCON."""

from typing import Any

import torch
from torch import Tensor, nn

from fgnn import kernels
from fgnn.errors import SettingError, check_choice, check_number
from fgnn.graph import SparseMatrix
from fgnn.models.continuous import ContinuousModel, Projection
from fgnn.solvers import multistep
from fgnn.solvers.integrate import Solver
from fgnn.solvers.schemes import Field

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "identity": nn.Identity}


class GraphCON(ContinuousModel):
    """Graph-coupled oscillators (Rusch et al., 2022); for β < 1, F-GraphCON (Kang et al., 2024).

    The position X and the velocity Y both start at X₀, and Ā(X) is GRAND's attention. The gated
    form, which gives the published numbers, has learned gates g₁ and g₂:

        D^β Y = Ā(X)X − X − Y,    D^β X = (1 − g₂)g₁·Y + g₂·X₀.

    The printed form is Eq. 20 of Kang et al.:

        D^β Y = σ(Ā(X)X) − γX − αY,    D^β X = Y.

    Args:
        *args: `in_channels`, `out_channels`, `solver` and the others of `ContinuousModel`.
        form: `gated` or `printed`.
        activation: The printed form's σ: `relu`, `tanh` or `identity`.
        gamma: The printed form's stiffness γ.
        alpha: The printed form's damping α.
        **kwargs: `ContinuousModel`'s arguments, by name.
    """

    def __init__(
        self,
        *args: Any,
        form: str = "gated",
        activation: str = "relu",
        gamma: float = 1.0,
        alpha: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        check_choice("form", form, ("gated", "printed"))
        check_choice("activation", activation, ACTIVATIONS)
        check_number("gamma", gamma)
        check_number("alpha", alpha)
        if form == "gated" and (activation, gamma, alpha) != ("relu", 1, 1):
            raise SettingError(
                f"activation={activation}, gamma={gamma} and alpha={alpha} "
                "would be ignored by form=gated. Set form=printed."
            )
        self.gates = nn.Parameter(torch.zeros(2)) if form == "gated" else None
        self.activation, self.gamma, self.alpha = ACTIVATIONS[activation](), gamma, alpha

    def equation(
        self, x0: Tensor, adjacency: SparseMatrix, attention: Projection
    ) -> tuple[Field, Tensor]:
        """Return the vector field and the first state: X and Y, stacked as [2, nodes, hidden]."""
        one, start = x0.new_ones(()), torch.stack([x0, x0])

        def delta(x: Tensor) -> Tensor:
            return kernels.diffuse(adjacency, x, *attention, one)

        def printed(t: Tensor, state: Tensor) -> Tensor:
            x, y = state
            return torch.stack([y, self.activation(delta(x) + x) - self.gamma * x - self.alpha * y])

        if self.gates is None:
            return printed, start

        speed, g2 = _factors(self.gates)
        # Training does not differentiate the source. An attack must, or its gradient is masked.
        source = g2 * (x0.detach() if self.training else x0)

        def gated(t: Tensor, state: Tensor) -> Tensor:
            x, y = state
            return torch.stack([torch.addcmul(source, speed, y), delta(x) - y])

        return gated, start

    _unrolled_equation = equation

    def _unroll_arguments(self, solver: Solver, x0: Tensor) -> dict[str, Any]:
        if self.gates is None:
            return {}
        speed, g2 = _factors(self.gates)
        scheme = multistep.oscillator(solver)  # with V = speed·Y and S = g₂·X₀
        velocity, source = speed * scheme.of_velocity, g2 * scheme.of_source
        multiples = (velocity, source) if self.training else (velocity + source, None)
        return {"scheme": scheme, "gate": speed, "multiples": multiples}


def _factors(gates: Tensor) -> tuple[Tensor, Tensor]:
    """The factors of Y and of X₀ in the gated form's D^β X."""
    g1, g2 = gates.sigmoid()
    return (1 - g2) * g1, g2
