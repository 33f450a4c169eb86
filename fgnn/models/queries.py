"""A trained model's outputs on many versions of one graph, which differ only in their edges."""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn

from fgnn.graph import Graph
from fgnn.graph.features import Selected
from fgnn.models.adapter import Adapter
from fgnn.models.base import GraphModel, graph_for, has_foreign_parts, logits_of
from fgnn.models.changes import Edges, side_by_side

# The entries of one pass. On a CPU, a larger one would leave the processor's cache.
ENTRIES_PER_PASS = {"cpu": 60_000, "cuda": 4_000_000}


class Queries:
    """Asks a `model` in evaluation mode, whose weights do not change meanwhile.

    A built-in model that states its `reach` gets many versions side by side as one graph, and what
    it makes of the features alone is computed once. Any other model gets them one at a time.

    Args:
        model: Any module.
        graph: Has the features and attributes, on the model's device.
    """

    def __init__(self, model: nn.Module, graph: Graph) -> None:
        is_plain = isinstance(model, Adapter) and not isinstance(model.module, GraphModel)
        # Or each version would make its own dense features.
        self.model, self.graph = model, graph.with_features(graph.dense_x) if is_plain else graph
        self.reach, self._known = None, dict[nn.Module, Tensor]()
        if isinstance(model, GraphModel) and not has_foreign_parts(model):
            self.reach = model.reach if graph_for(model, graph) is graph else None

    @torch.no_grad()
    def on(self, versions: Iterable[Edges], nodes: Tensor | None = None) -> Iterator[Tensor]:
        """The outputs [nodes, classes] on each of the `versions`. By default for all nodes."""
        device, everyone = self.graph.device, np.arange(self.graph.num_nodes)
        if self.reach is None:
            for edges in versions:
                graph = self.graph.with_adjacency(side_by_side([edges], device))
                yield logits_of(self.model, graph, nodes)
            return
        wanted = everyone if nodes is None else nodes.cpu().numpy()
        yield from self._in_passes((edges, everyone, wanted) for edges in versions)

    @torch.no_grad()
    def after(self, base: Edges, flips: list[np.ndarray], nodes: Tensor) -> Iterator[Tensor]:
        """The outputs [nodes, classes] on `base` after each of the `flips` [2, flips].

        Where the flips reach only a small part of the graph, only that part is computed.
        """
        wanted = nodes.cpu().numpy()
        regions = (self._region(base, pairs.ravel(), wanted) for pairs in flips)
        found = [x for x in takewhile(bool, regions) if x is not None]
        if len(found) < max(2, len(flips)):  # the rest needs one whole pass anyway
            yield from self.on(map(base.flipped, flips), nodes)
            return
        parts = (
            (
                base.among(region).flipped(np.searchsorted(region, pairs)),
                region,
                np.searchsorted(region, wanted[reached]),
            )
            for pairs, (region, reached) in zip(flips, found, strict=True)
        )
        (unchanged,) = self.on([base], nodes)
        for (_, reached), outputs in zip(found, self._in_passes(parts), strict=True):
            yield unchanged.index_copy(0, torch.from_numpy(reached).to(nodes.device), outputs)

    def _region(
        self, base: Edges, ends: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The nodes that decide the outputs which flips with these `ends` can change, and the
        places of those outputs among the `wanted`. None if that would save little."""
        if self.reach is None or math.isinf(self.reach):
            return None
        hops, most = int(self.reach), base.nodes // 3
        if (near := base.within(hops, ends, most)) is None:
            return None
        reached = np.flatnonzero(np.isin(wanted, near))
        # One hop more, for the degrees of the farthest nodes.
        region = base.within(hops + 1, np.concatenate([ends, wanted[reached]]), most)
        return None if region is None else (region, reached)

    def _in_passes(self, parts: Iterable[tuple[Edges, np.ndarray, np.ndarray]]) -> Iterator[Tensor]:
        """A part is its edges, its nodes' numbers in `graph`, and the wanted ones in its own."""
        batch, size = [], 0
        for part in parts:
            batch.append(part)
            size += len(part[0].keys) + part[0].nodes
            if size >= ENTRIES_PER_PASS.get(self.graph.device.type, 0):
                yield from self._one_pass(*map(list, zip(*batch, strict=True)))
                batch, size = [], 0
        if batch:
            yield from self._one_pass(*map(list, zip(*batch, strict=True)))

    def _one_pass(
        self, parts: list[Edges], numbers: list[np.ndarray], wanted: list[np.ndarray]
    ) -> tuple[Tensor, ...]:
        device, starts = self.graph.device, np.cumsum([0, *(x.nodes for x in parts[:-1])])
        shifted = [x + start for x, start in zip(wanted, starts, strict=True)]
        rows, nodes = (torch.from_numpy(np.concatenate(x)).to(device) for x in (numbers, shifted))
        x = Selected(self.graph.x, rows, self._known)
        graph = Graph(x, side_by_side(parts, device), directed=self.graph.directed)
        return torch.split(logits_of(self.model, graph, nodes), [len(x) for x in wanted])
