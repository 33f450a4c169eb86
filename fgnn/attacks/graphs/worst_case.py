"""What `WorstCase` and `RandomFlips` are on a set of graphs."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.base import Attack, ModelAttack
from fgnn.attacks.cache import cache_entry
from fgnn.attacks.graphs.moves import Moves
from fgnn.attacks.graphs.queries import BucketQuery, query_for
from fgnn.attacks.graphs.search import Found, Goal, Search
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.errors import NotApplicableError, SettingError, check_choice, check_integer
from fgnn.graph import Graphs
from fgnn.graph.graphs import pass_size
from fgnn.models import MLP
from fgnn.models.base import has_foreign_parts
from fgnn.models.pooled import encoder_of
from fgnn.tasks.auc import roc_auc
from fgnn.tasks.margins import as_logits
from fgnn.threats.graphs import GRAPH_THREATS, GraphChanges, GraphFlips
from fgnn.training.victim import Victim

GRAPH_SETTINGS = ("changes", "connected", "max_degree")
MAX_CHANGES = 1000  # in one graph: the search takes each size in turn
FEW_GRAPHS = 10  # say nothing about the margins
MISLEADING = (
    "The model's margins do not show which graphs are about to turn, as after rounding, so the "
    "search is nearly blind where it cannot try every set. Let it return its logits."
)


def checked_graph_settings(changes: object, connected: object, max_degree: Any) -> dict[str, Any]:
    """The `GRAPH_SETTINGS`, with one spelling for each meaning, and None for the default."""
    check_choice("changes", changes, (*GRAPH_THREATS, None))
    check_choice("connected", connected, (True, False, None))
    limit = max_degree.tolist() if hasattr(max_degree, "tolist") else max_degree
    limit = tuple(limit) if isinstance(limit, list | tuple) else limit
    if isinstance(limit, str | dict) and limit != "data":
        raise SettingError(
            f"max_degree={limit!r} is not allowed: give a number, a list with one for each kind of "
            "node, or data."
        )
    for degree in limit if isinstance(limit, tuple) else [0 if limit in (None, "data") else limit]:
        check_integer("max_degree", degree)
    changes = None if changes == "edges" else changes
    return {"changes": changes, "connected": connected or None, "max_degree": limit}


@dataclass(frozen=True, kw_only=True)
class GraphSearch(ModelAttack):
    """`WorstCase` for graphs, with its settings: one `Search` on each attacked graph."""

    differentiates, can_poison = (), False
    memory_advice = "Attack smaller graphs"

    flips: int | None = None
    rate: float | None = None
    only: str | None = None
    changes: str | None = None
    connected: bool | None = None
    max_degree: Any = None

    def threat_model(self, target: Target) -> GraphFlips:
        assert isinstance(target.graph, Graphs)
        names = "flips", "rate", "only", "connected", "max_degree"
        settings = {name: getattr(self, name) for name in names}
        kind = GRAPH_THREATS[self.changes or "edges"]
        return kind(clean=target.graph, attacked=self.targets(target), **settings)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        threat = self.threat_model(target)
        if (largest := int(threat.budgets.max())) > MAX_CHANGES:
            raise SettingError(
                f"`{threat.setting}` allows {largest:,} changes in one graph, and the search takes "
                f"at most {MAX_CHANGES:,}. Lower it."
            )
        if "features" in threat.changes and len(threat.rules.features) < 2:
            raise NotApplicableError("All nodes are of one kind. Leave out `changes`.")
        if not isinstance(self.max_degree, int | None):
            threat.rules.limits  # noqa: B018 - it raises if the nodes' kinds do not fit
        return super().resolve_settings(target)

    def __call__(self, target: Target, rng: np.random.Generator) -> GraphChanges:
        threat, victim = self.threat_model(target), target.victim
        assert victim is not None
        attacked, stream = threat.attacked.long(), int(rng.integers(2**63))
        graphs = threat.clean.take(attacked)
        is_random = victim.is_random(graphs)
        goals = self._goals(target, victim.outputs(graphs), is_random)
        reads_kinds = _reads_edge_kinds(victim, graphs)
        edge_kinds = len(threat.rules.edge_kinds) if reads_kinds else 1
        flips_only = "features" not in threat.changes
        is_unharmed = flips_only and _reads_no_edge(victim)

        def search(item: int, goal: Goal, budget: int) -> Found:
            if goal.is_wrong and goal.stops:
                return Found(fewest=0)
            if is_unharmed:
                return Found(fewest=0 if goal.is_wrong else -1, exhausted=budget)
            moves, draws = Moves(threat, item, edge_kinds), np.random.default_rng([stream, item])
            query = query_for(victim, threat.rules, item, is_random, flips_only)
            # Most of what a voting model is asked needs no pass.
            size = pass_size(victim.device) * (4 if isinstance(query, BucketQuery) else 1)
            return Search(query, moves, threat.rules, item, goal, size, draws).run(budget)

        # A search is the beginning of that with a larger budget, so all budgets share one entry.
        entry = cache_entry(replace(self, flips=None, rate=None), target, stream, "graphs")
        with entry.lock(), progress("WorstCase", len(attacked)) as advance:
            stored = json.loads(bytes((entry.load() or {"found": b"{}"})["found"]))
            for done, (item, goal) in enumerate(zip(attacked.tolist(), goals, strict=True), 1):
                budget = int(threat.budgets[item])
                if stored.get(str(item), [-1])[0] < budget:
                    stored[str(item)] = budget, vars(search(item, goal, budget))
                advance(done, f"graph {done} of {len(attacked)}")
            entry.save({"found": json.dumps(stored).encode()})
        found = {item: Found(**stored[str(item)][1]) for item in attacked.tolist()}
        has_all_kinds = threat.rules.edge_kinds.is_complete or not reads_kinds
        adds_edges = "edges" in threat.changes and self.only != "deletions"
        can_prove = not is_random and (has_all_kinds or not adds_edges)
        gathered = _gathered(found, goals, threat.budgets, can_prove)
        tried = {"edge_kinds": len(threat.rules.edge_kinds)} if adds_edges else {}
        tried |= {} if flips_only else {"node_kinds": len(threat.rules.features)}
        return replace(gathered, notes=gathered.notes | tried)

    def _goals(self, target: Target, clean: Tensor, is_random: bool) -> list[Goal]:
        """One for each graph, from its `clean` outputs. A random answer settles nothing."""
        if (labels := self.known_labels(target)) is None:
            labels = target.task.guessed_labels(clean)
        margins = target.task.margins(as_logits(clean), labels)
        is_wrong, stops = clean.argmax(1) != labels, target.task.metric != "auc" and not is_random
        each = zip(labels.tolist(), margins.tolist(), is_wrong.tolist(), strict=True)
        return [Goal(*x, stops) for x in each]


@dataclass(frozen=True, kw_only=True)
class RandomGraphFlips(Attack):
    """`RandomFlips` for graphs: in each test graph, that `rate` of its edges, drawn uniformly."""

    protocol, can_poison, is_random = "evasion", False, True

    rate: float
    only: str | None = None

    def threat_model(self, target: Target) -> GraphFlips:
        assert isinstance(target.graph, Graphs)
        settings: dict[str, Any] = {"rate": self.rate, "only": self.only}
        return GraphFlips(clean=target.graph, attacked=target.split.test, **settings)

    def __call__(self, target: Target, rng: np.random.Generator) -> GraphChanges:
        threat, found = self.threat_model(target), {}
        for item in threat.budgets.nonzero().flatten().tolist():
            flips = Moves(threat, item, 1).uniform(int(threat.budgets[item]), rng)
            is_added = flips[:, 2] >= 0
            flips[is_added, 2] = rng.integers(len(threat.rules.edge_kinds), size=is_added.sum())
            found[item] = flips.tolist()
        return GraphChanges(*_listed(found))


def _reads_no_edge(victim: Victim) -> bool:
    """Known only of fgnn's own MLP, as no trial could show it."""
    is_filtered = victim.defense is not None and victim.defense.has("transform")
    is_ours = not (is_filtered or has_foreign_parts(victim))
    return is_ours and isinstance(encoder_of(victim.model), MLP)


