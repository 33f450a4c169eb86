"""Nettack (Zügner et al., 2018): computed exactly, or as Pro-GNN published it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import maximum_bipartite_matching
from torch import Tensor

from fgnn.attacks.base import LabelAttack
from fgnn.attacks.modification.meta.constraints import Constraints
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import TargetedAttack, Turn
from fgnn.attacks.targeted.linear import logits_after_flips, trained_surrogate
from fgnn.data import published, sources
from fgnn.errors import SettingError, check_choice
from fgnn.graph import Graph
from fgnn.graph.pairs import symmetric_difference
from fgnn.models.layers import propagate
from fgnn.tasks.margins import margins
from fgnn.threats.edges import Flips
from fgnn.threats.targets import TargetNodes

SINGLE_FLIPS, GROWTH, OVERSHOOT = 64, 1.2, 0.25


@dataclass(frozen=True, kw_only=True)
class Nettack(TargetedAttack, LabelAttack):
    """Nettack (Zügner, Akbarnejad and Günnemann, 2018, arXiv 1805.07984), on a target's own edges.

    It trains the linear GCN Z = Â²XW, scores each flip at the target exactly by the target's margin
    afterwards, makes the lowest, and repeats. No flip isolates a node. It never sees the victim, so
    all victims share its flips through the cache:

        fgnn.attack(model, data, Nettack(target_nodes=[4, 17], flips=2)).nodes

    Beyond 64 flips at one target, as at a hub, a step takes many flips, and it stops once the
    target has turned. It takes the settings of `TargetedAttack`, and by default knows its targets'
    labels.

    Attributes:
        source: `published`, `compute`, or `auto`: Pro-GNN's graph where one fits.
        degree_constraint: Keep the degrees to the power law that they had before a target's flips.
    """

    version = 2
    needs_targets = True

    target_nodes: Any = "high_degree"
    knows_labels: bool = True
    source: str = "auto"
    degree_constraint: bool = True

    def __post_init__(self) -> None:
        TargetedAttack.__post_init__(self)
        LabelAttack.__post_init__(self)
        check_choice("source", self.source, ("auto", "published", "compute"))
        check_choice("degree_constraint", self.degree_constraint, (True, False))

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        reason = self._why_not_published(target)
        if reason and self.source == "published":
            raise SettingError(f"source=published: {reason}, or set source=compute.")
        if reason or self.source == "compute":
            return {"source": "compute"}
        sources.fetch(sources.nettack_file(str(_source_of(target)), self.flips or 0))
        return {"source": "published", "seed": None}

    def stored(self, target: Target) -> Flips | None:
        if self.source == "compute" or self._why_not_published(target):
            return None
        edges = published.nettack_pairs(str(_source_of(target)), self.flips or 0)
        changed = symmetric_difference(target.graph.pairs, edges, target.graph.num_nodes)
        return Flips(_with_payers_first(changed, target.chosen_nodes()), "published")

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        model, clean = trained_surrogate(target, rng), target.graph.to(target.device)
        labels = target.labels if self.knows_labels else model.logits(clean).argmax(1).cpu()
        own_logits = model.own_logits(clean)

        spared = []

        def search(turn: Turn) -> Tensor:
            label = int(labels[turn.node])
            partners = greedy_flips(turn, own_logits, label, self.degree_constraint, may_stop=True)
            is_short = SINGLE_FLIPS <= len(partners) < turn.budget
            if is_short and has_turned(turn, partners, own_logits, label):
                spared.append(turn.budget - len(partners))
            return partners

        pairs, budget = self.in_turn(target, rng, search), int(target.chosen_nodes().budgets.sum())
        flags = {}
        if pairs.shape[1] + sum(spared) < budget:
            flags["budget_unspent"] = (
                f"Nettack spends only {pairs.shape[1]:,} of {budget:,} flips, as no other is "
                "admissible. On a small graph few pass the degree test: turn degree_constraint off."
            )
        if spared:
            flags["stopped_early"] = (
                f"Nettack leaves {sum(spared):,} flips unspent at targets that have turned in its "
                "surrogate. One that the victim still gets right may fall to WorstCase()."
            )
        return Flips(pairs, notes={"flags": flags} if flags else {})

    def _why_not_published(self, target: Target) -> str | None:
        if _source_of(target) is None:
            return (
                "no Nettack graph is published for this dataset and split. Choose cora, citeseer "
                "or polblogs with split_seed=None, or pubmed with split_method=nettack"
            )
        if self.degree_share or self.flips not in sources.NETTACK_FLIPS:
            return "graphs are published for `flips` from 1 to 5. Choose one of those"
        if replace(self, source="auto") != Nettack(flips=self.flips):
            return "a published graph cannot follow the attack's other settings. Leave them out"
        return None


def greedy_flips(
    turn: Turn, own_logits: Tensor, label: int, degree_test: bool = True, may_stop: bool = False
) -> Tensor:
    """The partners of Nettack's flips at one target, in their order.

    The first `SINGLE_FLIPS` are chosen one at a time. Each later step takes more flips than the
    last, so that the number of steps grows only with the logarithm of the budget.

    Args:
        turn: The graph, the target and its budget.
        own_logits: The surrogate's XW, [nodes, classes]. The scores are computed on its device.
        label: The class that the target is to lose.
        degree_test: Whether the degrees must keep to their power law.
        may_stop: Whether those later steps end once the target `has_turned`.
    """
    device, is_open = own_logits.device, turn.open_partners()
    constraints = Constraints(turn.graph.count_neighbours().numpy(), True, degree_test)
    labels, partners = torch.full((len(own_logits),), label, device=device), turn.made[0, :0]
    for step, size in enumerate(_step_sizes(turn.budget)):
        if len(partners) == turn.budget:
            break
        if may_stop and step >= SINGLE_FLIPS and has_turned(turn, partners, own_logits, label):
            break
        graph = turn.flipped(partners)
        allowed = is_open & _admissible(graph, turn.node, constraints)
        if not allowed.any():
            break
        on_device = Graph(own_logits, graph.adjacency.to(device))
        logits = logits_after_flips(on_device, own_logits, turn.node, turn.graph.new_weight)
        scores = margins(logits, labels)
        if (count := min(size, turn.budget - len(partners))) == 1:
            best = scores.masked_fill(~allowed.to(device), torch.inf).argmin().cpu()[None]
        else:
            ranked = scores.argsort(stable=True).cpu()
            best = _admitted(graph, turn.node, ranked[is_open[ranked]], constraints, count)
        partners, is_open[best] = torch.cat([partners, best]), False
        turn.report(f"flip {len(partners):,} of {turn.budget:,}")
    return partners


def has_turned(turn: Turn, partners: Tensor, own_logits: Tensor, label: int) -> bool:
    """Whether these flips take the surrogate's margin below 0, by a share of its clean size.

    A margin just below 0 would often be above it in the victim.
    """

    def margin(graph: Graph) -> float:
        graph = Graph(own_logits, graph.adjacency.to(own_logits.device))
        logits = propagate(graph, propagate(graph, own_logits))[[turn.node]].cpu()
        return float(margins(logits, torch.tensor([label])))

    return margin(turn.flipped(partners)) < -OVERSHOOT * abs(margin(turn.graph))


def _step_sizes(budget: int) -> Iterator[int]:
    yield from [1] * SINGLE_FLIPS
    size = 1
    while size < budget:
        yield (size := math.ceil(GROWTH * size))


def _admitted(
    graph: Graph, node: int, ranked: Tensor, constraints: Constraints, count: int
) -> Tensor:
    """The best `count` of the `ranked` partners that keep to the `constraints` together."""
    changes = 1 - 2 * torch.isin(ranked, _neighbours(graph, node)).long()
    degrees = graph.count_neighbours().numpy()
    return ranked.new_tensor(
        constraints.admit(degrees, node, ranked.numpy(), changes.numpy(), count)
    )


def _neighbours(graph: Graph, node: int) -> Tensor:
    pattern = graph.adjacency.pattern
    return pattern.col[pattern.indptr[node] : pattern.indptr[node + 1]]


def _admissible(graph: Graph, node: int, constraints: Constraints) -> Tensor:
    """[nodes]: with which partners a flip at `node` keeps to the `constraints`."""
    degrees, neighbours = graph.count_neighbours().numpy(), _neighbours(graph, node).numpy()
    distinct, places = np.unique(degrees, return_inverse=True)
    allowed = constraints.allow(degrees, degrees[[node]], distinct, +1)[places]
    allowed[neighbours] = constraints.allow(degrees, degrees[[node]], degrees[neighbours], -1)
    return torch.from_numpy(allowed)


def _source_of(target: Target) -> str | None:
    return published.nettack_source(target.published, target.graph, target.split)


def _with_payers_first(pairs: Tensor, targets: TargetNodes) -> Tensor:
    """Turn each of the `pairs` [2, flips], so that no target starts more than its budget allows.

    A published graph does not say which of two targets made the flip between them. So the flips are
    matched with the units of the budgets. One that finds none fails the check of the budgets.
    """
    units = targets.nodes.repeat_interleave(targets.budgets)
    can_pay = sp.csr_array((pairs[:, :, None] == units).any(0).numpy())
    payers = units[torch.from_numpy(maximum_bipartite_matching(can_pay, "column")).long()]
    return torch.where(pairs[1] == payers, pairs.flip(0), pairs)
