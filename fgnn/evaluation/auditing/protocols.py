"""Evasion at hidden targets and transductive poisoning, as an audit runs them."""

from dataclasses import dataclass, replace

from fgnn.data.dataset import Dataset
from fgnn.data.holdout import hold_out
from fgnn.errors import check_choice, check_integer
from fgnn.evaluation import steps
from fgnn.evaluation.auditing import evidence
from fgnn.evaluation.auditing.controls import tuned_gcn
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.floor import best_edgeless
from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.protocols import Poisoning, Protocol, evade
from fgnn.evaluation.scenario import Scenario
from fgnn.training.recipe import OnEpoch
from fgnn.training.victim import Victim

ROLES = ("audited", "control", "gcn", "floor")
_FLOORS = {"mlp": "MLP", "taught_mlp": "MLP taught by a GCN"}


@dataclass(frozen=True)
class Audited(Protocol):
    """A run of an audit, which also records what the verdict and the page need.

    Attributes:
        role: That of its model. For `gcn` and `floor`, fgnn chooses the model and its training.
    """

    role: str = "audited"

    def __post_init__(self) -> None:
        check_choice("role", self.role, ROLES)

    def with_model(self, job: Scenario) -> tuple[Scenario, Findings]:
        """`job` with the model of the `role`, and what was chosen for that."""
        if self.role == "gcn":
            chosen, job = tuned_gcn(job)
        elif self.role == "floor":
            name, floor = best_edgeless(job)
            chosen, job = _FLOORS[name], replace(job, recipe=floor.recipe)
        else:
            return job, Findings()
        return job, Findings(perturbation={"control": chosen})


@dataclass(frozen=True)
class AuditedEvasion(Audited):
    """Evasion at some test nodes, which training does not see.

    Attributes:
        role: As for `Audited`.
        targets: The seed that draws them.
        hides: False leaves them in the training graph, as parameters for each node need it.
        is_unseen: Whether what came trained is known not to have seen them.
    """

    stage = "evasion"

    role: str = "audited"
    targets: int = 0
    hides: bool = True
    is_unseen: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("targets", self.targets)

    def draw(self, dataset: Dataset, seed: int) -> Dataset:
        return replace(hold_out(dataset, self.targets), inductive=self.hides)

    def __call__(self, job: Scenario, on_epoch: OnEpoch = lambda epoch: None) -> Outcome:
        job, chosen = self.with_model(job)
        victim, found = steps.train(job, Filter(job.recipe), on_epoch=on_epoch)
        return self.attack(job, victim, chosen | found | self.examine(job, victim))

    def examine(self, job: Scenario, victim: Victim) -> Findings:
        """What is to be known of a trained `victim`, whatever the attack."""
        return evidence.of_model(job, victim, self.role == "audited", self.is_unseen)

    def attack(self, job: Scenario, victim: Victim, earlier: Findings) -> Outcome:
        """The rest of the run, for a `victim` that several attacks share."""
        outcome = evade(job, victim, Filter(job.recipe), earlier)
        return outcome.with_findings(evidence.of_attack(job, outcome))


@dataclass(frozen=True)
class AuditedPoisoning(Audited):
    """Poisoning of the whole graph, beside a training on the clean one."""

    stage = "poisoning"

    role: str = "audited"

    def __call__(self, job: Scenario, on_epoch: OnEpoch = lambda epoch: None) -> Outcome:
        job, chosen = self.with_model(job)
        unharmed, before = steps.clean_answers(job)
        outcome = replace(Poisoning()(job, on_epoch), clean_outputs=before[0])
        found = Findings(steps.scores(job, before, "clean_test"))
        found |= evidence.of_model(job, unharmed, self.role == "audited", is_unseen=False)
        return outcome.with_findings(chosen | found | evidence.of_attack(job, outcome))
