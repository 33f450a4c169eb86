"""Models that predict and then propagate: APPNP and GPRGNN."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fgnn import kernels
from fgnn.errors import check_integer, check_number
from fgnn.graph import Graph
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import Linear, nodewise


def perceptron(
    inputs: int, hidden: int, outputs: int, input_dropout: float, dropout: float
) -> nn.Module:
    """dropout → linear → ReLU → dropout → linear, on features in any form."""
    check_integer("hidden", hidden, 1)
    return nn.Sequential(
        Dropout(input_dropout, "input_dropout"),
        Linear(inputs, hidden),
        nn.ReLU(),
        Dropout(dropout),
        Linear(hidden, outputs),
    )


class PolynomialFilter(GraphModel):
    """The logits Σ_k γ_k Â^k MLP(X), for k from 0 to `hops`. A subclass sets `gamma` [hops + 1]."""

    gamma: Tensor

    def __init__(
        self, in_channels: int, out_channels: int, hidden: int, hops: int, dropout: float
    ) -> None:
        super().__init__()
        check_integer("hops", hops, 1, 1000)
        self.mlp = perceptron(in_channels, hidden, out_channels, dropout, dropout)

    @property
    def reach(self) -> float | None:
        return len(self.gamma) - 1

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        matrix, predictions = graph.normalised, nodewise(self.mlp, graph.x)
        *others, last = self.gamma.unbind()
        out = last * predictions
        for gamma in reversed(others):  # Horner's scheme
            out = kernels.aggregate(matrix, out).addcmul(gamma, predictions)
        return rows(out, nodes)


class APPNP(PolynomialFilter):
    """Personalised PageRank on an MLP's predictions (Gasteiger et al., 2019, arXiv 1810.05997).

        Z ← (1 − α)ÂZ + α·MLP(X), `hops` times, from Z = MLP(X)

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the MLP.
        hops: The steps of propagation.
        alpha: The chance α of returning to the start.
        dropout: Dropout on the input features and on the hidden layer.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        hops: int = 10,
        alpha: float = 0.1,
        dropout: float = 0.5,
    ) -> None:
        super().__init__(in_channels, out_channels, hidden, hops, dropout)
        check_number("alpha", alpha, 0, 1)
        gamma = (1.0 - alpha) ** torch.arange(hops + 1.0)
        gamma[:-1] *= alpha
        self.register_buffer("gamma", gamma)


class GPRGNN(PolynomialFilter):
    """Generalised PageRank (Chien et al., 2021, arXiv 2006.07988): Σ_k γ_k Â^k MLP(X), γ learned.

    As in Gosch et al. (2023), γ starts uniform around 0, scaled to Σ|γ_k| = 1.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the MLP.
        hops: The highest power of Â.
        dropout: Dropout on the input features and on the hidden layer.
    """

    train_settings: ClassVar[dict[str, Any]] = {"weight_decay": 0.001}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        hops: int = 10,
        dropout: float = 0.2,
    ) -> None:
        super().__init__(in_channels, out_channels, hidden, hops, dropout)
        gamma = torch.empty(hops + 1).uniform_(-1, 1)
        self.gamma = nn.Parameter(gamma / gamma.abs().sum())
