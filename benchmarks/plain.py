"""The peers: the same models as a PyG user would write them, on dense features."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, elu
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import scatter, softmax


class Fractional(nn.Module):
    """Gather and scatter for the attention, and autograd through a list for the history."""

    def __init__(
        self, inputs: int, classes: int, dynamics: str, beta: float, T: float, step_size: float
    ) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Dropout(0.4), nn.Linear(inputs, 64), nn.BatchNorm1d(64, affine=False)
        )
        self.decoder = nn.Sequential(nn.ReLU(), nn.Dropout(0.4), nn.Linear(64, classes))
        self.q, self.k = nn.Linear(64, 16), nn.Linear(64, 16)
        for layer in (self.q, self.k):
            nn.init.constant_(layer.weight, 1e-5)
            if dynamics == "f_graphbel":
                nn.utils.spectral_norm(layer)
        self.g1, self.g2 = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        self.dynamics = dynamics
        self.w = [
            step_size**beta * ((m + 1) ** beta - m**beta) / math.gamma(beta + 1)
            for m in range(round(T / step_size))
        ]

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x0 = self.encoder(x)
        start = [x0, x0] if self.dynamics == "f_graphcon" else [x0]
        state, slopes = start, []
        for k in range(len(self.w)):
            slopes.append(self.field(state, x0.detach(), edge_index))
            state = []
            for part, total in enumerate(start):
                for j, slope in enumerate(slopes):
                    total = total.add(slope[part], alpha=self.w[k - j])
                state.append(total)
        return self.decoder(state[0])

    def field(self, state: list[Tensor], source: Tensor, edge_index: Tensor) -> list[Tensor]:
        x, (j, i) = state[0], edge_index
        n = len(x)
        products = self.q(x).index_select(0, i) * self.k(x).index_select(0, j)
        a = softmax(products.view(-1, 4, 4).sum(2) / 2, i, num_nodes=n).mean(1, keepdim=True)
        neighbours = x.index_select(0, j)
        delta = scatter(a * neighbours, i, dim_size=n) - x
        g1, g2 = self.g1.sigmoid(), self.g2.sigmoid()
        if self.dynamics == "f_grand":
            return [g1 * delta]
        if self.dynamics == "f_graphcon":
            return [(1 - g2) * g1 * state[1] + g2 * source, delta - state[1]]
        s = delta.square().clamp(min=0.1).sum(1, keepdim=True).rsqrt()
        flow = a * softmax(s[i] * (s[i] + s[j]), i, num_nodes=n)
        return [scatter(flow * neighbours, i, dim_size=n) - scatter(flow, i, dim_size=n) * x]


class Layered(nn.Module):
    """Two of PyG's layers, with the widths and dropouts of fgnn's baselines."""

    def __init__(self, inputs: int, classes: int, kind: str) -> None:
        super().__init__()
        self.is_gat = kind == "gat"
        if self.is_gat:
            self.first = GATConv(inputs, 8, heads=8, dropout=0.5)
            self.second = GATConv(64, classes, dropout=0.5)
        else:
            layer = {"gcn": GCNConv, "sage": SAGEConv}[kind]
            self.first, self.second = layer(inputs, 16), layer(16, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        if self.is_gat:
            x = elu(self.first(dropout(x, 0.5, self.training), edge_index))
        else:
            x = self.first(x, edge_index).relu()
        return self.second(dropout(x, 0.5, self.training), edge_index)