def _reads_edge_kinds(victim: Victim, graphs: Graphs) -> bool:
    """One of fgnn's own models reads more of an edge than its weight if it has `edge_channels`."""
    has_bonds = any(getattr(x, "edge_channels", 0) for x in victim.modules())
    is_filtered = getattr(victim.defense, "has_foreign_members", False)
    return has_bonds or graphs.is_weighted or is_filtered or has_foreign_parts(victim)


def _listed(changes: dict[int, list[list[int]]]) -> tuple[Tensor, Tensor]:
    """The `graphs` and the `changes` of `GraphChanges`, from those of each graph."""
    owners = [item for item, own in changes.items() for _ in own]
    rows = [change for own in changes.values() for change in own]
    return torch.tensor(owners, dtype=torch.long), torch.tensor(rows, dtype=torch.long).view(-1, 3)


def _gathered(
    found: dict[int, Found], goals: list[Goal], budgets: Tensor, can_prove: bool
) -> GraphChanges:
    """What each search had found when it reached its graph's budget."""
    fewest, exhausted = torch.full_like(budgets, -1), torch.zeros_like(budgets)
    best, queries = {}, 0
    for item, own in found.items():
        budget = int(budgets[item])
        best[item], queries = own.best[: budget + 1][-1], queries + sum(own.queries[: budget + 1])
        fewest[item] = own.fewest if own.fewest <= budget else -1
        exhausted[item] = min(own.exhausted, budget) * can_prove
    withstands = torch.where(fewest < 0, exhausted, exhausted.minimum(fewest - 1).clamp(min=0))
    notes: dict[str, Any] = {"member": "search", "queries": queries}
    is_open = (fewest < 0) & (exhausted < budgets)
    if is_open.any() and _margins_mislead(list(found.values()), goals):
        notes["flags"] = {"misleading_margins": MISLEADING}
    return GraphChanges(*_listed(best), fewest, withstands, exhausted, notes)


def _margins_mislead(found: list[Found], goals: list[Goal]) -> bool:
    """Whether one change turns graphs whose margins it seldom moves, or those of wide margins."""
    right = [(x, goal) for x, goal in zip(found, goals, strict=True) if not goal.is_wrong]
    holds = torch.tensor([x.fewest != 1 for x, _ in right], dtype=torch.long)
    if holds.all() or not holds.any():
        return False
    if 2 * sum(x.is_flat for x, _ in right if x.fewest != 1) > holds.sum():
        return True
    margins = torch.tensor([[0, goal.margin] for _, goal in right])
    return bool(holds.bincount().min() >= FEW_GRAPHS and roc_auc(margins, holds) < 0.5)
