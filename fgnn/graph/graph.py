"""The immutable graph value, which owns everything that is derived from a graph."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor

from fgnn.errors import NotApplicableError, SettingError
from fgnn.graph.attributes import Attributes
from fgnn.graph.features import Features, dense, select_rows
from fgnn.graph.pairs import pair_keys
from fgnn.graph.sparse import SparseMatrix, are_within


class Operator(Protocol):
    """A dense symmetric adjacency, known by its products and its row sums."""

    @property
    def degrees(self) -> Tensor: ...

    def __matmul__(self, x: Tensor) -> Tensor: ...

    def to(self, device: torch.device) -> Operator: ...


@dataclass(frozen=True, eq=False)
class Graph:
    """Node features and weighted edges, without labels.

    Row i of `adjacency` holds the edges along which node i receives messages. An undirected edge
    is stored in both directions. A model that only multiplies by the adjacency takes `operator` in
    its place, if there is one.

    In a `directed` graph each direction is an edge of its own, which an attack flips by itself.
    `attributes` has the rest of a user's `Data`, and stays with every version of the graph.
    """

    x: Features  # [nodes, features]
    adjacency: SparseMatrix  # [nodes, nodes]
    operator: Operator | None = None
    directed: bool = False
    attributes: Attributes | None = None

    @staticmethod
    def from_edges(x: Features, edge_index: Tensor, edge_weight: Tensor | None = None) -> Graph:
        """Check PyG's tensors, and build a graph from them.

        Args:
            x: The features, [nodes, features], dense or sparse.
            edge_index: [2, edges]. Messages flow from `edge_index[0]` to `edge_index[1]`.
            edge_weight: [edges], at least 0. By default every edge weighs 1.
        """
        if isinstance(x, Tensor):
            x = _as_features(x)
        nodes = x.shape[0]
        _check_edges(edge_index, edge_weight, nodes)
        source, target = edge_index
        weight = torch.ones_like(source) if edge_weight is None else edge_weight
        weight = weight.to(edge_index.device, x.dtype)
        return Graph(x, SparseMatrix.from_entries(target, source, weight, (nodes, nodes)))

    @staticmethod
    def undirected(x: Features, pairs: Tensor, weights: Tensor | None = None) -> Graph:
        """Build a graph that has each edge in both directions.

        Args:
            x: The features, [nodes, features], dense or sparse.
            pairs: [2, edges], with each undirected edge given once.
            weights: [edges], at least 0. By default every edge weighs 1.
        """
        both = None if weights is None else weights.repeat(2)
        return Graph.from_edges(x, torch.cat([pairs, pairs.flip(0)], dim=1), both)

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def num_items(self) -> int:
        """How many things a model classifies in it: its nodes, or for `Graphs` the graphs."""
        return self.num_nodes

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def device(self) -> torch.device:
        return self.adjacency.values.device

    @cached_property
    def edge_index(self) -> Tensor:
        """[2, edges], in the order of `adjacency.values`."""
        return torch.stack([self.adjacency.pattern.col, self.adjacency.pattern.row])

    @cached_property
    def pairs(self) -> Tensor:
        """[2, edges]: each edge once, sorted. The smaller node is first, or else the source."""
        if self.directed:
            return self.edge_index[:, self.adjacency.pattern.transposed[1]]
        row, col = self.adjacency.pattern.row, self.adjacency.pattern.col
        return torch.stack([row, col])[:, row < col]

    @property
    def pair_weights(self) -> Tensor:
        """[edges], in the order of `pairs`."""
        if self.directed:
            return self.adjacency.values[self.adjacency.pattern.transposed[1]]
        return self.adjacency.values[self.adjacency.pattern.row < self.adjacency.pattern.col]

    def keys(self, pairs: Tensor) -> Tensor:
        """[pairs]: one integer for each edge that the node `pairs` [2, pairs] could be."""
        n = self.num_nodes
        return pairs[0].long() * n + pairs[1] if self.directed else pair_keys(pairs, n)

    def require_undirected(self, who: str, remedy: str) -> None:
        """Refuse a directed graph in the name of `who`, which needs symmetry."""
        if self.directed:
            raise NotApplicableError(
                f"{who} needs an undirected graph, and this one is directed. {remedy}, or make "
                "the graph undirected, as T.ToUndirected() does."
            )

    @cached_property
    def dense_x(self) -> Tensor:
        return dense(self.x)

    def count_neighbours(self) -> Tensor:
        """[nodes]: the degrees, whatever the weights, in a new tensor. Directed: in plus out."""
        pattern = self.adjacency.pattern
        degrees = pattern.indptr.diff()
        return degrees + pattern.transposed[0].indptr.diff() if self.directed else degrees

    @property
    def inverse_root_degrees(self) -> Tensor:
        """[nodes, 1]: D^(-1/2), with D the degrees of A + I."""
        if self.operator is not None:
            return (self.operator.degrees + 1).rsqrt().unsqueeze(1)
        return self.adjacency.with_loops().inverse_root_sums().unsqueeze(1)

    @cached_property
    def is_weighted(self) -> bool:
        return self.adjacency.values.requires_grad or bool((self.adjacency.values != 1).any())

    @cached_property
    def new_weight(self) -> float:
        """What an added edge weighs: as much as the median one, unless the user has said it."""
        weights = self.adjacency.values.detach()
        weights = weights[weights > 0]
        # `attributes` multiplies this weight by the user's.
        is_stated = self.attributes is not None and self.attributes.states_weight
        return 1.0 if is_stated or len(weights) == 0 else float(weights.median())

    @property
    def normalised(self) -> SparseMatrix:
        """Â = D^(-1/2) (A + I) D^(-1/2), with D the degrees of A + I."""
        return self.adjacency.normalised

    @property
    def whole(self) -> Graph:
        """With the self-loops and repeated edges of the user's data, as a model gets it."""
        if self.attributes is None or self.attributes.edge_index is None:
            return self
        # A copy made under no_grad would later hide the weights' gradient from an attack.
        return self._made_whole() if self.adjacency.values.requires_grad else self._whole

    @cached_property
    def _whole(self) -> Graph:
        return self._made_whole()

    def _made_whole(self) -> Graph:
        assert self.attributes is not None
        edges = self.attributes.on_edges(self.adjacency)
        graph = Graph.from_edges(self.x, edges["edge_index"], edges["edge_weight"])
        return replace(graph, operator=self.operator, directed=self.directed)

    def with_adjacency(self, adjacency: SparseMatrix) -> Graph:
        return Graph(self.x, adjacency, None, self.directed, self.attributes)

    def with_pairs(self, pairs: Tensor, weights: Tensor | None = None) -> Graph:
        """The same nodes with the edges `pairs` [2, edges], each once, and their `weights`."""
        build = Graph.from_edges if self.directed else Graph.undirected
        return self.with_adjacency(build(self.x, pairs, weights).adjacency)

    def with_weights(self, weights: Tensor) -> Graph:
        """The same edges with other weights, in the order of `edge_index`."""
        return self.with_adjacency(self.adjacency.with_values(weights))

    def with_features(self, x: Features) -> Graph:
        return Graph(x, self.adjacency, self.operator, self.directed, self.attributes)

    def like(self, original: Graph) -> Graph:
        """With the direction and the attributes of `original`, from which a user's code made it."""
        if type(self) is not type(original):
            return original.with_adjacency(self.adjacency).with_features(self.x)
        is_like = self.directed == original.directed and self.attributes is original.attributes
        kept = original.directed, original.attributes
        return self if is_like else Graph(self.x, self.adjacency, self.operator, *kept)

    def subgraph(self, nodes: Tensor) -> Graph:
        """The graph that `nodes` induce, numbered in their order."""
        x, adjacency = select_rows(self.x, nodes), self.adjacency.select(nodes, nodes)
        attributes = self.attributes and self.attributes.select(nodes, self.num_nodes)
        return Graph(x, adjacency, None, self.directed, attributes)

    def clone(self) -> Graph:
        """An equal graph that shares no memory with this one. Gradients pass through."""
        graph: Graph = _cloned(self)
        return graph

    def to(self, device: torch.device) -> Graph:
        if device == self.device:
            return self
        operator = None if self.operator is None else self.operator.to(device)
        attributes = self.attributes and self.attributes.to(device)
        x, adjacency = self.x.to(device), self.adjacency.to(device)
        return Graph(x, adjacency, operator, self.directed, attributes)


