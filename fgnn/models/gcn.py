"""GCN (Kipf and Welling, 2017)."""

import math

from torch import Tensor, nn

from fgnn.graph import Features, Graph
from fgnn.models.layers import Linear, propagate, uniform
from fgnn.models.stack import Stack, layer_widths


class GCNLayer(nn.Module):
    """ÂXW + b, initialised uniformly in ±1/√(output width) as in Pro-GNN's baseline."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(out_channels)
        self.linear = Linear(in_channels, out_channels, bias=False, bound=bound)
        self.bias = uniform(bound, out_channels)

    def forward(self, x: Features, graph: Graph) -> Tensor:
        return propagate(graph, self.linear(x)) + self.bias


class GCN(Stack):
    """GCN layers with ReLU and dropout between them. `linear` leaves out the ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 16,
        layers: int = 2,
        dropout: float = 0.5,
        linear: bool = False,
    ) -> None:
        widths = layer_widths(in_channels, hidden, out_channels, layers)
        activation = nn.Identity() if linear else nn.ReLU()
        super().__init__([GCNLayer(*pair) for pair in widths], activation, dropout)
