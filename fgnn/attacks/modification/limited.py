"""The settings with which a user describes their own attacker."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from fgnn.attacks.base import Attack
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, check_choice, check_number
from fgnn.shares import count_of
from fgnn.threats import EdgeFlips, ThreatModel
from fgnn.threats.limits import Limits


@dataclass(frozen=True, kw_only=True)
class LimitedAttack(FlipAttack):
    """An attack with a `rate`, which keeps to further limits. Its threat model checks each.

    Attributes:
        relative_to: The `rate` is a share of all `edges`, or of those with at least one end at an
            attacked node, the `targets` (Gosch et al., 2023).
        only: `additions` or `deletions`. By default both.
        controlled_nodes: The attacker's own nodes, of which each flip has at least one as an end.
            In Python a number is a row of the `Data`, a text is one of its `node_ids`, and a mask
            will do too. On the command line an id is what the user's file calls a node.
        local_rate: Node v is an end of at most ⌊local_rate·deg(v)⌋ flips (Gosch et al., 2023).
    """

    relative_to: str = "edges"
    only: str | None = None
    controlled_nodes: Any = None
    local_rate: float | None = None

    def __post_init__(self) -> None:
        check_choice("relative_to", self.relative_to, ("edges", "targets"))
        check_choice("only", self.only, ("additions", "deletions", None))
        if self.local_rate is not None:
            check_number("local_rate", self.local_rate, above=True)
        if self.controlled_nodes is not None:
            ids, mask_length = _as_ids(self.controlled_nodes)
            object.__setattr__(self, "controlled_nodes", ids)
            object.__setattr__(self, "_mask_length", mask_length)
        if getattr(self, "has_targets", False):
            # With `flips` alone the data may yet be a set of graphs, for which `only` is defined.
            self._refuse_limits(*["only"] * (type(self).for_graphs is not Attack.for_graphs))

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if self.local_rate is None or getattr(self, "has_targets", False):
            return super().resolve_settings(target)
        room = self.limits(target).room(target.graph)
        if room is not None and self.allowance(target) and int(room.count_nonzero()) < 2:
            raise SettingError(
                f"local_rate={self.local_rate} allows no flip, as a node needs "
                f"{math.ceil(1 / self.local_rate):,} edges to be the end of one. Raise it."
            )
        return super().resolve_settings(target)

    def threat_model(self, target: Target) -> ThreatModel:
        return EdgeFlips(self.allowance(target), self.rate, self.relative_to, self.limits(target))

    def counted_edges(self, target: Target) -> int:
        """How many edges the `rate` is a share of."""
        pairs = target.graph.pairs
        if self.relative_to == "edges":
            return pairs.shape[1]
        attacked = getattr(target.split, getattr(self, "target", "test"))
        return int(torch.isin(pairs, attacked).any(0).sum())

    def allowance(self, target: Target) -> int:
        """The most flips."""
        return count_of(self.rate, self.counted_edges(target))

    def limits(self, target: Target) -> Limits:
        ids, nodes = self.controlled_nodes, target.graph.num_nodes
        if (length := getattr(self, "_mask_length", None)) not in (None, nodes):
            raise SettingError(
                f"`controlled_nodes` is a mask of {length:,} nodes, and the graph has {nodes:,}. "
                "Give a mask of all nodes, or the ids of the controlled ones."
            )
        return Limits(self.only, None if ids is None else _rows(ids, target), self.local_rate)

    def refuse_node_limits(self) -> None:
        """On a set of graphs, `only` is the one limit that has a meaning."""
        for name in ("relative_to", "controlled_nodes", "local_rate"):
            if getattr(self, name) != getattr(LimitedAttack, name):
                raise SettingError(f"`{name}` is for the nodes of one graph. Leave it out.")

    def _refuse_limits(self, *permitted: str) -> None:
        for name in ("relative_to", "only", "controlled_nodes", "local_rate"):
            if name in permitted:
                continue
            is_its_own = name == "local_rate" and type(self).local_rate is not None
            if getattr(self, name) != getattr(LimitedAttack, name) and not is_its_own:
                raise SettingError(
                    f"`{name}` goes with a `rate`, and here each target has a budget of its own. "
                    "Leave it out, or give a `rate` in place of the targets."
                )


def _as_ids(given: Any) -> tuple[tuple[int | str, ...], int | None]:
    """The ids, distinct and sorted so that a set has one spelling, and the length of any mask."""
    given = given.tolist() if hasattr(given, "tolist") else given
    ids = list(given) if isinstance(given, list | tuple | range | set | frozenset) else [given]
    # No more than two zeros and ones could be distinct ids.
    is_mask = all(x in (0, 1) and (len(ids) > 2 or isinstance(x, bool)) for x in ids)
    mask_length = len(ids) if is_mask else None
    if is_mask:
        ids = [row for row, is_controlled in enumerate(ids) if is_controlled]
    if not ids:
        raise SettingError("`controlled_nodes` is empty. Give at least one node, or leave it out.")
    if wrong := [x for x in ids if isinstance(x, bool) or not isinstance(x, Integral | str)]:
        raise SettingError(
            f"`controlled_nodes` has {wrong[0]!r}, which is no id. Give whole numbers or texts."
        )
    distinct = {x if isinstance(x, str) else int(x) for x in ids}
    return tuple(sorted(distinct, key=repr)), mask_length


def _rows(ids: tuple[int | str, ...], target: Target) -> Tensor:
    known = target.node_ids or range(target.graph.num_nodes)
    rows = {str(name): row for row, name in enumerate(known)}
    if unknown := [x for x in ids if str(x) not in rows]:
        raise SettingError(
            f"`controlled_nodes` names {unknown[0]!r}, and the graph has no such node. Its "
            f"{len(rows):,} ids run from {known[0]!r} to {known[-1]!r}."
        )
    nodes: Tensor = torch.tensor([rows[str(x)] for x in ids]).unique()
    return nodes
