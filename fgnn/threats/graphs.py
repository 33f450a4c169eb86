"""The attacker changes edges or the kinds of nodes, with a budget for each graph of a set.

A *change* is three whole numbers, with the nodes numbered within their graph:

    (i, j, k)   with i ≠ j adds an edge of kind k, and with k = DELETION deletes the edge
    (i, i, k)   gives node i the kind k
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fgnn.errors import NotApplicableError, SettingError, ThreatModelError
from fgnn.graph import Graph, Graphs, Pattern, SparseMatrix
from fgnn.graph.kinds import MAX_NODE_KINDS, EdgeKinds, features_by_kind, node_kinds
from fgnn.shares import count_of
from fgnn.threats.base import ThreatModel

DELETION = -1


@dataclass(frozen=True)
class GraphChanges:
    """What an attack on graphs has found.

    Attributes:
        graphs: [changes]: the graph of each.
        changes: [changes, 3].
        fewest: [all graphs]: with how many changes it first had each one wrong, or −1.
        withstands: [all graphs]: up to how many changes it has tried every set, and none did that.
        exhausted: [all graphs]: up to how many it has tried every set.
        notes: As for `Flips`.
    """

    graphs: Tensor
    changes: Tensor
    fewest: Tensor | None = None
    withstands: Tensor | None = None
    exhausted: Tensor | None = None
    notes: dict[str, Any] = field(default_factory=dict)


class Rules:
    """Which changes the `clean` graphs permit, and what they make of a graph.

    The other arguments are those of `GraphFlips`.
    """

    def __init__(self, clean: Graphs, connected: bool, max_degree: Any) -> None:
        self.clean, self.connected, self.max_degree = clean, connected, max_degree

    @cached_property
    def edge_kinds(self) -> EdgeKinds:
        return EdgeKinds.of(self.clean)

    @cached_property
    def node_kinds(self) -> Tensor:
        """[nodes]: the clean ones."""
        if (kinds := node_kinds(self.clean)) is None:
            raise NotApplicableError(
                f"The nodes have over {MAX_NODE_KINDS} distinct rows of features, so they have no "
                "kinds. Attack the edges alone, with one number as `max_degree` or none."
            )
        return kinds

    @cached_property
    def features(self) -> dict[int, Tensor]:
        """Those of a node of each kind."""
        return features_by_kind(self.clean, self.node_kinds)

    @cached_property
    def degrees(self) -> Tensor:
        """[nodes]: the clean ones. In a directed graph, in plus out."""
        return self.clean.links.flatten().bincount(minlength=self.clean.num_nodes)

    @cached_property
    def limits(self) -> Tensor:
        """[kinds]: the largest degree of each, for a `max_degree` that is more than one number."""
        kinds = self.node_kinds
        seen = kinds.new_zeros(max(self.features) + 1).scatter_reduce(
            0, kinds, self.degrees, "amax"
        )
        if self.max_degree == "data":
            return seen
        if len(self.max_degree) < len(seen):
            raise SettingError(
                f"`max_degree` has {len(self.max_degree)} entries, and the nodes have the kinds 0 "
                f"to {len(seen) - 1}. Give one for each, a single number, or data."
            )
        return torch.tensor(self.max_degree)

    def changed(self, items: Tensor, owners: Tensor, changes: Tensor) -> Graphs:
        """Copies of the graphs `items`, after the `changes`. Nothing is checked.

        Args:
            items: [copies]: the clean graph of each.
            owners: [changes]: the copy of each.
            changes: [changes, 3].
        """
        graphs = self.clean.take(items)
        first, second = (changes[:, :2] + graphs.ptr[owners, None]).T
        kinds, is_flip = changes[:, 2], first != second
        if not is_flip.all():
            rows = torch.stack([self.features[kind] for kind in kinds[~is_flip].tolist()])
            graphs = graphs.with_features(graphs.dense_x.index_put((first[~is_flip],), rows))
        pairs, kinds = torch.stack([first, second])[:, is_flip], kinds[is_flip]
        if not graphs.directed:
            pairs, kinds = torch.cat([pairs, pairs.flip(0)], 1), kinds.repeat(2)
        if (is_deletion := kinds == DELETION).any():
            graphs = graphs.keep(~_are_among(graphs.edge_index, pairs[:, is_deletion], graphs))
        return _with_edges(graphs, pairs[:, ~is_deletion], kinds[~is_deletion], self.edge_kinds)

    def permit(self, items: Tensor, owners: Tensor, changes: Tensor) -> Tensor:
        """[copies]: which of those that `changed` would give keep to the constraints."""
        is_permitted = torch.ones(len(items), dtype=torch.bool)
        if self.max_degree is not None:
            is_permitted[self._over_limit(items, owners, changes)] = False
        if self.connected and (is_deletion := changes[:, 2] == DELETION).any():
            graphs = self.changed(items, owners, changes)
            parts = _components(graphs)
            ends = parts[changes[is_deletion, :2] + graphs.ptr[owners[is_deletion], None]]
            is_permitted[owners[is_deletion][ends[:, 0] != ends[:, 1]]] = False
        return is_permitted

    def _over_limit(self, items: Tensor, owners: Tensor, changes: Tensor) -> Tensor:
        """The copies with a node above its limit that has gained edges, or changed its kind."""
        nodes = changes[:, :2] + self.clean.ptr[items[owners], None]
        keys, places = (owners[:, None] * self.clean.num_nodes + nodes).unique(return_inverse=True)
        touched, is_flip = keys % self.clean.num_nodes, nodes[:, 0] != nodes[:, 1]
        steps = torch.where(changes[:, 2] == DELETION, -1, 1) * is_flip
        gains = torch.zeros_like(keys).index_add(0, places.flatten(), steps.repeat_interleave(2))
        is_bound = (gains > 0).index_fill(0, places[~is_flip, 0], True)
        limits = self.max_degree
        if not isinstance(limits, int):
            kinds = self.node_kinds[touched].index_put((places[~is_flip, 0],), changes[~is_flip, 2])
            limits = self.limits[kinds]
        over: Tensor = keys[is_bound & (self.degrees[touched] + gains > limits)]
        return over // self.clean.num_nodes


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphFlips(ThreatModel):
    """In each of the `attacked` graphs, at most so many `flips`, or that `rate` of its edges.

    Attributes:
        clean: All graphs.
        attacked: The numbers of those that may be changed.
        only: `additions` or `deletions`.
        connected: Whether nodes that a path joins must stay joined.
        max_degree: No node may gain edges beyond it, nor take a kind whose limit it exceeds. It is
            one number, one for each kind of node, or `data` for the largest that each kind has.
    """

    kind, items, counted = "edges", "graphs", "flips"
    changes: ClassVar[tuple[str, ...]] = ("edges",)

    clean: Graphs
    attacked: Tensor
    flips: int | None = None
    rate: float | None = None
    only: str | None = None
    connected: bool | None = None
    max_degree: Any = None

    @property
    def setting(self) -> str:  # type: ignore[override]
        return "flips" if self.rate is None else "rate"

    @property
    def unit(self) -> str:  # type: ignore[override]
        counted = "directed " * (self.clean.directed and self.counted == "flips") + self.counted
        return f"{counted} in each graph" if self.rate is None else "of each graph's edges"

    @cached_property
    def budgets(self) -> Tensor:
        """[all graphs]: the most changes in each."""
        if self.rate is None:
            each = [self.flips or 0] * len(self.attacked)
        else:
            edges = self.clean.count_links()[self.attacked]
            each = [count_of(self.rate, m) for m in edges.tolist()]
        none = torch.zeros(self.clean.num_items, dtype=torch.long)
        return none.index_put((self.attacked.long(),), torch.tensor(each))

    @property
    def budget(self) -> int:
        return int(self.budgets.sum())

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.clean, bool(self.connected), self.max_degree)

    def apply(self, graph: Graph, perturbation: GraphChanges) -> Graph:
        owners, changes = perturbation.graphs.cpu(), perturbation.changes.cpu()
        self._check(owners, changes)
        everyone = torch.arange(self.clean.num_items)
        if (broken := (~self.rules.permit(everyone, owners, changes)).nonzero()).numel():
            raise ThreatModelError(f"Graph {int(broken[0])} breaks {self.constraints()}.")
        return self.rules.changed(everyone, owners, changes)

    def spent(self, perturbation: GraphChanges) -> int:
        return len(perturbation.changes)

    def notes(self, perturbation: GraphChanges) -> dict[str, Any]:
        return perturbation.notes

    def constraints(self) -> dict[str, Any]:
        limit = list(self.max_degree) if isinstance(self.max_degree, tuple) else self.max_degree
        found = {"only": self.only, "connected": self.connected or None, "max_degree": limit}
        return {name: x for name, x in found.items() if x is not None}

    def _check(self, owners: Tensor, changes: Tensor) -> None:
        """All but the constraints of the `rules`."""
        clean, count = self.clean, self.clean.num_items
        if changes.shape != (len(owners), 3) or {owners.dtype, changes.dtype} != {torch.long}:
            raise ThreatModelError(
                "Changes must be torch.long [changes, 3], with a graph for each."
            )
        if ((owners < 0) | (owners >= count)).any():
            raise ThreatModelError(f"The attack names a graph outside 0 to {count - 1}.")
        if (over := (owners.bincount(minlength=count) > self.budgets).nonzero()).numel():
            raise ThreatModelError(
                f"The attack spends more on graph {int(over[0])} than its budget."
            )
        if ((changes[:, :2] < 0) | (changes[:, :2] >= clean.sizes[owners, None])).any():
            raise ThreatModelError("The attack names a node outside its graph.")
        pairs, kinds = (changes[:, :2] + clean.ptr[owners, None]).T, changes[:, 2]
        if len(clean.keys(pairs).unique()) < len(changes):
            raise ThreatModelError("The attack changes a pair or a node twice.")
        is_flip = pairs[0] != pairs[1]
        if (is_flip.any() and "edges" not in self.changes) or (
            not is_flip.all() and "features" not in self.changes
        ):
            raise ThreatModelError(f"The attack may change only the {' and '.join(self.changes)}.")
        if not is_flip.all() and not set(kinds[~is_flip].tolist()) <= self.rules.features.keys():
            raise ThreatModelError("The attack gives a node a kind that the data lacks.")
        is_edge, kinds = _are_among(pairs[:, is_flip], clean.edge_index, clean), kinds[is_flip]
        is_known = (kinds >= 0) & (kinds < len(self.rules.edge_kinds))
        if not torch.where(is_edge, kinds == DELETION, is_known).all():
            raise ThreatModelError(
                "The attack neither deletes an edge nor adds one of a known kind."
            )
        if self.only is not None and (is_edge != (self.only == "deletions")).any():
            raise ThreatModelError(f"The attack makes other flips than {self.only}.")


class KindChanges(GraphFlips):
    """The budget counts the nodes that get another kind, such as another atom."""

    kind, changes, counted = "features", ("features",), "nodes changed"


class FlipsAndKindChanges(GraphFlips):
    """One budget for both."""

    kind, changes, counted = "edges and features", ("edges", "features"), "changes"


GRAPH_THREATS = {"edges": GraphFlips, "kinds": KindChanges, "both": FlipsAndKindChanges}


def _are_among(pairs: Tensor, others: Tensor, graph: Graph) -> Tensor:
    """[pairs]: which of the ordered node `pairs` [2, pairs] are among the `others`."""
    keys, known = (x[0] * graph.num_nodes + x[1] for x in (pairs, others))
    known = torch.cat([known.sort().values, known.new_full((1,), graph.num_nodes**2)])
    return known[torch.searchsorted(known, keys)] == keys


def _with_edges(graphs: Graphs, edges: Tensor, kinds: Tensor, table: EdgeKinds) -> Graphs:
    """With the new `edges` [2, edges], from source to target, which are of these `kinds`."""
    if not len(kinds):
        return graphs
    few, order = Pattern.ordered(edges[1], edges[0], graphs.adjacency.shape)
    (pattern, places), kinds = graphs.adjacency.pattern.merged(few), kinds[order]

    def merged(old: Tensor, of_kinds: Tensor) -> Tensor:
        return torch.cat([old, of_kinds[kinds]]).index_select(0, places)

    adjacency = SparseMatrix(pattern, merged(graphs.adjacency.values, table.weights))
    on_edges = {name: merged(x, table.values[name]) for name, x in graphs.on_edges.items()}
    return replace(graphs, adjacency=adjacency, on_edges=on_edges)


def _components(graph: Graph) -> Tensor:
    """[nodes]: the number of each one's component, whatever the edges' directions."""
    pattern = graph.adjacency.pattern
    entries = torch.ones(len(pattern.col)).numpy(), pattern.col.numpy(), pattern.indptr.numpy()
    return torch.from_numpy(connected_components(csr_array(entries, pattern.shape), False)[1])