def _cloned(part: Any) -> Any:
    """Every part of a graph is a tensor, a plain value, or a dataclass or dict of those."""
    if isinstance(part, Tensor):
        return part.clone()
    if type(part) is dict:
        return {key: _cloned(x) for key, x in part.items()}
    if not is_dataclass(part) or isinstance(part, type):
        return part
    return replace(part, **{x.name: _cloned(getattr(part, x.name)) for x in fields(part)})


def _as_features(x: Tensor) -> Features:
    """Floating point, as the edge weights take the features' dtype."""
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    if x.layout == torch.strided:
        return x
    entries = x.to_sparse_coo().coalesce()
    row, col = entries.indices()
    return SparseMatrix.from_entries(row, col, entries.values(), (x.shape[0], x.shape[1]))


def _check_edges(edge_index: Tensor, edge_weight: Tensor | None, nodes: int) -> None:
    """The tuned kernels read memory unchecked, so nothing malformed may get past here."""
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise SettingError(
            f"edge_index is {edge_index.dtype} of shape {list(edge_index.shape)}: "
            "give integers of shape [2, edges]."
        )
    if not are_within(edge_index, nodes):
        outside = edge_index[(edge_index < 0) | (edge_index >= nodes)]
        raise SettingError(
            f"edge_index names node {int(outside[0])}, but x has {nodes} rows: "
            f"number the nodes from 0 to {nodes - 1}."
        )
    if edge_weight is None:
        return
    if edge_weight.shape != edge_index.shape[1:]:
        raise SettingError(
            f"edge_weight has shape {list(edge_weight.shape)}: "
            f"give one weight for each of the {edge_index.shape[1]} edges."
        )
    if not (edge_weight >= 0).all():
        raise SettingError("edge_weight has negative or NaN entries: give weights of at least 0.")
