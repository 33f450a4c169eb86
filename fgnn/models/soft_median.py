"""Soft Median GDC (Geisler et al., 2021)."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fgnn import kernels
from fgnn.errors import check_integer, check_number
from fgnn.graph import Features, Graph
from fgnn.models import gdc
from fgnn.models.base import GraphModel, rows, straight_through
from fgnn.models.dropout import Dropout
from fgnn.models.layers import glorot_linear

MAX_NEIGHBOURS = 1024


class SoftMedianGDC(GraphModel):
    """Two layers of soft medians over a diffusion (Geisler et al., 2021, arXiv 2110.14038).

    S has the `neighbours` largest entries of each row of α(I − (1 − α)Â)⁻¹. In a layer, with h = XW
    of width d, and m_i the median of h in each dimension, weighted by S_i:

        w_ij = S_ij · exp(−‖h_j − m_i‖ / (T√d))
        x_i ← Σ_j w_ij h_j / Σ_j w_ij + b

    An edge that is yet to be added falls below the cut, and a median moves only in jumps. So an
    attack gets this output, but for the edges the gradient of the plain mean over the uncut S.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width between the layers.
        temperature: T. A large one gives plain GDC.
        alpha: The chance α of returning to the start.
        neighbours: How many entries of S each node keeps.
        dropout: Dropout between the layers.
    """

    train_settings: ClassVar[dict[str, Any]] = {
        "epochs": 3000,
        "patience": 300,
        "weight_decay": 0.001,
    }

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        temperature: float = 0.5,
        alpha: float = 0.15,
        neighbours: int = 64,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        check_integer("hidden", hidden, 1)
        check_number("temperature", temperature, above=True)
        check_number("alpha", alpha, 0.01, 1, below=True)
        check_integer("neighbours", neighbours, 1, MAX_NEIGHBOURS)
        self.alpha, self.neighbours = alpha, neighbours
        self.first = SoftMedianLayer(in_channels, hidden, temperature)
        self.second = SoftMedianLayer(hidden, out_channels, temperature)
        self.dropout = Dropout(dropout)

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        weights = graph.adjacency.values
        is_attacked = self.relaxed and weights.requires_grad
        held = graph.with_weights(weights.detach()) if is_attacked else graph
        nearest = gdc.nearest(held, self.alpha, self.neighbours)

        def apply(layer: SoftMedianLayer, x: Features, wanted: Tensor | None) -> Tensor:
            out, h = layer.forward(x, *(rows(part, wanted) for part in nearest))
            if not is_attacked:
                return out
            return straight_through(out, rows(gdc.mean(graph, h.detach(), self.alpha), wanted))

        return apply(self.second, self.dropout(apply(self.first, graph.x, None).relu()), nodes)


class SoftMedianLayer(nn.Module):
    """One layer of `SoftMedianGDC`."""

    def __init__(self, in_channels: int, out_channels: int, temperature: float) -> None:
        super().__init__()
        self.linear = glorot_linear(in_channels, out_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        self.unit = temperature * math.sqrt(out_channels)

    def forward(self, x: Features, columns: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The output [rows, width] and h, for the `columns` and `weights` [rows, entries] of S."""
        h = self.linear(x)
        places = kernels.median_places(columns, weights.detach(), h.detach())
        medians = h.gather(0, columns.gather(1, places))
        return kernels.soft_mean(columns, weights, h, medians, self.unit) + self.bias, h
