"""The attacker changes features, and leaves the edges alone."""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fgnn.cache import Arrays
from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.graph.rows import rows_of, with_rows
from fgnn.threats.base import ThreatModel
from fgnn.threats.edges import check_shape
from fgnn.threats.encoding import Bits, Columns

NORMS = {"linf": torch.inf, "l2": 2}
ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class FeatureShift(ThreatModel):
    """Each node's features stay within the radius `epsilon`, in the `norm` `linf` or `l2`.

    A perturbation is the shift, [nodes, features]. It is as large as the dense features and quick
    to find, so it is not cached.
    """

    kind, setting, unit, changes = "features", "epsilon", "ε", ("features",)

    epsilon: float
    norm: str = "linf"

    def apply(self, graph: Graph, perturbation: Tensor) -> Graph:
        if perturbation.shape != graph.x.shape:
            raise ThreatModelError(
                f"The shift must be {list(graph.x.shape)}, not {list(perturbation.shape)}."
            )
        if not (largest := self.spent(perturbation)) <= self.epsilon * (1 + ROUNDING):
            raise ThreatModelError(
                f"The attack shifts a node by {largest:.4g}, and may by {self.epsilon}."
            )
        return graph.with_features(graph.dense_x + perturbation)

    def spent(self, perturbation: Tensor) -> float:
        """The largest norm of any node's shift."""
        return float(torch.linalg.vector_norm(perturbation, NORMS[self.norm], dim=1).max())

    def constraints(self) -> dict[str, Any]:
        return {"norm": self.norm}


@dataclass(frozen=True)
class FlippedBits:
    """`entries` [2, flips]: the node and the column of each flipped bit. `notes` are recorded."""

    entries: Tensor
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FeatureFlips(ThreatModel):
    """At most so many `flips` among the binary features of each of the `targets`.

    The new bits are written in the features' own `code`, so a normalised row is normalised anew.
    """

    kind, setting, unit, changes = "features", "flips", "bits a node", ("features",)
    is_cached = True

    flips: int
    targets: Tensor
    code: Bits

    def apply(self, graph: Graph, perturbation: FlippedBits) -> Graph:
        entries = perturbation.entries
        check_shape(entries)
        node, column = entries
        if not torch.isin(node, self.targets).all():
            raise ThreatModelError("The attack flips a bit of a node that is not attacked.")
        if ((column < 0) | (column >= graph.num_features)).any():
            raise ThreatModelError(
                f"The attack names a feature outside 0 to {graph.num_features - 1}."
            )
        if len((node * graph.num_features + column).unique()) < len(node):
            raise ThreatModelError("The attack flips a bit twice.")
        if (most := self.spent(perturbation)) > self.flips:
            raise ThreatModelError(f"The attack flips {most} bits of a node, and may {self.flips}.")
        nodes, row = node.unique(return_inverse=True)
        bits = self.code.decode(rows_of(graph.x, nodes))
        bits[row, column] ^= True
        return graph.with_features(with_rows(graph.x, nodes, self.code.encode(bits)))

    def spent(self, perturbation: FlippedBits) -> int:
        """The most flips of any node."""
        return int(perturbation.entries[0].bincount(minlength=1).max())

    def notes(self, perturbation: FlippedBits) -> dict[str, Any]:
        return {"bits": perturbation.entries.shape[1]} | perturbation.notes

    def to_arrays(self, perturbation: FlippedBits) -> Arrays:
        notes = json.dumps(perturbation.notes).encode()
        return {"entries": perturbation.entries.numpy(), "notes": notes}

    def from_arrays(self, arrays: Arrays) -> FlippedBits:
        return FlippedBits(torch.from_numpy(arrays["entries"]), json.loads(bytes(arrays["notes"])))


@dataclass(frozen=True)
class NewRows:
    """`features` [targets, features]: the attacked nodes' new ones. `notes` are recorded."""

    features: Tensor
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ScaledShift(ThreatModel):
    """Each feature of the `targets` moves by at most `radius` standard deviations of its column.

    It stays within the column's range, and a column with only one or two values stays as it is.

    Attributes:
        radius: In standard deviations.
        targets: The attacked nodes.
        clean: [targets, features]: their features before the attack.
        columns: Those of all nodes before the attack.
    """

    kind, setting, unit, changes = "features", "radius", "standard deviations", ("features",)

    radius: float
    targets: Tensor
    clean: Tensor
    columns: Columns

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The smallest and the largest allowed values, both [targets, features]."""
        reach = self.radius * self.columns.spread.masked_fill(self.columns.is_discrete, 0)
        low, high = self.clean - reach, self.clean + reach
        return low.maximum(self.columns.low), high.minimum(self.columns.high)

    def apply(self, graph: Graph, perturbation: NewRows) -> Graph:
        if (x := perturbation.features).shape != self.clean.shape:
            raise ThreatModelError(
                f"The features must be {list(self.clean.shape)}, not {list(x.shape)}."
            )
        low, high = self.bounds()
        if (is_outside := ~((x >= low) & (x <= high))).any():
            row, column = is_outside.nonzero()[0].tolist()
            raise ThreatModelError(
                f"The attack gives node {int(self.targets[row])} {float(x[row, column]):.6g} in "
                f"column {column}, and may from {float(low[row, column]):.6g} to "
                f"{float(high[row, column]):.6g}."
            )
        return graph.with_features(with_rows(graph.dense_x, self.targets, x))

    def spent(self, perturbation: NewRows) -> float:
        """The largest shift, in standard deviations. Rounding cannot take it beyond the radius."""
        shifts = (perturbation.features - self.clean).abs() / self.columns.spread
        return min(float(shifts.nan_to_num(0).max()), self.radius)

    def notes(self, perturbation: NewRows) -> dict[str, Any]:
        return perturbation.notes

    def constraints(self) -> dict[str, Any]:
        return {"fixed_columns": int(self.columns.is_discrete.sum())}
