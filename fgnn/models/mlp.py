"""The graph-free control: no attack on the edges can move it."""

from torch import Tensor, nn

from fgnn.graph import Features, Graph
from fgnn.models.layers import Linear
from fgnn.models.stack import Stack, layer_widths


class NodeLayer(nn.Module):
    """xW + b, whatever the graph."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = Linear(in_channels, out_channels)

    def forward(self, x: Features, graph: Graph) -> Tensor:
        out: Tensor = self.linear(x)
        return out


class MLP(Stack):
    """A multilayer perceptron with ReLU, which ignores the graph.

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
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
    ) -> None:
        widths = layer_widths(in_channels, hidden, out_channels, layers)
        super().__init__([NodeLayer(*pair) for pair in widths], nn.ReLU(), dropout)
