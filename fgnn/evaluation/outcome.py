"""What a protocol returns."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from fgnn.attacks.run import Attacked
from fgnn.defenses.certificate import Certificate
from fgnn.training.victim import Victim


@dataclass(frozen=True)
class Findings:
    """What some steps of a run have measured. Of two that `|` joins, the later has the last word.

    Attributes:
        metrics: Scores and times.
        curves: The model's diagnostics for each epoch, and other lists of numbers.
        perturbation: What the attack has spent.
        warnings: Reasons to doubt the metrics.
        nodes: Columns with a row for each target of an attack on single nodes, or each graph.
    """

    metrics: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    perturbation: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    nodes: dict[str, Tensor] = field(default_factory=dict)

    def __or__(self, later: "Findings") -> "Findings":
        return Findings(
            self.metrics | later.metrics,
            self.curves | later.curves,
            self.perturbation | later.perturbation,
            self.warnings + later.warnings,
            self.nodes | later.nodes,
        )


@dataclass(frozen=True)
class Outcome:
    """A run that has ended.

    Attributes:
        victim: The one that was tested.
        attacked: What the attack has made of the graph, before the defence.
        outputs: The victim's on that graph. On the clean one if each target has its own copy. Of
            a victim that answers at random, they are the first of the answers that are scored.
        clean_outputs: Those of a victim that has met no attack, if the protocol needed one.
        findings: All that a result records.
        certificate: That of a smoothed model, for all nodes of the clean graph.
    """

    victim: Victim
    attacked: Attacked
    outputs: Tensor
    clean_outputs: Tensor | None
    findings: Findings
    certificate: Certificate | None = None

    def with_findings(self, more: Findings) -> "Outcome":
        return replace(self, findings=self.findings | more)
