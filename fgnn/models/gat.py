"""GAT (Veličković et al., 2018), with edge weights."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from fgnn import kernels
from fgnn.errors import SettingError, check_integer
from fgnn.graph import Features, Graph
from fgnn.kernels.portable import softmax_shares
from fgnn.models.dropout import Dropout
from fgnn.models.layers import glorot_linear, uniform
from fgnn.models.stack import Stack, layer_widths


class GATLayer(nn.Module):
    """A graph attention layer over A + I, whose heads are concatenated.

    Per head, x_i ↦ Σ_j a_ij Wx_j, with a_ij ∝ w_ij·exp(LeakyReLU(u·Wx_i + v·Wx_j)).

    Args:
        in_channels: The input width.
        out_channels: The output width of all heads together.
        heads: The number of heads.
        dropout: Dropout on the attention a_ij.
    """

    def __init__(self, in_channels: int, out_channels: int, heads: int, dropout: float) -> None:
        super().__init__()
        width = out_channels // heads
        self.linear = glorot_linear(in_channels, out_channels)
        self.target, self.source = (
            uniform(math.sqrt(6 / (heads + width)), heads, width) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.dropout = Dropout(dropout, "attention_dropout")

    def forward(self, x: Features, graph: Graph) -> Tensor:
        looped = graph.adjacency.with_loops()
        h = self.linear(x)  # [nodes, heads·width]
        target, source = (h @ torch.block_diag(*v).t() for v in (self.target, self.source))
        scores = target.index_select(0, looped.pattern.row)
        scores = functional.leaky_relu(scores + source.index_select(0, looped.pattern.col), 0.2)
        attention = self.dropout(looped.values.unsqueeze(1) * softmax_shares(looped, scores))
        out = kernels.aggregate(looped.with_values(attention), h.unflatten(1, self.target.shape))
        return out.flatten(1) + self.bias


class GAT(Stack):
    """The graph attention network (Veličković et al., 2018), with ELU between the layers.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the inner layers, over all heads.
        heads: The number of heads in the inner layers. The last layer has one.
        layers: The number of layers.
        input_dropout: Dropout on the input features.
        dropout: Dropout between the layers.
        attention_dropout: Dropout on the attention.
    """

    train_settings: ClassVar[dict[str, Any]] = {
        "epochs": 1000,
        "patience": 100,
        "monitor": "val_loss",
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        heads: int = 8,
        layers: int = 2,
        input_dropout: float = 0.5,
        dropout: float = 0.5,
        attention_dropout: float = 0.5,
    ) -> None:
        *inner, last = layer_widths(in_channels, hidden, out_channels, layers)
        check_integer("heads", heads, 1)
        if hidden % heads:
            raise SettingError(
                f"hidden={hidden} cannot be shared among heads={heads}: give a multiple of {heads}."
            )
        stack = [GATLayer(*pair, heads, attention_dropout) for pair in inner]
        stack.append(GATLayer(*last, 1, attention_dropout))
        super().__init__(stack, nn.ELU(), dropout, input_dropout)
