"""Short hashes of graphs and other tensors, by which results and caches know their data."""

import hashlib

import torch
from torch import Tensor

from fgnn.graph.features import feature_tensors
from fgnn.graph.graph import Graph
from fgnn.graph.graphs import Graphs


def fingerprint(*tensors: Tensor) -> str:
    """A short hash of the tensors' shapes and contents."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def graph_tensors(graph: Graph) -> list[Tensor]:
    """All that defines a graph."""
    x = graph.x
    plain = [torch.tensor(x.shape), *feature_tensors(x), graph.edge_index, graph.adjacency.values]
    more = graph.attributes.digest if graph.attributes else ""
    if isinstance(graph, Graphs):
        for group in (graph.on_nodes, graph.on_edges, graph.on_graphs, graph.new_edges):
            plain += [group[name] for name in sorted(group)]
            more += str(sorted(group))
        plain += [graph.ptr, torch.tensor([graph.has_x, graph.has_weights])]
    more += " directed" if graph.directed else ""
    return [*plain, torch.tensor(list(more.encode()))] if more else plain
