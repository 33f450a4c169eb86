"""Nettack (Zügner et al., 2018): computed exactly, or as Pro-GNN published it."""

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
from fgnn.tasks.margins import margins
from fgnn.threats.edges import Flips
from fgnn.threats.targets import TargetNodes


@dataclass(frozen=True, kw_only=True)
class Nettack(TargetedAttack, LabelAttack):
    """Nettack (Zügner, Akbarnejad and Günnemann, 2018, arXiv 1805.07984), on a target's own edges.

    It trains the linear GCN Z = Â²XW, scores each flip at the target exactly by the target's margin
    afterwards, makes the lowest, and repeats. No flip isolates a node. It never sees the victim, so
    all victims share its flips through the cache:

        fgnn.attack(model, data, Nettack(target_nodes=[4, 17], flips=2)).nodes

    It takes the settings of `TargetedAttack`, and by default knows its targets' labels.

    Attributes:
        source: `published`, `compute`, or `auto`: Pro-GNN's graph where one fits.
        degree_constraint: Keep the degrees to the power law that they had before a target's flips.
    """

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

        def search(turn: Turn) -> Tensor:
            return greedy_flips(turn, own_logits, int(labels[turn.node]), self.degree_constraint)

        pairs, budget = self.in_turn(target, rng, search), int(target.chosen_nodes().budgets.sum())
        if pairs.shape[1] == budget:
            return Flips(pairs)
        flag = (
            f"Nettack spends only {pairs.shape[1]:,} of {budget:,} flips, as no other is "
            "admissible. On a small graph few pass the degree test: turn degree_constraint off."
        )
        return Flips(pairs, notes={"flags": {"budget_unspent": flag}})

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


def greedy_flips(turn: Turn, own_logits: Tensor, label: int, degree_test: bool = True) -> Tensor:
    """The partners of Nettack's flips at one target, in their order.

    Args:
        turn: The graph, the target and its budget.
        own_logits: The surrogate's XW, [nodes, classes]. The scores are computed on its device.
        label: The class that the target is to lose.
        degree_test: Whether the degrees must keep to their power law.
    """
    device, is_open = own_logits.device, turn.open_partners()
    constraints = Constraints(turn.graph.count_neighbours().numpy(), True, degree_test)
    labels, partners = torch.full((len(own_logits),), label, device=device), turn.made[0, :0]
    for _ in range(turn.budget):
        graph = turn.flipped(partners)
        allowed = is_open & _admissible(graph, turn.node, constraints)
        if not allowed.any():
            break
        on_device = Graph(own_logits, graph.adjacency.to(device))
        scores = margins(logits_after_flips(on_device, own_logits, turn.node), labels)
        best = scores.masked_fill(~allowed.to(device), torch.inf).argmin().cpu()
        partners, is_open[best] = torch.cat([partners, best[None]]), False
    return partners


def _admissible(graph: Graph, node: int, constraints: Constraints) -> Tensor:
    """[nodes]: with which partners a flip at `node` keeps to the `constraints`."""
    pattern, degrees = graph.adjacency.pattern, graph.count_neighbours().numpy()
    neighbours = pattern.col[pattern.indptr[node] : pattern.indptr[node + 1]].numpy()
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
