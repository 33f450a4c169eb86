"""GCN (Kipf and Welling, 2017)."""

import math

from torch import Tensor, nn

from fgnn import kernels
from fgnn.graph import Features, Graph
from fgnn.graph.features import Selected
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
        if isinstance(graph.x, Selected) and isinstance(x, Tensor):  # a later layer, in a query
            return propagate(graph, kernels.product(x, self.linear.weight)) + self.bias
        return propagate(graph, self.linear(x)) + self.bias


class GCN(Stack):
    """The graph convolutional network (Kipf and Welling, 2017).

    Each layer is X ↦ ÂXW + b, with Â = D^(-1/2) (A + I) D^(-1/2), and ReLU comes between them.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the inner layers.
        layers: The number of layers.
        dropout: Dropout between the layers.
        linear: Leave out the ReLU, as an attacker's surrogate does.
    """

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
