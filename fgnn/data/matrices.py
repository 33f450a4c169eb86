"""Convert between graphs and SciPy's sparse matrices."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fgnn.graph import Features, Graph, SparseMatrix
from fgnn.graph.features import dense

# Above this share of nonzero features, a dense product is the faster one.
MAX_SPARSE_DENSITY = 0.25
CSR_PARTS = ("data", "indices", "indptr", "shape")


def undirected_pairs(adjacency: sp.csr_array) -> Tensor:
    """Each pair that is linked in either direction, once and without self-loops [2, edges]."""
    linked = adjacency != 0
    upper = sp.triu(linked + linked.T, k=1).tocoo()
    return torch.from_numpy(np.stack([upper.row, upper.col])).long()


def to_scipy(matrix: Features) -> sp.csr_array:
    """Copy features or an adjacency into a SciPy matrix."""
    if not isinstance(matrix, SparseMatrix):
        return sp.csr_array(dense(matrix).cpu().numpy())
    parts = matrix.values, matrix.pattern.col, matrix.pattern.indptr
    return sp.csr_array(tuple(x.cpu().numpy() for x in parts), shape=matrix.shape, copy=True)


def to_graph(
    features: sp.csr_array, pairs: Tensor, weights: Tensor | None = None, directed: bool = False
) -> Graph:
    """Build a graph.

    Args:
        features: [nodes, features].
        pairs: [2, edges], each edge once, without self-loops.
        weights: [edges]. None gives every edge the weight 1.
        directed: Whether each pair is an edge from its first node to its second, and no more.
    """
    build = Graph.from_edges if directed else Graph.undirected
    return replace(build(to_features(features), pairs, weights), directed=directed)


def to_features(features: sp.csr_array) -> Features:
    """In single precision. They stay sparse where that is faster."""
    if features.nnz > MAX_SPARSE_DENSITY * features.shape[0] * features.shape[1]:
        return torch.from_numpy(features.toarray()).float()
    entries = features.tocoo()
    row, col, values = map(torch.from_numpy, (entries.row, entries.col, entries.data))
    return SparseMatrix.from_entries(row, col, values.float(), features.shape)


def stored_matrix(arrays: Mapping[str, Any], name: str) -> sp.csr_array:
    """Rebuild the CSR matrix `name` from its four arrays, as DeepRobust's npz files store it."""
    data, indices, indptr, shape = (arrays[f"{name}_{part}"] for part in CSR_PARTS)
    return sp.csr_array((data, indices, indptr), shape=shape)


def largest_component(adjacency: sp.sparray) -> np.ndarray:
    """The nodes of the largest connected component, in ascending order."""
    _, component = connected_components(adjacency, directed=False)
    return np.flatnonzero(component == np.bincount(component).argmax())
