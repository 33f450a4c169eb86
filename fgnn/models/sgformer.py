"""SGFormer (Wu et al., 2023): one layer of attention among all nodes, beside a GCN."""

from torch import Tensor, nn
from torch.nn.functional import normalize

from fgnn.errors import check_integer, check_number
from fgnn.graph import Graph
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.gcn import GCNLayer
from fgnn.models.layers import Linear, nodewise
from fgnn.models.stack import MAX_LAYERS


class GlobalAttention(nn.Module):
    """Attention among all n nodes in time O(n), averaged with its input [nodes, width].

    With queries and keys of length 1, node i gets

        (v_i + Σ_j (q_i·k_j) v_j / n) / (1 + Σ_j q_i·k_j / n)
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (Linear(width, width, bias=False) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = normalize(self.query(x)), normalize(self.key(x)) / len(x), self.value(x)
        attended: Tensor = (v + q @ (k.t() @ v)) / (1 + q @ k.sum(0)).unsqueeze(1)
        return (x + attended) / 2


class SGFormer(GraphModel):
    """A simplified graph transformer (Wu et al., 2023, arXiv 2306.10759), in PyG's layout.

        logits = Linear((1 − α)·Attention(X) + α·GCN(X, A))

    The attention reads no edge. Each layer of the GCN has batch norm, and adds the encoded input.
    Unlike PyG's `SGFormer`, it takes edge weights, so that an attack has a gradient.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of both branches.
        layers: Those of the GCN.
        graph_weight: The GCN's share α.
        dropout: Dropout after each activation.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        layers: int = 2,
        graph_weight: float = 0.8,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        check_integer("hidden", hidden, 1)
        check_integer("layers", layers, 1, MAX_LAYERS)
        check_number("graph_weight", graph_weight, 0, 1)

        def activation(norm: type[nn.Module]) -> nn.Module:
            return nn.Sequential(norm(hidden), nn.ReLU(), Dropout(dropout))

        self.graph_weight = graph_weight
        self.attention = nn.Sequential(
            Linear(in_channels, hidden),
            activation(nn.LayerNorm),
            GlobalAttention(hidden),
            activation(nn.LayerNorm),
        )
        self.encode = nn.Sequential(Linear(in_channels, hidden), activation(nn.BatchNorm1d))
        self.layers = nn.ModuleList(GCNLayer(hidden, hidden) for _ in range(layers))
        self.activations = nn.ModuleList(activation(nn.BatchNorm1d) for _ in range(layers))
        self.classify = Linear(hidden, out_channels)

    @property
    def reach(self) -> float | None:
        return len(self.layers)

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x = encoded = nodewise(self.encode, graph.x)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            x = activation(layer(x, graph)) + encoded
        # Queries change only edges, so they take this branch's rows from one pass over all nodes.
        attended = nodewise(self.attention, graph.x)
        out: Tensor = self.classify(rows(attended, nodes).lerp(rows(x, nodes), self.graph_weight))
        return out
