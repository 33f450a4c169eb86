"""How alike the features of two nodes are."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgnn import kernels
from fgnn.data.matrices import to_scipy
from fgnn.graph import Graph, Pattern, SparseMatrix
from fgnn.graph.features import Extended, Features, dense

PAIRS_AT_ONCE = 20_000

_known: WeakKeyDictionary[Graph, Tensor] = WeakKeyDictionary()


def edge_cosines(graph: Graph) -> Tensor:
    """[edges], in the order of `edge_index`. They are kept with the graph, unless under attack."""
    if graph in _known:
        return _known[graph]
    if isinstance(graph.x, SparseMatrix):
        cosines = similarities(graph.x, graph.edge_index, "cosine").to(graph.x.dtype)
    else:
        cosines = kernels.entry_dots(graph.adjacency.pattern, normalize(graph.dense_x))
    x = graph.x.added if isinstance(graph.x, Extended) else graph.x
    if not (isinstance(x, Tensor) and x.requires_grad):
        _known[graph] = cosines
    return cosines


@torch.no_grad()
def similarities(x: Features, pairs: Tensor, kind: str) -> Tensor:
    """[pairs]: the `cosine` of the features, or the `jaccard` index of those that are nonzero.

    A node without features has similarity 0 with every node.
    """
    is_sparse = isinstance(x, SparseMatrix) and x.values.is_cpu
    products = _sparse_products if is_sparse else _dense_products
    shared, sizes = products(x, pairs, kind == "jaccard")
    first, second = sizes[pairs]
    whole = first + second - shared if kind == "jaccard" else (first * second).sqrt()
    return shared.div(whole.masked_fill(whole == 0, 1))


def _sparse_products(x: Features, pairs: Tensor, binary: bool) -> tuple[Tensor, Tensor]:
    """x_i · x_j for each pair, and x_i · x_i for each node."""
    rows, (i, j) = to_scipy(x), pairs.numpy()
    rows, shared = (rows != 0 if binary else rows).astype(float), np.empty(len(i))
    for start in range(0, len(i), PAIRS_AT_ONCE):
        part = slice(start, start + PAIRS_AT_ONCE)
        shared[part] = rows[i[part]].multiply(rows[j[part]]).sum(1)
    sizes = rows.multiply(rows).sum(1)
    return torch.from_numpy(shared), torch.from_numpy(sizes)


def _dense_products(x: Features, pairs: Tensor, binary: bool) -> tuple[Tensor, Tensor]:
    rows = (dense(x) != 0).to(x.dtype) if binary else dense(x)
    pattern, order = Pattern.sort(pairs[0], pairs[1], (len(rows), len(rows)))
    shared = kernels.entry_dots(pattern, rows)[order.argsort()]
    return shared.double(), rows.square().sum(1).double()
