"""GraphSAGE (Hamilton et al., 2017) with the mean aggregator, and with edge weights."""

import torch
from torch import Tensor, nn

from fgnn import kernels
from fgnn.graph import Features, Graph
from fgnn.models.layers import Linear
from fgnn.models.stack import Stack, layer_widths


class SAGELayer(nn.Module):
    """W₁x_i + b + Σ_j w_ij W₂x_j / max(1, Σ_j w_ij): the mean, which fades with a last edge."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.own = Linear(in_channels, out_channels)
        self.neighbours = Linear(in_channels, out_channels, bias=False)

    def forward(self, x: Features, graph: Graph) -> Tensor:
        adjacency = graph.adjacency
        degree = adjacency.pattern.sum_rows(adjacency.values).unsqueeze(1)
        # Unlike clamp, this leaves a node's only edge its gradient.
        mean = kernels.aggregate(adjacency, self.neighbours(x)) / torch.where(degree > 1, degree, 1)
        out: Tensor = self.own(x) + mean
        return out


class GraphSAGE(Stack):
    """GraphSAGE (Hamilton et al., 2017) with the mean aggregator, and ReLU between the layers.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the inner layers.
        layers: The number of layers.
        dropout: Dropout between the layers.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 16,
        layers: int = 2,
        dropout: float = 0.5,
    ) -> None:
        widths = layer_widths(in_channels, hidden, out_channels, layers)
        super().__init__([SAGELayer(*pair) for pair in widths], nn.ReLU(), dropout)
