"""What a user's `Data` holds beside the features and the edges that an attack may change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import uuid4

import torch
from torch import Tensor

from fgnn.foreign import digest
from fgnn.graph.sparse import SparseMatrix

LABELS = ("y", "train_mask", "val_mask", "test_mask")


@dataclass(frozen=True, eq=False)
class Attributes:
    """The rest of a `Data`. It goes by node numbers, so it fits every attacked version of a graph.

    Attributes:
        nodes: Tensors [nodes, ...]. `x` is among them if its dtype is not the graph's.
        edge_index: [2, own edges], with self-loops and repeats, sorted by target and then by
            source. None if the graph itself says all about them.
        edges: Tensors [own edges, ...]. `edge_weight` is always among them, with `edge_index`.
        merged: [own edges]: the weight that each one's node pair has in the clean graph.
        new_edges: For each of `edges`, the value of an edge that the data lacks.
        unstated: The names of those `new_edges` that the user has left to the attacker.
        states_weight: Whether the user has said what an added edge weighs.
        others: All else, which no attack changes.
        names: Which of `edge_index`, `edge_weight` and `adj_t` the data has.
        layout: That of `adj_t`.
    """

    nodes: dict[str, Tensor] = field(default_factory=dict)
    edge_index: Tensor | None = None
    edges: dict[str, Tensor] = field(default_factory=dict)
    merged: Tensor | None = None
    new_edges: dict[str, Tensor] = field(default_factory=dict)
    unstated: tuple[str, ...] = ()
    states_weight: bool = False
    others: dict[str, Any] = field(default_factory=dict)
    names: tuple[str, ...] = ("edge_index",)
    layout: torch.layout | None = None

    @property
    def edge_features(self) -> list[str]:
        """The names of the edges' attributes, but for their weights."""
        return [name for name in self.edges if name != "edge_weight"]

    @cached_property
    def digest(self) -> str:
        """A hash of all but the `LABELS`, which a dataset hashes. Empty if there is no more."""
        nodes = {name: x for name, x in self.nodes.items() if name not in LABELS}
        others = {name: x for name, x in self.others.items() if name not in LABELS}
        if not (nodes or others or self.edges or self.layout):
            return ""
        held = [nodes, others, self.edge_index, self.edges, self.new_edges, self.unstated]
        return digest([*held, self.names, str(self.layout), self.states_weight]) or uuid4().hex

    def on_edges(self, adjacency: SparseMatrix) -> dict[str, Tensor]:
        """`edge_index` and each of `edges`, for the node pairs that `adjacency` [n, n] links.

        A pair's repeats come and go together, and self-loops stay. Gradients reach the weights.
        """
        assert self.edge_index is not None
        assert self.merged is not None
        pattern, values, n = adjacency.pattern, adjacency.values, adjacency.shape[0]
        keys, own = pattern.row * n + pattern.col, self.edge_index[1] * n + self.edge_index[0]
        places = torch.searchsorted(keys, own)
        is_linked = torch.cat([keys, keys.new_full((1,), -1)])[places] == own
        kept, new = is_linked | (self.edge_index[0] == self.edge_index[1]), ~torch.isin(keys, own)
        keys, order = torch.cat([own[kept], keys[new]]).sort(stable=True)
        found = {"edge_index": torch.stack([keys % n, keys // n])}
        for name, x in self.edges.items():
            added = self.new_edges[name].expand(int(new.sum()), *x.shape[1:])
            found[name] = torch.cat([x[kept], added])[order]
        now = torch.cat([values, values.new_ones(1)])[places]
        scale = torch.where(is_linked, now / self.merged.masked_fill(self.merged == 0, 1), 1)
        found["edge_weight"] = found["edge_weight"] * torch.cat([scale[kept], values[new]])[order]
        return found

    def select(self, nodes: Tensor, count: int) -> Attributes:
        """Those of the subgraph that `nodes`, of `count` in all, induce, in their order."""
        chosen = replace(self, nodes={k: padded(x, count)[nodes] for k, x in self.nodes.items()})
        if self.edge_index is None or self.merged is None:
            return chosen
        numbers = torch.arange(len(nodes), device=nodes.device)
        ends = nodes.new_full((count,), -1).index_put((nodes,), numbers)[self.edge_index]
        order = (ends[1] * count + ends[0]).argsort(stable=True)
        order = order[(ends >= 0).all(0)[order]]
        edges = {name: x[order] for name, x in self.edges.items()}
        return replace(chosen, edge_index=ends[:, order], edges=edges, merged=self.merged[order])

    def without(self, name: str) -> Attributes:
        """The same but for one attribute."""
        groups: dict[str, Any] = {x: dict(getattr(self, x)) for x in ("nodes", "edges", "others")}
        for group in groups.values():
            group.pop(name, None)
        return replace(self, **groups)

    def to(self, device: torch.device) -> Attributes:
        names = "nodes", "edge_index", "edges", "merged", "new_edges", "others"
        return replace(self, **{name: moved(getattr(self, name), device) for name in names})


def padded(x: Tensor, nodes: int) -> Tensor:
    """`x` [some nodes, ...] with rows of zeros for injected nodes, up to so many `nodes` in all."""
    return x if len(x) == nodes else torch.cat([x, x.new_zeros(nodes - len(x), *x.shape[1:])])


def moved(value: Any, device: torch.device) -> Any:
    """`value` with its tensors on `device`, also those in lists and dictionaries."""
    return _map_tensors(lambda x: x.to(device), value)


def copied(value: Any) -> Any:
    """`value` with clones of its tensors, also of those in lists and dictionaries."""
    return _map_tensors(lambda x: x.clone(), value)


def _map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    if type(value) is dict:
        return {key: _map_tensors(change, x) for key, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_tensors(change, x) for x in value)
    return change(value) if isinstance(value, Tensor) else value
