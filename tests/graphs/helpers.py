"""Graph classifiers as users write them, and an exhaustive search that shares no code with fgnn."""

from itertools import combinations, product

import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, GINConv, GINEConv, global_add_pool


class Net(nn.Module):
    def __init__(self, in_channels=4, out_channels=2):
        super().__init__()
        self.conv = GINConv(MLP([in_channels, 16, 16], norm=None))
        self.head = nn.Linear(16, out_channels)

    def forward(self, x, edge_index, batch):
        return self.head(global_add_pool(self.conv(x, edge_index).relu(), batch))


class BondNet(nn.Module):
    def __init__(self, in_channels=4, out_channels=2):
        super().__init__()
        self.conv = GINEConv(MLP([in_channels, 16, 16], norm=None), edge_dim=2)
        self.head = nn.Linear(16, out_channels)

    def forward(self, data):
        h = self.conv(data.x, data.edge_index, data.edge_attr).relu()
        return self.head(global_add_pool(h, data.batch, data.num_graphs))


@torch.no_grad()
def logits_for(model, graphs):
    batch = Batch.from_data_list(graphs)
    return model(batch.x, batch.edge_index, batch.batch) if isinstance(model, Net) else model(batch)


def bonds_of(graph):
    """The kind of each undirected edge, by its pair."""
    edges = zip(graph.edge_index.T.tolist(), graph.edge_attr.argmax(1).tolist(), strict=True)
    return {(i, j): kind for (i, j), kind in edges if i < j}


def with_bonds(graph, bonds):
    pairs = torch.tensor(list(bonds), dtype=torch.long).view(-1, 2).T
    kinds = torch.eye(2)[list(bonds.values())]
    edge_index = torch.cat([pairs, pairs.flip(0)], 1)
    return Data(x=graph.x, edge_index=edge_index, edge_attr=kinds.repeat(2, 1), y=graph.y)


def flipped(graph, flips, kinds=2):
    """Every graph at exactly so many flips."""
    bonds = bonds_of(graph)
    for pairs in combinations(combinations(range(graph.num_nodes), 2), flips):
        kept = {pair: kind for pair, kind in bonds.items() if pair not in pairs}
        new = [pair for pair in pairs if pair not in bonds]
        for chosen in product(range(kinds), repeat=len(new)):
            yield with_bonds(graph, kept | dict(zip(new, chosen, strict=True)))


def fewest_flips(model, graph, budget, kinds=2, is_permitted=lambda clean, other: True):
    """With how many the model's answer can be made wrong, or −1."""
    for flips in range(budget + 1):
        others = [x for x in flipped(graph, flips, kinds) if is_permitted(graph, x)]
        if others and (logits_for(model, others).argmax(1) != graph.y).any():
            return flips
    return -1
