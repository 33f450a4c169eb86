"""The attacker adds and deletes edges between the existing nodes."""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fgnn.cache import Arrays
from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.threats.base import ThreatModel
from fgnn.threats.limits import NO_LIMITS, Limits


@dataclass(frozen=True)
class Flips:
    """Node `pairs` [2, flips], each of which gains an edge or loses the one it has.

    In a directed graph they are ordered, with the source first.

    `notes` are plain values for the result's record. Those under `flags` become its warnings.
    """

    pairs: Tensor
    source: str = "computed"
    notes: dict[str, Any] = field(default_factory=dict)


class FlipThreat(ThreatModel):
    """Any threat whose perturbation is `Flips`."""

    changes, is_cached = ("edges",), True

    def spent(self, perturbation: Flips) -> int:
        return perturbation.pairs.shape[1]

    def notes(self, perturbation: Flips) -> dict[str, Any]:
        return {"source": perturbation.source} | perturbation.notes

    def to_arrays(self, perturbation: Flips) -> Arrays:
        notes = json.dumps(perturbation.notes).encode()
        return {"pairs": perturbation.pairs.cpu().numpy(), "notes": notes}

    def from_arrays(self, arrays: Arrays) -> Flips:
        return Flips(torch.from_numpy(arrays["pairs"]), notes=json.loads(bytes(arrays["notes"])))


@dataclass(frozen=True, eq=False)
class EdgeFlips(FlipThreat):
    """At most so many `flips`, within the `limits`.

    They are that `rate` of the clean `edges`, or of those at the `targets`, as `relative_to` says.
    """

    kind, setting, unit = "edges", "rate", "of the edges"

    flips: int
    rate: float | None = None
    relative_to: str = "edges"
    limits: Limits = NO_LIMITS

    @property
    def budget(self) -> int:
        return self.flips

    def apply(self, graph: Graph, perturbation: Flips) -> Graph:
        attacked = apply_flips(graph, perturbation, self.flips)
        self.limits.check(graph, perturbation.pairs)
        return attacked

    def constraints(self) -> dict[str, Any]:
        return self.limits.describe()

    def describe(self) -> dict[str, Any]:
        unit = self.unit if self.relative_to == "edges" else "of the edges at the targets"
        return super().describe() | {"unit": unit}


def check_shape(flips: Tensor) -> None:
    """Raise a `ThreatModelError` unless `flips` are integers [2, flips]."""
    if flips.dim() != 2 or len(flips) != 2 or flips.is_floating_point():
        raise ThreatModelError(f"Flips must be integers [2, flips], not {list(flips.shape)}.")


def apply_flips(graph: Graph, flips: Flips, budget: int) -> Graph:
    """The attacked graph, whose new edges have its `new_weight`. The flips are checked here."""
    n, pairs = graph.num_nodes, flips.pairs.to(graph.device)
    check_shape(pairs)
    if ((pairs < 0) | (pairs >= n)).any():
        raise ThreatModelError(f"The attack names a node outside 0 to {n - 1}.")
    if (pairs[0] == pairs[1]).any():
        raise ThreatModelError("The attack flips a self-loop.")
    if len(graph.keys(pairs).unique()) < pairs.shape[1]:
        raise ThreatModelError("The attack flips a pair twice.")
    if pairs.shape[1] > budget:
        raise ThreatModelError(f"The attack spends {pairs.shape[1]} flips of a budget of {budget}.")
    if pairs.shape[1] == 0:
        return graph
    old, flipped = graph.keys(graph.pairs), graph.keys(pairs)
    kept, added = ~torch.isin(old, flipped), pairs[:, ~torch.isin(flipped, old)].long()
    weights = graph.pair_weights[kept]
    weights = torch.cat([weights, weights.new_full((added.shape[1],), graph.new_weight)])
    return graph.with_pairs(torch.cat([graph.pairs[:, kept], added], dim=1), weights)
