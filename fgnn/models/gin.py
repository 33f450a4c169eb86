"""GIN (Xu et al., 2019), with edge features as in Hu et al. (2020)."""

from typing import Any, ClassVar

from torch import Tensor, nn

from fgnn import kernels
from fgnn.errors import SettingError, check_integer
from fgnn.graph import Features, Graphs
from fgnn.graph.features import dense
from fgnn.models.layers import Linear
from fgnn.models.pooled import Pooled, edge_features
from fgnn.models.stack import Stack, layer_widths


class GINLayer(nn.Module):
    """h_i ↦ MLP(h_i + Σ_j a_ij m_ij), with m_ij = h_j, or with edge features ReLU(h_j + W e_ij)."""

    def __init__(self, in_channels: int, out_channels: int, edge_channels: int) -> None:
        super().__init__()
        self.bond = Linear(edge_channels, in_channels) if edge_channels else None
        self.mlp = nn.Sequential(
            Linear(in_channels, out_channels, bias=False),
            nn.BatchNorm1d(out_channels),
            nn.ReLU(inplace=True),
            Linear(out_channels, out_channels),
        )

    def forward(self, x: Features, graphs: Graphs) -> Tensor:
        h, adjacency = dense(x), graphs.adjacency
        if self.bond is None:
            total = h + kernels.aggregate(adjacency, h)
        else:
            bonds = self.bond(_checked(edge_features(graphs), len(self.bond.weight)))
            messages = bonds.add_(h.index_select(0, adjacency.pattern.col)).relu_()
            if graphs.is_weighted:
                messages = messages * adjacency.values[:, None]
            total = h.index_add(0, adjacency.pattern.row, messages)
        out: Tensor = self.mlp(total)
        return out


class GIN(Pooled):
    """The graph isomorphism network (Xu et al., 2019), with ε = 0, which classifies whole graphs.

    The last layer's embeddings are summed over each graph, and an MLP reads that sum.

    Args:
        in_channels: The number of node features.
        out_channels: The number of classes.
        edge_channels: The width of `edge_attr`, such as the kinds of bond. With 0 it is not read.
            Where fgnn builds the model, it takes this from the data.
        hidden: The width of each layer.
        layers: The number of layers.
        dropout: Dropout within the final MLP.
    """

    train_settings: ClassVar[dict[str, Any]] = {"epochs": 100, "weight_decay": 0.0}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edge_channels: int | None = None,
        hidden: int = 32,
        layers: int = 4,
        dropout: float = 0.0,
    ) -> None:
        check_integer("edge_channels", edge_channels or 0)
        widths = layer_widths(in_channels, hidden, hidden, layers)
        stack = Stack([GINLayer(*x, edge_channels or 0) for x in widths], nn.ReLU(), 0.0)
        super().__init__(stack, out_channels, hidden, dropout)
        self.edge_channels = edge_channels or 0


def _checked(features: Tensor, channels: int) -> Tensor:
    if features.shape[1] != channels:
        raise SettingError(
            f"GIN() has edge_channels={channels}, and the graphs' edge_attr has "
            f"{features.shape[1]}. Give the same, or edge_channels=0 to leave it unread."
        )
    return features
