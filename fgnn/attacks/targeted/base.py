"""The settings of an attack on single nodes, and its loop over them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, TypeGuard

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.graph.pairs import no_pairs
from fgnn.shares import count_of
from fgnn.threats import FlipsAtTargets, ThreatModel
from fgnn.threats.edges import Flips, apply_flips

RULES = ("high_degree", "margin")
TARGET_SETTINGS = ("target_nodes", "flips", "degree_share", "separate")
DEFAULT_RATE = 0.05  # without targets
PRO_GNN_FLIPS = 5  # the most in its tables


@dataclass(frozen=True)
class Turn:
    """The attack on one target.

    Attributes:
        graph: As the attacker finds it.
        node: The target.
        budget: The most flips.
        made: [2, flips]: the earlier targets' flips that are in `graph`. None may be undone.
        report: Shows a note on how far a long search has come.
    """

    graph: Graph
    node: int
    budget: int
    made: Tensor
    report: Callable[[str], None] = lambda note: None

    def open_partners(self) -> Tensor:
        """[nodes]: with which nodes the target may gain or lose an edge."""
        taken = self.made[:, (self.made == self.node).any(0)].flatten()
        is_open = torch.ones(self.graph.num_nodes, dtype=torch.bool)
        is_open[taken] = is_open[self.node] = False
        return is_open

    def pairs(self, partners: Tensor) -> Tensor:
        """[2, partners]: the target, with each of its `partners`."""
        return torch.stack([torch.full_like(partners, self.node), partners])

    def flipped(self, partners: Tensor) -> Graph:
        """The graph after the target's flips with these `partners`."""
        return apply_flips(self.graph, Flips(self.pairs(partners)), self.budget)


