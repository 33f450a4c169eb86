"""The immutable graph value and its parts: sparse matrices, features and neighbourhoods."""

from fgnn.graph.features import Features
from fgnn.graph.graph import Graph, Operator
from fgnn.graph.graphs import Graphs
from fgnn.graph.sparse import Pattern, SparseMatrix

__all__ = ["Features", "Graph", "Graphs", "Operator", "Pattern", "SparseMatrix"]
