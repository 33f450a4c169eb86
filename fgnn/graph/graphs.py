"""Many graphs side by side as one, whose items are the graphs and not their nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fgnn.errors import SettingError
from fgnn.graph.attributes import moved
from fgnn.graph.features import Features, dense
from fgnn.graph.graph import Graph
from fgnn.graph.sparse import Pattern, SparseMatrix

# The nodes and edges of one pass. On the CPU its activations then stay in the processor's cache.
PASS_SIZE, GPU_PASS_SIZE = 2**14, 2**19


@dataclass(frozen=True, eq=False, kw_only=True)
class Graphs(Graph):
    """The disjoint union of some graphs, like PyG's `Batch`, without labels.

    Unlike that of a dataset's single graph, `adjacency` keeps self-loops and repeated edges.

    Attributes:
        ptr: [graphs + 1]: graph g has the nodes from ptr[g] to below ptr[g + 1].
        on_nodes: Tensors [nodes, ...]. `x` is among them if the user's has another dtype or shape.
        on_edges: Tensors [edges, ...] in the order of `edge_index`, such as `edge_attr`.
        on_graphs: Tensors [graphs, ...].
        pointers: The names of those `on_graphs` that are numbers of nodes within their graph.
        new_edges: For some of `on_edges`, or for `edge_weight`, the user's value of an added edge.
        has_x: Whether the data has features. If not, `x` is a column of ones.
        has_weights: Whether it has `edge_weight`.
    """

    ptr: Tensor
    on_nodes: dict[str, Tensor] = field(default_factory=dict)
    on_edges: dict[str, Tensor] = field(default_factory=dict)
    on_graphs: dict[str, Tensor] = field(default_factory=dict)
    pointers: tuple[str, ...] = ()
    new_edges: dict[str, Tensor] = field(default_factory=dict)
    has_x: bool = True
    has_weights: bool = False

    @staticmethod
    def join(
        sizes: Tensor,
        edge_index: Tensor,
        on_nodes: dict[str, Tensor],
        on_edges: dict[str, Tensor],
        on_graphs: dict[str, Tensor] | None = None,
    ) -> Graphs:
        """Check PyG's tensors, and build the graphs from them.

        Args:
            sizes: [graphs]: the number of nodes in each.
            edge_index: [2, edges], in any order, with the nodes numbered through all graphs.
            on_nodes: By name, with `x` if there are features.
            on_edges: By name, with `edge_weight` if there are weights.
            on_graphs: By name.
        """
        on_nodes, on_edges, ptr = dict(on_nodes), dict(on_edges), offsets(sizes)
        x, weights = on_nodes.get("x"), on_edges.pop("edge_weight", None)
        if x is None:
            features = torch.ones(int(ptr[-1]), 1, device=edge_index.device)
        elif x.dim() == 2 and x.dtype == torch.float32:
            features = on_nodes.pop("x")
        else:
            features = as_rows(x).float()
        graph = Graph.from_edges(
            features, edge_index, None if weights is None else weights.flatten()
        )
        if on_edges:
            source, target = edge_index.long()
            order = Pattern.ordered(target, source, graph.adjacency.shape)[1]
            on_edges = {name: values[order] for name, values in on_edges.items()}
        return Graphs(
            graph.x,
            graph.adjacency,
            ptr=ptr,
            on_nodes=on_nodes,
            on_edges=on_edges,
            on_graphs=on_graphs or {},
            has_x=x is not None,
            has_weights=weights is not None,
        )._checked()

    @property
    def num_items(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def sizes(self) -> Tensor:
        """[graphs]: the number of nodes in each."""
        return self.ptr.diff()

    @cached_property
    def batch(self) -> Tensor:
        """[nodes]: the graph of each."""
        return torch.repeat_interleave(self.sizes, output_size=self.num_nodes)

    @cached_property
    def edge_ptr(self) -> Tensor:
        """[graphs + 1]: as `ptr`, for the columns of `edge_index`."""
        return torch.searchsorted(self.adjacency.pattern.row, self.ptr)

    @cached_property
    def links(self) -> Tensor:
        """[2, links]: the `pairs` that a flip could delete, without self-loops and repeats."""
        keys = self.keys(self.pairs[:, self.pairs[0] != self.pairs[1]]).unique()
        return torch.stack([keys // self.num_nodes, keys % self.num_nodes])

    def count_links(self) -> Tensor:
        """[graphs]: how many of the `links` each has."""
        return self.batch[self.links[0]].bincount(minlength=self.num_items)

    def is_one_way(self) -> Tensor:
        """[edges]: which columns of `edge_index` have no reverse."""
        source, target = self.edge_index
        return ~torch.isin(source * self.num_nodes + target, target * self.num_nodes + source)

    def take(self, items: Tensor) -> Graphs:
        """The graphs with the numbers `items`, in that order. One may be taken many times."""
        items = items.to(self.device).long()
        sizes, counts = self.sizes[items], self.edge_ptr.diff()[items]
        nodes, edges = _ranges(self.ptr[items], sizes), _ranges(self.edge_ptr[items], counts)
        ptr, old = offsets(sizes), self.adjacency.pattern
        shift = (ptr[:-1] - self.ptr[items]).repeat_interleave(counts, output_size=len(edges))
        row, col = (x.index_select(0, edges) + shift for x in (old.row, old.col))
        pattern = Pattern(row, col, (len(nodes), len(nodes)))
        return replace(
            self,
            x=self.dense_x.index_select(0, nodes),
            adjacency=SparseMatrix(pattern, self.adjacency.values.index_select(0, edges)),
            ptr=ptr,
            on_nodes=_selected(self.on_nodes, nodes),
            on_edges=_selected(self.on_edges, edges),
            on_graphs=_selected(self.on_graphs, items),
        )

    def in_passes(self) -> Iterator[Graphs]:
        """The graphs in order, in groups that are small enough for one pass of a model."""
        limit = pass_size(self.device)
        if self.num_nodes + len(self.adjacency.values) // 2 + self.num_items <= 2 * limit:
            yield self
            return
        groups = (self.sizes + self.edge_ptr.diff() // 2 + 1).cumsum(0) // limit
        counts = groups.unique_consecutive(return_counts=True)[1].tolist()
        yield from map(self.take, torch.arange(self.num_items).split(counts))

    def countable(self) -> Graphs:
        """With a last graph of one node if the last is empty, as PyG counts graphs by `batch`."""
        if self.num_items == 0 or self.sizes[-1] > 0:
            return self
        nodes, old = self.num_nodes + 1, self.adjacency.pattern
        return replace(
            self,
            x=_with_zero_row(self.dense_x),
            adjacency=SparseMatrix(
                Pattern(old.row, old.col, (nodes, nodes)), self.adjacency.values
            ),
            ptr=torch.cat([self.ptr, self.ptr[-1:] + 1]),
            on_nodes={name: _with_zero_row(x) for name, x in self.on_nodes.items()},
            on_graphs={name: _with_zero_row(x) for name, x in self.on_graphs.items()},
        )

    def fields(self) -> dict[str, Any]:
        """As PyG's `Batch` of the user's graphs has them. The tensors are shared."""
        found: dict[str, Any] = {"x": self.dense_x if self.has_x else None}
        found |= self.on_nodes | self.on_edges | {"edge_index": self.edge_index}
        found |= {name: x.flatten(0, 1) if x.dim() > 1 else x for name, x in self.on_graphs.items()}
        for name in self.pointers:
            found[name] = (as_rows(self.on_graphs[name]) + self.ptr[:-1, None]).flatten()
        if self.has_weights or self.is_weighted:
            found["edge_weight"] = self.adjacency.values
        return found | {"batch": self.batch, "ptr": self.ptr, "num_graphs": self.num_items}

    def each_fields(self) -> Iterator[dict[str, Any]]:
        """Those of each graph by itself, as its own `Data` has them."""
        whole, ptr, edge_ptr = self.fields(), self.ptr.tolist(), self.edge_ptr.tolist()
        on_nodes = {*self.on_nodes, *["x"] * self.has_x}
        on_edges = {*self.on_edges, *whole.keys() & {"edge_weight"}}
        for item in range(self.num_items):
            nodes, edges = slice(*ptr[item : item + 2]), slice(*edge_ptr[item : item + 2])
            found = {"edge_index": self.edge_index[:, edges] - nodes.start}
            found |= {name: whole[name][nodes] for name in on_nodes}
            found |= {name: whole[name][edges] for name in on_edges}
            found |= {name: x[item] for name, x in self.on_graphs.items()}
            yield found if self.has_x else found | {"num_nodes": nodes.stop - nodes.start}

    def keep(self, edges: Tensor) -> Graphs:
        """Only the columns of `edge_index` at which the mask `edges` is true."""
        kept, old = edges.nonzero().squeeze(1), self.adjacency.pattern
        pattern = Pattern(old.row.index_select(0, kept), old.col.index_select(0, kept), old.shape)
        adjacency = SparseMatrix(pattern, self.adjacency.values.index_select(0, kept))
        return replace(self, adjacency=adjacency, on_edges=_selected(self.on_edges, kept))

    def with_adjacency(self, adjacency: SparseMatrix) -> Graphs:
        """An edge that stays keeps its attributes, and a new one has zeros."""
        if adjacency.pattern is self.adjacency.pattern:
            return replace(self, adjacency=adjacency)
        old, new = (
            x.pattern.row * self.num_nodes + x.pattern.col for x in (self.adjacency, adjacency)
        )
        places = torch.searchsorted(old, new).where(torch.isin(new, old), len(old))
        on_edges = {name: _with_zero_row(x)[places] for name, x in self.on_edges.items()}
        return replace(self, adjacency=adjacency, on_edges=on_edges)._checked()

    def with_features(self, x: Features) -> Graphs:
        if (own := self.on_nodes.get("x")) is None:
            return replace(self, x=x)
        on_nodes = self.on_nodes | {"x": dense(x).to(own.dtype).reshape_as(own)}
        return replace(self, x=x, on_nodes=on_nodes)

    def to(self, device: torch.device) -> Graphs:
        if device == self.device:
            return self
        names = "ptr", "on_nodes", "on_edges", "on_graphs", "new_edges"
        parts = {name: moved(getattr(self, name), device) for name in names}
        return replace(self, x=self.x.to(device), adjacency=self.adjacency.to(device), **parts)

    def _checked(self) -> Graphs:
        ends = self.batch[self.edge_index]
        if (crossing := (ends[0] != ends[1]).nonzero()).numel():
            first, second = ends[:, crossing[0, 0]].tolist()
            raise SettingError(
                f"An edge joins the graphs {first} and {second}. Keep each edge within one graph."
            )
        return self


def pass_size(device: torch.device) -> int:
    """About how many nodes and edges one pass of a model takes on that `device`."""
    return PASS_SIZE if device.type == "cpu" else GPU_PASS_SIZE


def as_rows(x: Tensor) -> Tensor:
    """[rows, ...] → [rows, numbers], even without rows."""
    return x.unsqueeze(-1).flatten(1)


def offsets(sizes: Tensor) -> Tensor:
    """[parts + 1]: where each of some parts of these `sizes` starts, and where the last ends."""
    return torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])


def _ranges(starts: Tensor, sizes: Tensor) -> Tensor:
    """So many consecutive numbers from each start, one range after the other."""
    shifts = (starts - offsets(sizes)[:-1]).repeat_interleave(sizes)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def _selected(tensors: dict[str, Tensor], rows: Tensor) -> dict[str, Tensor]:
    return {name: x.index_select(0, rows) for name, x in tensors.items()}


def _with_zero_row(x: Tensor) -> Tensor:
    return torch.cat([x, x.new_zeros(1, *x.shape[1:])])
