"""RUNG (Hou et al., 2024), and its aggregation as the vector field of a fractional model."""

from typing import Any, ClassVar

from torch import Tensor, nn

from fgnn import kernels
from fgnn.errors import check_choice, check_integer, check_number
from fgnn.graph import Graph, SparseMatrix
from fgnn.models.base import GraphModel, rows
from fgnn.models.gprgnn import perceptron
from fgnn.models.layers import nodewise

SMOOTHING = 0.01  # under the root of a distance, so that equal neighbours get a finite weight


class RobustAggregation(nn.Module):
    """One step of RUNG's reweighted least squares, which heeds a distant neighbour little or not.

    With d the degrees of A + I, z_ij = √(‖x_i/√d_i − x_j/√d_j‖² + 0.01), and W_ii = 0:

        W_ij = max(0, 1/(2z_ij) − 1/(2γ))
        x_i ← (Σ_j W_ij Â_ij x_j + λ·anchor_i) / (Σ_j W_ij A_ij / d_i + λ)

    Training takes no gradient through W, as in the authors' code. In evaluation mode the gradient
    is exact, so that an attack sees how its edges change W.

    As a PyG layer it is a vector field: the change that one step makes, with each node its own
    anchor.

    Args:
        gamma: The distance γ from which a neighbour counts for nothing.
        lam: λ̂ in (0, 1), which gives λ = 1/λ̂ − 1. A larger one smooths more.
        penalty: `mcp` as above, or `l1` for W_ij = 1/(2z_ij), which has no γ.
    """

    def __init__(self, gamma: float | None = 6.0, lam: float = 0.9, penalty: str = "mcp") -> None:
        super().__init__()
        check_choice("penalty", penalty, ("mcp", "l1"))
        check_number("lam", lam, 0, 1, above=True, below=True)
        self.pull, self.cutoff = 1 / lam - 1, 0.0
        if penalty == "mcp":
            check_number("gamma", gamma, above=True)
            self.cutoff = 1 / (2 * float(gamma or 1))

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        edges = without_loops(Graph.from_edges(x, edge_index, edge_weight).adjacency)
        return self.step(edges, x, x) - x

    def step(self, edges: SparseMatrix, x: Tensor, anchor: Tensor, times: int = 1) -> Tensor:
        """The state [nodes, width] so many steps after `x`. `edges` is A, with a diagonal of 0."""
        constants = SMOOTHING, self.cutoff, self.pull
        scale = (edges.pattern.sum_rows(edges.values) + 1).rsqrt()
        for _ in range(times):
            x = kernels.robust_step(edges, scale, x, anchor, *constants, is_exact=not self.training)
        return x


class RUNG(GraphModel):
    """Robust unbiased aggregation (Hou et al., 2024, arXiv 2311.14934).

    From F = MLP(X), it takes `layers` steps of `RobustAggregation`, with MLP(X) as the anchor.
    The authors' two releases differ, and this follows the paper's equation.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the MLP.
        layers: The steps of aggregation.
        gamma: The distance γ from which a neighbour counts for nothing. It is on the scale of the
            logits, so tune it together with the weight decay.
        lam: λ̂ in (0, 1). A larger one smooths more.
        penalty: `mcp`, or `l1` for the ℓ₁ variant, which has no γ.
        dropout: Dropout on the hidden layer.
    """

    train_settings: ClassVar[dict[str, Any]] = {"weight_decay": 0.005}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        layers: int = 10,
        gamma: float | None = 6.0,
        lam: float = 0.9,
        penalty: str = "mcp",
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        check_integer("layers", layers, 1, 1000)
        self.steps, self.penalty = layers, penalty
        self.mlp = perceptron(in_channels, hidden, out_channels, 0, dropout)
        self.aggregation = RobustAggregation(gamma, lam, penalty)

    @property
    def reach(self) -> float | None:
        return self.steps

    def unused_settings(self) -> list[str]:
        return ["gamma"] if self.penalty == "l1" else []

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        edges, anchor = without_loops(graph.adjacency), nodewise(self.mlp, graph.x)
        return rows(self.aggregation.step(edges, anchor, anchor, self.steps), nodes)


def without_loops(adjacency: SparseMatrix) -> SparseMatrix:
    """The same entries, with weight 0 on the diagonal."""
    pattern = adjacency.pattern
    return adjacency.with_values(adjacency.values * (pattern.row != pattern.col))
