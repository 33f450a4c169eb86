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
        more += str(graph.pointers or "")
        plain += [graph.ptr, torch.tensor([graph.has_x, graph.has_weights])]
    more += " directed" if graph.directed else ""
    return [*plain, torch.tensor(list(more.encode()))] if more else plain


def isomorphism_hashes(graphs: Graphs) -> Tensor:
    """[graphs]: equal for graphs that differ only in the order of their nodes.

    It sums the colours after three rounds of Weisfeiler and Leman's refinement, from `x`.
    """
    generator, (source, target) = torch.Generator().manual_seed(0), graphs.edge_index

    def coloured(rows: Tensor) -> Tensor:
        distinct, places = rows.unique(dim=0, return_inverse=True)
        return torch.randint(2**40, (len(distinct),), generator=generator)[places]

    colours = coloured(graphs.dense_x)
    for _ in range(3):
        around = torch.zeros_like(colours).index_add(0, target, colours[source])
        colours = coloured(torch.stack([colours, around], 1))
    return torch.zeros_like(graphs.sizes).index_add(0, graphs.batch, colours)
