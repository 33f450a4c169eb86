"""When the attack happens. A protocol is a function of a run's `Steps`."""

from fgnn.evaluation.steps import Steps
from fgnn.models import GraphModel


def poisoning(steps: Steps) -> None:
    """The victim is trained, validated and tested on the attacked graph."""
    graph = steps.defend(steps.poison())
    steps.test(steps.train(graph), graph)


def evasion(steps: Steps) -> None:
    """The victim is trained and validated on clean data, and then meets the attacked graph."""
    evade(steps, steps.train_clean())


def evade(steps: Steps, model: GraphModel) -> None:
    """The second half of `evasion`: attack the trained `model`, and score it before and after."""
    split = steps.job.dataset.split
    clean = steps.defend(steps.job.dataset.graph)
    graph = steps.defend(steps.attack(model))
    steps.score("clean_test", model, clean, split.test)
    steps.score("attacked_val", model, graph, split.val)
    steps.test(model, graph)