@dataclass(frozen=True, kw_only=True)
class TargetedAttack(FlipAttack):
    """An attack that takes either a `rate` for the whole graph, or targets with a budget each.

    Target u may gain or lose `flips` + ⌊`degree_share`·deg(u)⌋ of its own edges. The targets reach
    the attack as `Target.target_nodes`, and the first node of each flip is the target that pays.

    Attributes:
        rate: The budget, as a share of the edges. Without targets it is 0.05 by default.
        target_nodes: The ids of some nodes, or a rule. In Python a number is a row of the `Data`,
            and a text is one of its `node_ids`. On the command line an id is what the user's file
            calls a node. `high_degree`, the default, takes the test nodes of degree above 10 (Jin
            et al., 2020). `margin` takes 40 of those that a GCN classifies rightly: the 10 of
            highest margin, the 10 of lowest, and 20 at random (Zügner et al., 2018).
        flips: Each target's budget, as a count.
        degree_share: Each target's budget, as a share of its degree. If neither is given,
            `high_degree` has 5 flips, and other targets their degree.
        separate: Whether each target is attacked and scored on its own copy of the graph, or else
            all in turn on one graph. By default only `high_degree` shares a graph.
    """

    needs_targets: ClassVar[bool] = False

    rate: float = field(default=None, kw_only=False)  # type: ignore[assignment]
    target_nodes: Any = None
    flips: int | None = None
    degree_share: float | None = None
    separate: bool | None = None

    def __post_init__(self) -> None:
        if not (self.needs_targets or any(getattr(self, x) is not None for x in TARGET_SETTINGS)):
            if self.rate is None:
                object.__setattr__(self, "rate", DEFAULT_RATE)
            FlipAttack.__post_init__(self)
            return
        if self.rate is not None:
            raise SettingError(
                f"rate={self.rate} would be ignored, as each target has a budget of its own. "
                "Leave it out, and give `flips` or `degree_share`."
            )
        for key, value in self._with_defaults().items():
            object.__setattr__(self, key, value)

    @property
    def has_targets(self) -> bool:
        return self.target_nodes is not None

    @property
    def part(self) -> str:
        """The part of the split from which a rule takes the targets."""
        return str(getattr(self, "target", "test"))

    def budgets(self, degrees: Tensor) -> Tensor:
        """[targets]: the budgets of nodes with these `degrees`."""
        share = self.degree_share or 0
        return torch.tensor([(self.flips or 0) + count_of(share, d) for d in degrees.tolist()])

    def budget(self, graph: Graph) -> int:
        """With targets, the most that any one node could have."""
        if not self.has_targets:
            return super().budget(graph)
        return int(self.budgets(graph.count_neighbours().max()[None]))

    def threat_model(self, target: Target) -> ThreatModel:
        if not self.has_targets:
            return super().threat_model(target)
        sizes = self.flips, self.degree_share
        largest = self.budget(target.graph)
        return FlipsAtTargets(*sizes, bool(self.separate), largest, target.target_nodes)

    def sees_test_labels(self) -> bool:
        """The `margin` rule chooses the targets by their labels."""
        return super().sees_test_labels() or (self.target_nodes, self.part) == ("margin", "test")

    def in_turn(
        self, target: Target, rng: np.random.Generator, search: Callable[[Turn], Tensor]
    ) -> Tensor:
        """All flips [2, flips], from a `search` that gives the partners of one target's flips.

        Each target has random streams of its own, so that it does not depend on the others.
        """
        chosen, stream = target.chosen_nodes(), int(rng.integers(2**63))
        graph, found = target.graph, no_pairs()
        turns = list(zip(chosen.nodes.tolist(), chosen.budgets.tolist(), strict=True))
        with progress(type(self).__name__, len(turns)) as advance:

            def report(number: int, note: str) -> None:
                advance(number - 1, f"target {number} of {len(turns)}, {note}")

            for done, (node, budget) in enumerate(turns, 1):
                if budget > 0:
                    made = no_pairs() if chosen.separate else found
                    turn = Turn(graph, node, budget, made, partial(report, done))
                    with seeded(int(np.random.default_rng([stream, node]).integers(2**63))):
                        partners = search(turn).cpu()
                    found = torch.cat([found, turn.pairs(partners)], dim=1)
                    graph = graph if chosen.separate else turn.flipped(partners)
                advance(done, f"target {done} of {len(turns)}")
        return found

    def _with_defaults(self) -> dict[str, Any]:
        """The settings of the targets, checked, and in one spelling for each meaning."""
        nodes = _as_rule_or_ids(RULES[0] if self.target_nodes is None else self.target_nodes)
        if nodes not in RULES and self.part != "test":
            raise SettingError(f"target={self.part} is for a rule, and `target_nodes` has ids.")
        flips, share, is_pro_gnn = self.flips, self.degree_share, nodes == "high_degree"
        if flips is None and share is None:
            flips, share = (PRO_GNN_FLIPS, 0) if is_pro_gnn else (0, 1)
        check_integer("flips", 0 if flips is None else flips)
        check_number("degree_share", 0 if share is None else share, 0, 1000)
        check_choice("separate", self.separate, (True, False, None))
        return {
            "target_nodes": nodes,
            "flips": int(flips or 0) if flips or not share else None,
            "degree_share": share or None,
            "separate": not is_pro_gnn if self.separate is None else self.separate,
        }


def is_targeted(attack: object) -> TypeGuard[TargetedAttack]:
    """Whether `attack` aims at single nodes."""
    return isinstance(attack, TargetedAttack) and attack.has_targets


def _as_rule_or_ids(given: Any) -> str | tuple[int | str, ...]:
    if isinstance(given, str) and given in RULES:
        return given
    given = given.tolist() if hasattr(given, "tolist") else given
    given = sorted(given, key=str) if isinstance(given, set | frozenset) else given
    ids = list(given) if isinstance(given, list | tuple | range) else [given]
    if not ids:
        raise SettingError(
            f"`target_nodes` is empty. Give at least one node's id, or {' or '.join(RULES)}."
        )
    if wrong := [x for x in ids if isinstance(x, bool) or not isinstance(x, Integral | str)]:
        raise SettingError(
            f"`target_nodes` has {wrong[0]!r}, which is no id. Give whole numbers or texts; of a "
            "mask, give mask.nonzero().flatten()."
        )
    return tuple(x if isinstance(x, str) else int(x) for x in ids)
