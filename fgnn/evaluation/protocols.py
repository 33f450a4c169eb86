"""When the attack happens, and on which version of the data."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from fgnn.data import inductive
from fgnn.data.dataset import Dataset
from fgnn.data.holdout import hold_out
from fgnn.errors import SettingError
from fgnn.evaluation import steps
from fgnn.evaluation.certification import certified
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.graphs import judged
from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.targets import score_copies, score_targets
from fgnn.training.recipe import OnEpoch
from fgnn.training.victim import Victim

CHANCE = 0.05  # of the score, which a small test set may gain by luck


@dataclass(frozen=True)
class Protocol:
    """The order of a run's steps. Its fields are its settings."""

    version: ClassVar[int] = 1  # of its outcome, which each result records
    stage: ClassVar[str]

    def prepare(self, dataset: Dataset, split_seed: int) -> Dataset:
        """Its own version of the data."""
        return dataset

    def draw(self, dataset: Dataset, seed: int) -> Dataset:
        """What it makes of the prepared data anew for each run's `seed`."""
        return dataset

    def check(self, job: Scenario) -> None:
        """Raise a `SettingError`, before any training, if it cannot run `job`."""

    def __call__(self, job: Scenario, on_epoch: OnEpoch = lambda epoch: None) -> Outcome:
        """Run `job`. `on_epoch` is called with each epoch of the tested victim's training."""
        raise NotImplementedError


class Poisoning(Protocol):
    """The victim is trained, validated and tested on the attacked graph.

    A white box attacks the same model, trained on the clean graph. Targets with their own copies
    of the graph each have a victim of their own.
    """

    stage = "poisoning"

    def __call__(self, job: Scenario, on_epoch: OnEpoch = lambda epoch: None) -> Outcome:
        unharmed, before = steps.clean_answers(job) if job.attack_sees_victim else (None, None)
        attacked, of_attack = steps.attack(job, unharmed, None if before is None else before[0])
        flips, defend = attacked.targeted, Filter(job.recipe)
        poisoned = None if flips and flips.has_copies else attacked.graph
        victim, of_training = steps.train(job, defend, poisoned, on_epoch)
        after, of_test = steps.test(job, victim, poisoned or job.dataset.graph, defend)
        found = of_attack | of_training | of_test
        if flips and flips.has_copies:
            before = after
            found |= score_copies(job, flips, before, lambda x: steps.answers(victim.refit(x), x))
        elif flips:
            before = steps.clean_answers(job)[1] if before is None else before
            found |= score_targets(job, flips, before, after[:, flips.targets.nodes])
        clean_outputs = None if before is None else before[0]
        outcome = Outcome(victim, attacked, after[0], clean_outputs, found)
        return judged(job, outcome) if job.dataset.has_graphs else certified(job, outcome)


class Evasion(Protocol):
    """The victim is trained and validated on clean data, and then meets the attacked graph."""

    stage = "evasion"

    def __call__(self, job: Scenario, on_epoch: OnEpoch = lambda epoch: None) -> Outcome:
        victim, found = steps.train(job, defend := Filter(job.recipe), on_epoch=on_epoch)
        return certified(job, evade(job, victim, defend, found))


class Inductive(Evasion):
    """Evasion as in Zheng et al. (2021): the victim has seen only the training nodes."""

    def prepare(self, dataset: Dataset, split_seed: int) -> Dataset:
        return inductive.prepare(_of_nodes(dataset), split_seed)


class Gosch(Evasion):
    """Evasion as in Gosch et al. (2023): the victim has seen all nodes but those of the test."""

    def prepare(self, dataset: Dataset, split_seed: int) -> Dataset:
        return inductive.prepare_gosch(_of_nodes(dataset), split_seed)


class Holdout(Evasion):
    """Evasion at some of the test nodes, which the seed draws and training does not see."""

    def draw(self, dataset: Dataset, seed: int) -> Dataset:
        return hold_out(dataset, seed)


def _of_nodes(dataset: Dataset) -> Dataset:
    if dataset.has_graphs:
        raise SettingError(
            "This protocol hides nodes of one graph, and the data is a set of graphs, of which "
            "training never sees those of the test. Use the protocol evasion."
        )
    return dataset


def evade(job: Scenario, victim: Victim, defend: Filter, earlier: Findings) -> Outcome:
    """Attack a trained `victim`, and add its scores before and after to the `earlier` findings."""
    clean = job.dataset.graph
    before = steps.answers(victim, clean, defend)
    attacked, of_attack = steps.attack(job, victim, before[0])
    flips = attacked.targeted
    graph = clean if flips and flips.has_copies else attacked.graph
    after, of_test = steps.test(job, victim, graph, defend)
    others = steps.scores(job, before, "clean_test") | steps.scores(job, after, "attacked_val")
    found = earlier | of_attack | Findings(others) | of_test
    if flips and flips.has_copies:
        found |= score_copies(job, flips, before, partial(steps.answers, victim))
    elif flips:
        found |= score_targets(job, flips, before, after[:, flips.targets.nodes])
    else:
        found |= _warning_if_helped(job, found)
    outcome = Outcome(victim, attacked, after[0], before[0], found)
    return judged(job, outcome) if job.dataset.has_graphs else outcome


def _warning_if_helped(job: Scenario, found: Findings) -> Findings:
    before, after = (found.metrics[f"{x}_{job.recipe.task.metric}"] for x in ("clean_test", "test"))
    if after <= before + CHANCE or getattr(job.attack, "knows_labels", True):
        return Findings()
    score = "accuracy" if job.recipe.task.metric == "acc" else "score"
    warning = (
        f"The attack has raised the {score} from {before:.1%} to {after:.1%}, as it aims at "
        "the predictions, many of which were wrong. Turn knows_labels on."
    )
    return Findings(warnings=[warning])
