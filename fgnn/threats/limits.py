"""Which edges an attacker may flip, beside how many."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.graph.fingerprint import fingerprint
from fgnn.shares import count_of


@dataclass(frozen=True, eq=False)
class Limits:
    """What every set of flips must keep to. None is no limit.

    Attributes:
        only: `additions` or `deletions`.
        controlled: Some nodes, of which each flip has at least one as an end.
        local_rate: Node v is an end of at most ⌊local_rate·deg(v)⌋ flips.
    """

    only: str | None = None
    controlled: Tensor | None = None
    local_rate: float | None = None

    def room(self, clean: Graph) -> Tensor | None:
        """[nodes]: of how many flips each node may be an end."""
        if self.local_rate is None:
            return None
        degrees, places = clean.count_neighbours().unique(return_inverse=True)
        room = [count_of(self.local_rate, x) for x in degrees.tolist()]
        return torch.tensor(room, device=clean.device).index_select(0, places)

    def check(self, clean: Graph, pairs: Tensor) -> None:
        """Raise a `ThreatModelError` unless the flips `pairs` [2, flips] keep to all limits."""
        pairs = pairs.to(clean.device).long()
        if self.only is not None:
            is_edge = torch.isin(clean.keys(pairs), clean.keys(clean.pairs))
            if (is_edge != (self.only == "deletions")).any():
                raise ThreatModelError(f"The attack makes other flips than {self.only}.")
        if self.controlled is not None:
            strays = pairs[:, ~torch.isin(pairs, self.controlled.to(pairs)).any(0)]
            if strays.numel():
                raise ThreatModelError(
                    f"The attack flips the pair {strays[:, 0].tolist()}, and controls neither node."
                )
        if (room := self.room(clean)) is not None:
            used = pairs.flatten().bincount(minlength=clean.num_nodes)
            if over := (used > room).nonzero().flatten().tolist():
                raise ThreatModelError(
                    f"Node {over[0]} is an end of {int(used[over[0]])} flips, and may be of "
                    f"{int(room[over[0]])}."
                )

    def describe(self) -> dict[str, Any]:
        """Those that are set, as plain values."""
        found: dict[str, Any] = {"only": self.only, "local_rate": self.local_rate}
        if self.controlled is not None:
            found["controlled_nodes"] = len(self.controlled)
            found["controlled_fingerprint"] = fingerprint(self.controlled)
        return {name: x for name, x in found.items() if x is not None}


NO_LIMITS = Limits()
