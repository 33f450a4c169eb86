"""The contract of a threat model."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fgnn.cache import Arrays
from fgnn.graph import Graph


@dataclass(frozen=True, kw_only=True, eq=False)
class ThreatModel:
    """What an attacker may change, by how much, when, and knowing what.

    A subclass is a frozen dataclass with a field for its size, the four class attributes below,
    and `apply` and `spent`. The other fields follow from the attack and the protocol.

    Attributes:
        kind: Its name in results and reports.
        setting: The field that sets its size, which is also the attack's key.
        unit: What that size counts, as in "20 injected nodes".
        changes: Some of `edges`, `features` and `nodes`, the last if it adds any. An MLP is a floor
            only if it leaves the features alone.
        stage: `evasion` acts on the trained model, and `poisoning` before its training.
        access: `white-box` sees the victim, `black-box` does not, and `random` aims at nothing.
        adaptive: Whether it is made for the victim: under poisoning, for its training too.
        knows_labels: Whether the attacker is given test labels.
    """

    kind: ClassVar[str]
    setting: ClassVar[str]
    unit: ClassVar[str]
    changes: ClassVar[tuple[str, ...]]
    items: ClassVar[str] = "nodes"  # the name of the task for which it is defined
    is_cached: ClassVar[bool] = False  # if so, it has `to_arrays` and `from_arrays`

    stage: str = "evasion"
    access: str = "black-box"
    adaptive: bool = False
    knows_labels: bool = False

    @property
    def budget(self) -> float:
        """The most that `spent` may be. With 0 the attack is not called."""
        size: float = getattr(self, self.setting)
        return size

    def apply(self, graph: Graph, perturbation: Any) -> Graph:
        """The attacked `graph`, or a `ThreatModelError` if the `perturbation` is not allowed."""
        raise NotImplementedError

    def spent(self, perturbation: Any) -> float:
        """How much of the `budget` the `perturbation` takes."""
        raise NotImplementedError

    def notes(self, perturbation: Any) -> dict[str, Any]:
        """What else a result records of the `perturbation`, as plain values."""
        return {}

    def constraints(self) -> dict[str, Any]:
        """Its limits beside the size, as plain values."""
        return {}

    def describe(self) -> dict[str, Any]:
        """As a result stores it. Reports know nothing else of a threat."""
        return {
            "kind": self.kind,
            "setting": self.setting,
            "budget": getattr(self, self.setting, None),
            "unit": self.unit,
            "changes": " ".join(self.changes),
            "constraints": self.constraints(),
            "stage": self.stage,
            "access": self.access,
            "adaptive": self.adaptive,
            "knows_labels": self.knows_labels,
        }

    def to_arrays(self, perturbation: Any) -> Arrays:
        raise NotImplementedError

    def from_arrays(self, arrays: Arrays) -> Any:
        raise NotImplementedError


class NoThreat(ThreatModel):
    """That of a run without an attack."""

    kind, setting, unit, changes = "none", "", "", ()

    @property
    def budget(self) -> int:
        return 0
